"""The `fit` command."""

import shlex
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
    """Learn a selector, from whatever labels there are: none, some or all."""
    selector = tiebreak.fit(a.dataset(files, column), output, lineages=a.names(lineages), **options)
    again = [signal.origin for signal in selector.signals if signal.origin]
    again += [f"--key {options['key']}"] if "key" in options else []
    command = " ".join(["tiebreak select FILE --selector", shlex.quote(str(output)), *again])
    echo(f"{tiebreak.describe(selector)}\nSaved. Next: {command}", err=True)
