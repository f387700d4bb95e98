"""What every container gives: rows of named values, within the size limits."""

from typing import Any, NamedTuple

from pydantic_core import from_json

from tiebreak.errors import InputError

LONGEST_ROW = 64 << 20
LARGEST_DOCUMENT = 512 << 20
"""For what must be unpacked whole: a workbook, or a JSON file that is one object."""


class Row(NamedTuple):
    where: str
    """The file and the line or item, for messages."""
    data: dict[str, Any]
    sheet: str = ""


class Cell(str):
    """Text from a CSV file or a workbook, which may spell a number, a list or nothing."""


class LocalCell(Cell):
    """From a file that is not separated by commas, which leaves them free to mark decimals."""


class SemicolonCell(LocalCell):
    """Spreadsheets separate with semicolons where the comma marks decimals."""


def check_size(size: int, where: str, *, whole: bool = False) -> None:
    if size > (limit := LARGEST_DOCUMENT if whole else LONGEST_ROW):
        raise InputError(f"{where}: longer than {limit >> 20} MB; write JSON Lines, with one question a line")


def parse_json(text: str | bytes | bytearray, where: str) -> Any:
    try:
        return from_json(text, cache_strings="keys")
    except ValueError as error:
        if "recursion limit" in str(error):
            raise InputError(f"{where}: nested more than 200 deep; flatten it") from None
        cause = str(error).replace("at line 1 column", "at column")
        raise InputError(f"{where}: not valid JSON ({cause}); correct it or remove it") from None
