"""One self-contained HTML page for an evaluation or a gate's stage."""

import secrets
from collections.abc import Sequence
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from tiebreak.evaluation.results import Evaluation
from tiebreak.records.io.reading import PathLike
from tiebreak.records.io.writing import replacing
from tiebreak.report import charts
from tiebreak.report import terminal as text

MOST_CHANGES = 2000
"""Of those fixed, and of those broken. The page says when there are more."""


class GatePanel(NamedTuple):
    passed: bool
    sentence: str
    table: Sequence[Sequence[str]]
    ledger_head: str


def write_report(evaluation: Evaluation, path: PathLike, gate: GatePanel | None = None) -> None:
    pages = Environment(
        loader=PackageLoader(__name__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    fixed, broken = (
        [change for change in evaluation.changes if change.fixed is side][:MOST_CHANGES] for side in (True, False)
    )
    page = pages.get_template("page.html").render(
        result=evaluation, gate=gate, changes=fixed + broken, text=text, charts=charts, nonce=secrets.token_hex(16)
    )
    with replacing(path) as file:
        file.write(page.encode())
