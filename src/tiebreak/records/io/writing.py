"""Writes records and picks. A file appears whole or not at all."""

import csv
import glob
import gzip
import io
import os
import re
import shutil
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any, TypeVar

from pydantic_core import to_json

from tiebreak.errors import InputError
from tiebreak.records.io.reading import PathLike
from tiebreak.records.record import Pick, Record

Item = TypeVar("Item")
PICK_SUFFIXES = (".csv", ".tsv", ".parquet")
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_PLAIN_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """Write beside `path`, and take its place only on success."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{path} is a folder; give a file name")
    if target.exists() and not target.is_file():  # a pipe or a device
        with target.open("wb") as stream:
            yield stream
        return
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    for abandoned in target.parent.glob(f".{glob.escape(target.name)}.????????.tmp"):  # by a run that was killed
        abandoned.unlink(missing_ok=True)
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}.tmp")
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


def check_output(path: PathLike | None, *, picks: bool) -> str:
    suffix = Path(str(path or "").lower().removesuffix(".gz")).suffix
    if suffix in (".xlsx", ".xls") or (suffix in PICK_SUFFIXES and not picks):
        raise InputError(f"{path}: records are written as .jsonl or .json, and picks also as .csv, .tsv or .parquet")
    return suffix


def write(items: Iterable[Record] | Iterable[Pick], path: PathLike | None = None) -> None:
    """The file's ending picks the format. With no path, or `-`, JSON Lines go to standard output."""
    suffix = check_output(path, picks=True)

    def rows() -> Iterator[dict[str, Any]]:
        for item in items:
            if suffix in PICK_SUFFIXES:
                check_output(path, picks=isinstance(item, Pick))
            yield item.to_dict()

    with ExitStack() as files:
        file: Any = sys.stdout.buffer if path in (None, "-") else files.enter_context(replacing(path or ""))
        if str(path).lower().endswith(".gz"):
            file = files.enter_context(gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0))
        if suffix == ".parquet":
            _parquet(rows(), file)
        elif suffix in PICK_SUFFIXES:
            _table(rows(), file, "\t" if suffix == ".tsv" else ",")
        elif suffix == ".json":
            file.write(b"[")
            file.writelines((b",\n" if place else b"\n") + json_line(row)[:-1] for place, row in enumerate(rows()))
            file.write(b"\n]\n")
        else:
            file.writelines(map(json_line, rows()))
        file.flush()


def json_line(row: Any) -> bytes:
    return to_json(row, inf_nan_mode="null") + b"\n"


def _table(rows: Iterator[dict[str, Any]], file: IO[bytes], delimiter: str) -> None:
    """A cell that a spreadsheet would run gets an apostrophe, and its column is named under `escaped`."""
    text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
    writer = csv.DictWriter(text, [*Pick.model_fields, "escaped"], delimiter=delimiter)
    writer.writeheader()
    for row in rows:
        texts = {name: value for name, value in row.items() if isinstance(value, str)}
        risky = {name: f"'{v}" for name, v in texts.items() if _FORMULA.match(v) and not _PLAIN_NUMBER.fullmatch(v)}
        nested = {name: to_json(value).decode() for name, value in row.items() if isinstance(value, list)}
        writer.writerow(row | nested | risky | {"escaped": " ".join(risky)})
    text.detach()


def _parquet(rows: Iterator[dict[str, Any]], file: IO[bytes]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    numbers = {"p_correct": pa.float64(), "risk": pa.float64(), "index": pa.int64(), "scores": pa.list_(pa.float64())}
    schema = pa.schema({name: numbers.get(name, pa.string()) for name in Pick.model_fields})
    with pq.ParquetWriter(file, schema) as writer:
        for batch in batched(rows, 4096):
            for row in batch:
                row["id"] = None if row["id"] is None else str(row["id"])
                row["tool_calls"] = row.get("tool_calls") and to_json(row["tool_calls"]).decode()
            writer.write_table(pa.Table.from_pylist(batch, schema))
