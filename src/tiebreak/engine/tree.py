"""Token sequences laid out as prefix trees, so that a shared beginning goes through the model once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Tokens = NDArray[np.int64]


@dataclass(frozen=True)
class Tree:
    """Tokens in depth-first order. Token `k` is an ancestor of token `q` exactly when `k <= q < ends[k]`."""

    tokens: Tokens
    positions: Tokens
    ends: Tokens
    paths: dict[int, Tokens]
    """For each input sequence, by its index, where its tokens lie."""
    branches: list[int]
    """Where each sequence's own tokens start."""


def shared_length(a: Tokens, b: Tokens) -> int:
    length = min(len(a), len(b))
    differences = np.flatnonzero(a[:length] != b[:length])
    return int(differences[0]) if len(differences) else length


def plant(sequences: Sequence[Tokens], target: int, budget: int) -> Iterator[Tree]:
    """Pack sequences into trees of about `target` tokens.

    A tree grows on to `budget` rather than end where the next one would have to repeat a long prefix.
    """
    order = sorted(range(len(sequences)), key=lambda index: sequences[index].tobytes())
    members: list[tuple[int, int]] = []
    size = 0
    for index in order:
        shared = shared_length(sequences[members[-1][0]], sequences[index]) if members else 0
        own = len(sequences[index]) - shared
        cheap_to_split = size >= target and shared <= min(size // 16, own)
        if members and (cheap_to_split or size + own > budget):
            yield _grow(sequences, members, size)
            members, size, shared = [], 0, 0
        members.append((index, shared))
        size += len(sequences[index]) - shared
    if members:
        yield _grow(sequences, members, size)


def _grow(sequences: Sequence[Tokens], members: list[tuple[int, int]], size: int) -> Tree:
    tokens, positions, ends = np.empty((3, size), dtype=np.int64)
    paths, branches = {}, []
    path, start = np.empty(0, dtype=np.int64), 0
    for index, shared in members:
        sequence = sequences[index]
        stop = start + len(sequence) - shared
        tokens[start:stop] = sequence[shared:]
        positions[start:stop] = np.arange(shared, len(sequence))
        paths[index] = path = np.concatenate([path[:shared], np.arange(start, stop)])
        ends[path] = stop
        if stop > start:
            branches.append(start)
        start = stop
    return Tree(tokens, positions, ends, paths, branches)
