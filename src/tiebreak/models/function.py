"""A Python function as a lineage: it takes chat messages and returns the reply's text."""

import inspect
import os
import pkgutil
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from tiebreak.errors import InputError, first_line
from tiebreak.models.protocol import Chat, Decoding, Failure, Model, Reply
from tiebreak.records.digest import digest


def import_function(name: str) -> Callable[..., Any]:
    """`module:function`, from the working folder or anywhere else on the path."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        function = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import {name} ({first_line(error)}); write it as module:function") from None
    if not callable(function):
        raise InputError(f"{name} is not a function; write it as module:function")
    return function


def function_digest(function: Callable[..., Any]) -> str:
    try:
        return digest(inspect.getsource(function))
    except (OSError, TypeError):
        return digest(getattr(function, "__qualname__", type(function).__qualname__))


class FunctionModel(Model):
    """A function that also has parameters named like the decoding settings is given those."""

    def __init__(self, function: Callable[..., str]) -> None:
        super().__init__(getattr(function, "__name__", type(function).__name__))
        self._function = function

    @property
    def fingerprint(self) -> str:
        return function_digest(self._function)

    def generate(self, chats: Sequence[Chat], decoding: Decoding, seeds: Sequence[int]) -> list[Reply | Failure]:
        parameters = inspect.signature(self._function).parameters
        replies: list[Reply | Failure] = []
        for chat, seed in zip(chats, seeds, strict=True):
            settings = {
                name: value for name, value in (asdict(decoding) | {"seed": seed}).items() if name in parameters
            }
            start = time.monotonic()
            try:
                text = self._function(chat, **settings)
                if not isinstance(text, str):
                    raise TypeError(f"it returned {type(text).__name__}, not text")
                replies.append(Reply(text, "stop", seconds=round(time.monotonic() - start, 4)))
            except Exception as error:
                replies.append(Failure("error", f"{self.name} failed: {first_line(error)}"))
        return replies
