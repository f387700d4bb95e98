"""The errors that users see. The CLI prints their message as one line and exits 2."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType


class TiebreakError(Exception):
    """A failure whose message names the cause and the remedy."""


class InputError(TiebreakError, ValueError):
    """A file, option or saved selector cannot be used as given."""


class ModelError(TiebreakError):
    """A model cannot be loaded or reached, or cannot do what was asked."""


def require_extra(extra: str, *modules: str) -> None:
    for module in modules:
        if find_spec(module) is None:
            raise TiebreakError(f"{module} is not installed; in your clone of tiebreak run: pip install '.[{extra}]'")


def require_package(name: str) -> ModuleType:
    """A library that tiebreak hands results to, and does not depend on."""
    if find_spec(name) is None:
        raise TiebreakError(f"{name} is not installed; run: pip install {name}")
    return import_module(name)


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:300]
