"""Which weights are behind each lineage now. An endpoint can be down at the start, or be upgraded later."""

import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from tiebreak.errors import TiebreakError
from tiebreak.jobs.generating import identity
from tiebreak.models.protocol import Model
from tiebreak.models.remote.endpoint import Endpoint

REFRESH_SECONDS = 60.0


class Identities:
    def __init__(self, models: Mapping[str, Model]) -> None:
        self._endpoints = {name: model for name, model in models.items() if isinstance(model, Endpoint)}
        self._known: dict[str, dict[str, Any]] = {}
        for name, model in models.items():
            self._note(name, model)
        self._asked = time.monotonic()

    def now(self) -> dict[str, dict[str, Any]]:
        """Never waits: a refresh serves later requests."""
        if self._endpoints and time.monotonic() > self._asked + REFRESH_SECONDS:
            self._asked = time.monotonic()
            threading.Thread(target=self._refresh, daemon=True).start()
        return {name: dict(known) for name, known in list(self._known.items())}

    def _refresh(self) -> None:
        for name, endpoint in self._endpoints.items():
            with suppress(TiebreakError):
                self._note(name, endpoint.asked_afresh())

    def _note(self, name: str, model: Model) -> None:
        known = identity(model)
        if not (isinstance(model, Endpoint) and model.was_unreachable):
            self._known[name] = known
