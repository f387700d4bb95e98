"""`read`: any supported files, as records."""

import os
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from tiebreak.errors import InputError
from tiebreak.records.io.columns import CANDIDATE_ROLES, USUAL_NAMES, Columns
from tiebreak.records.io.containers import JSON_SUFFIXES, TABLE_SUFFIXES, Row, read_rows
from tiebreak.records.io.fragment import Fragment
from tiebreak.records.io.joining import join
from tiebreak.records.io.logs import FORMATS
from tiebreak.records.io.tables import table_fragments
from tiebreak.records.record import Record

SUFFIXES = JSON_SUFFIXES | TABLE_SUFFIXES | {".parquet", ".eval"}
PathLike = str | os.PathLike[str]


class Source(NamedTuple):
    path: str
    name: str | None
    """The lineage, if the user gave `NAME=FILE`."""


@dataclass
class Dataset:
    """Records, read afresh on each iteration. One file of native records streams; a join is held in memory."""

    sources: list[Source] = field(default_factory=list)
    columns: Mapping[str, str] | None = None
    given: Iterable[Record | Mapping[str, Any]] | None = None
    notes: list[str] = field(default_factory=list)
    """What the last reading found missing or had to interpret."""
    size: int | None = None
    """The number of records, where reading has made it known."""

    def __iter__(self) -> Iterator[Record]:
        return self.records(need_candidates=True)

    def records(self, *, need_candidates: bool) -> Iterator[Record]:
        self.notes.clear()
        columns = Columns(self.columns)
        if self.given is not None:
            rows = (Row(f"record {number}", _as_dict(item)) for number, item in enumerate(self.given, 1))
            self.size = len(self.given) if isinstance(self.given, list | tuple) else None
            files = [(Source("records", None), rows)]
        else:
            files = [(source, read_rows(source.path, columns.is_known)) for source in self.sources]  # type: ignore[misc]
        opened = [(source, _peek(source, rows)) for source, rows in files]
        if len(opened) == 1 and opened[0][0].name is None and _is_native(opened[0][1][0]):
            yield from _stream(opened[0][1][1], columns, need_candidates)
        else:
            names = _lineage_names([source for source, _ in opened])
            wide = need_candidates and len(opened) == 1
            parts = [
                _fragments(source, name, list(rows), columns, wide, self.notes)
                for name, (source, (_, rows)) in zip(names, opened, strict=True)
            ]
            columns.check_all_used()
            records = join(parts, self.notes)
            if not records or (need_candidates and not any(record.candidates for record in records)):
                where = opened[0][1][0].where
                raise InputError(
                    f"{where}: field candidates is missing; add it, or name the answers with --column text=NAME"
                )
            self.size = len(records)
            yield from records
        columns.check_all_used()


Data = Dataset | PathLike | Iterable[PathLike] | Iterable[Record | Mapping[str, Any]]


def read(*files: PathLike, columns: Mapping[str, str] | None = None) -> Dataset:
    """Each file is a path, a folder, `NAME=PATH` or `-`. `columns` maps a field to the column that holds it."""
    sources = [source for file in files for source in _sources(os.fspath(file))]
    if not sources:
        raise InputError("no input files; give a file, or a folder that holds some")
    if repeated := [path for path, n in Counter(os.path.realpath(s.path) for s in sources).items() if n > 1]:
        raise InputError(f"{repeated[0]} is given twice; give it once")
    return Dataset(sources, columns)


def as_dataset(data: Data) -> Dataset:
    if isinstance(data, Dataset):
        return data
    if isinstance(data, str | os.PathLike):
        return read(data)
    if isinstance(data, Record | Mapping):
        return Dataset(given=[data])
    if isinstance(data, list | tuple) and data and isinstance(data[0], str | os.PathLike):
        return read(*data)
    return Dataset(given=data)  # type: ignore[arg-type]


def _as_dict(item: Any) -> dict[str, Any]:
    if not isinstance(item, Record | Mapping):
        raise InputError(f"expected records as dictionaries, not {type(item).__name__}")
    return item.to_dict() if isinstance(item, Record) else dict(item)


def _sources(argument: str) -> list[Source]:
    name, sign, path = argument.partition("=")
    source = Source(path, name) if sign and name and not os.path.exists(argument) else Source(argument, None)
    if not os.path.isdir(source.path):
        return [source]
    inside = sorted(Path(source.path).iterdir())
    files = [path for path in inside if Path(path.name.lower().removesuffix(".gz")).suffix in SUFFIXES]
    return [Source(str(path), source.name) for path in files if not path.name.startswith(".")]


def _lineage_names(sources: list[Source]) -> list[str]:
    """The file's name, or as much of its path as tells it from the others."""
    paths = [Path(source.path.removesuffix(".gz")).absolute().with_suffix("") for source in sources]
    stems = Counter(path.name for path in paths)
    names = [path.name if stems[path.name] == 1 else path.parent.name for path in paths]
    names = [name if names.count(name) == 1 else source.path for name, source in zip(names, sources, strict=True)]
    return [
        source.name or ("stdin" if source.path == "-" else name) for name, source in zip(names, sources, strict=True)
    ]


