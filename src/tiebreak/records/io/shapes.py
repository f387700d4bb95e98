"""Brings the ways that JSON nests a table down to plain rows."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from tiebreak.errors import InputError
from tiebreak.records.io.cells import messages, nested
from tiebreak.records.io.columns import EITHER_ANSWER, USUAL_NAMES, Columns, fold, named
from tiebreak.records.io.logs import FORMATS
from tiebreak.records.io.rows import Cell, Row

_REPLY_NAMES = [*USUAL_NAMES["text"], *EITHER_ANSWER, "content"]
_COLLECTIONS = (
    "responses outputs completions generations answers predictions models results samples model_outputs".split()
)


def is_native(data: dict[str, Any]) -> bool:
    return any(key.lower() == "candidates" for key in data)


def unwrapped(rows: Iterator[Row], columns: Columns) -> Iterator[Row]:
    """A file that is one object may hold a whole table, in any of the orientations that pandas writes."""
    first = next(rows, None)
    if first is None or any(form.matches(first.data) for form in FORMATS) or (inner := _inner(first, columns)) is None:
        return chain([first] if first else [], rows)
    documents = chain([(first, inner)], ((row, _inner(row, columns) or [row.data]) for row in rows))
    return (Row(f"{row.where} item {n}", item) for row, items in documents for n, item in enumerate(items, 1))


def _are_objects(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _inner(row: Row, columns: Columns) -> list[dict[str, Any]] | None:
    data = row.data
    values = list(data.values())
    if not values:
        return None
    if columns.name_a_question(data):
        if _are_objects(values) and len(values) > 1 and all(value.keys() == values[0].keys() for value in values):
            return [{name: column[key] for name, column in data.items()} for key in values[0]]
        are_lists = all(isinstance(value, list) for value in values) and len(set(map(len, values))) == 1
        if are_lists and not any(map(messages, values)):
            return [dict(zip(data, row, strict=True)) for row in zip(*values, strict=True)]
        is_header = not named(data, USUAL_NAMES["prompt"][:-1]) and not is_native(data)
        if not is_header or not any(_are_objects(v) and named(v[0], USUAL_NAMES["prompt"]) for v in values):
            return None
    if isinstance(data.get("columns"), list) and isinstance(data.get("data"), list) and not _are_objects(data["data"]):
        names = list(map(str, data["columns"]))
        return [dict(zip(names, row, strict=False)) for row in data["data"] if isinstance(row, list)]
    if _are_objects(values) and all(any(map(columns.is_known, value)) for value in values):
        has_id = named(values[0], USUAL_NAMES["id"]) or list(data) == list(map(str, range(len(data))))
        return [
            value if has_id and columns.name_a_question(value) else {"id": key} | value for key, value in data.items()
        ]
    lists = {
        name: value for name, value in data.items() if _are_objects(value) and any(map(columns.is_known, value[0]))
    }
    if len(lists) > 1 and not is_native(data):
        raise InputError(f"{row.where}: the lists {', '.join(islice(lists, 5))} could each be the rows; keep one")
    model = {name: data[name] for name in named(data, USUAL_NAMES["lineage"]) if isinstance(data[name], str)}
    return next(([model | item for item in items] for items in lists.values() if not is_native(data)), None)


def flattened(rows: list[Row]) -> tuple[list[Row], bool]:
    """A row for each answer where a row nests several, and whether it did."""
    data = rows[0].data
    for name in named(data, _COLLECTIONS):
        if _answers(data[name]) and not named(set(data) - {name}, USUAL_NAMES["text"]):
            return [new for row in rows for new in _row_for_each(row, name)], isinstance(nested(data[name]), list)
    # {"llama": {"response": …, "correct": …}} is llama.response and llama.correct.
    groups = [name for name, value in data.items() if isinstance(value, dict) and named(value, _REPLY_NAMES[:-1])]
    if len(groups := [name for name in groups if not Columns().is_known(name)]) > 1:
        for row in rows:
            for name in groups:
                if isinstance(row.data.get(name), dict):
                    row.data.update({f"{name}.{key}": value for key, value in row.data.pop(name).items()})
    return rows, False


def _answers(value: Any) -> list[dict[str, Any]]:
    value = nested(value) if isinstance(value, Cell) else value
    if isinstance(value, dict) and not named(value, [*_REPLY_NAMES, "choices"]):
        value = [
            {"model": key} | (item if isinstance(item, dict) else {"response": item}) for key, item in value.items()
        ]
    if (
        not _are_objects(value)
        or messages(value)
        or not named(value[0], _REPLY_NAMES)
        or {"type", "answer_start"} & set(value[0])
    ):
        return []
    # Here `answer` is a reply, whatever it means in the row around it.
    replies = named(value[0], _REPLY_NAMES)[:1]
    return [{"response" if key in replies else key: part for key, part in item.items()} for item in value]


def _row_for_each(row: Row, name: str) -> Iterator[Row]:
    if not (answers := _answers(row.data.get(name))):
        raise InputError(f"{row.where}: field {name} holds no answers; give at least one, or remove the row")
    shared = {key: value for key, value in row.data.items() if key not in (name, "models")}
    for answer in answers:
        model = answer.get("model")
        own = {k: v[model] for k, v in shared.items() if isinstance(v, dict) and isinstance(model, str) and model in v}
        yield Row(row.where, shared | own | {f"answer_{k}" if fold(k) == "id" else k: v for k, v in answer.items()})
