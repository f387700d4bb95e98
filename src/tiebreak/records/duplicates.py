"""Finds copies of a question, in time that grows with the length of the prompts.

A prompt is a question, its *core*, with perhaps a wrapper round it: a system message, an instruction or a few-shot
preamble. Two prompts are copies if they have one core, or if one is the other's core with a wrapper added. Nothing is
matched approximately, so a different number, name, option or operator makes a different question.
"""

import struct
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate

from tiebreak.errors import InputError
from tiebreak.records.record import Prompt, Record, prompt_messages
from tiebreak.records.sentences import Sentence, split_prompt

SHARED = 3
"""A wrapper is in at least this many times as many prompts as the question that it wraps."""
PREAMBLE_WORDS = 40
"""An opening this long may be worked examples, so it can be a wrapper though it holds figures and questions."""
DISTINCTIVE_WORDS = 5
"""A shorter core turns up inside other prompts by chance."""
MOST_CLOSING_SENTENCES = 6
MOST_WRAPPINGS = 12
"""A core that is found inside more questions than this is a stock phrase."""
PRIME = 0xC96F3A5B17E4D231
FORMAT = b"seen\x01"

Sentences = Sequence[Sentence]


def group_duplicates(records: Iterable[Record]) -> list[int]:
    """A number for each row, from 0, shared by copies of a question. It does not depend on the rows' order."""
    records = list(records)
    bodies = _bodies([split_prompt(record.prompt) for record in records])
    keys = [_key(record, body) for record, body in zip(records, bodies, strict=True)]
    links = {
        (key, key if core == body else _key(record, core))
        for key, record, body, core in zip(keys, records, bodies, _cores(bodies), strict=True)
    }
    whole, wrappings = set(keys), defaultdict(set)
    for key, body in zip(keys, bodies, strict=True):
        for inner in _unwrapped(body):
            if inner in whole:
                wrappings[inner].add((inner, key))
    links.update(*(found for found in wrappings.values() if len(found) <= MOST_WRAPPINGS))

    roots = smallest_linked(keys, links)
    numbers = {key: number for number, key in enumerate(sorted(set(roots)))}
    return [numbers[key] for key in roots]


def smallest_linked(nodes: Iterable[int], links: Iterable[tuple[int, int]]) -> list[int]:
    """For each node, the smallest one in its connected component."""
    parent: dict[int, int] = {}

    def root(node: int) -> int:
        while parent.setdefault(node, node) != node:
            parent[node] = parent[parent[node]]
            node = parent[node]
        return node

    for link in links:
        low, high = sorted(map(root, link))
        parent[high] = low
    return list(map(root, nodes))


@dataclass(frozen=True)
class Seen:
    """Recognises copies of some questions from hashes alone: 8 bytes a prompt, or 16 for one with a wrapper."""

    hashes: frozenset[int] = frozenset()
    question_keys: frozenset[int] = frozenset()
    """What version 1 selectors and ledgers stored. These know a copy only if it adds to the original."""

    @classmethod
    def of(cls, records: Iterable[Record]) -> "Seen":
        records = list(records)
        prompts = [split_prompt(record.prompt) for record in records]
        hashes = set()
        for record, (system, conversation), core in zip(records, prompts, _cores(_bodies(prompts)), strict=True):
            hashes |= {_key(record, core), _key(record, _without_instructions([*system, *conversation]))}
        return cls(frozenset(hashes))

    @classmethod
    def of_question_keys(cls, keys: Iterable[str]) -> "Seen":
        return cls(question_keys=frozenset(int(key, 16) for key in keys))

    def __contains__(self, record: Record) -> bool:
        if self.question_keys and not self.question_keys.isdisjoint(_question_keys(record)):
            return True
        return not self.hashes.isdisjoint(prompt_hashes(record.prompt) or [_key(record, ())])

    def __bool__(self) -> bool:
        return bool(self.hashes or self.question_keys)

    def __or__(self, other: "Seen") -> "Seen":
        return Seen(self.hashes | other.hashes, self.question_keys | other.question_keys)

    def to_bytes(self) -> bytes:
        numbers = [len(self.hashes), *sorted(self.hashes), *sorted(self.question_keys)]
        return FORMAT + struct.pack(f"<{len(numbers)}Q", *numbers)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Seen":
        body = data.removeprefix(FORMAT)
        if not data.startswith(FORMAT) or not body or len(body) % 8:
            raise InputError("the stored hashes of questions are damaged, or from a newer tiebreak; upgrade")
        count, *numbers = struct.unpack(f"<{len(body) // 8}Q", body)
        return cls(frozenset(numbers[:count]), frozenset(numbers[count:]))


def prompt_hashes(prompt: Prompt) -> set[int]:
    """A prompt has been seen if one of these is in `Seen.hashes`. An empty prompt has none."""
    system, conversation = split_prompt(prompt)
    hashes: set[int] = set()
    for form in map(_without_instructions, [conversation, [*system, *conversation]] if system else [conversation]):
        if form:
            hashes.update(_unwrapped(form), [_hash(form)])
    return hashes


