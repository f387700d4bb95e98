"""Signals by name. Each built-in one is the class of that name in the module of that name."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from tiebreak.errors import InputError
from tiebreak.records.record import Record
from tiebreak.signals.signal import Signal

NAMED_BY_OPTIONS: Mapping[str, Mapping[str, str]] = {
    "by": {"by": "scores"},
    "reward": {"reward": "model"},
    "judge": {"judge": "model", "template": "template"},
    "pairwise": {"pairwise": "model"},
}
"""For each signal that an option of its name asks for: its options, and the argument that each one sets."""
_FREE_UNLESS_NAMED = ("reward", "pairwise")
"""Names that users give their own functions too."""


def built_in(name: str) -> type[Signal] | None:
    if not name.isidentifier() or find_spec(f"{__package__}.{name}") is None:
        return None
    members = vars(import_module(f"{__package__}.{name}")).values()
    kinds = (kind for kind in members if isinstance(kind, type) and issubclass(kind, Signal))
    return next((kind for kind in kinds if getattr(kind, "name", None) == name), None)


def build(name: str, **settings: Any) -> Signal:
    if (kind := built_in(name)) is None:
        raise InputError(f"there is no signal called {name!r}; it may be from a newer tiebreak, so upgrade")
    return kind(**settings)


def named_signals(options: Mapping[str, Any]) -> list[Signal]:
    """The evidence that a command's options name."""
    signals = []
    for name, arguments in NAMED_BY_OPTIONS.items():
        given = {option: options[option] for option in arguments if options.get(option) is not None}
        if name in given:
            signals.append(build(name, **{arguments[option]: value for option, value in given.items()}))
        elif given:
            raise InputError(f"--{min(given)} belongs to --{name}; add that, or drop it")
    own = options.get("signal")
    for given in own if isinstance(own, list | tuple) else [] if own is None else [own]:
        from tiebreak.signals.user import UserSignal

        signal = UserSignal(given)
        is_reserved = built_in(signal.name) and signal.name not in _FREE_UNLESS_NAMED
        if is_reserved or signal.name in ("builtin", *(other.name for other in signals)):
            raise InputError(f"there is another signal called {signal.name}; rename yours")
        signals.append(signal)
    return signals


def score_names(records: Iterable[Record]) -> set[str]:
    scores = (candidate.scores for record in records for candidate in record.candidates)
    return {name for part in scores for name, score in part.items() if score is not None}


def check_scores(by: str | Sequence[str] | None, present: Collection[str]) -> None:
    """Refuses a `--by` that names a score which is nowhere in the data."""
    if by is not None:
        from tiebreak.signals.by import By

        By(by).check_present(present)
