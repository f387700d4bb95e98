"""The `select` and `score` commands."""

from typing import Annotated, Any

from typer import Option, echo

import tiebreak
from tiebreak import options as shared
from tiebreak.cli import arguments as a


@a.taking(shared.Picking)
def select(
    files: a.Files,
    output: a.Output = None,
    selector: a.SavedSelector = None,
    lineages: a.Lineages = None,
    column: a.Columns = None,
    keep: Annotated[str | None, Option(metavar="A,B", help="Copy these columns of yours into each pick.")] = None,
    ray: a.Ray = None,
    **options: Any,
) -> None:
    """Pick one whole answer a question.

    With no selector, score or judge, equivalent final answers vote. The output may be .jsonl, .csv, .xlsx or .parquet.
    """
    run = tiebreak.select(
        a.dataset(files, column), selector, lineages=a.names(lineages), keep=a.names(keep), ray=ray, **options
    )
    echo(run.write(output), err=True)


@a.taking(shared.Evidence)
def score(
    files: a.Files,
    output: a.Output = None,
    name: Annotated[str | None, Option(help="The column's name, if not the signal's own.")] = None,
    lineages: Annotated[str | None, Option(metavar="A,B", help="Score these lineages only.")] = None,
    column: a.Columns = None,
    ray: a.Ray = None,
    **options: Any,
) -> None:
    """Add the score of a judge, a reward model or another signal to every candidate."""
    run = tiebreak.score(a.dataset(files, column), name=name, lineages=a.names(lineages), ray=ray, **options)
    echo(run.write(output), err=True)
