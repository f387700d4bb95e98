"""Opens JSON, JSON Lines, CSV, TSV, Parquet and zipped logs, gzipped or not, as a stream of rows."""

import csv
import gzip
import io
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from pydantic_core import from_json

from tiebreak.errors import InputError, first_line

LONGEST_LINE = 64 << 20
MOST_TITLE_LINES = 20
JSON_SUFFIXES, TABLE_SUFFIXES = {".json", ".jsonl", ".ndjson"}, {".csv", ".tsv"}


class Row(NamedTuple):
    where: str
    """The file and the line or item, for messages."""
    data: dict[str, Any]


class Cell(str):
    """Text from a CSV file, where a blank may mean nothing."""

    decimal_comma = False


class _SemicolonCell(Cell):
    decimal_comma = True


def read_rows(path: str, is_known_column: Callable[[str], bool]) -> Iterator[Row]:
    name = "standard input" if path == "-" else path
    suffix = Path(path.lower().removesuffix(".gz")).suffix
    try:
        with ExitStack() as files:
            stream: Any = sys.stdin.buffer if path == "-" else files.enter_context(open(path, "rb"))
            stream = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream = files.enter_context(gzip.open(stream))
            start = stream.peek(64)
            if start.startswith(b"PAR1"):
                yield from _parquet(name, _seekable(stream))
            elif start.startswith(b"PK\x03\x04"):
                yield _zipped_log(name, _seekable(stream))
            else:
                text = io.TextIOWrapper(stream, encoding="utf-8-sig", newline="")
                looks_like_json = start.lstrip(b"\xef\xbb\xbf \t\r\n")[:1] in (b"{", b"[")
                if suffix in JSON_SUFFIXES or (looks_like_json and suffix not in TABLE_SUFFIXES):
                    yield from _json(name, text, whole=suffix == ".json")
                else:
                    yield from _table(name, text, is_known_column)
    except UnicodeDecodeError:
        raise InputError(f"{name}: not UTF-8 text; save it as UTF-8 (in a spreadsheet, 'CSV UTF-8')") from None
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        raise InputError(f"{name}: cannot be read ({cause}); check the path, and that the file is whole") from None


def _seekable(stream: IO[bytes]) -> IO[bytes]:
    return stream if isinstance(stream, io.BufferedReader) and stream.seekable() else io.BytesIO(stream.read())


def _lines(name: str, text: IO[str]) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: text.readline(LONGEST_LINE + 1), ""), 1):
        if len(line) > LONGEST_LINE:
            raise InputError(f"{name} line {number}: longer than {LONGEST_LINE >> 20} MB; write one question a line")
        yield line


def parse_json(text: str | bytes, where: str) -> Any:
    try:
        return from_json(text, cache_strings="keys")
    except ValueError as error:
        if "recursion limit" in str(error):
            raise InputError(f"{where}: nested more than 200 deep; flatten it") from None
        cause = str(error).replace("at line 1 column", "at column")
        raise InputError(f"{where}: not valid JSON ({cause}); correct it or remove it") from None


def _json(name: str, text: IO[str], whole: bool) -> Iterator[Row]:
    """JSON Lines if the first line stands alone, otherwise one document, whatever the file is called."""
    numbered = ((n, line) for n, line in enumerate(text if whole else _lines(name, text), 1) if line.strip())
    if (first := next(numbered, None)) is None:
        return
    if first[1].strip() in ("{", "[", "[{") or (whole and first[1].rstrip()[-1] not in "}]"):
        yield from _items(name, parse_json("\n" * (first[0] - 1) + first[1] + text.read(), name))
        return
    for number, line in chain([first], numbered):
        where = f"{name} line {number}"
        value = parse_json(line, where)
        yield from [Row(where, value)] if isinstance(value, dict) else _items(where, value)


def _items(name: str, value: Any) -> Iterator[Row]:
    if isinstance(value, dict):
        yield Row(name, value)
        return
    for number, item in enumerate(value if isinstance(value, list) else [value], 1):
        where = f"{name} item {number}" if isinstance(value, list) else name
        if not isinstance(item, dict):
            raise InputError(f"{where}: expected an object with named fields, not {str(item)[:40]!r}")
        yield Row(where, item)


def _table(name: str, text: IO[str], is_known_column: Callable[[str], bool]) -> Iterator[Row]:
    csv.field_size_limit(LONGEST_LINE)
    lines = _lines(name, text)
    top = list(islice(lines, MOST_TITLE_LINES))
    if not "".join(top).strip():
        return

    def likeness(layout: tuple[int, str]) -> tuple[bool, int, int]:
        """The header is the first line with a known name, split so as to give the most names."""
        cells = next(csv.reader([top[layout[0]]], delimiter=layout[1]), [])
        known = sum(map(is_known_column, cells))
        return known > 0 and sum(map(bool, cells)) > 1, -layout[0], known * 1000 + len(cells)

    skipped, delimiter = max(((line, mark) for line in range(len(top)) for mark in ",;\t|"), key=likeness)
    reader = csv.reader(chain(top[skipped:], lines), delimiter=delimiter, strict=True)
    line, kind = skipped + 1, _SemicolonCell if delimiter == ";" else Cell
    try:
        header = [cell.strip() for cell in next(reader)]
        if repeated := [cell for place, cell in enumerate(header) if cell and cell in header[:place]]:
            raise InputError(f"{name} line {line}: two columns are called {repeated[0]!r}; rename one")
        line = skipped + reader.line_num + 1
        for cells in reader:
            if any(cell.strip() for cell in cells) and [cell.strip() for cell in cells] != header:
                if any(cells[len(header) :]) or any(header[len(cells) :]):
                    raise csv.Error(f"{len(cells)} cells under {len(header)} columns")
                yield Row(f"{name} line {line}", {k: kind(v) for k, v in zip(header, cells, strict=False) if k})
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{name} line {line}: {error}; check the quotes and separators in that row") from None


def _parquet(name: str, stream: IO[bytes]) -> Iterator[Row]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        batches = pq.ParquetFile(stream).iter_batches(1024)
        rows = chain.from_iterable(batch.to_pylist(maps_as_pydicts="strict") for batch in batches)
        yield from (Row(f"{name} row {number}", row) for number, row in enumerate(rows, 1))
    except pa.ArrowException as error:
        raise InputError(f"{name}: not a whole Parquet file ({first_line(error)}); write it again") from None


def _zipped_log(name: str, stream: IO[bytes]) -> Row:
    """Inspect's `.eval` archive, in the shape of its JSON log."""
    archive = zipfile.ZipFile(stream)
    members = archive.namelist()
    header = next((member for member in ("header.json", "_journal/start.json") if member in members), None)
    if header is None:
        raise InputError(f"{name}: a workbook or zip archive; save the sheet as 'CSV UTF-8', or unpack the archive")
    try:
        samples = [member for member in dict.fromkeys(members) if member.startswith("samples/")]
        log, *parsed = (parse_json(archive.read(member), f"{name} {member}") for member in [header, *samples])
    except NotImplementedError:
        raise InputError(f"{name}: this Python cannot unpack it; run `inspect log convert --to json`") from None
    return Row(name, {**log, "samples": sorted(parsed, key=lambda s: (len(str(s.get("id"))), str(s.get("id"))))})
