"""Splits that keep copies of a prompt together, and on request whole sources."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from tiebreak.errors import InputError
from tiebreak.records.digest import digest
from tiebreak.records.duplicates import smallest_linked
from tiebreak.signals.table import Flags, Integers

Item = TypeVar("Item")
ENOUGH = 4000


def spread(items: Sequence[Item], enough: int = ENOUGH) -> Sequence[Item]:
    """An even sample, for estimates that gain nothing from more questions."""
    return items[:: -(-len(items) // enough) or 1]


def clusters(keys: Sequence[str] | Integers, sources: Sequence[str | None] | None = None) -> Integers:
    """A number for each row, shared by rows that may not be parted. It does not depend on the rows' order."""
    numbers = np.unique(keys, return_inverse=True)[1]
    if sources is None:
        return numbers
    if None in sources:
        raise InputError("a split by source needs field source on every row; add it")
    nodes = np.unique([str(source) for source in sources], return_inverse=True)[1] + numbers.max() + 1
    roots = smallest_linked(numbers.tolist(), zip(numbers.tolist(), nodes.tolist(), strict=True))
    return np.unique(roots, return_inverse=True)[1]


def folds(groups: Integers, count: int, seed: int) -> Integers:
    """A fold for each row. Groups are dealt, largest first, to the fold with the fewest rows."""
    _, numbers, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    rng = np.random.default_rng(int(digest(seed)[:8], 16))
    fold_of, filled = np.empty(len(sizes), dtype=np.int64), [0] * min(count, len(sizes))
    for group in np.argsort(-sizes * rng.uniform(0.5, 1, len(sizes)), kind="stable").tolist():
        fold_of[group] = fold = filled.index(min(filled))
        filled[fold] += sizes[group]
    return fold_of[numbers]


def halves(groups: Integers, members: int, seed: int) -> Flags:
    """(rows, members): who trains on each row. Each pair of members parts the groups between them."""
    parts = [folds(groups, 2, seed * 1000 + pair) == 0 for pair in range(members // 2)]
    return np.stack([side for part in parts for side in (part, ~part)], 1)
