"""Turns held-out scores into probabilities, and sets how much evidence it takes to leave the default."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from scipy.optimize import minimize

from tiebreak.answers.question import Question
from tiebreak.ranker.learned import Learned
from tiebreak.ranker.panel import Floats
from tiebreak.selection.commit import commit

STACK_MARGIN = 0.01
"""The stack knows each lineage's strength, so its probabilities need little more than a guard against noise."""
MARGINS = (0.0, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 1.0)
RISK_LIMITS = (1.0, 0.8, 0.5, 0.2)


def platt(logits: Sequence[float], labels: Sequence[bool]) -> tuple[float, float]:
    """A slope and an offset, pulled towards no change. The slope stays positive, so the ranking stands."""
    x, y = np.array(logits, dtype=np.float64), np.array(labels)

    def loss(line: np.ndarray) -> float:
        z = line[0] * x + line[1]
        return (np.logaddexp(0, z) - y * z).sum() + (line[0] - 1) ** 2 + line[1] ** 2 / 2

    slope, offset = minimize(loss, [1, 0], bounds=[(0.1, 5), (-10, 10)]).x
    return float(slope), float(offset)


def calibrate(
    selector: Learned, questions: Sequence[Question], logits: Sequence[Floats], labels: Sequence[Sequence[bool]]
) -> None:
    """Fits on the natural mix of contested questions, and on the candidates that get picked, which run high."""
    fitted, means = selector.fitted, [np.nanmean(part, 1) for part in logits]

    def fit_on(picks: Sequence[int]) -> None:
        fitted.slope, fitted.offset = platt(
            [mean[pick] for mean, pick in zip(means, picks, strict=True)],
            [row[pick] for row, pick in zip(labels, picks, strict=True)],
        )

    fit_on([int(mean.argmax()) for mean in means])
    if selector.stack and selector.stack.design.compares:
        selector.policy = replace(selector.policy, margin=STACK_MARGIN)
        return

    evidence = [selector.evidence(question, part) for question, part in zip(questions, logits, strict=True)]
    defaults = [selector.policy.default(question) for question in questions]

    def picks(margin: float, most_risk: float) -> list[int]:
        policy = replace(selector.policy, margin=margin)
        rows = zip(questions, evidence, defaults, strict=True)
        return [default if (seen.risk or 0) > most_risk else commit(q, seen, policy).index for q, seen, default in rows]

    def merit(setting: tuple[float, float]) -> float:
        """Answers gained, less half a standard error, so a looser rule has to earn its place."""
        gains = np.array(
            [row[pick] - row[default] for row, pick, default in zip(labels, picks(*setting), defaults, strict=True)]
        )
        return gains.sum() - np.sqrt((gains**2).sum()) / 2

    margin, fitted.most_risk = max(product(MARGINS[::-1], RISK_LIMITS[::-1]), key=merit)
    selector.policy = replace(selector.policy, margin=margin)
