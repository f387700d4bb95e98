"""Scales and points for the report's charts, which the page draws as SVG."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from tiebreak.evaluation.results import Evaluation
from tiebreak.evaluation.statistics import Calibration

Points = list[tuple[float, float]]


@dataclass(frozen=True)
class Scale:
    """Maps values to pixels, between round ticks that cover them all."""

    ticks: list[float]
    start: float
    end: float

    def __call__(self, value: float) -> float:
        low, high = self.ticks[0], self.ticks[-1]
        return round(self.start + (value - low) / (high - low) * (self.end - self.start), 1)


def scale(values: Iterable[float], start: float, end: float) -> Scale:
    values = list(values)
    low, high = min(values), max(values)
    rough = (high - low or 1) / 6
    unit = 10 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    first = math.floor(low / step)
    return Scale(
        [round(tick * step, 9) for tick in range(first, max(first + 1, math.ceil(high / step)) + 1)], start, end
    )


def reliability(calibration: Calibration) -> Points:
    return [(part.predicted, part.observed) for part in calibration.bins]


def departures(result: Evaluation) -> Points:
    return [(100 * point.share, point.gain) for point in result.departures]


def calls(result: Evaluation) -> Points:
    return (
        [(point.calls, 100 * point.solved / result.questions) for point in result.calls.curve] if result.calls else []
    )
