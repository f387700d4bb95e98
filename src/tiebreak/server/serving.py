"""`serve`, and the app that it runs."""

import os
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from tiebreak.errors import InputError, require_extra
from tiebreak.models import ModelLike, open_model
from tiebreak.options import Picking
from tiebreak.progress import log as logger
from tiebreak.ranker.opening import SelectorLike, open_selector
from tiebreak.records.io.overwriting import claimed, protect_inputs
from tiebreak.records.io.reading import PathLike

if TYPE_CHECKING:
    from fastapi import FastAPI

KEY_VARIABLE = "TIEBREAK_API_KEY"
_MODULES = ("fastapi", "uvicorn", "prometheus_client")


def create_app(
    lineages: Mapping[str, ModelLike] | None = None,
    selector: SelectorLike | None = None,
    *,
    frugal: bool = False,
    timeout: float = 120,
    max_requests: int = 256,
    max_bytes: int = 16 << 20,
    log: PathLike | None = None,
    **options: Unpack[Picking],
) -> "FastAPI":
    """Build the server's ASGI app. It asks clients for the key in `TIEBREAK_API_KEY`, if that is set.

    Args:
        lineages: Each lineage's name, as in training, and its model. With none, only `/v1/select` is served.
        selector: A fitted selector, or its folder. With none, the signal in `options` chooses, or else the vote.
        frugal: Whether to ask lineages in the selector's order, and stop when it has enough.
        timeout: The seconds after which a lineage is left out of a request.
        max_requests: The most open requests; more get 429.
        max_bytes: The largest request; a larger one gets 413.
        log: A file to append traffic to, as records with their text.
        **options: How to choose. Nothing is cached unless `cache` is given.

    Returns:
        A FastAPI app, with its models loaded.
    """
    require_extra("serve", *_MODULES)
    from tiebreak.server.guard import Guard
    from tiebreak.server.routes import build_app
    from tiebreak.server.service import Service
    from tiebreak.server.traffic import TrafficLog

    if lineages and (default := options.get("default")) and default not in lineages:
        raise InputError(f"--default {default} is not among the lineages {', '.join(lineages)}")
    if not timeout > 0:
        raise InputError("--timeout must be above 0 seconds")
    options.setdefault("cache", False)  # Traffic leaves nothing on disk unless asked to.
    chosen = open_selector(selector, **options)
    models = {name: open_model(model) for name, model in (lineages or {}).items()}
    if log:
        protect_inputs(log, selector if isinstance(selector, str | Path) else None)
    service = Service(chosen, models, frugal=frugal, timeout=timeout, traffic=TrafficLog(Path(log)) if log else None)
    app = build_app(service)
    limits = {"max_requests": max_requests, "max_bytes": max_bytes}
    app.add_middleware(Guard, api_key=os.environ.get(KEY_VARIABLE), metrics=service.metrics, **limits)
    return app


def serve(
    lineages: Mapping[str, ModelLike] | None = None,
    selector: SelectorLike | None = None,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    **options: Any,
) -> None:
    """Serve `create_app(lineages, selector, **options)` until interrupted, then finish the open requests.

    Args:
        lineages: Each lineage's name, as in training, and its model. With none, only `/v1/select` is served.
        selector: A fitted selector, or its folder. With none, the signal in `options` chooses, or else the vote.
        host: The address to listen on. Anything but loopback needs a key in `TIEBREAK_API_KEY`.
        port: The port to listen on; 0 takes a free one.
        **options: The other arguments of `create_app`.
    """
    require_extra("serve", *_MODULES)
    import uvicorn

    from tiebreak.server.guard import is_loopback

    if not is_loopback(host) and not os.environ.get(KEY_VARIABLE):
        raise InputError(f"listening on {host or 'every address'} needs an API key; put one in {KEY_VARIABLE}")
    # Bound first, so that a port in use is reported before any model loads.
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, port), family=family) as listener, claimed(options.get("log")):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = uvicorn.Config(create_app(lineages, selector, **options), log_level="warning", timeout_keep_alive=75)
        logger.info("Serving on http://%s:%d/v1", f"[{host}]" if ":" in host else host, listener.getsockname()[1])
        uvicorn.Server(config).run([listener])
