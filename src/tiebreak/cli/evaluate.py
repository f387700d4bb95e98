"""The `evaluate` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option, echo

import tiebreak
from tiebreak import options as shared
from tiebreak.cli import arguments as a


@a.taking(shared.Evaluating)
def evaluate(
    files: a.Files,
    selector: a.SavedSelector = None,
    json: Annotated[bool, Option("--json", help="Print JSON instead of the table.")] = False,
    html: Annotated[Path | None, Option(metavar="FILE", help="Also write a self-contained report.")] = None,
    lineages: a.Lineages = None,
    column: a.Columns = None,
    loss: Annotated[str | None, Option(metavar="MODEL", help="Add the rival that takes the lowest loss.")] = None,
    router: Annotated[bool, Option("--router", help="Add the rival that reads only the prompt.")] = False,
    causality: Annotated[bool, Option("--causality", help="Add the control that shuffles prompts and drafts.")] = False,
    **options: Any,
) -> None:
    """Is choosing worth it? With no labels, it reports how the lineages differ."""
    from tiebreak.records.io.overwriting import protect_inputs

    dataset = a.dataset(files, column)
    if html:
        protect_inputs(html, dataset, selector)
    result = tiebreak.evaluate(
        dataset,
        selector=selector,
        lineages=a.names(lineages),
        loss=loss,
        router=router,
        causality=causality,
        **options,
    )
    echo(result.model_dump_json(indent=1) if json else result)
    if html:
        tiebreak.write_report(result, html)
