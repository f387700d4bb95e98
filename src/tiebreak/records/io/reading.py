"""`read`: any supported files or tables, as records."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, Protocol

from tiebreak.errors import InputError
from tiebreak.records.io.columns import Columns
from tiebreak.records.io.containers import JSON_SUFFIXES, read_rows, suffix_of
from tiebreak.records.io.frames import given_rows, is_frame
from tiebreak.records.io.gathering import Opened, describe_renaming, gather
from tiebreak.records.io.joining import join
from tiebreak.records.io.logs import FORMATS
from tiebreak.records.io.logs.lm_eval import results_file
from tiebreak.records.io.native import NativeReader
from tiebreak.records.io.rows import Row
from tiebreak.records.io.shapes import is_native, unwrapped
from tiebreak.records.io.sources import Source, find, is_pick
from tiebreak.records.record import Record

PathLike = str | os.PathLike[str]


class Frame(Protocol):
    """A pandas or Polars DataFrame, an Arrow table or a Hugging Face Dataset."""

    @property
    def shape(self) -> Any: ...


Given = Frame | Iterable[Record | Mapping[str, Any]]


@dataclass
class Dataset:
    """Records, read afresh on each iteration. One file of native records streams; a join is held in memory."""

    sources: list[Source] = field(default_factory=list)
    columns: Mapping[str, str] | None = None
    given: Given | None = None
    notes: list[str] = field(default_factory=list)
    """How the last reading mapped the columns, and what it found missing."""
    size: int | None = None
    """The number of records, where reading has made it known."""
    left_out: list[str] = field(default_factory=list)
    """Notes on the files of a folder that are no input."""

    def __iter__(self) -> Iterator[Record]:
        return self.records(need_candidates=True)

    def files(self) -> list[str]:
        """Every file whose content is used, with `-` for standard input."""
        sources = self.sources
        if any(source.folder for source in sources) and all(os.path.isfile(source.path) for source in sources):
            columns = Columns(self.columns)
            opened = [_open(source, read_rows(source.path, columns), columns) for source in sources]
            if any(is_native(file.first.data) for file in opened) and len(opened) > 1:
                repeats = gather(opened, columns, [], need_candidates=True).earlier_outputs
                sources = [source for source in sources if source.path not in repeats]
        beside = (results_file(Path(source.path)) for source in sources)
        return list(dict.fromkeys([*(source.path for source in sources), *(str(path) for path in beside if path)]))

    def is_lossless(self) -> bool:
        """Whether the records hold all that the input does: it is one JSON file of records, or of questions alone."""
        if len(self.sources) != 1 or self.columns or self.sources[0].name:
            return False
        path, columns = self.sources[0].path, Columns()
        if suffix_of(path) not in JSON_SUFFIXES or (first := next(read_rows(path, columns), None)) is None:
            return False
        if next(unwrapped(iter([first]), columns), None) != first or any(f.matches(first.data) for f in FORMATS):
            return False
        records = Dataset(self.sources).records(need_candidates=False)
        return is_native(first.data) or not any(record.candidates for record in records)

    def records(self, *, need_candidates: bool) -> Iterator[Record]:
        self.notes[:] = self.left_out
        columns = Columns(self.columns)
        if self.given is not None:
            files = [_open(Source("records", None), given_rows(self.given), columns)]
        else:
            files = [_open(source, read_rows(source.path, columns), columns) for source in self.sources]
        if len(files) == 1 and files[0].source.name is None and is_native(files[0].first.data):
            self.size = len(self.given) if isinstance(self.given, Sized) else None
            reader = NativeReader(columns)
            yield from reader.records(files[0].rows, need_candidates=need_candidates)
            self.notes += [f"Read {files[0].label}: {describe_renaming(reader)}."] if reader.renamed else []
        else:
            fragments = gather(files, columns, self.notes, need_candidates=need_candidates).fragments
            columns.check_all_used()
            records = join(fragments, self.notes)
            if not records or (need_candidates and not any(record.candidates for record in records)):
                raise InputError(
                    f"{files[0].first.where}: field candidates is missing; add it, or name the answers with "
                    f"--column text=NAME. {' '.join(self.notes[:3])}".strip()
                )
            self.size = len(records)
            yield from records
        columns.check_all_used()


Data = Dataset | PathLike | Iterable[PathLike] | Given


def read(*files: PathLike | Given, columns: Mapping[str, str] | None = None) -> Dataset:
    """Open files or a table as records. Every verb does this itself, so call it only to name columns or see rows.

    Args:
        *files: Each is a path, a folder, `NAME=PATH` to name a lineage, or `-`. One table or list of rows may stand in
            their place.
        columns: The column that holds each field, as in `{"prompt": "Frage"}`.

    Returns:
        A dataset, which gives a `Record` for each question when it is iterated.
    """
    paths = [os.fspath(file) for file in files if isinstance(file, str | os.PathLike)]
    if len(paths) < len(files):
        if len(files) > 1:
            raise InputError("give files, or one table; put several tables into one, with a column for the model")
        return Dataset(columns=columns, given=files[0])  # type: ignore[arg-type]
    left_out: list[str] = []
    sources = [source for path in paths for source in find(path, Columns(columns), left_out)]
    if not sources:
        raise InputError(" ".join(["no input files; give a file, or a folder that holds some.", *left_out[:3]]))
    if repeated := [path for path, n in Counter(os.path.realpath(s.path) for s in sources).items() if n > 1]:
        raise InputError(f"{repeated[0]} is given twice; give it once")
    return Dataset(sources, columns, left_out=left_out)


def as_dataset(data: Data) -> Dataset:
    if isinstance(data, Dataset):
        return data
    if isinstance(data, Record | Mapping) and not is_frame(data):
        return read([data])
    if isinstance(data, list | tuple) and data and isinstance(data[0], str | os.PathLike):
        return read(*data)
    return read(data)  # type: ignore[arg-type]


def parse_record(data: dict[str, Any], where: str) -> Record:
    """One native record, read as it would be from a file."""
    return NativeReader(Columns()).record(Row(where, data))


def _open(source: Source, rows: Iterator[Row], columns: Columns) -> Opened:
    label = "standard input" if source.path == "-" else source.path
    rows = unwrapped(rows, columns)
    if (first := next(rows, None)) is None:
        raise InputError(f"{label}: has no rows; give at least one")
    if is_pick(first.data) and "text" not in columns.mapping:
        raise InputError(
            f"{label}: holds picks; give the answers that they were picked from, or use --column text=text"
        )
    return Opened(source, label, first, chain([first], rows))
