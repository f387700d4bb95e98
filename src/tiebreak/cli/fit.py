"""The `fit` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option, echo

import tiebreak
from tiebreak import options as shared
from tiebreak.cli import arguments as a


@a.taking(shared.Fitting)
def fit(
    files: a.Files,
    output: Annotated[Path, Option("-o", "--output", metavar="DIR", help="The folder to save the selector in.")],
    lineages: a.Lineages = None,
    column: a.Columns = None,
    **options: Any,
) -> None:
    """Learn a selector from graded answers."""
    selector = tiebreak.fit(a.dataset(files, column), output, lineages=a.names(lineages), **options)
    echo("\n".join([*selector.fitted.summary, f"Saved. Next: tiebreak select FILE --selector {output}"]), err=True)
