"""The report's charts, as data. Places are percentages of the chart, so its text keeps one size at any width."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tiebreak.evaluation.results import Cost, Evaluation, Slice
from tiebreak.evaluation.statistics import Comparison
from tiebreak.report.tables import method_name
from tiebreak.report.units import Units
from tiebreak.wording import counted

Point = tuple[float, float]
FEWEST_IN_BIN = 5


@dataclass(frozen=True)
class Scale:
    """Maps values to percentages, between round ticks that cover them all."""

    ticks: list[float]

    @classmethod
    def of(cls, values: Iterable[float]) -> "Scale":
        values = list(values)
        low, high = min(values), max(values)
        rough = (round(high - low, 9) or 1) / 5
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10, 20) if unit * factor >= rough)
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        return cls([round(tick * step, 12) for tick in range(first, max(first + 1, last) + 1)])

    def __call__(self, value: float) -> float:
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)


class Interval(NamedTuple):
    name: str
    kind: str
    figures: str
    detail: str
    gain: float
    low: float
    high: float


class Mark(NamedTuple):
    x: float
    y: float
    kind: str
    name: str
    label: str
    """Short enough to stand beside the mark. The legend gives the name."""


@dataclass(frozen=True)
class Plot:
    id: str
    title: str
    caption: str
    across: str
    up: str
    line: Sequence[Point]
    guide: Sequence[Point]
    """The two ends of a dashed line."""
    marks: Sequence[Mark] = field(default_factory=list)

    def scale(self, axis: int) -> Scale:
        points = [*self.line, *self.guide, *((mark.x, mark.y) for mark in self.marks)]
        return Scale.of(point[axis] for point in points)


def interval_scale(intervals: Sequence[Interval]) -> Scale:
    return Scale.of([0, *(end for part in intervals for end in (part.low, part.gain, part.high))])


def _interval(units: Units, name: str, kind: str, detail: str, gain: Comparison, size: float | None = None) -> Interval:
    totals = (gain.gain, gain.low, gain.high) if gain.has_interval else (gain.gain,) * 3
    ends = (units.scaled(total, size) for total in totals)
    return Interval(name, kind, units.interval(gain, size), detail, *ends)


def methods(result: Evaluation) -> list[Interval]:
    units = Units.of(result)
    best, *others = result.methods
    gains = (_interval(units, method.name, method.kind, "", method.against_best) for method in others)
    return [Interval(method_name(best, result), best.kind, "", "", 0, 0, 0), *gains]


def slices(parts: Sequence[Slice], units: Units) -> list[Interval]:
    def detail(part: Slice) -> str:
        best, selector, oracle = map(units.level, (part.best, part.selector, part.oracle))
        return f"{counted(part.questions, 'question')}: {best} → {selector}, oracle {oracle}"

    return [_interval(units, part.name, "slice", detail(part), part.against_best, part.questions) for part in parts]


def confidence(result: Evaluation) -> list[Plot]:
    units, plots = Units.of(result), []
    if len(result.coverage) > 1:
        line = [(100 * point.share, units.factor * point.accuracy) for point in result.coverage]
        caption = (
            "Coverage is the share of picks that you keep, those with the highest p_correct first. The dashed line "
            "is keeping them all."
        )
        title = f"{units.measure.capitalize()} against coverage"
        plots.append(Plot("coverage", title, caption, "coverage, %", _up(units), line, _level(line[-1][1], 100)))
    if result.calibration and (bins := [part for part in result.calibration.bins if part.questions >= FEWEST_IN_BIN]):
        line = [(100 * part.predicted, 100 * part.observed) for part in bins]
        caption = (
            f"Each dot is {FEWEST_IN_BIN} or more picks with a like p_correct, their stated chance of being right. "
            "On the dashed line it is true."
        )
        diagonal = [(0, 0), (100, 100)]
        plots.append(Plot("reliability", "Is p_correct true?", caption, "p_correct, %", "right, %", line, diagonal))
    if len(result.departures) > 1:
        line = [(100 * point.share, units.scaled(point.gain)) for point in result.departures]
        caption = (
            f"The gain over the best lineage if only the selector's largest leads overrode the default. It ends "
            f"at the selector's gain, {units.gain(result.departures[-1].gain)}."
        )
        across, up, zero = "questions overridden, %", f"gain {units.in_gain}", _level(0, line[-1][0])
        plots.append(Plot("departures", "Gain against overriding the default", caption, across, up, line, zero))
    return plots


def cost(result: Evaluation, costs: Cost) -> Plot:
    units, prices = Units.of(result), costs.prices
    total = sum(prices[name] * spent.calls for name, spent in costs.generation.items()) / result.questions
    best, *others = (method for method in result.methods if method.kind == "lineage")
    marks = [Mark(prices[best.name], units.factor * best.accuracy, "best", best.name, "best")]
    for rank, other in enumerate(others, 2):
        marks.append(Mark(prices[other.name], units.factor * other.accuracy, "lineage", other.name, str(rank)))
    for kind in ("vote", "selector"):
        marks.append(Mark(total, units.factor * result.method(kind).accuracy, kind, result.method(kind).name, kind))
    curve = result.calls.curve if result.calls and len(result.calls.order) > 1 else []
    line = [(point.price, units.factor * point.solved / result.covered) for point in curve]
    caption = "Each lineage alone, and the methods that ask them all. The dashed line is the best single lineage."
    if line:
        caption += " The solid line is the selector stopping sooner or later, as --frugal does."
    title, guide = f"{units.measure.capitalize()} against cost", _level(marks[0].y, max(total, *prices.values()))
    return Plot("cost", title, caption, "price a question", _up(units), line, guide, marks)


def labelled(plot: Plot) -> list[Mark]:
    """The marks whose labels have room, the most telling first. Others would print over them."""
    x, y = plot.scale(0), plot.scale(1)
    kept: list[Mark] = []
    for mark in sorted(plot.marks, key=lambda mark: mark.kind not in ("best", "selector")):
        if all(abs(x(mark.x) - x(other.x)) > 22 or abs(y(mark.y) - y(other.y)) > 7 for other in kept):
            kept.append(mark)
    return kept


def _up(units: Units) -> str:
    return units.measure if units.kind == "quality" else f"{units.measure}, %"


def _level(height: float, end: float) -> list[Point]:
    return [(0, height), (end, height)]
