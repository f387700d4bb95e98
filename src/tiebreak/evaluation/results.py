"""What an evaluation found, as data. With the report's wording added, this is the shape of `evaluate --json`.

`solved` is a sum of labels and `accuracy` their mean, whatever the kind of label.
"""

from collections.abc import Mapping
from itertools import chain
from typing import Any, Literal

from pydantic import BaseModel, Field

from tiebreak.evaluation.judge_curve import JudgeCurve
from tiebreak.evaluation.statistics import Calibration, Comparison, Verdict
from tiebreak.learning.corpus import LabelKind
from tiebreak.records.record import Reason

Kind = Literal["lineage", "random", "vote", "score", "rival", "selector", "oracle"]


class MethodResult(BaseModel):
    name: str
    kind: Kind
    solved: int | float
    accuracy: float
    macro: float
    accuracy_where_outcomes_differ: float | None
    recovery: float | None
    """The share of the headroom between the best lineage and the oracle."""
    against_best: Comparison
    against_vote: Comparison
    domains: dict[str, float]
    """Solved in each."""


class Risk(BaseModel):
    """Among scored questions with both right and wrong answers: the riskiest quarter, and the rest."""

    flagged: int
    flagged_accuracy: float
    others: int
    others_accuracy: float


class Departure(BaseModel):
    """The gain over the best lineage if only the largest leads overrode the default, on this share of questions."""

    share: float
    gain: float


class Coverage(BaseModel):
    """The picks whose `p_correct` is at least the threshold: their share of the questions, and their accuracy."""

    threshold: float
    share: float
    accuracy: float


class Accepted(BaseModel):
    """The picks that `--min-accuracy` did not set aside for review."""

    share: float
    accuracy: float | None


class Slice(BaseModel):
    """One domain or source, with each method's accuracy there."""

    name: str
    questions: float
    best: float
    selector: float
    oracle: float
    against_best: Comparison


class Causality(BaseModel):
    """The selector's gain over the best lineage when prompts and drafts are shuffled among the questions."""

    shuffled: Comparison
    surviving: float | None


class Spending(BaseModel):
    calls: int
    tokens: int | None
    seconds: float | None


class SameBudget(BaseModel):
    """The selector on one answer from each lineage, less a vote among as many samples of one lineage."""

    lineage: str
    calls: int
    questions: int
    comparison: Comparison


class Cost(BaseModel):
    generation: dict[str, Spending]
    selection: Spending
    """Model work done in this run, which leaves out cached passes. When cross-validating, training is included."""
    same_budget: SameBudget | None
    prices: dict[str, float]
    """Of one call to each lineage."""


class CallsPoint(BaseModel):
    name: str
    calls: float
    """A question, on average."""
    price: float
    solved: int | float
    gain_kept: float | None


class Calls(BaseModel):
    order: list[str]
    curve: list[CallsPoint]
    lost_without: Mapping[str, int | float]
    """Answers lost when one lineage is never asked."""
    not_worth_asking: list[str]


class Tested(BaseModel):
    """The selector that was evaluated."""

    kind: Literal["method", "saved", "signal", "given", "frozen"]
    name: str
    folds: int = 0
    """For a method, which is fitted once in each."""
    by_source: bool = False
    min_accuracy: float | None = None


class Remark(BaseModel):
    """Something that a reader should know before trusting the figures."""

    kind: Literal[
        "lacking",
        "unreadable",
        "strong_score",
        "failed_generations",
        "failed_picks",
        "model_labelled",
        "skipped",
        "changed",
        "plain_folds",
    ]
    names: list[str] = []
    """The lineages, score or method that it is about."""
    count: float = 0
    out_of: int = 0
    detail: str | None = None


class Shown(BaseModel):
    """A candidate, as the report shows it."""

    lineage: str
    text: str
    answer: str | None
    label: float
    score: float | None
    failed: bool


class Change(BaseModel):
    """A question on which the pick's label differs from the best lineage's."""

    id: str | int | None
    fixed: bool
    domain: str | None
    source: str | None
    prompt: str
    draft: str | None
    gold: str | None
    candidates: list[Shown]
    picked: int
    best: int
    default: int
    reason: Reason
    detail: str | None
    p_correct: float | None


class Finding(BaseModel):
    """One of a gate's conditions, measured."""

    measure: str
    against: str | None
    where: dict[str, Any]
    bound: float
    is_least: bool
    """The bound is the least that passes, rather than the most."""
    got: float | None
    """None if there was nothing to measure, which is a miss."""
    questions: int
    passed: bool

    @property
    def condition(self) -> str:
        """As the protocol names it."""
        slices = [f"where {name} = {value}" for name, value in self.where.items()]
        return " ".join([self.measure, *([f"against {self.against}"] if self.against else []), *slices])


class Evaluation(BaseModel):
    verdict: Verdict
    next_command: str = ""
    tested: Tested
    label_kind: LabelKind
    worthwhile: float
    """The least gain a question that would pay for asking more models."""
    questions: int
    covered: float
    """The questions that `solved` and `accuracy` are over. For a sample, those that it stands for."""
    agreed_unlabelled: int
    """Questions that `label` passed over. They add nothing to a gain, but count towards the gain a question."""
    left_out: dict[str, int]
    outcomes_differ: int
    best_lineage: str
    default: str
    methods: list[MethodResult]
    domains: dict[str, int]
    by_domain: list[Slice]
    by_source: list[Slice]
    who_is_right: dict[str, int]
    """Questions by which lineages are right on them, or have the highest label, joined with ` + `."""
    sole_gain: dict[str, float]
    """What the oracle loses without each lineage."""
    reasons: dict[str, int]
    left_default: float
    departures: list[Departure]
    calibration: Calibration | None
    coverage: list[Coverage]
    accepted: Accepted | None
    risk: Risk | None
    held_out_sources: Comparison | None = None
    causality: Causality | None = None
    cost: Cost | None = None
    calls: Calls | None = None
    judging: JudgeCurve | None = None
    notes: list[str] = []
    """What the readers said about the files."""
    remarks: list[Remark] = []
    changes: list[Change] = Field(default=[], exclude=True, repr=False)
    """For the report. They hold model text, so the JSON leaves them out."""

    def method(self, kind_or_name: str) -> MethodResult:
        """A kind comes first, since a lineage may be called "selector" too."""
        of_kind = (result for result in self.methods if result.kind == kind_or_name)
        return next(chain(of_kind, (result for result in self.methods if result.name == kind_or_name)))

    @property
    def gain_vanishes(self) -> bool:
        """The selector wins on sources that it was fitted on, and is not shown to on others."""
        held_out, gain = self.held_out_sources, self.method("selector").against_best.gain
        return self.verdict == "selector" and bool(held_out and not held_out.is_better and held_out.gain < gain / 2)
