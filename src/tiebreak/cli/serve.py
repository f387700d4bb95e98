"""The `serve` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import tiebreak
from tiebreak import options as shared
from tiebreak.cli import arguments as a


@a.taking(shared.Picking)
def serve(
    lineage: a.Models = None,
    selector: a.SavedSelector = None,
    frugal: a.Frugal = False,
    host: Annotated[str, Option(help="Anything but loopback needs a key in TIEBREAK_API_KEY.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="The port to listen on.")] = 8000,
    timeout: Annotated[float, Option(metavar="SECONDS", help="A slower lineage is left out.")] = 120,
    max_requests: Annotated[int, Option(metavar="N", min=1, help="Open requests; more get 429.")] = 256,
    max_bytes: Annotated[int, Option(metavar="N", min=1, help="A request's size; more gets 413.")] = 16 << 20,
    log: Annotated[Path | None, Option(metavar="FILE", help="Append traffic here, as records with their text.")] = None,
    **options: Any,
) -> None:
    """Put the selector behind an OpenAI-compatible endpoint.

    Each lineage is an endpoint or a local model. With no lineage, only /v1/select is served.
    """
    tiebreak.serve(
        a.pairs(lineage, "--lineage"),
        selector,
        host=host,
        port=port,
        frugal=frugal,
        timeout=timeout,
        max_requests=max_requests,
        max_bytes=max_bytes,
        log=log,
        **options,
    )
