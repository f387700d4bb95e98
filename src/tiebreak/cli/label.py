"""The `label` command."""

from pathlib import Path
from typing import Annotated, Any, TypedDict

from typer import Option, echo

import tiebreak
from tiebreak import options as shared
from tiebreak.cli import arguments as a

_Evidence = TypedDict("_Evidence", {name: shared.Evidence.__annotations__[name] for name in ("template", "cache")})  # type: ignore[misc]


class _Options(shared.Reading, _Evidence):
    pass


@a.taking(_Options)
def label(
    files: a.Files,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="Where labels go; else NAME.labelled.jsonl.")
    ] = None,
    selector: Annotated[Path | None, Option(metavar="DIR", help="Put this selector on trial, beside the vote.")] = None,
    judge: Annotated[str | None, Option(metavar="MODEL", help="Proposes labels, recorded as model-labelled.")] = None,
    accept: Annotated[
        int | None, Option(metavar="N", min=1, help="Show no page: take the judge's labels, up to N questions.")
    ] = None,
    port: Annotated[int, Option(min=0, max=65535, help="The page's port; 0 for a free one.")] = 0,
    column: a.Columns = None,
    seed: a.Seed = 0,
    **options: Any,
) -> None:
    """Label the questions that matter, on a local page.

    For answers with no gold. Stop at any time: the same command resumes, and `evaluate` reads the file as it stands.
    """
    if accept and not judge:
        raise tiebreak.InputError("--accept takes a judge's labels; add --judge MODEL")
    data = a.dataset(files, column)
    with tiebreak.label(data, output, selector=selector, judge=judge, seed=seed, **options) as labelling:
        for note in labelling.notes:
            echo(note, err=True)
        if accept:
            labelling.accept(accept)
        else:
            labelling.serve(port)
    echo(labelling, err=True)
