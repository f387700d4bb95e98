"""Tells a grader's output that was left among the `scores` from an honest score."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tiebreak.errors import InputError

LEAK = 0.97
"""No score that is known before grading sorts this share of right answers from wrong ones."""
ENOUGH_QUESTIONS = 30
ENOUGH_ANSWERS = 15

Scores = Sequence[Sequence[float | None]]
Labels = Sequence[Sequence[float]]


def concordance(scores: Scores, labels: Labels, domains: Sequence[str | None]) -> tuple[float, int]:
    """The share of pairs within a question that the score orders as the labels do, and the questions that have any.

    It ignores the score's scale, and its direction in each domain. A tie counts half.
    """
    by_domain = defaultdict(list)
    for values, marks, domain in zip(scores, labels, domains, strict=True):
        if len(set(marks)) > 1:
            x, y = np.array(values, dtype=float), np.array(marks)
            signs = np.sign(x[:, None] - x)[y[:, None] > y]
            if len(signs := signs[~np.isnan(signs)]):
                by_domain[domain].append(signs.sum() / len(signs))
    # A handful of questions leans one way by chance, so small domains share a direction.
    large = sum(abs(sum(part)) for part in by_domain.values() if len(part) >= ENOUGH_QUESTIONS)
    small = abs(sum(sum(part) for part in by_domain.values() if len(part) < ENOUGH_QUESTIONS))
    questions = sum(map(len, by_domain.values()))
    return float(1 + (large + small) / max(1, questions)) / 2, questions


def check_for_leak(name: str, scores: Scores, labels: Labels, within_questions: tuple[float, int]) -> None:
    share, questions = within_questions
    if (share >= LEAK and questions >= ENOUGH_QUESTIONS) or _one_threshold_sorts(scores, labels):
        raise InputError(
            f"field scores.{name} all but equals the label, so it looks like a grader's output; remove it, "
            f"or pass --scores {name} if it is really known before grading"
        )


def _one_threshold_sorts(scores: Scores, labels: Labels) -> bool:
    """This needs no question with both right and wrong answers, so it can tell on a small file."""
    x, y = (np.array([value for row in table for value in row], dtype=float) for table in (scores, labels))
    known = ~np.isnan(x + y)
    x, y = x[known], y[known]
    if len(x) >= 8 and len(set(y)) > 1 and np.array_equal(x, y):
        return True
    if len(set(y)) != 2:
        return False
    right, wrong = np.sort(x[y == y.max()]), np.sort(x[y == y.min()])
    if min(len(right), len(wrong)) < ENOUGH_ANSWERS:
        return len(x) >= 8 and len(set(right)) == len(set(wrong)) == 1 and right[0] != wrong[0]
    gap = np.searchsorted(right, x, "right") / len(right) - np.searchsorted(wrong, x, "right") / len(wrong)
    return bool((1 + np.abs(gap).max()) / 2 >= LEAK)