def _peek(source: Source, rows: Iterator[Row]) -> tuple[Row, Iterator[Row]]:
    if (first := next(rows, None)) is None:
        raise InputError(f"{'standard input' if source.path == '-' else source.path}: has no rows; give at least one")
    # A document such as {"data": [...]} wraps its rows.
    lists = [value for value in first.data.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
    is_row = _is_native(first) or any(Columns().is_known(key) for key in first.data)
    if len(lists) == 1 and not is_row and not any(form.matches(set(first.data)) for form in FORMATS):
        return _peek(
            source, chain((Row(f"{first.where} item {n}", _as_dict(x)) for n, x in enumerate(lists[0], 1)), rows)
        )
    return first, chain([first], rows)


def _is_native(row: Row) -> bool:
    return any(key.lower() == "candidates" for key in row.data)


def parse_record(data: dict[str, Any], where: str) -> Record:
    """One native record, read as it would be from a file."""
    return _native(Row(where, data), Columns())


def _native(row: Row, columns: Columns) -> Record:
    data = row.data
    if "prompt" not in data or "candidates" not in data or columns.mapping:
        roles = columns.roles(data, [role for role in USUAL_NAMES if role not in CANDIDATE_ROLES])
        data = _renamed(data, roles | {key.lower(): key for key in data if key.lower() == "candidates"})
    if isinstance(candidates := data.get("candidates"), list):
        data = {**data, "candidates": [_native_candidate(candidate, columns) for candidate in candidates]}
    return Record.parse(data, row.where)


def _native_candidate(candidate: Any, columns: Columns) -> Any:
    if not isinstance(candidate, dict):
        return {"text": candidate} if isinstance(candidate, str) else candidate
    if "text" not in candidate or "lineage" not in candidate or columns.mapping:
        own = {role: role for role in ("lineage", "text", "correct") if role in candidate}
        roles = columns.roles(candidate, [role for role in ("lineage", "text", "correct") if role not in own])
        candidate = _renamed(candidate, roles)
    return {**candidate, "text": ""} if candidate.get("tool_calls") and candidate.get("text") is None else candidate


def _renamed(data: dict[str, Any], roles: dict[str, str]) -> dict[str, Any]:
    scores = {role.removeprefix("score."): data[name] for role, name in roles.items() if role.startswith("score.")}
    renamed = {role: data[name] for role, name in roles.items() if not role.startswith("score.")}
    kept = {key: value for key, value in data.items() if key not in roles.values()}
    return kept | renamed | ({"scores": (data.get("scores") or {}) | scores} if scores else {})


def _stream(rows: Iterator[Row], columns: Columns, need_candidates: bool) -> Iterator[Record]:
    # Ids go to a temporary database, which spills to disk, so that memory stays flat.
    with closing(sqlite3.connect("", check_same_thread=False)) as seen:
        seen.execute("CREATE TABLE ids (id TEXT PRIMARY KEY, place TEXT) WITHOUT ROWID")
        for row in rows:
            record = _native(row, columns)
            if need_candidates and not record.candidates and not record.generation_errors:
                raise InputError(f"{row.where}: field candidates is missing or empty; give at least one answer")
            if record.id is not None:
                place = " ".join(row.where.rsplit(" ", 2)[-2:])
                if not seen.execute("INSERT OR IGNORE INTO ids VALUES (?, ?)", (str(record.id), place)).rowcount:
                    (first,) = seen.execute("SELECT place FROM ids WHERE id = ?", (str(record.id),)).fetchone()
                    raise InputError(
                        f"{row.where}: field id: duplicate id {record.id!r}, first at {first}; make ids unique"
                    )
            yield record


def _fragments(
    source: Source, name: str, rows: list[Row], columns: Columns, wide: bool, notes: list[str]
) -> list[Fragment]:
    if _is_native(rows[0]):
        records = zip(rows, _stream(iter(rows), columns, need_candidates=False), strict=True)
        fragments = [
            Fragment(row.where, data := record.to_dict(), data.pop("candidates", [])) for row, record in records
        ]
    elif form := next((form for form in FORMATS if form.matches(set(rows[0].data))), None):
        fragments = []
        try:
            fragments.extend(form.read(rows, Path(source.path)))
        except InputError:
            raise
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            where = f"after {fragments[-1].where}" if fragments else rows[0].where
            raise InputError(f"{where}: looks like {form.name}, but a field is missing or odd ({error!r})") from None
    else:
        return list(table_fragments(rows, columns, name, named=bool(source.name), may_be_wide=wide, notes=notes))
    lineages = {candidate.get("lineage") for fragment in fragments for candidate in fragment.candidates}
    if source.name and len(lineages) > 1:
        raise InputError(
            f"{source.path} holds {len(lineages)} lineages, so it cannot be named {source.name}; drop the name"
        )
    for fragment in fragments:
        fragment.question = {key: value for key, value in fragment.question.items() if value is not None}
        for place, candidate in enumerate(fragment.candidates):
            known = {key: value for key, value in candidate.items() if value is not None or key == "text"}
            fragment.candidates[place] = known | {"lineage": source.name or candidate.get("lineage") or name}
    return fragments
