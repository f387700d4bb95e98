"""Opens any supported file, gzipped or not, as a stream of rows."""

import gzip
import io
import json
import re
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain, count
from pathlib import Path
from typing import IO, Any, AnyStr

from tiebreak.errors import InputError, first_line
from tiebreak.records.io import rows as limits
from tiebreak.records.io.columns import Columns
from tiebreak.records.io.frames import parquet_rows
from tiebreak.records.io.rows import Row, check_size, parse_json
from tiebreak.records.io.sheets import csv_rows, workbook_rows

JSON_SUFFIXES, TABLE_SUFFIXES = {".json", ".jsonl", ".ndjson"}, {".csv", ".tsv"}
SUFFIXES = JSON_SUFFIXES | TABLE_SUFFIXES | {".parquet", ".xlsx", ".eval"}
_SPACE = re.compile(r"\s*")


def suffix_of(path: str) -> str:
    return Path(path.lower().removesuffix(".gz")).suffix


def read_rows(path: str, columns: Columns) -> Iterator[Row]:
    """What a file holds decides how it is read. Its ending only tells CSV from JSON."""
    name, suffix = "standard input" if path == "-" else path, suffix_of(path)
    try:
        with ExitStack() as files:
            stream: Any = sys.stdin.buffer if path == "-" else files.enter_context(open(path, "rb"))
            stream = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream = files.enter_context(gzip.open(stream))
            start = stream.peek(256)[:256]
            encoding = json.detect_encoding(start)
            opening = start.decode(encoding, "ignore").lstrip()
            if start.startswith(b"PAR1"):
                yield from parquet_rows(name, _seekable(name, stream))
            elif start.startswith(b"PK\x03\x04"):
                yield from _archive(name, _seekable(name, stream), columns)
            elif start.startswith(b"\xd0\xcf\x11\xe0"):
                raise InputError(f"{name}: an .xls workbook, or one with a password; save it as plain .xlsx")
            elif suffix in JSON_SUFFIXES or (opening[:1] in ("{", "[") and suffix not in TABLE_SUFFIXES):
                text = io.TextIOWrapper(stream, encoding, newline="")
                yield from _arrays(name, text) if opening.startswith("[") else _objects(name, text, suffix == ".json")
            else:
                copy: Any = files.enter_context(tempfile.SpooledTemporaryFile(16 << 20))  # It is read twice.
                for line in _lines(name, stream):
                    copy.write(line)
                copy.seek(0)
                yield from csv_rows(name, copy, columns)
    except UnicodeError:
        raise InputError(f"{name}: not UTF-8 text; save it as UTF-8 (in a spreadsheet, 'CSV UTF-8')") from None
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        raise InputError(f"{name}: cannot be read ({cause}); check the path, and that the file is whole") from None


def _seekable(name: str, stream: IO[bytes]) -> IO[bytes]:
    if isinstance(stream, io.BufferedReader) and stream.seekable():
        return stream
    copy = io.BytesIO()
    while block := stream.read(1 << 20):
        check_size(copy.tell() + copy.write(block), name, whole=True)
    return copy


def _lines(name: str, stream: IO[AnyStr], first: int = 1) -> Iterator[AnyStr]:
    longest = limits.LONGEST_ROW
    for number in count(first):
        if not (line := stream.readline(longest + 1)):
            return
        if len(line) > longest:
            check_size(len(line), f"{name} line {number}")
        yield line


def _objects(name: str, text: IO[str], may_span_lines: bool) -> Iterator[Row]:
    """JSON Lines if the first line stands alone, otherwise one document, whatever the file is called."""
    numbered = ((number, line) for number, line in enumerate(_lines(name, text), 1) if not line.isspace())
    if (first := next(numbered, None)) is None:
        return
    if first[1].strip() in ("{", "[") or (may_span_lines and first[1].rstrip()[-1] not in "}]"):
        document = bytearray(b"\n" * (first[0] - 1))
        for line in chain([first[1]], _lines(name, text, first[0] + 1)):
            document += line.encode()
            check_size(len(document), name, whole=True)
        yield _row(name, parse_json(document, name))
        return
    for number, line in chain([first], numbered):
        where = f"{name} line {number}"
        yield _row(where, parse_json(line, where))


def _arrays(name: str, text: IO[str]) -> Iterator[Row]:
    """One item at a time, so that an array of any length needs the memory of its largest item."""
    decoder, buffer, place, number, expected = json.JSONDecoder(), "", 0, 1, "["
    while True:
        where = f"{name} item {number}"
        place = _SPACE.match(buffer, place).end()  # type: ignore[union-attr]
        mark = buffer[place : place + 1]
        if mark and mark in expected:
            place, expected = place + 1, {"[": "]", ",": "", "]": "["}[mark]
            continue
        if mark and expected not in ("", "]"):
            raise InputError(f"{where}: not valid JSON (expected {' or '.join(expected)} at {mark!r}); correct it")
        try:
            end = decoder.raw_decode(buffer, place)[1]
        except (ValueError, RecursionError) as error:
            # The item may only be cut short by the end of the buffer.
            rest = buffer[place:]
            is_cut = "Unterminated" in str(error) or getattr(error, "pos", 0) >= len(buffer) - 16
            check_size(len(rest) if is_cut else 0, where)
            if is_cut and (more := text.read(min(max(1 << 20, len(rest)), limits.LONGEST_ROW + 1 - len(rest)))):
                buffer, place = rest + more, 0
                continue
            if not rest and expected == "[":
                return
            end = len(buffer)
        check_size(end - place, where)
        yield _row(where, parse_json(buffer[place:end], where))
        place, number, expected = end, number + 1, ",]"


def _row(where: str, value: Any) -> Row:
    if not isinstance(value, dict):
        raise InputError(f"{where}: expected an object with named fields, not {str(value)[:40]!r}")
    return Row(where, value)


def _archive(name: str, stream: IO[bytes], columns: Columns) -> Iterator[Row]:
    """A workbook, or Inspect's `.eval` archive in the shape of its JSON log, a sample at a time."""
    if sys.version_info >= (3, 14):
        import zipfile

        from compression.zstd import ZstdError
    else:
        from backports.zstd import ZstdError, zipfile

    def member(path: str) -> dict[str, Any]:
        check_size(sizes[path], f"{name} {path}")
        with archive.open(path) as file:
            return _row(f"{name} {path}", parse_json(file.read(sizes[path]), f"{name} {path}")).data

    try:
        archive = zipfile.ZipFile(stream)
        sizes = {info.filename: info.file_size for info in archive.infolist() if not info.is_dir()}
        if "xl/workbook.xml" in sizes:
            check_size(sum(sizes.values()), name, whole=True)
            yield from workbook_rows(name, stream, columns)
            return
        header = next((path for path in ("header.json", "_journal/start.json") if path in sizes), None)
        if header is None:
            raise InputError(f"{name}: a zip archive that is neither an .xlsx workbook nor an Inspect log; unpack it")
        log = member(header)
        yield Row(name, log)
        for path in sorted((path for path in sizes if path.startswith("samples/")), key=lambda p: (len(p), p)):
            yield Row(name, log | {"samples": [member(path)]})
    except (zipfile.BadZipFile, ZstdError, RuntimeError) as error:
        raise InputError(f"{name}: cannot be unpacked ({first_line(error)}); check that the file is whole") from None
