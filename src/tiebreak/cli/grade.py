"""The `grade` command."""

from typing import Annotated, Any

from typer import Option, echo

import tiebreak
from tiebreak import options as shared
from tiebreak.cli import arguments as a


@a.taking(shared.Reading)
def grade(
    files: a.Files,
    output: a.Output = None,
    assessor: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="math, choice, multi-select, text, exact, literal, json, calls, code, judge:MODEL or module:function. "
            "Else the row's own.",
        ),
    ] = None,
    timeout: Annotated[float, Option(metavar="SECONDS", help="The time limit for one answer.")] = 10,
    lineages: Annotated[str | None, Option(metavar="A,B", help="Grade these lineages only.")] = None,
    column: a.Columns = None,
    ray: a.Ray = None,
    **options: Any,
) -> None:
    """Add `correct`, from gold answers or tests."""
    run = tiebreak.grade(
        a.dataset(files, column), assessor=assessor, timeout=timeout, lineages=a.names(lineages), ray=ray, **options
    )
    echo(run.write(output), err=True)
