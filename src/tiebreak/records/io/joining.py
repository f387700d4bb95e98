"""Joins what several rows and files say about each question, by id or else by prompt."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from tiebreak.errors import InputError
from tiebreak.records.io.fragment import Fragment
from tiebreak.records.record import Record, prompt_text

MUST_AGREE = ("prompt", "draft", "gold")


@dataclass
class _Question:
    where: str
    fields: dict[str, Any] = field(default_factory=dict)
    fragments: list[Fragment] = field(default_factory=list)


def join(files: list[list[Fragment]], notes: list[str]) -> list[Record]:
    everything = [fragment for fragments in files for fragment in fragments]
    by_id = all("id" in fragment.question for fragment in everything)
    questions: dict[tuple[str, int], _Question] = {}
    for fragments in files:
        for fragment, key in zip(fragments, _keys(fragments, by_id), strict=True):
            _add(questions.setdefault(key, _Question(fragment.where)), fragment)

    if unasked := [question for question in questions.values() if "prompt" not in question.fields]:
        notes.append(f"{len(unasked):,} questions have no prompt; add a file that gives the prompt for each id.")
    shared = _question_columns(list(questions.values()))
    records = [_record(question, shared) for question in questions.values()]
    present = Counter(lineage for record in records for lineage in set(record.lineages()))
    if gaps := [f"{name} lacks {len(records) - n:,}" for name, n in present.items() if n < len(records)]:
        notes.append(f"Joined {len(records):,} questions; {', '.join(gaps)}.")
    return records


def _keys(fragments: list[Fragment], by_id: bool) -> list[tuple[str, int]]:
    """Repeats are samples where the format says so or most rows repeat. Otherwise an id may not repeat."""
    for fragment in fragments:
        if not by_id and "prompt" not in fragment.question:
            raise InputError(f"{fragment.where}: has no prompt, and other rows have no id; give every row an id")
    names = [str(f.question["id"]) if by_id else _comparable(f.question["prompt"]) for f in fragments]
    answers = [
        (name, str(f.candidates[0]["lineage"]) if f.candidates else None)
        for name, f in zip(names, fragments, strict=True)
    ]
    repeats: dict[str | None, list[int]] = {}
    for (_, lineage), count in Counter(answers).items():
        repeats.setdefault(lineage, []).append(count)
    sampled = {lineage for lineage, counts in repeats.items() if lineage is not None and _mostly_repeated(counts)}
    seen: dict[tuple[str, Any], list[str]] = {}
    keys = []
    for answer, fragment in zip(answers, fragments, strict=True):
        earlier = seen.setdefault(answer, [])
        is_sample = fragment.may_repeat or answer[1] in sampled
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


def _comparable(value: Any) -> str:
    is_chat = isinstance(value, list) and all(isinstance(turn, dict) and "role" in turn for turn in value)
    return " ".join((prompt_text(value) if is_chat else str(value)).split())


def _add(question: _Question, fragment: Fragment) -> None:
    question.fragments.append(fragment)
    for name, value in fragment.question.items():
        known = question.fields.setdefault(name, value)
        if name == "generation_errors" and isinstance(known, list) and isinstance(value, list) and known is not value:
            question.fields[name] = [*known, *value]
        elif name in MUST_AGREE and known != value and _comparable(known) != _comparable(value):
            raise InputError(
                f"{fragment.where}: field {name}: id {question.fields.get('id', '(none)')!r} has a different {name} "
                f"at {question.where}; give different questions different ids"
            )


def _question_columns(questions: list[_Question]) -> set[str]:
    """Unknown columns that never differ within a question belong to the question."""
    names, varying = set(), set()
    for question in questions:
        first: dict[str, Any] = {}
        for fragment in question.fragments:
            varying |= {name for name, value in fragment.extras.items() if first.setdefault(name, value) != value}
        names |= set(first)
    return names - varying


def _record(question: _Question, shared: set[str]) -> Record:
    fields, candidates = {"prompt": "", **question.fields}, []
    for fragment in question.fragments:
        fields = fields | {k: v for k, v in fragment.extras.items() if k in shared and k not in fields}
        own = {name: value for name, value in fragment.extras.items() if name not in shared}
        candidates += [{**candidate, **own} for candidate in fragment.candidates]
    return Record.parse({**fields, "candidates": candidates}, question.where)
