"""The user's own functions, named as `module:function`."""

import inspect
import os
import pkgutil
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from tiebreak.errors import InputError, first_line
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
    """Of its source, and of what tells it from another with that source: the constants and functions bound to it."""
    return digest(*_described(function, depth=3))


def _described(value: Any, depth: int) -> list[Any]:
    """Anything that can change while it runs, such as a list, is left out."""
    if isinstance(value, str | int | float):
        return [repr(value)]
    if not depth or not (callable(value) or isinstance(value, tuple)):
        return []
    source, bound = [], list[Any]()
    if isinstance(value, tuple):
        bound = list(value)
    elif isinstance(value, partial):
        bound = [value.func, *value.args, *sorted(value.keywords.items())]
    elif inspect.isfunction(value):
        used = inspect.getclosurevars(value)
        constants = [each for each in used.globals.values() if isinstance(each, str | float)]
        source, bound = [_source(value)], [*used.nonlocals.values(), *constants, value.__defaults__]
    elif inspect.isclass(value):
        source = [_source(value)]
    else:
        owner = getattr(value, "__self__", value)
        source = [_source(value if inspect.isroutine(value) else type(value))]
        bound = [each for each in getattr(owner, "__dict__", {}).values() if isinstance(each, str | float)]
    return [*source, *(part for each in bound for part in _described(each, depth - 1))]


def _source(code: Any) -> str:
    try:
        return inspect.getsource(code)
    except (OSError, TypeError):
        return getattr(code, "__qualname__", type(code).__qualname__)
