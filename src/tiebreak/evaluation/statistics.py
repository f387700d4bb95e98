"""Paired comparisons that resample whole questions, the verdict that follows from them, and calibration."""

import math
from collections import Counter
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel

RESAMPLES = 4000
MOST_KINDS = 100
"""With more distinct differences than this, the normal approximation is as good as resampling, and far quicker."""
FEWEST_FOR_INTERVAL = 10
Z_95 = 1.96
BINS = 10
WORTHWHILE = 0.02
"""A gain in accuracy that is surely below this does not pay for asking more models."""

Verdict = Literal["selector", "vote", "lineage", "unsure"]


class Comparison(BaseModel):
    """One method less another, summed over the questions: in answers, or in the label's own units."""

    gain: float
    low: float
    high: float
    """The 95% interval."""
    p_value: float
    fixed: float
    broken: float
    """The sums of the gains and of the losses."""
    wins: float
    losses: float
    """The questions with a gain, and with a loss."""
    prompts: int
    """The different questions that it rests on."""

    @property
    def has_interval(self) -> bool:
        """Resampling a handful of questions gives an interval that is far too narrow."""
        return self.prompts >= FEWEST_FOR_INTERVAL

    @property
    def is_better(self) -> bool:
        """The test is exact, and guards the interval where only a handful of answers differ."""
        return self.low > 0 and self.p_value < 0.05


def compare(ours: ArrayLike, theirs: ArrayLike, groups: ArrayLike, weights: ArrayLike | None = None) -> Comparison:
    """Rows of one group are copies of a question. `weights` are for a sample, and estimate the whole file's totals."""
    plain = np.asarray(ours, dtype=float) - np.asarray(theirs, dtype=float)
    counted = np.ones(len(plain)) if weights is None else np.asarray(weights, dtype=float)
    differences = counted * plain
    _, numbers, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    totals = np.bincount(numbers, differences).round(9)
    rng = np.random.default_rng(0)
    low, high = _interval(totals, sizes if weights is None else np.ones_like(sizes), rng)
    # Resampling cannot see differences that a sample missed, of which there may be three, each standing for many rows.
    if unseen := 3 * (counted.mean() - 1) * (np.abs(plain).max() or 1):
        gain = differences.sum()
        low, high = gain - math.hypot(gain - low, unseen), gain + math.hypot(high - gain, unseen)
    return Comparison(
        gain=round(differences.sum(), 9),
        low=round(low, 9),
        high=round(high, 9),
        p_value=_sign_flip_test(totals, rng),
        fixed=round(differences.clip(min=0).sum(), 9),
        broken=round((-differences).clip(min=0).sum(), 9),
        wins=counted[plain > 0].sum(),
        losses=counted[plain < 0].sum(),
        prompts=len(totals),
    )


def _interval(totals: np.ndarray, sizes: np.ndarray, rng: np.random.Generator) -> tuple[float, float]:
    kinds = Counter(zip(totals.tolist(), sizes.tolist(), strict=True))
    if len(kinds) > MOST_KINDS:
        error = math.sqrt(((totals - sizes * totals.sum() / sizes.sum()) ** 2).sum() * len(totals) / (len(totals) - 1))
        return totals.sum() - Z_95 * error, totals.sum() + Z_95 * error
    # Groups with the same total and size are interchangeable, so a resample is one multinomial draw.
    total, size, count = np.array(sorted((*kind, count) for kind, count in kinds.items())).T
    draws = rng.multinomial(len(totals), count / len(totals), RESAMPLES)
    low, high = np.quantile(sizes.sum() * (draws @ total) / (draws @ size), [0.025, 0.975])
    return low, high


def _sign_flip_test(totals: np.ndarray, rng: np.random.Generator) -> float:
    """Two-sided. Where every difference has one size, this is McNemar's exact test."""
    sizes, counts = np.unique(np.abs(totals[totals != 0]), return_counts=True)
    if len(sizes) <= 1:
        trials, steps = counts.sum(), np.arange(min((totals > 0).sum(), (totals < 0).sum()))
        log_binomials = np.append(0, np.cumsum(np.log((trials - steps) / (steps + 1))))
        return float(min(1, 2 * np.exp(log_binomials - trials * math.log(2)).sum()))
    if len(sizes) > MOST_KINDS:
        return math.erfc(abs(totals.sum()) / math.sqrt(2 * (totals**2).sum()))
    flipped = (2 * rng.binomial(counts, 0.5, (RESAMPLES, len(sizes))) - counts) @ sizes
    return float((1 + (np.abs(flipped) >= abs(totals.sum()) - 1e-9).sum()) / (RESAMPLES + 1))


def verdict_of(
    selector_vs_best: Comparison,
    selector_vs_vote: Comparison,
    vote_vs_best: Comparison,
    prompts: float,
    questions: float,
    worthwhile: float = WORTHWHILE,
) -> Verdict:
    """The gains are totals over `questions`, and rest on as much evidence as `prompts` different ones give."""
    if selector_vs_best.is_better and selector_vs_vote.is_better:
        return "selector"
    if vote_vs_best.is_better:
        return "vote"
    most = max(selector_vs_best.high, vote_vs_best.high) / questions
    # With no difference seen, three in n is the 95% bound on how often there is one. And a few questions that all
    # go one way give an interval that is too narrow, so a loss must pass the exact test.
    both_lose = most < 0 and max(selector_vs_best.p_value, vote_vs_best.p_value) < 0.05
    return "lineage" if both_lose or (most < worthwhile and 3 / prompts < WORTHWHILE) else "unsure"


class Bin(BaseModel):
    questions: int
    predicted: float
    observed: float


class Calibration(BaseModel):
    brier: float
    error: float
    """The expected calibration error, over ten bins of equal width."""
    bins: list[Bin]


def calibration(chances: ArrayLike, labels: ArrayLike, weights: ArrayLike | None = None) -> Calibration:
    p, y = np.asarray(chances, dtype=float), np.asarray(labels, dtype=float)
    w = np.ones(len(p)) if weights is None else np.asarray(weights, dtype=float)
    place = np.minimum((p * BINS).astype(int), BINS - 1)
    bins = [
        Bin(questions=part.sum(), predicted=np.average(p, weights=w * part), observed=np.average(y, weights=w * part))
        for part in (place == number for number in np.unique(place))
    ]
    error = np.abs(np.bincount(place, w * (p - y))).sum() / w.sum()
    return Calibration(brier=np.average((p - y) ** 2, weights=w), error=error, bins=bins)


def macro(labels: ArrayLike, domains: ArrayLike, weights: ArrayLike | None = None) -> float:
    """The mean of the domains' mean labels."""
    numbers = np.unique(domains, return_inverse=True)[1]
    w = np.ones(len(numbers)) if weights is None else np.asarray(weights, dtype=float)
    return float((np.bincount(numbers, w * np.asarray(labels, dtype=float)) / np.bincount(numbers, w)).mean())
