"""What the signals that ask a model of the user's choosing share: naming it again, and counting their calls."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from tiebreak.answers.question import Question, Reply
from tiebreak.models import ModelLike, open_model
from tiebreak.models.protocol import Model
from tiebreak.progress import log
from tiebreak.records.digest import digest
from tiebreak.signals.signal import Signal, check_weights, model_origin


class ModelSignal(Signal):
    model: Model

    def __init__(self, model: ModelLike, weights: str | None = None) -> None:
        self.model = open_model(model)
        self.cost = "model" if self.model.is_local else "paid"
        self._argument = getattr(self.model, "pinned", model)
        self.origin = model_origin(self.name, self._argument)
        check_weights(self.model, weights)

    def settings(self) -> dict[str, Any]:
        return {"model": self._argument, "weights": self.model.fingerprint if self.model.is_local else None}

    @property
    def fingerprint(self) -> str:
        return digest(self.name, self.version, self.model.fingerprint)


def as_seen(reply: Reply) -> str:
    """A reply as its reader gets it: without its reasoning, and with its tool calls."""
    return replace(reply, text=reply.body).content


def announce_calls(signals: Sequence[Signal], questions: Iterable[Question] | None) -> None:
    """Says how many calls each paid signal may make. `questions` is None if they cannot be read ahead of the run."""
    paid = [signal for signal in signals if signal.cost == "paid"]
    if not paid or not log.isEnabledFor(logging.INFO):
        return
    calls = dict.fromkeys(paid, 0)
    for question in questions or ():
        for signal in paid:
            calls[signal] += signal.most_calls(question)
    for signal, count in calls.items():
        if questions is None:
            each = signal.most_calls(Question("", None, (Reply("", "one"), Reply("", "two"))))
            log.info("The %s signal may make up to %s calls for each question with two answers.", signal.name, each)
        else:
            log.info("The %s signal may make up to %s calls.", signal.name, f"{count:,}")
