"""Rows that are tiebreak's own records already."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

from pydantic import ValidationError

from tiebreak.errors import InputError
from tiebreak.records.io import cells
from tiebreak.records.io.columns import CANDIDATE_ROLES, PROMPT_PARTS, USUAL_NAMES, Columns, named
from tiebreak.records.io.fragment import whole_prompt
from tiebreak.records.io.rows import Cell, Row
from tiebreak.records.record import Record

_QUESTION_ROLES = [role for role in USUAL_NAMES if role not in (*CANDIDATE_ROLES, *PROMPT_PARTS, "winner")]
_LISTS = {"candidates", "generation_errors", "tools", "response_format", "tests", "gold"}


class NativeReader:
    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self.renamed: dict[str, str] = {}
        """The field that each other name was read as."""

    def record(self, row: Row) -> Record:
        data = row.data
        if not self.columns.mapping and type(data.get("candidates")) is list:
            try:
                record = Record.model_validate(data)
            except ValidationError:
                pass
            else:
                # A candidate with no lineage may have it under another name.
                if not any(c.lineage is None and c.model_extra for c in record.candidates):
                    return record
        return Record.parse(self._tidied(data), row.where)

    def records(self, rows: Iterable[Row], *, need_candidates: bool) -> Iterator[Record]:
        # Ids go to a temporary database, which spills to disk, so that memory stays flat.
        with closing(sqlite3.connect("", check_same_thread=False)) as database:
            seen = database.execute("CREATE TABLE ids (id TEXT PRIMARY KEY, place TEXT) WITHOUT ROWID")
            for row in rows:
                record = self.record(row)
                if need_candidates and not record.candidates and not record.generation_errors:
                    raise InputError(f"{row.where}: field candidates is missing or empty; give at least one answer")
                if record.id is not None:
                    entry = (str(record.id), row.where[-20:])
                    if not seen.execute("INSERT OR IGNORE INTO ids VALUES (?, ?)", entry).rowcount:
                        (place,) = seen.execute("SELECT place FROM ids WHERE id = ?", entry[:1]).fetchone()
                        first = " ".join(place.split(" ")[-2:])
                        raise InputError(
                            f"{row.where}: field id: duplicate id {record.id!r}, first at {first}; make ids unique"
                        )
                yield record

    def _tidied(self, data: dict[str, Any]) -> dict[str, Any]:
        """A record that uses other names, or has been through a table, which spells lists and fills gaps."""
        data = {"candidates" if key.lower() == "candidates" else key: value for key, value in data.items()}
        if "prompt" not in data or self.columns.mapping:
            had_prompt = "prompt" in data
            data = self._rename(data, _QUESTION_ROLES)
            if not had_prompt and isinstance(data.get("input"), str) and str(data.get("prompt")) not in data["input"]:
                data["prompt"], self.renamed["input"] = (
                    whole_prompt(data.get("prompt"), {"input": data["input"]}),
                    "input",
                )
        data = {name: _uncelled(name, value) for name, value in data.items() if not _is_gap(name, value)}
        if isinstance(data.get("candidates"), list):
            data["candidates"] = [self._candidate(candidate) for candidate in data["candidates"]]
        return data

    def _candidate(self, candidate: Any) -> Any:
        if not isinstance(candidate, dict):
            return {"text": candidate} if isinstance(candidate, str) else candidate
        if "text" not in candidate or "lineage" not in candidate or self.columns.mapping:
            candidate = self._rename(candidate, ("lineage", "text", "correct"))
        return {**candidate, "text": ""} if candidate.get("tool_calls") and candidate.get("text") is None else candidate

    def _rename(self, data: dict[str, Any], among: Iterable[str]) -> dict[str, Any]:
        roles = self.columns.chosen(data)
        for role in among:
            if role not in roles and role not in data:
                free = (name for name in data if name not in roles.values())
                roles |= dict(zip([role], named(free, USUAL_NAMES[role]), strict=False))
        if not (roles := {role: name for role, name in roles.items() if not role.startswith("ignore.")}):
            return data
        self.renamed |= {name: role for role, name in roles.items()}
        scores = {role.removeprefix("score."): data[name] for role, name in roles.items() if role.startswith("score.")}
        renamed = {role: data[name] for role, name in roles.items() if not role.startswith("score.")}
        kept = {key: value for key, value in data.items() if key not in roles.values()}
        return kept | renamed | ({"scores": (data.get("scores") or {}) | scores} if scores else {})


def _is_gap(name: str, value: Any) -> bool:
    if value is None:
        return name in ("candidates", "generation_errors", "tiebreak_format")
    return isinstance(value, Cell | float) and cells.is_missing(value)


def _uncelled(name: str, value: Any) -> Any:
    if not isinstance(value, Cell):
        return value
    if name in ("id", "tiebreak_format"):
        whole = cells.identifier(value)
        return 1 if (name, whole) == ("tiebreak_format", "1") else whole
    parsed = cells.nested(value) if name in _LISTS else cells.messages(value) if name == "prompt" else None
    return parsed if isinstance(parsed, list) or (isinstance(parsed, dict) and name != "tests") else str(value)
