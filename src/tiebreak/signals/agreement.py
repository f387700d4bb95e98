"""How each candidate stands among the others: on the final answer, and on the way to it."""

import math
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from tiebreak.answers.question import Question
from tiebreak.signals.surface import Reading

Floats = NDArray[np.float32]
RELATIONS = "same_answer same_words same_numbers numbers_confirmed like_spelling near_value reached_by reaches".split()


def relations(readings: list[Reading], question: Question) -> Floats:
    """(candidates, candidates, `RELATIONS`): entry [i, j] describes candidate i beside candidate j."""
    count, keys, outcomes = len(readings), question.keys, question.outcomes
    table = [[(0.0,) * len(RELATIONS)] * count for _ in readings]
    for i, j in combinations(range(count), 2):
        a, b = readings[i], readings[j]
        same = outcomes[i] == outcomes[j]
        words, shared = _overlap(a.words, b.words), len(a.derived & b.derived)
        numbers = shared / (len(a.derived) + len(b.derived) - shared + 1)
        differ = not same and keys[i] is not None and keys[j] is not None
        spelling = differ and _overlap(a.spelling, b.spelling)
        near = differ and a.value is not None and b.value is not None and _nearness(a.value, b.value)
        a_in_b, b_in_a = not same and _reaches(b, a), not same and _reaches(a, b)
        table[i][j] = (same, words, numbers, shared / (len(a.derived) + 1), spelling, near, a_in_b, b_in_a)
        table[j][i] = (same, words, numbers, shared / (len(b.derived) + 1), spelling, near, b_in_a, a_in_b)
    return np.array(table, dtype=np.float32)


def _overlap(a: set[str], b: set[str]) -> float:
    shared = len(a & b)
    return shared / (len(a) + len(b) - shared or 1)


def _nearness(a: float, b: float) -> float:
    return math.exp(-8 * abs(a - b) / (max(a, b) or 1))


def _reaches(worker: Reading, other: Reading) -> bool:
    """One candidate passes through the other's final answer on the way to its own."""
    if other.value is not None:
        return other.value in worker.derived
    return len(other.stated) > 2 and other.stated in worker.working
