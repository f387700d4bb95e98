"""Flat rows: one an answer (long, or one file a model), one column a model (wide), or questions alone."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tiebreak.errors import InputError
from tiebreak.records.io.columns import CANDIDATE_ROLES, NEVER_A_MODEL, USUAL_NAMES, Columns, fold
from tiebreak.records.io.containers import Cell, Row, parse_json
from tiebreak.records.io.fragment import Fragment
from tiebreak.records.record import FALSE_WORDS, MISSING_WORDS, TRUE_WORDS, content_text, parse_label

_PART = r"correct|is_correct|label|response|output|answer|text|completion|finish_reason|score"
_MODEL_PART = re.compile(rf"(?P<a>.+?)[\s_.:/(-]+(?P<p>{_PART})\)?|(?P<q>{_PART})[\s_.:/-]+(?P<b>.+)", re.I)
_SCORE = re.compile(r"scores?[\s_.:/-]+(.+)|(.+?)[\s_.:/-]+score|(score|reward)", re.I)
_PART_ROLES = {"correct": "correct", "is_correct": "correct", "label": "correct"} | {
    name: name for name in ("finish_reason", "score")
}


@dataclass
class Layout:
    question: dict[str, str]
    """The column of each of the record's fields."""
    answers: dict[str | None, dict[str, str]] = field(default_factory=dict)
    """The columns of each model's answer. A long table has one entry, with no name."""
    extras: list[str] = field(default_factory=list)


def table_fragments(
    rows: list[Row], columns: Columns, lineage: str, *, named: bool, may_be_wide: bool, notes: list[str]
) -> Iterator[Fragment]:
    layout = _layout(rows, columns, named, may_be_wide)
    if layout.answers and None not in layout.answers:
        notes.append(f"Read these columns as lineages: {', '.join(map(str, layout.answers))}.")
    asked: set[str] = set()
    for where, data in rows:
        question = {role: _value(role, data.get(name), where) for role, name in layout.question.items()}
        question = {role: value for role, value in question.items() if value is not None}
        if "prompt" in layout.question and "prompt" not in question and str(question.get("id")) not in asked:
            raise InputError(
                f"{where}: field {layout.question['prompt']} is empty; give the question, or remove the row"
            )
        asked.update([str(question["id"])] if "id" in question else [])
        extras = {
            name: str(data[name]) if isinstance(data[name], Cell) else data[name]
            for name in layout.extras
            if name in data
        }
        candidates = [
            candidate
            for name, roles in layout.answers.items()
            for candidate in _candidates(Row(where, data), roles, name or lineage, is_wide=name is not None)
        ]
        if None in layout.answers:
            yield Fragment(where, question, candidates, "sample" in layout.answers[None], extras)
        else:
            yield Fragment(where, {**extras, **question}, candidates)


def _layout(rows: list[Row], columns: Columns, named: bool, may_be_wide: bool) -> Layout:
    names = list(dict.fromkeys(name for row in rows for name in row.data))
    roles = columns.roles(names)

    def values(name: str) -> set[str]:
        return {str(row.data.get(name)).strip().lower() for row in rows}

    def spare(*folded: str) -> str | None:
        return next((name for name in names if fold(name) in folded and name not in roles.values()), None)

    if fold(roles.get("correct", "")) == "label" and "correct" not in columns.mapping:
        if not values(roles["correct"]) & (TRUE_WORDS | FALSE_WORDS):
            roles.setdefault("gold", roles.pop("correct"))
        elif "text" not in roles and "lineage" not in roles:
            del roles["correct"]
    if "lineage" not in roles and (name := spare("generator", "system", "engine")) and len(values(name)) > 1:
        roles["lineage"] = name
    if name := spare("answer", "solution"):
        # Taking a gold answer for a candidate would be a leak, so it is gold unless the table shows otherwise.
        is_reply = "text" not in roles and (named or bool({"lineage", "correct", "gold"} & set(roles)))
        roles.setdefault("text" if is_reply else "gold", name)
    if (
        "correct" not in roles
        and (name := spare("score", "acc"))
        and values(name) <= TRUE_WORDS | FALSE_WORDS | MISSING_WORDS
    ):
        roles["correct"] = name
    if "prompt" not in roles and "id" not in roles:
        raise InputError(
            f"{rows[0].where}: field prompt is missing among {', '.join(names[:12])}; use --column prompt=NAME"
        )

    of_answer = {role: name for role, name in roles.items() if role in CANDIDATE_ROLES or role.startswith("score.")}
    layout = Layout({role: name for role, name in roles.items() if role not in of_answer})
    if "text" in roles:
        for name in names:
            if name not in roles.values() and (match := _SCORE.fullmatch(name)):
                of_answer[f"score.{match[match.lastindex or 0]}"] = name
        layout.answers[None] = of_answer
        if named and "lineage" in of_answer and len(values(of_answer["lineage"])) == 1:
            del of_answer["lineage"]
    elif "lineage" in roles:
        raise InputError(
            f"{rows[0].where}: field text is missing among {', '.join(names[:12])}; use --column text=NAME"
        )
    elif may_be_wide:
        layout.answers.update(_model_columns([name for name in names if name not in roles.values()], rows))
    taken = {name for part in (layout.question, *layout.answers.values()) for name in part.values()}
    layout.extras = [name for name in names if name not in taken and name not in (*USUAL_NAMES, "candidates")]
    return layout


