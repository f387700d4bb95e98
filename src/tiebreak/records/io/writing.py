"""Writes records and picks. A file appears whole or not at all, and never in place of what it came from."""

import gzip
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, Protocol, runtime_checkable

from tiebreak.errors import InputError
from tiebreak.records.io.overwriting import claimed, is_same, is_stream, protect_inputs, status
from tiebreak.records.io.reading import Dataset, PathLike
from tiebreak.records.io.tabular import json_line, write_csv, write_parquet, write_xlsx
from tiebreak.records.record import Pick, Record

PICK_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx")
_picked_from: set[tuple[int, ...]] = set()
"""The files that this process has picked from. A list of picks does not say where it came from."""


@runtime_checkable
class Job(Protocol):
    """Rows that know their inputs, and so write themselves."""

    def write(self, output: PathLike | None = None) -> Any: ...


def write(items: Iterable[Record] | Iterable[Pick], path: PathLike | None = None) -> None:
    """Write records or picks to a file, which appears only once it is whole.

    Args:
        items: Records, picks, or a run of either.
        path: Its ending picks the format. With none, or `-`, JSON Lines go to standard output.
    """
    if isinstance(items, Job):
        items.write(path)
        return
    if isinstance(items, Dataset) and not is_rewrite(path, items):
        protect_inputs(path, items)

    def rows() -> Iterator[dict[str, Any]]:
        checked: set[type] = set()
        for item in items:
            if type(item) not in checked:
                checked.add(type(item))
                check_output(path, picks=isinstance(item, Pick))
                if isinstance(item, Pick) and version(path) in _picked_from:
                    raise InputError(f"writing to {path} would destroy the input of these picks; give another output")
            yield item.to_dict()

    with claimed(path):
        write_rows(rows(), path)


def write_rows(rows: Iterable[dict[str, Any]], path: PathLike | None) -> None:
    """For a caller that has claimed the path."""
    suffix = check_output(path, picks=True)
    if suffix not in PICK_SUFFIXES:
        write_lines(map(json_line, rows), path)
        return
    with _opened(path) as file:
        if suffix == ".parquet":
            write_parquet(rows, file)
        elif suffix == ".xlsx":
            write_xlsx(rows, file)
        else:
            write_csv(rows, file, "\t" if suffix == ".tsv" else ",")


def write_lines(lines: Iterable[bytes], path: PathLike | None) -> None:
    """Rows that are already JSON, for a caller that has claimed the path."""
    with _opened(path) as file:
        if check_output(path, picks=False) == ".json":
            file.write(b"[")
            file.writelines((b",\n" if place else b"\n") + line[:-1] for place, line in enumerate(lines))
            file.write(b"\n]\n")
        else:
            file.writelines(lines)


def check_output(path: PathLike | None, *, picks: bool) -> str:
    suffix = Path(str(path or "").lower().removesuffix(".gz")).suffix
    if suffix == ".xls" or (suffix in PICK_SUFFIXES and not picks):
        raise InputError(
            f"{path}: records are written as .jsonl or .json, and picks also as {', '.join(PICK_SUFFIXES)}"
        )
    return suffix


def is_rewrite(path: PathLike | None, dataset: Dataset) -> bool:
    """Whether the path is the dataset's one file, and its records hold all that the file does."""
    files = [source.path for source in dataset.sources]
    return not is_stream(path) and len(files) == 1 and is_same(files[0], status(path)) and dataset.is_lossless()


def version(path: PathLike | None) -> tuple[int, ...] | None:
    """Changes when the file does."""
    found = status(path)
    return found and (found.st_dev, found.st_ino, found.st_size, found.st_mtime_ns)


def note_picked_from(dataset: Dataset) -> None:
    _picked_from.update(filter(None, (version(s.path) for s in dataset.sources if os.path.isfile(s.path))))


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """Write beside `path`, and take its place only on success. A second writer is refused."""
    with claimed(path), _draft(path) as file:
        yield file


@contextmanager
def _opened(path: PathLike | None) -> Iterator[IO[bytes]]:
    with ExitStack() as files:
        file: Any = files.enter_context(_draft(path))
        if str(path).lower().endswith(".gz"):
            file = files.enter_context(gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0))
        yield file


@contextmanager
def _draft(path: PathLike | None) -> Iterator[IO[bytes]]:
    if path is None or path == "-" or is_same(sys.stdout, status(path)):
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    if is_stream(path):
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    if target.is_dir():
        raise InputError(f"{path} is a folder; give a file name")
    draft = target.with_name(f".{target.name}.tmp")
    draft.unlink(missing_ok=True)  # Left by a run that was killed, since a live one would hold the claim.
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
