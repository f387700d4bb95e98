"""The `export` command."""

from typing import Annotated, Any, Literal

from typer import Option, echo

import tiebreak
from tiebreak import options as shared
from tiebreak.cli import arguments as a


@a.taking(shared.Choosing)
def export(
    files: a.Files,
    format: Annotated[
        Literal["sft", "dpo"], Option("--as", help="sft: a prompt and a good answer. dpo: also a worse one.")
    ],
    output: a.Output = None,
    min_confidence: Annotated[
        float | None, Option(metavar="X", help="Where there is no label, use picks at least this likely to be right.")
    ] = None,
    min_quality: Annotated[float | None, Option(metavar="X", help="The lowest `quality` that counts as good.")] = None,
    keep: Annotated[str | None, Option(metavar="A,B", help="Carry these columns over, as in id,lineage.")] = None,
    selector: a.SavedSelector = None,
    lineages: a.Lineages = None,
    column: a.Columns = None,
    **options: Any,
) -> None:
    """Write training data in TRL's formats."""
    examples = tiebreak.export(
        a.dataset(files, column),
        format,
        selector,
        min_confidence=min_confidence,
        min_quality=min_quality,
        keep=a.names(keep) or (),
        lineages=a.names(lineages),
        **options,
    )
    echo(examples.write(output), err=True)