def _model_columns(names: list[str], rows: list[Row]) -> dict[str | None, dict[str, str]]:
    """Columns such as `llama` with `llama_correct`, or `llama_response`; with none such, each column of text."""
    models: dict[str | None, dict[str, str]] = {}
    for name in names:
        if match := _MODEL_PART.fullmatch(name):
            model = match["a"] or match["b"]
            model = next((other for other in (*names, *models) if other and fold(other) == fold(model)), model)
            role = _PART_ROLES.get(fold(match["p"] or match["q"]), "text")
            models.setdefault(model, {"text": model} if model in names else {})[
                "score.score" if role == "score" else role
            ] = name
    models = {model: roles for model, roles in models.items() if "text" in roles}
    if not models:
        texts = [name for name in names if any(isinstance(row.data.get(name), str) for row in rows)]
        models = {name: {"text": name} for name in texts if not NEVER_A_MODEL.fullmatch(fold(name))}
    return models if len(models) > 1 else {}


def _candidates(row: Row, roles: dict[str, str], lineage: str, is_wide: bool) -> Iterator[dict[str, Any]]:
    cells = {role: row.data.get(name) for role, name in roles.items()}
    if cells["text"] is None and is_wide:
        return
    if "lineage" in roles and _value("lineage", cells["lineage"], row.where) is None:
        raise InputError(f"{row.where}: field {roles['lineage']} is empty; name the model, or remove the row")
    if roles["text"] not in row.data:
        raise InputError(f"{row.where}: field {roles['text']} is missing; add it")
    texts = cells["text"] if isinstance(cells["text"], list) and not _is_parts(cells["text"]) else [cells["text"]]
    for place, text in enumerate(texts):
        candidate: dict[str, Any] = {"lineage": lineage, "text": _reply_text(text, row.where, roles["text"])}
        for role, value in cells.items():
            if isinstance(value, list) and role != "tool_calls" and len(value) == len(texts):
                value = value[place]
            elif role == "correct" and value is not None and len(texts) > 1:
                raise InputError(f"{row.where}: field {roles[role]}: one label for {len(texts)} answers; give a list")
            try:
                value = None if role in ("text", "sample") else _value(role, value, row.where)
            except ValueError as error:
                raise InputError(f"{row.where}: field {roles[role]}: {error}") from None
            if value is not None and role.startswith("score."):
                candidate.setdefault("scores", {})[role.removeprefix("score.")] = value
            elif value is not None:
                candidate[role] = value
        if candidate["text"] or not is_wide or "correct" in candidate or "correct" not in roles:
            yield candidate


def _is_parts(value: list[Any]) -> bool:
    return any(isinstance(part, dict) and "type" in part for part in value)


def _reply_text(value: Any, where: str, name: str) -> str:
    if isinstance(value, dict):
        if "content" not in value:
            raise InputError(f"{where}: field {name} is an object with no content; give the answer as text")
        value = value["content"]
    return content_text(value)


def _value(role: str, value: Any, where: str) -> Any:
    if role == "correct":
        return parse_label(value)
    if role.startswith("score."):
        if value is None or str(value).strip().lower() in MISSING_WORDS:
            return None
        if isinstance(value, Cell) and not value.decimal_comma and re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", value.strip()):
            raise ValueError(f"the comma in {value.strip()} could mark decimals or thousands; write it like -1234.5")
        try:
            return float(str(value).replace(",", ".").replace("\u2212", "-"))
        except ValueError:
            raise ValueError(f"{str(value)[:40]!r} is not a plain number; write it like -1234.5") from None
    if role == "id" and isinstance(value, float):
        return int(value) if value.is_integer() else str(value)
    if role == "id" and isinstance(value, Cell) and re.fullmatch(r"\d+\.0", value):  # as pandas writes whole numbers
        return value.removesuffix(".0")
    if not isinstance(value, Cell):
        return str(value) if role == "prompt" and isinstance(value, int | float) else value
    if not value.strip():
        return None
    if role in ("scores", "tool_calls") or (role == "prompt" and re.match(r'\[\s*\{\s*"(role|content)"', value)):
        return parse_json(str(value), where)
    return str(value) if role in ("prompt", "draft", "tests", "preamble", "gold") else value.strip()
