"""Padded batches of like length, and recovery from running out of memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import Tensor

from tiebreak.engine.tree import Tokens
from tiebreak.errors import ModelError

Item = TypeVar("Item")
Result = TypeVar("Result")
PASS_TOKENS = {"cpu": 1536, "mps": 4096, "cuda": 16384}
"""A CPU is fastest while activations fit its cache, and Apple's GPU swaps long before it runs out of memory."""
LIKE_LENGTH = 0.75


def like_lengths(lengths: Sequence[int], tokens: float) -> Iterator[list[int]]:
    """Indices in batches, longest first, each of at most `tokens` when padded, unless one sequence is longer."""
    batch: list[int] = []
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        if batch and (
            lengths[index] < LIKE_LENGTH * lengths[batch[0]] or lengths[batch[0]] * (len(batch) + 1) > tokens
        ):
            yield batch
            batch = []
        batch.append(index)
    if batch:
        yield batch


def padded(rows: Sequence[Tokens], *, left: bool = False, value: int = 0) -> tuple[Tensor, Tensor]:
    """(rows, width) tokens, and a mask that is 1 on the real ones."""
    lengths = np.array([len(row) for row in rows])
    mask = np.arange(lengths.max()) < lengths[:, None]
    mask = mask[:, ::-1] if left else mask
    tokens = np.full(mask.shape, value, dtype=np.int64)
    tokens[mask] = np.concatenate(rows)
    return torch.from_numpy(tokens), torch.from_numpy(mask.astype(np.int64))


def positions_of(mask: Tensor) -> Tensor:
    """Padding takes a neighbour's position, so it never runs past a table of learned ones."""
    return (mask.cumsum(1) - 1).clamp(min=0)


def is_out_of_memory(error: RuntimeError) -> bool:
    """Only CUDA has an error class for it."""
    words = ("out of memory", "can't allocate memory", "ALLOC_FAILED")
    return isinstance(error, torch.OutOfMemoryError) or any(word in str(error) for word in words)


@dataclass(frozen=True)
class Batch(Generic[Result]):
    members: list[int]
    tokens: int
    run: Callable[[], Sequence[Result]]
    """Gives a result for each member."""


@dataclass
class TokenBudget:
    """The most tokens in one batch. It halves, for good, whenever a batch runs out of memory."""

    tokens: int

    def run(self, items: Sequence[Item], plan: Callable[[list[Item]], Iterable[Batch[Result]]]) -> list[Result]:
        """`plan` divides whatever items are left into batches that keep to `tokens`."""
        results: dict[int, Result] = {}
        before = self.tokens
        while waiting := [index for index in range(len(items)) if index not in results]:
            for batch in plan([items[index] for index in waiting]):
                try:
                    results.update(zip([waiting[place] for place in batch.members], batch.run(), strict=True))
                except RuntimeError as error:
                    if not is_out_of_memory(error):
                        raise
                    if len(batch.members) == 1 or not self.tokens:
                        self.tokens = before
                        raise ModelError(
                            "a single text does not fit in memory; add ,context=N to the model to refuse longer "
                            "ones, or ,nf4 to shrink it"
                        ) from None
                    # The retry is outside the handler, whose traceback keeps the failed batch's tensors alive.
                    self.tokens = min(self.tokens, batch.tokens) // 2
                    break
        return [results[index] for index in range(len(items))]

    def run_padded(
        self, items: Sequence[Item], length: Callable[[Item], int], run: Callable[[list[Item]], Sequence[Result]]
    ) -> list[Result]:
        """`run` on batches of items of like length, the longest first."""

        def plan(waiting: list[Item]) -> Iterator[Batch[Result]]:
            lengths = [length(item) for item in waiting]
            for members in like_lengths(lengths, self.tokens):
                yield Batch(members, len(members) * lengths[members[0]], partial(run, [waiting[i] for i in members]))

        return self.run(items, plan)
