"""The selector that a command's options describe."""

import os
from typing import Unpack

from tiebreak.errors import InputError
from tiebreak.options import Picking, checked
from tiebreak.selection.commit import Policy
from tiebreak.selection.configuring import configured
from tiebreak.selection.selector import Selector
from tiebreak.selection.vote import Vote
from tiebreak.signals.registry import named_signals

SelectorLike = Selector | str | os.PathLike[str]


def open_selector(selector: SelectorLike | None = None, **options: Unpack[Picking]) -> Selector:
    """A saved selector, one signal that chooses alone, or with neither a vote."""
    given = checked(Picking, options)
    if selector is not None and not isinstance(selector, Selector):
        from tiebreak.ranker.saved import load

        return load(selector, **options)
    signals = named_signals(given)
    if selector is not None:
        return configured(selector.given(signals), given)
    if len(signals) > 1:
        names = " and ".join(signal.name for signal in signals)
        raise InputError(f"only one signal can choose alone; to combine {names}, give them to `fit`")
    if signals:
        from tiebreak.models.cache import Cache
        from tiebreak.selection.highest import Highest

        policy = Policy(margin=signals[0].margin, pass_agreed=signals[0].pass_agreed)
        alone = Highest(policy, signals=tuple(signals), cache=Cache(given.get("cache")))
        return configured(alone, given)
    if "margin" in given:
        raise InputError("--margin belongs to a judge or a signal; add --judge MODEL, or drop it")
    return configured(Vote(), given)
