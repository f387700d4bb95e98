"""Paired comparisons that resample whole prompts, and measures of calibration."""

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel
from scipy.stats import binom

from tiebreak.ranker.panel import Integers

RESAMPLES = 4000
BINS = 10


class Comparison(BaseModel):
    """One method less another, in answers."""

    gain: float
    low: float
    high: float
    """The 95% interval."""
    p_value: float
    fixed: float
    broken: float

    @property
    def is_better(self) -> bool:
        """The test is exact, and guards the interval where only a handful of answers differ."""
        return self.low > 0 and self.p_value < 0.05


def compare(ours: ArrayLike, theirs: ArrayLike, prompts: Integers) -> Comparison:
    differences = np.asarray(ours, dtype=float) - np.asarray(theirs, dtype=float)
    _, numbers, sizes = np.unique(prompts, return_inverse=True, return_counts=True)
    totals = np.bincount(numbers, differences).round(9)
    # Prompts with the same total and size are interchangeable, so a resample is one multinomial draw.
    kinds, counts = np.unique(np.stack([totals, sizes], 1), axis=0, return_counts=True)
    rng = np.random.default_rng(0)
    draws = rng.multinomial(len(totals), counts / len(totals), RESAMPLES)
    low, high = np.quantile(len(differences) * (draws @ kinds[:, 0]) / (draws @ kinds[:, 1]), [0.025, 0.975])
    return Comparison(
        gain=round(differences.sum(), 2),
        low=round(low, 2),
        high=round(high, 2),
        p_value=_sign_flip_test(totals, rng),
        fixed=round(differences.clip(min=0).sum(), 2),
        broken=round((-differences).clip(min=0).sum(), 2),
    )


def _sign_flip_test(totals: np.ndarray, rng: np.random.Generator) -> float:
    """Two-sided. Where every difference has one size, this is McNemar's exact test."""
    sizes, counts = np.unique(np.abs(totals[totals != 0]), return_counts=True)
    if len(sizes) <= 1:
        return float(min(1, 2 * binom.cdf(min((totals > 0).sum(), (totals < 0).sum()), counts.sum(), 0.5)))
    flipped = (2 * rng.binomial(counts, 0.5, (RESAMPLES, len(sizes))) - counts) @ sizes
    return float((1 + (np.abs(flipped) >= abs(totals.sum()) - 1e-9).sum()) / (RESAMPLES + 1))


class Bin(BaseModel):
    questions: int
    predicted: float
    observed: float


class Calibration(BaseModel):
    brier: float
    error: float
    """The expected calibration error, over ten bins of equal width."""
    bins: list[Bin]


def calibration(chances: ArrayLike, labels: ArrayLike) -> Calibration:
    p, y = np.asarray(chances, dtype=float), np.asarray(labels, dtype=float)
    place = np.minimum((p * BINS).astype(int), BINS - 1)
    bins = [
        Bin(questions=(place == b).sum(), predicted=p[place == b].mean(), observed=y[place == b].mean())
        for b in np.unique(place)
    ]
    error = sum(part.questions * abs(part.predicted - part.observed) for part in bins) / len(p)
    return Calibration(brier=((p - y) ** 2).mean(), error=error, bins=bins)


def macro(solved: ArrayLike, domains: list[str]) -> float:
    """The mean of the domains' accuracies."""
    numbers = np.unique(domains, return_inverse=True)[1]
    return float((np.bincount(numbers, np.asarray(solved, dtype=float)) / np.bincount(numbers)).mean())
