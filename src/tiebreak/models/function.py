"""A Python function as a model: it takes chat messages and returns the reply's text."""

import inspect
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict

from tiebreak.errors import first_line
from tiebreak.importing import function_digest
from tiebreak.models.protocol import Chat, Completion, Decoding, Failure, Fields, Model


class FunctionModel(Model):
    """A function that also has parameters named like the decoding settings or a request's fields is given those."""

    def __init__(self, function: Callable[..., str]) -> None:
        super().__init__(getattr(function, "__name__", type(function).__name__))
        self._function = function

    @property
    def fingerprint(self) -> str:
        return function_digest(self._function)

    def takes(self, names: Collection[str]) -> set[str]:
        parameters = list(inspect.signature(self._function).parameters)[1:]
        return {"media", *parameters}.intersection(names)

    def generate(
        self, chats: Sequence[Chat], decoding: Decoding, seeds: Sequence[int], fields: Sequence[Fields] | None = None
    ) -> list[Completion | Failure]:
        shared = asdict(decoding) | {"max_tokens": decoding.token_limit(thinks=decoding.thinking != "off")}
        replies: list[Completion | Failure] = []
        for chat, seed, own in zip(chats, seeds, fields or [{}] * len(chats), strict=True):
            settings = shared | {"seed": seed} | own
            start = time.monotonic()
            self.usage.calls += 1
            try:
                text = self._function(chat, **{name: settings[name] for name in self.takes(settings.keys())})
                if not isinstance(text, str):
                    raise TypeError(f"it returned {type(text).__name__}, not text")
                replies.append(Completion(text, "stop", seconds=round(time.monotonic() - start, 4)))
            except Exception as error:
                replies.append(Failure("error", f"{self.name} failed: {first_line(error)}"))
        return replies
