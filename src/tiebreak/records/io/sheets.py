"""CSV files and workbooks: finds the header under any title lines, and gives every cell as text."""

import codecs
import csv
import io
import json
import re
import warnings
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO, Any

from tiebreak.errors import InputError, first_line
from tiebreak.records.io import rows as limits
from tiebreak.records.io.columns import Columns
from tiebreak.records.io.rows import Cell, LocalCell, Row, SemicolonCell, check_size

MOST_TITLE_LINES = 20
# Whole words of high bytes are another script's code page, and these pairs are damaged UTF-8.
_NOT_WESTERN = re.compile(rb"[\xc0-\xff]{4}|(?:[\x81-\x9f][\x80-\xff]){3}|[\xa1-\xff]{6}|\xc3[\xa1-\xba]|\xe2\x80")


def _encoding(file: IO[bytes]) -> str:
    """Excel on Windows saves plain CSV as Windows-1252, and does not mark it."""
    encoding: str = json.detect_encoding(file.read(4))
    file.seek(0)
    try:
        deque(codecs.iterdecode(file, encoding), maxlen=0)
    except UnicodeDecodeError:
        file.seek(0)
        if encoding != "utf-8" or any(map(_NOT_WESTERN.search, file)):
            raise
        encoding = "cp1252"
    file.seek(0)
    return encoding


def _header_likeness(cells: list[str], line: int, columns: Columns) -> tuple[int, int, int, int]:
    """The header is the first line that names the question, or else any field."""
    known, filled = sum(map(columns.is_known, cells)), sum(bool(cell.strip()) for cell in cells)
    rank = 0 if filled < 2 else 2 if columns.name_a_question(cells) else min(known, 1)
    return rank, -line, known, filled


def csv_rows(name: str, file: IO[bytes], columns: Columns) -> Iterator[Row]:
    csv.field_size_limit(limits.LONGEST_ROW)
    lines = io.TextIOWrapper(file, _encoding(file), newline="")
    top = list(islice(lines, MOST_TITLE_LINES))
    if not "".join(top).strip():
        return

    def likeness(choice: tuple[int, str]) -> tuple[int, ...]:
        cells = next(csv.reader([top[choice[0]][: 1 << 20]], delimiter=choice[1], skipinitialspace=True), [])
        return _header_likeness(cells, choice[0], columns)

    if likeness((0, ",")) == (0, 0, 1, 1) and columns.name_a_question([top[0]]):
        skipped, delimiter = 0, ","  # one column of questions
    else:
        skipped, delimiter = max(((line, mark) for line in range(len(top)) for mark in ",;\t|"), key=likeness)
    is_spaced = top[skipped].count(f"{delimiter} ") == top[skipped].count(delimiter) > 0
    reader = csv.reader(chain(top[skipped:], lines), delimiter=delimiter, skipinitialspace=is_spaced, strict=True)

    def placed() -> Iterator[tuple[str, list[str]]]:
        where = f"{name} line {skipped + 1}"
        try:
            for cells in reader:
                yield where, cells
                where = f"{name} line {skipped + reader.line_num + 1}"
        except csv.Error as error:
            raise InputError(f"{where}: {error}; check the quotes and separators in that row") from None

    yield from _under_header(placed(), {",": Cell, ";": SemicolonCell}.get(delimiter, LocalCell))


def workbook_rows(name: str, stream: IO[bytes], columns: Columns) -> Iterator[Row]:
    """Every visible sheet that has questions. Failing any, the first, so that the error shows its columns."""
    sheets = []
    for title, grid in _grids(name, stream):
        likeness = [_header_likeness(cells, line, columns) for line, (_, cells) in enumerate(grid[:MOST_TITLE_LINES])]
        if grid:
            sheets.append((title, max(likeness)[0], grid[-max(likeness)[1] :]))
    chosen = [sheet for sheet in sheets if sheet[1] == 2] or sorted(sheets, key=lambda sheet: -sheet[1])[:1]
    for title, _, grid in chosen:
        width = max(len(cells) for _, cells in grid)
        placed = ((f"{name} sheet {title} row {n}", cells + [""] * (width - len(cells))) for n, cells in grid)
        yield from (row._replace(sheet=title if len(chosen) > 1 else "") for row in _under_header(placed, LocalCell))


def _grids(name: str, stream: IO[bytes]) -> list[tuple[str, list[tuple[int, list[str]]]]]:
    import openpyxl
    from openpyxl.utils.escape import unescape

    def text(value: Any, formula: Any) -> str:
        # pandas stores a text that starts with = as a formula, which has no value until a spreadsheet runs it.
        value = formula if value is None else value
        if isinstance(value, str):
            return unescape(value)
        return "" if value is None else str(value).removesuffix(" 00:00:00")

    def lines(*sheets: Any) -> Iterator[tuple[int, list[str]]]:
        size = 0
        for sheet in sheets:
            sheet.reset_dimensions()  # Some writers state them wrongly.
        for number, (values, formulas) in enumerate(zip(*(sheet.values for sheet in sheets), strict=True), 1):
            check_size(size := size + 32 * len(values), name, whole=True)  # One far cell makes a row of blanks.
            if any(cells := list(map(text, values, formulas))):
                yield number, cells

    try:
        with warnings.catch_warnings(action="ignore"):
            books = [openpyxl.load_workbook(stream, read_only=True, data_only=only) for only in (True, False)]
            pairs = zip(*(book.worksheets for book in books), strict=True)
            return [(pair[0].title, list(lines(*pair))) for pair in pairs if pair[0].sheet_state == "visible"]
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise.
        raise InputError(f"{name}: not a whole workbook ({first_line(error)}); save it again") from None


def _under_header(lines: Iterable[tuple[str, list[str]]], kind: type[Cell]) -> Iterator[Row]:
    header: list[str] = []
    for where, cells in lines:
        if not header:
            header = [cell.strip() for cell in cells]
            if repeated := [cell for cell, times in Counter(header).items() if cell and times > 1]:
                raise InputError(f"{where}: two columns are called {repeated[0]!r}; rename one")
        elif (stripped := [cell.strip() for cell in cells]) != header and any(stripped):
            if any(stripped[len(header) :]) or any(header[len(cells) :]):
                raise InputError(
                    f"{where}: {len(cells)} cells under {len(header)} columns; "
                    "check the quotes and separators in that row"
                )
            check_size(sum(map(len, cells)), where)
            named = enumerate(zip(header, cells, strict=False))
            yield Row(where, {key or f"Unnamed: {place}": kind(cell) for place, (key, cell) in named if key or cell})
