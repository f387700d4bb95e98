"""The selector that a command's options describe."""

import copy
import os
from dataclasses import replace
from typing import Unpack

from tiebreak.errors import InputError
from tiebreak.options import Choosing, checked
from tiebreak.selection.commit import Policy
from tiebreak.selection.selector import Selector
from tiebreak.selection.vote import Vote

SelectorLike = Selector | str | os.PathLike[str]


def open_selector(selector: SelectorLike | None = None, **options: Unpack[Choosing]) -> Selector:
    """A saved selector, a judge, or with neither a vote."""
    given = checked(Choosing, options)
    judge, default, margin, template, pass_agreed, cache = map(
        given.get, ("judge", "default", "margin", "template", "pass_agreed", "cache")
    )
    if selector is not None and judge is not None:
        raise InputError("give --selector or --judge, not both; to combine them, run `score` before `fit`")
    if judge is None and (template is not None or margin is not None):
        raise InputError("--margin and --template belong to a judge; add --judge MODEL")
    if margin is not None and not margin >= 0:
        raise InputError("--margin must be 0 or more")

    chosen: Selector
    if isinstance(selector, Selector):
        chosen = copy.copy(selector)
    elif selector is not None:
        from tiebreak.ranker.saved import load

        chosen = load(selector, cache=cache)
    elif judge is not None:
        from tiebreak.selection.judge import Judge

        chosen = Judge(judge, template=template, cache=cache)
    else:
        chosen = Vote(Policy())
    policy = chosen.policy
    chosen.policy = replace(
        policy,
        strength=tuple(dict.fromkeys([default, *policy.strength])) if default else policy.strength,
        margin=policy.margin if margin is None else margin,
        pass_agreed=policy.pass_agreed if pass_agreed is None else pass_agreed,
    )
    return chosen
