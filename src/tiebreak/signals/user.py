"""The user's own evidence: a function of the prompt and the texts, or a class in the shape of `Signal`."""

import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tiebreak.answers.question import Question
from tiebreak.errors import InputError, TiebreakError, first_line
from tiebreak.importing import function_digest, import_function
from tiebreak.models.protocol import Failure
from tiebreak.records.digest import digest
from tiebreak.signals.signal import Block, Signal

_DECLARED = "version level cost meanings weight_scale is_verifier margin default_first model".split()


class _Function(Signal):
    def __init__(self, function: Callable[[str, list[str]], Sequence[float | None]]) -> None:
        self.name, self._function = re.sub(r"\W", "", getattr(function, "__name__", "signal")), function

    def compute(self, questions: Sequence[Question]) -> list[Block]:
        return [list(self._function(q.text, [reply.content for reply in q.replies])) for q in questions]


class UserSignal(Signal):
    """Stands between the user's code and the rest, so that an exception fails one question and not the run."""

    def __init__(self, given: Any) -> None:
        made: Any = import_function(given.removeprefix("python:")) if isinstance(given, str) else given
        named = made if hasattr(made, "__qualname__") else type(made)
        self.origin = f"--signal {given if isinstance(given, str) else f'{named.__module__}:{named.__qualname__}'}"
        made = made() if inspect.isclass(made) else made
        if not hasattr(made, "compute") and not callable(made):
            raise InputError(f"a signal is a function, a Signal class or module:name, not {type(made).__name__}")
        self._code = function_digest(type(made) if hasattr(made, "compute") else made)
        self._own = own = made if hasattr(made, "compute") else _Function(made)
        self.name = getattr(own, "name", type(own).__name__.lower())
        self.columns = tuple(getattr(own, "columns", self.columns))
        vars(self).update({name: getattr(own, name) for name in _DECLARED if hasattr(own, name)})
        if not re.fullmatch(r"[\w-]+", self.name) or self.level not in ("candidate", "pair") or not self.columns:
            raise InputError(
                f"the signal {self.name!r} needs a one-word name, a column, and the level candidate or pair"
            )

    @property
    def fingerprint(self) -> str:
        settings = self._own.settings() if hasattr(self._own, "settings") else None
        return digest(self.name, self.version, self.columns, self._code, settings)

    def compute(self, questions: Sequence[Question]) -> list[Block | Failure]:
        # A function sees one question a call, so there is no batch to try first.
        if len(questions) > 1 and isinstance(self._own, _Function):
            return [self.compute([question])[0] for question in questions]
        try:
            return [_finite(block) for block in self._own.compute(questions)]
        except TiebreakError:
            raise
        except Exception as error:
            if len(questions) > 1:
                return [self.compute([question])[0] for question in questions]
            return [Failure("error", f"the signal {self.name} failed: {type(error).__name__}: {first_line(error)}")]


def _finite(block: Block | Failure) -> Block | Failure:
    """None is unknown, and an infinity is the largest or smallest number."""
    return block if isinstance(block, Failure) else np.clip(np.asarray(block, dtype=float), -1e15, 1e15)
