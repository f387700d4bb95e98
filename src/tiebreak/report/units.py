"""Numbers in the units of an evaluation's labels: answers, points of win rate, or the rating's own."""

import math
from dataclasses import dataclass

from tiebreak.evaluation.results import Evaluation
from tiebreak.evaluation.statistics import Comparison
from tiebreak.learning.corpus import LabelKind


def percent(share: float | None, places: int = 1) -> str:
    return "-" if share is None else f"{share:z.{places}%}"


def p_value(comparison: Comparison) -> str:
    return "<.001" if comparison.p_value < 0.001 else f"{comparison.p_value:.3f}".removeprefix("0")


@dataclass(frozen=True)
class Units:
    measure: str
    """What a method's mean label is called."""
    gain_name: str
    mean_gain_name: str
    kind: LabelKind
    questions: float
    places: int

    @classmethod
    def of(cls, result: Evaluation) -> "Units":
        names = {
            "correct": ("accuracy", "answers", "points of accuracy"),
            "preference": ("win rate", "points of win rate", "points of win rate"),
            "quality": ("mean quality", "in mean quality", "in mean quality"),
        }[result.label_kind]
        places = max(0, 1 - math.floor(math.log10(result.worthwhile))) if result.label_kind == "quality" else 1
        return cls(*names, result.label_kind, result.covered + result.agreed_unlabelled, places)

    @property
    def factor(self) -> int:
        return 1 if self.kind == "quality" else 100

    @property
    def in_gain(self) -> str:
        return f"in {self.gain_name.removeprefix('in ')}"

    @property
    def sides(self) -> tuple[str, str]:
        """What a question is called when a method does better on it than the best lineage, and when worse."""
        return ("fixed", "broken") if self.kind == "correct" else ("better", "worse")

    def level(self, mean: float | None) -> str:
        return f"{mean:z,.{self.places}f}" if self.kind == "quality" and mean is not None else percent(mean)

    def scaled(self, total: float, questions: float | None = None) -> float:
        """A total gain as it is shown. Over a slice's `questions` it is always a mean, so that slices compare."""
        if self.kind == "correct" and questions is None:
            return total
        return self.factor * total / (questions or self.questions)

    def gain(self, total: float, questions: float | None = None) -> str:
        places = 0 if self.kind == "correct" and questions is None else self.places
        return f"{self.scaled(total, questions):+z,.{places}f}"

    def interval(self, comparison: Comparison, questions: float | None = None) -> str:
        gain, low, high = (self.gain(total, questions) for total in (comparison.gain, comparison.low, comparison.high))
        return f"{gain} [{low}, {high}]" if comparison.has_interval else f"{gain} [too few]"

    def lead(self, comparison: Comparison) -> str:
        gain, low, high = map(self.gain, (comparison.gain, comparison.low, comparison.high))
        interval = f"95% interval {low} to {high}" if comparison.has_interval else "too few questions for an interval"
        name = "answer" if self.kind == "correct" and gain in ("+1", "-1") else self.gain_name
        return f"{gain} {name} ({interval})"
