"""Token sequences laid out as prefix trees, so that a shared beginning goes through the model once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Tokens = NDArray[np.int64]
SHORTEST_FORK = 16
"""A state is forked only after this many shared tokens: fewer save less than the extra step costs."""
EXACT_ENDING = 16
"""Tokens before a verdict that are computed without rounding: the letters, and the chat template's closing."""


@dataclass(frozen=True)
class Request:
    """A sequence, and the ids to look up in the model's output at each of its last positions."""

    tokens: Tokens
    targets: Tokens
    """(positions, k)."""
    exact: int = 0
    """How many of its last tokens to compute without rounding."""

    @property
    def start(self) -> int:
        """The first position that is looked up."""
        return len(self.tokens) - len(self.targets)


class Segment(NamedTuple):
    """The tokens that one sequence adds to a tree. They are the end of its path."""

    start: int
    stop: int
    path: Tokens


@dataclass(frozen=True)
class Tree:
    """Tokens in depth-first order. Token `k` is an ancestor of token `q` exactly when `k <= q < ends[k]`."""

    tokens: Tokens
    positions: Tokens
    ends: Tokens
    paths: dict[int, Tokens]
    """For each input sequence, by its index, where its tokens lie."""
    segments: list[Segment]


def shared_length(a: Tokens, b: Tokens) -> int:
    length = min(len(a), len(b))
    differences = np.flatnonzero(a[:length] != b[:length])
    return int(differences[0]) if len(differences) else length


def pack_trees(sequences: Sequence[Tokens], target: int, budget: int) -> Iterator[Tree]:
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
            yield _lay_out(sequences, members, size)
            members, size, shared = [], 0, 0
        members.append((index, shared))
        size += len(sequences[index]) - shared
    if members:
        yield _lay_out(sequences, members, size)


def _lay_out(sequences: Sequence[Tokens], members: list[tuple[int, int]], size: int) -> Tree:
    tokens, positions, ends = np.empty((3, size), dtype=np.int64)
    paths, segments = {}, []
    path, start = np.empty(0, dtype=np.int64), 0
    for index, shared in members:
        sequence = sequences[index]
        stop = start + len(sequence) - shared
        tokens[start:stop] = sequence[shared:]
        positions[start:stop] = np.arange(shared, len(sequence))
        paths[index] = path = np.concatenate([path[:shared], np.arange(start, stop)])
        ends[path] = stop
        if stop > start:
            segments.append(Segment(start, stop, path))
        start = stop
    return Tree(tokens, positions, ends, paths, segments)


@dataclass(frozen=True)
class Fork:
    """Sequences that all begin with `stem`, which may be empty."""

    stem: Tokens
    members: list[int]


def choose_forks(prefixes: Sequence[Tokens]) -> list[Fork]:
    """Group sequences so that forking each group once saves the most tokens. Only the given prefixes may be shared.

    Neighbours in sorted order are merged from the longest shared run down, which visits their tree from the leaves.
    """
    order = sorted(range(len(prefixes)), key=lambda index: prefixes[index].tobytes())
    shared = [shared_length(prefixes[a], prefixes[b]) for a, b in pairwise(order)]
    first, last, saved = list(range(len(order))), list(range(len(order))), [0] * len(order)
    groups, stems = np.arange(len(order)), np.zeros(len(order), dtype=np.int64)
    for gap in sorted(range(len(shared)), key=lambda gap: -shared[gap]):
        low, high = first[gap], last[gap + 1]
        first[high], last[low] = low, high
        apart, together = saved[low] + saved[gap + 1], shared[gap] * (high - low)
        if shared[gap] >= SHORTEST_FORK and together > apart:
            groups[low : high + 1], stems[low : high + 1] = low, shared[gap]
        saved[low] = max(apart, together)
    return [
        Fork(prefixes[order[low]][: stems[low]], [order[place] for place in places])
        for low, places in groupby(range(len(order)), groups.tolist().__getitem__)
    ]
