"""Rows as tables: CSV, Excel, Parquet and Arrow. Rows may differ in their columns, and a column in its types."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING, Any, get_args

from pydantic_core import from_json, to_json

from tiebreak.errors import InputError
from tiebreak.records.record import Pick

if TYPE_CHECKING:
    import pyarrow as pa

BATCH_BYTES = 8 << 20
LONGEST_EXCEL_CELL, MOST_EXCEL_ROWS = 32_767, 1_048_576
_NOT_FOR_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_PLAIN_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")


def json_line(row: Any) -> bytes:
    return to_json(row, inf_nan_mode="null") + b"\n"


@dataclass
class Spool:
    """Picks kept on disk, since a table's header needs every row's columns."""

    file: IO[bytes]
    types: dict[str, set[type]]

    def batches(self) -> Iterator[list[dict[str, Any]]]:
        self.file.seek(0)
        while lines := self.file.readlines(BATCH_BYTES):
            yield [from_json(line) for line in lines]


@contextmanager
def spooled(picks: Iterable[dict[str, Any]]) -> Iterator[Spool]:
    # A field's declared type gives every file the same schema, even where the field is always null.
    types: dict[str, set[Any]] = {
        name: {kind for kind in get_args(field.annotation) or [field.annotation] if kind in (bool, int, float, str)}
        for name, field in Pick.model_fields.items()
        if not field.exclude
    }
    with TemporaryFile() as file:
        for pick in picks:
            file.write(line := json_line(pick))
            for name, value in from_json(line).items():
                kinds = types.setdefault(name, set())
                if value is not None:
                    kinds.add(_kind(value))
        yield Spool(file, types)


def _kind(value: Any) -> type:
    """An integer that a float or a spreadsheet would round counts as text."""
    return str if type(value) is int and abs(value) >= 10**15 else type(value)


def write_csv(picks: Iterable[dict[str, Any]], file: IO[bytes], delimiter: str) -> None:
    """A cell that a spreadsheet would run gets an apostrophe, and its column is named under `escaped`."""
    with spooled(picks) as spool:
        marker = "escaped"
        while marker in spool.types:
            marker += "_"
        text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
        writer = csv.DictWriter(text, [*spool.types, marker], delimiter=delimiter)
        writer.writerow({name: _inert(name) for name in writer.fieldnames})
        for row in (row for batch in spool.batches() for row in batch):
            cells = {name: _inert(_text(value)) for name, value in row.items() if isinstance(value, str | list | dict)}
            escaped = [name for name, cell in cells.items() if isinstance(row[name], str) and cell != row[name]]
            writer.writerow(row | cells | {marker: _inert(" ".join(escaped))})
        text.detach()


def _inert(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) and not _PLAIN_NUMBER.fullmatch(cell) else cell


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json_line(value)[:-1].decode()


def write_xlsx(picks: Iterable[dict[str, Any]], file: IO[bytes]) -> None:
    """Text is typed as text, so Excel neither runs it nor turns 1/2 into a date."""
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    def cell(value: Any, row: int) -> Any:
        if value is None or _kind(value) in (bool, int, float):
            return value
        text = _NOT_FOR_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", _text(value))  # as the format spells them
        if len(text.encode("utf-16-le")) > 2 * LONGEST_EXCEL_CELL or row >= MOST_EXCEL_ROWS:
            raise InputError(
                f"pick {row:,} does not fit in Excel, which takes {LONGEST_EXCEL_CELL:,} characters a cell and "
                f"{MOST_EXCEL_ROWS:,} rows; write .csv or .parquet"
            )
        typed = WriteOnlyCell(sheet, text)
        typed.data_type = "s"
        return typed

    with spooled(picks) as spool:
        book = Workbook(write_only=True)
        sheet = book.create_sheet("picks")
        try:
            sheet.append([cell(name, 0) for name in spool.types])
            for number, row in enumerate((row for batch in spool.batches() for row in batch), 1):
                sheet.append([cell(row.get(name), number) for name in spool.types])
        finally:
            book.save(file)  # This also removes openpyxl's own temporary file.


def write_parquet(picks: Iterable[dict[str, Any]], file: IO[bytes]) -> None:
    import pyarrow.parquet as pq

    with spooled(picks) as spool, pq.ParquetWriter(file, schema := _schema(spool)) as writer:
        for batch in spool.batches():
            writer.write_table(_typed(batch, schema))


def _schema(spool: Spool) -> "pa.Schema":
    """A column that is nested, or of mixed types, holds text."""
    import pyarrow as pa

    def arrow_type(name: str, kinds: set[type]) -> "pa.DataType":
        if name == "scores":
            return pa.list_(pa.float64())
        if kinds in ({float}, {int, float}):
            return pa.float64()
        return pa.int64() if kinds == {int} else pa.bool_() if kinds == {bool} else pa.string()

    return pa.schema({name: arrow_type(name, kinds) for name, kinds in spool.types.items()})


def _typed(rows: list[dict[str, Any]], schema: "pa.Schema") -> "pa.Table":
    import pyarrow as pa

    texts = {field.name for field in schema if field.type == pa.string()}
    cells = [{name: _text(v) if name in texts else v for name, v in row.items() if v is not None} for row in rows]
    return pa.Table.from_pylist(cells, schema)


def arrow_table(rows: list[dict[str, Any]]) -> "pa.Table":
    """Nested values stay nested. A column that Arrow cannot give one type holds JSON text."""
    import pyarrow as pa

    def column(values: list[Any]) -> "pa.Array":
        try:
            return pa.array(values)
        except (pa.ArrowException, OverflowError):
            return pa.array([None if value is None else _text(value) for value in values], pa.string())

    names = dict.fromkeys(name for row in rows for name in row)
    return pa.table({name: column([row.get(name) for row in rows]) for name in names})
