"""Measures a stage's conditions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import BaseModel

from tiebreak.answers.question import Question
from tiebreak.evaluation.baselines import random_choice, solved
from tiebreak.evaluation.scoring import Scoreboard
from tiebreak.evaluation.statistics import calibration, compare, macro
from tiebreak.gates.protocol import Condition
from tiebreak.records.record import Record
from tiebreak.selection.commit import Decision

COMPARING = ("gain", "gain_low", "macro_gain", "domains_improved", "worst_domain_loss")


class Finding(BaseModel):
    condition: str
    needed: str
    got: float | None
    """None if there was nothing to measure, which is a miss."""
    out_of: int | None
    passed: bool

    @property
    def cells(self) -> list[str]:
        got = "nothing to measure" if self.got is None else _number(self.got)
        return [
            self.condition,
            self.needed,
            got + (f"/{self.out_of:,}" if self.out_of else ""),
            "pass" if self.passed else "MISS",
        ]


def _number(value: float) -> str:
    return f"{value:,.3f}".rstrip("0").rstrip(".")


def in_slice(record: Record, where: Mapping[str, object]) -> bool:
    fields = vars(record) | (record.model_extra or {})
    return all(fields.get(name) in (wanted if isinstance(wanted, list) else [wanted]) for name, wanted in where.items())


def texts_differ(question: Question) -> bool:
    return len({answer.content for answer in question.replies}) > 1


@dataclass(frozen=True)
class Examiner:
    board: Scoreboard
    decisions: Sequence[Decision]
    rivals: Mapping[str, Sequence[float]]
    scrambled: Sequence[Decision] | None
    by_texts: bool
    """A disagreement is a row whose texts differ, rather than one whose outcomes do."""

    def check(self, condition: Condition) -> Finding:
        rows = np.array([in_slice(row.record, condition.where) for row in self.board.rows])
        if condition.measure.startswith("disagreement"):
            rows &= (
                np.array([texts_differ(question) for question in self.board.questions])
                if self.by_texts
                else self.board.differ
            )
        got = self._measure(condition, np.flatnonzero(rows)) if rows.any() else None
        got = None if got is None else round(float(got), 9)
        bound = condition.at_most if condition.at_least is None else condition.at_least
        assert bound is not None
        words: list[str] = [
            condition.measure,
            *([f"against {condition.against}"] if condition.measure in COMPARING else []),
        ]
        words += [f"where {name} = {value}" for name, value in condition.where.items()]
        return Finding(
            condition=" ".join(words),
            needed=f"at {'most' if condition.at_least is None else 'least'} {_number(bound)}"
            + (f"/{condition.of:,}" if condition.of else ""),
            got=got,
            out_of=int(rows.sum()) if condition.measure.endswith("solved") else None,
            passed=got is not None and (got <= bound if condition.at_least is None else got >= bound),
        )

    def _measure(self, condition: Condition, rows: np.ndarray) -> float | None:
        board = self.board
        others = {**board.lineages, **self.rivals, "strongest": board.best, "vote": board.vote}
        rival = (
            [random_choice(row) for row in board.rows] if condition.against == "random" else others[condition.against]
        )
        ours, theirs = np.array(solved(board.rows, self.decisions))[rows], np.array(rival)[rows]
        decisions, domains = [self.decisions[index] for index in rows], [board.domains[index] for index in rows]
        points = [100 * (ours - theirs)[np.array(domains) == domain].mean() for domain in set(domains)]
        match condition.measure:
            case "questions":
                return len(rows)
            case "solved" | "disagreements_solved":
                return ours.sum()
            case "accuracy" | "disagreement_accuracy":
                return ours.mean()
            case "gain":
                return (ours - theirs).sum()
            case "gain_low":
                return compare(ours, theirs, board.prompts[rows]).low
            case "macro":
                return 100 * macro(ours, domains)
            case "macro_gain":  # The lineage that solves most need not have the best macro accuracy.
                field = (
                    [np.array(results)[rows] for results in board.lineages.values()]
                    if condition.against == "strongest"
                    else [theirs]
                )
                return 100 * (macro(ours, domains) - max(macro(results, domains) for results in field))
            case "domains_improved":
                return sum(change > 1e-9 for change in points)
            case "worst_domain_loss":
                return max(0, -min(points))
            case "calibration_error" | "brier":
                result = calibration(np.array([decision.p_correct for decision in decisions]), ours)
                return result.brier if condition.measure == "brier" else result.error
            case "left_default":
                return float(
                    np.mean([self.decisions[i].index != board.policy.default(board.questions[i]) for i in rows])
                )
            case "too_long" | "errors":
                return sum(decision.reason == condition.measure.removesuffix("s") for decision in decisions)
            case "gain_surviving":
                left = np.array(solved(board.rows, self.scrambled or ()))[rows]
                return (left - theirs).sum() / (ours - theirs).sum() if ours.sum() > theirs.sum() else None
