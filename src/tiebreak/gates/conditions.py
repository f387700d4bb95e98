"""Measures a stage's conditions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tiebreak.answers.question import Question
from tiebreak.evaluation.baselines import random_choice, solved
from tiebreak.evaluation.results import Finding
from tiebreak.evaluation.scoring import Scoreboard
from tiebreak.evaluation.statistics import calibration, macro
from tiebreak.gates.protocol import Condition
from tiebreak.records.record import Record
from tiebreak.selection.commit import Decision

COMPARING = (
    "gain",
    "gain_low",
    "mean_gain",
    "mean_gain_low",
    "win_rate",
    "macro_gain",
    "domains_improved",
    "worst_domain_loss",
)


def in_slice(record: Record, where: Mapping[str, object]) -> bool:
    fields = vars(record) | (record.model_extra or {})
    return all(fields.get(name) in (wanted if isinstance(wanted, list) else [wanted]) for name, wanted in where.items())


def texts_differ(question: Question) -> bool:
    return len({reply.content for reply in question.replies}) > 1


@dataclass(frozen=True)
class Measurer:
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
        return Finding(
            measure=condition.measure,
            against=condition.against if condition.measure in COMPARING else None,
            where=condition.where,
            bound=bound,
            is_least=condition.at_least is not None,
            got=got,
            questions=int(rows.sum()),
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
        unit = 1 if board.label_kind == "quality" else 100
        numbers = np.unique(domains, return_inverse=True)[1]
        points = (unit * np.bincount(numbers, ours - theirs) / np.bincount(numbers)).tolist()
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
                return board.compare(ours, theirs, rows).low
            case "mean_gain":
                return unit * (ours - theirs).mean()
            case "mean_gain_low":
                return unit * board.compare(ours, theirs, rows).low / len(rows)
            case "win_rate":
                return (1 + np.sign(ours - theirs).mean()) / 2
            case "macro":
                return unit * macro(ours, domains)
            case "macro_gain":  # The lineage that solves most need not have the best macro accuracy.
                field = (
                    [np.array(results)[rows] for results in board.lineages.values()]
                    if condition.against == "strongest"
                    else [theirs]
                )
                return unit * (macro(ours, domains) - max(macro(results, domains) for results in field))
            case "domains_improved":
                return sum(change > 1e-9 for change in points)
            case "worst_domain_loss":
                return max(0, -min(points))
            case "calibration_error" | "brier":
                chances = [decision.p_correct for decision in decisions if decision.p_correct is not None]
                if board.label_kind == "quality" or len(chances) < len(decisions):
                    return None
                result = calibration(chances, ours)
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