def _cores(bodies: Sequence[Sentences]) -> list[Sentences]:
    """Each prompt without the wrapper that its wording, or its recurring round other questions, gives away."""
    distinct = {tuple(sentence.text for sentence in body) for body in bodies}
    openings = Counter(opening for texts in distinct for opening in _openings(texts))
    counts = Counter(text for texts in distinct for text in set(texts))
    # "Turn left" recurs as a wrapper does, but "Turn right" shows that it fills a template's slot.
    halves = Counter(half for words in {s.words for body in bodies for s in body} for half in _halves(words))

    def core(body: Sentences) -> Sentences:
        often = SHARED * min((counts[sentence.text] for sentence in body), default=0)
        # A preamble runs to where the prompts that share it first part.
        sharing = [openings[opening] for opening in _openings(sentence.text for sentence in body)]
        for place, words in enumerate(accumulate(len(sentence.words) for sentence in body[:-1])):
            if words >= PREAMBLE_WORDS and sharing[place] > sharing[place + 1]:
                if sharing[place] >= often and _length(body[place + 1 :]) >= DISTINCTIVE_WORDS:
                    body = body[place + 1 :]
                break
        return _trimmed(
            body,
            lambda s: (
                s.is_instruction
                or (counts[s.text] >= often and not s.is_content and all(halves[h] == 1 for h in _halves(s.words)))
            ),
        )

    return [core(body) for body in bodies]


def _bodies(prompts: Sequence[tuple[Sentences, Sentences]]) -> list[Sentences]:
    """Drops each system message, unless it holds the question and the conversation is a stock request."""
    texts = [tuple("".join(sentence.text for sentence in part) for part in prompt) for prompt in prompts]
    uses, requests = (Counter(pair[side] for pair in set(texts)) for side in (0, 1))
    bodies = []
    for (system, conversation), (system_text, request) in zip(prompts, texts, strict=True):
        is_stock = requests[request] > SHARED * uses[system_text] and _length(system) > _length(conversation)
        keep = is_stock or all(sentence.is_instruction for sentence in conversation)
        bodies.append(_without_instructions([*system, *conversation] if keep else conversation))
    return bodies


def _openings(texts: Iterable[str]) -> list[int]:
    """A hash of the first sentence, of the first two, and so on. It holds within one process."""
    return list(accumulate(map(hash, texts), lambda before, text: hash((before, text))))


def _halves(words: tuple[str, ...]) -> list[tuple[object, ...]]:
    """Sentences that differ in one word share one of these."""
    middle = len(words) // 2
    return [("first", len(words), *words[:middle]), ("second", len(words), *words[middle:])]


def _length(sentences: Sentences) -> int:
    return sum(len(sentence.words) for sentence in sentences)


def _trimmed(sentences: Sentences, is_wrapper: Callable[[Sentence], bool]) -> Sentences:
    kept = [place for place, sentence in enumerate(sentences) if not is_wrapper(sentence)]
    return sentences[kept[0] : kept[-1] + 1] if kept else sentences


def _without_instructions(sentences: Sentences) -> Sentences:
    return _trimmed(sentences, lambda sentence: sentence.is_instruction)


def _key(record: Record, sentences: Sentences) -> int:
    return _hash(sentences) if sentences else int(record.question_key(), 16)


def _hash(sentences: Sentences) -> int:
    *_, key = _ending_hashes(sentences)
    return key


def _ending_hashes(sentences: Sentences) -> Iterator[int]:
    """A hash of the last sentence, of the last two, and so on. It is blind to where sentences break."""
    total, scale = 0, PRIME // 3
    for sentence in reversed(sentences):
        number, shift = _as_number(sentence.text)
        total, scale = (total + number * scale) % PRIME, scale * shift % PRIME
        yield total


@lru_cache(maxsize=1024)
def _as_number(text: str) -> tuple[int, int]:
    data = text.encode(errors="replace")
    return int.from_bytes(data) % PRIME, pow(256, len(data), PRIME)


def _unwrapped(sentences: Sentences) -> Iterator[int]:
    """The hash of each run of sentences that could be the question, if the rest is a wrapper."""
    before = list(accumulate((len(sentence.words) for sentence in sentences), initial=0))
    first_content = next((place for place, s in enumerate(sentences) if s.is_content), len(sentences))
    for end in range(len(sentences), max(0, len(sentences) - MOST_CLOSING_SENTENCES - 1), -1):
        for start, key in zip(range(end - 1, -1, -1), _ending_hashes(sentences[:end]), strict=True):
            can_open = start <= first_content or before[start] >= PREAMBLE_WORDS
            if can_open and before[end] - before[start] >= DISTINCTIVE_WORDS:
                yield key
        if sentences[end - 1].is_content:
            return


def _question_keys(record: Record) -> Iterator[int]:
    """The `question_key` of the prompt, and of what it would be without a system message, instruction or stop."""
    _, conversation = split_prompt(record.prompt)
    prompts: list[object] = [record.prompt]
    if messages := [m for m in prompt_messages(record.prompt) if m["role"] not in ("system", "developer")]:
        prompts.append(messages)
    opening = next((place for place, sentence in enumerate(conversation) if not sentence.is_instruction), 0)
    for end in range(len(conversation), max(opening, len(conversation) - MOST_CLOSING_SENTENCES - 1), -1):
        for start in {0, opening}:
            text = "".join(sentence.raw for sentence in conversation[start:end])
            prompts += [text, *(text.rstrip(".?! ") + stop for stop in ("", ".", "?"))]
        if not conversation[end - 1].is_instruction:
            break
    return (int(record.model_copy(update={"prompt": prompt}).question_key(), 16) for prompt in prompts)
