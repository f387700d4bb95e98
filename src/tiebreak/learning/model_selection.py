"""Decides, by held-out results, how much each kind of evidence counts and whether it is kept at all."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tiebreak.learning.linear import Lessons, train_linear
from tiebreak.ranker.design import Design
from tiebreak.ranker.panel import Flags, Floats, Panel
from tiebreak.ranker.stack import Reads, Stack

LESSER_TRUST = (0.5, 0.2)
PLENTY_OF_PAIRS = 2500


class Attempt(NamedTuple):
    stack: Stack
    reads: Reads
    losses: Floats


def is_real(gains: Floats, errors: float = 1.0) -> bool:
    """The gains sum to more than so many standard errors."""
    return bool(gains.sum() > errors * np.sqrt(len(gains)) * gains.std())


def best_linear_stage(design: Design, panel: Panel, lessons: Lessons, seen: Flags) -> Attempt:
    def attempt(design: Design) -> Attempt:
        stack = train_linear(design, panel, lessons, seen)
        reads = stack.read(panel, seen)
        return Attempt(stack, reads, lessons.losses(np.nanmean(reads.text + reads.neural, 1), panel))

    # The full method pays for a model only if it has to; a critic or a router is its model.
    optional = design.kinds if design.method == "full" else []
    best = attempt(replace(design, kinds=[]) if optional else design)
    for count in range(1, len(optional) + 1):
        richer = attempt(replace(design, kinds=optional[:count]))
        best = richer if is_real(best.losses - richer.losses) else best
    # With few rows, or beside a strong score, the many weak features of the text are mostly noise.
    for trust in LESSER_TRUST if design.columns or len(lessons.winners) < PLENTY_OF_PAIRS else ():
        wary = attempt(replace(best.stack.design, trust=trust))
        if not is_real(best.losses - wary.losses, errors=0):
            break
        best = wary
    return best
