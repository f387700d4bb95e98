"""A Python function as a lineage: it takes chat messages and returns the reply's text."""

import inspect
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict

from tiebreak.errors import first_line
from tiebreak.importing import function_digest
from tiebreak.models.protocol import Chat, Completion, Decoding, Failure, Model


class FunctionModel(Model):
    """A function that also has parameters named like the decoding settings is given those."""

    def __init__(self, function: Callable[..., str]) -> None:
        super().__init__(getattr(function, "__name__", type(function).__name__))
        self._function = function

    @property
    def fingerprint(self) -> str:
        return function_digest(self._function)

    def generate(self, chats: Sequence[Chat], decoding: Decoding, seeds: Sequence[int]) -> list[Completion | Failure]:
        parameters = inspect.signature(self._function).parameters
        replies: list[Completion | Failure] = []
        for chat, seed in zip(chats, seeds, strict=True):
            settings = {
                name: value for name, value in (asdict(decoding) | {"seed": seed}).items() if name in parameters
            }
            start = time.monotonic()
            try:
                text = self._function(chat, **settings)
                if not isinstance(text, str):
                    raise TypeError(f"it returned {type(text).__name__}, not text")
                replies.append(Completion(text, "stop", seconds=round(time.monotonic() - start, 4)))
            except Exception as error:
                replies.append(Failure("error", f"{self.name} failed: {first_line(error)}"))
        return replies
