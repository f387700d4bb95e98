"""What an evaluation found. This is also the shape of `evaluate --json`."""

from typing import Literal

from pydantic import BaseModel, Field

from tiebreak.evaluation.statistics import Calibration, Comparison

Verdict = Literal["selector", "vote", "lineage", "unsure"]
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
    """The gain if the default were left only for the largest leads, up to this share of questions."""

    share: float
    gain: float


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


class CallsPoint(BaseModel):
    name: str
    calls: float
    """A question, on average."""
    price: float
    solved: int
    gain_kept: float | None


class Calls(BaseModel):
    order: list[str]
    curve: list[CallsPoint]
    lost_without: dict[str, int]
    """Answers lost when one lineage is never asked."""
    not_worth_asking: list[str]


class Change(BaseModel):
    id: str | int | None
    fixed: bool
    domain: str
    prompt: str
    lineage: str
    picked: str
    best: str


class Evaluation(BaseModel):
    verdict: Verdict
    sentence: str
    next_command: str = ""
    selector: str
    """What was tested, and how."""
    questions: int
    left_out: dict[str, int]
    outcomes_differ: int
    best_lineage: str
    default: str
    methods: list[MethodResult]
    domains: dict[str, int]
    who_is_right: dict[str, int]
    """Questions by which lineages are right on them, joined with ` + `."""
    reasons: dict[str, int]
    left_default: float
    departures: list[Departure]
    calibration: Calibration | None
    risk: Risk | None
    held_out_sources: Comparison | None = None
    causality: Causality | None = None
    cost: Cost | None = None
    calls: Calls | None = None
    notes: list[str] = []
    changes: list[Change] = Field(default=[], exclude=True)
    """For the report. They hold model text, so the JSON leaves them out."""

    def method(self, kind_or_name: str) -> MethodResult:
        return next(result for result in self.methods if kind_or_name in (result.kind, result.name))

    def __str__(self) -> str:
        from tiebreak.report.terminal import as_text

        return as_text(self)
