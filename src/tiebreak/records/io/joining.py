"""Joins what several rows and files say about each question, by id or else by prompt."""

from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from tiebreak.errors import InputError
from tiebreak.records.io.fragment import Fragment, comparable, whole_prompt
from tiebreak.records.record import Record
from tiebreak.wording import counted

MUST_AGREE = ("prompt", "draft", "gold")
_REMEDIES = {
    "prompt": ", or join by prompt with --column ignore=id",
    "gold": ", or use --column text=NAME if that column holds the replies",
}


@dataclass
class _Question:
    where: str
    fields: dict[str, Any] = field(default_factory=dict)
    fragments: list[Fragment] = field(default_factory=list)

    def asked(self) -> dict[str, Any]:
        return {name: value for name, value in self.fields.items() if name == "prompt"}


def join(files: list[list[Fragment]], notes: list[str]) -> list[Record]:
    everything = [fragment for fragments in files for fragment in fragments]
    by_id = all("id" in fragment.question for fragment in everything)
    parts = [] if by_id else _telling_parts(everything)
    questions: dict[tuple[str, int], _Question] = {}
    comparisons = Counter[str]()
    for fragments in files:
        for fragment, key in zip(fragments, _keys(fragments, by_id, parts), strict=True):
            if fragment.repeats == "apart":
                key = (key[0], comparisons[key[0]])
                comparisons[key[0]] += 1
                if key[1] and by_id:
                    fragment.question = (
                        questions[key[0], 0].asked() | fragment.question | {"id": f"{key[0]}#{key[1] + 1}"}
                    )
            _add(questions.setdefault(key, _Question(fragment.where)), fragment)

    if unasked := [question for question in questions.values() if "prompt" not in question.fields]:
        notes.append(f"{len(unasked):,} questions have no prompt; add a file that gives the prompt for each id.")
    columns, differing = _varying(questions.values(), "extras"), _varying(questions.values(), "parts")
    if "input" in differing:
        raise InputError(
            f"{differing['input']}: the models were given different inputs for one question; "
            "give different questions different ids, or leave the input out with --column ignore=NAME"
        )
    notes += [f"The {part} differs between models, so it is not part of the prompt." for part in differing]
    records = [_record(question, columns, differing) for question in questions.values()]
    present = Counter(lineage for record in records for lineage in set(record.lineages()))
    gaps = [f"{name} lacks {len(records) - n:,}" for name, n in present.items() if n < len(records)]
    if gaps and not comparisons:
        notes.append(f"Joined {counted(len(records), 'question')}; {', '.join(gaps)}.")
    return records


def _telling_parts(fragments: list[Fragment]) -> list[str]:
    """The parts that tell questions apart, as when one model is given an instruction with several inputs."""
    first: dict[tuple[str, ...], str] = {}
    telling = set()
    roles = {role for fragment in fragments for role in fragment.parts}
    for fragment in fragments:
        for role in roles:
            key = (role, comparable(fragment.question.get("prompt")), _lineage(fragment) or "")
            value = comparable(fragment.parts.get(role, ""))
            telling |= {role} if first.setdefault(key, value) != value else set()
    return sorted(telling)


def _lineage(fragment: Fragment) -> str | None:
    return str(fragment.candidates[0]["lineage"]) if fragment.candidates else None


def _keys(fragments: list[Fragment], by_id: bool, parts: list[str]) -> list[tuple[str, int]]:
    """Repeats are samples where the format says so or most rows repeat. Otherwise an id may not repeat."""
    for fragment in fragments:
        if not by_id and "prompt" not in fragment.question:
            raise InputError(f"{fragment.where}: has no prompt, and other rows have no id; give every row an id")
    names = [
        str(f.question["id"])
        if by_id
        else "\n".join(map(comparable, [f.question["prompt"], *(f.parts.get(p, "") for p in parts)]))
        for f in fragments
    ]
    answers = list(zip(names, map(_lineage, fragments), strict=True))
    repeats: dict[str | None, list[int]] = {}
    for (_, lineage), count in Counter(answers).items():
        repeats.setdefault(lineage, []).append(count)
    sampled = {lineage for lineage, counts in repeats.items() if lineage is not None and _mostly_repeated(counts)}
    seen: dict[tuple[str, Any], list[str]] = {}
    keys = []
    for answer, fragment in zip(answers, fragments, strict=True):
        earlier = seen.setdefault(answer, [])
        is_sample = fragment.repeats or answer[1] in sampled
        if earlier and by_id and not is_sample:
            raise InputError(
                f"{fragment.where}: field id: duplicate id {answer[0]!r}, first at {earlier[0]}; "
                "give each question its own id, or add a `sample` column if these are samples"
            )
        keys.append((answer[0], 0 if is_sample else len(earlier)))
        earlier.append(fragment.where)
    return keys


def _mostly_repeated(counts: list[int]) -> bool:
    repeated = sum(count > 1 for count in counts)
    return 2 * repeated > len(counts) and (repeated > 1 or max(counts) > 2)


def _add(question: _Question, fragment: Fragment) -> None:
    question.fragments.append(fragment)
    for name, value in fragment.question.items():
        known = question.fields.setdefault(name, value)
        if name == "generation_errors" and isinstance(known, list) and isinstance(value, list) and known is not value:
            question.fields[name] = [*known, *value]
        elif name in MUST_AGREE and known != value and comparable(known) != comparable(value):
            raise InputError(
                f"{fragment.where}: field {name}: id {question.fields.get('id', '(none)')!r} has a different {name} "
                f"at {question.where}; give different questions different ids{_REMEDIES.get(name, '')}"
            )


def _varying(questions: Iterable[_Question], kind: Literal["extras", "parts"]) -> dict[str, str]:
    """The names that differ within some question, each with a place where it does. The others are the question's."""
    varying: dict[str, str] = {}
    for question in questions:
        first: dict[str, Any] = {}
        for fragment in question.fragments:
            for name, value in getattr(fragment, kind).items():
                if first.setdefault(name, value) != value and comparable(first[name]) != comparable(value):
                    varying.setdefault(name, fragment.where)
    return varying


def _record(question: _Question, own_columns: Container[str], own_parts: Container[str]) -> Record:
    fields, parts, candidates = {"prompt": "", **question.fields}, dict[str, Any](), []
    for fragment in question.fragments:
        fields |= {k: v for k, v in fragment.extras.items() if k not in own_columns and k not in fields}
        parts |= {role: value for role, value in fragment.parts.items() if role not in own_parts}
        own = {name: value for name, value in fragment.extras.items() if name in own_columns}
        candidates += [{**candidate, **own} for candidate in fragment.candidates]
    prompt = whole_prompt(fields["prompt"], parts)
    return Record.parse({**fields, "prompt": prompt, "candidates": candidates}, question.where)
