"""The user's own functions, named as `module:function`."""

import inspect
import os
import pkgutil
import sys
from collections.abc import Callable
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
    try:
        return digest(inspect.getsource(function))
    except (OSError, TypeError):
        return digest(getattr(function, "__qualname__", type(function).__qualname__))
