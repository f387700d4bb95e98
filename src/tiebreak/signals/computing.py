"""Runs any signal. Deduplication, caching, failures and the check on what it returns are here, once."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from tiebreak.answers.question import Question
from tiebreak.errors import InputError
from tiebreak.models.cache import Cache
from tiebreak.models.protocol import Failure
from tiebreak.records.digest import digest
from tiebreak.signals.signal import Block, CachingSignal, Signal


def compute(
    signal: Signal, questions: Sequence[Question], cache: Cache, defaults: Sequence[int] | None = None
) -> list[Block | Failure]:
    """An array for each question, or its failure. `defaults` holds each question's default candidate."""
    if not signal.default_first:
        return _arrays(signal, questions, cache)
    orders = [
        _default_first(q, default) for q, default in zip(questions, defaults or [0] * len(questions), strict=True)
    ]
    blocks = _arrays(signal, [q.among(order) for q, order in zip(questions, orders, strict=True)], cache)
    return [_restored(signal, block, order) for block, order in zip(blocks, orders, strict=True)]


def _default_first(question: Question, default: int) -> tuple[int, ...]:
    replies = question.replies
    return tuple(sorted(range(len(replies)), key=lambda i: (i != default, digest(replies[i].content))))


def _restored(signal: Signal, block: Block | Failure, order: tuple[int, ...]) -> Block | Failure:
    if isinstance(block, Failure):
        return block
    back = np.argsort(order)
    return block[back][:, back] if signal.level == "pair" else block[back]


def _arrays(signal: Signal, questions: Sequence[Question], cache: Cache) -> list[Block | Failure]:
    if not questions:
        return []
    if signal.cost == "free":
        blocks = signal.compute(questions)
    elif isinstance(signal, CachingSignal):
        blocks = signal.cached(questions, cache)
    else:
        blocks = _cached_questions(signal, questions, cache)
    if len(blocks) != len(questions):
        raise InputError(f"the signal {signal.name} gave {len(blocks)} blocks for {len(questions)} questions")
    return [_shaped(signal, question, block) for question, block in zip(questions, blocks, strict=True)]


def _cached_questions(signal: Signal, questions: Sequence[Question], cache: Cache) -> Sequence[Block | Failure]:
    keys = [
        digest(q.prompt, q.draft, q.tools, [(r.lineage, r.content, r.cut_off) for r in q.replies], q.keys)
        for q in questions
    ]
    by_key = dict(zip(keys, questions, strict=True))

    def fresh(missing: list[str]) -> list[Any]:
        asked = [by_key[key] for key in missing]
        return [_shaped(signal, *pair) for pair in zip(asked, signal.compute(asked), strict=True)]

    return cache.vectors(signal.fingerprint, keys, fresh, signal.model)


def _shaped(signal: Signal, question: Question, block: Block | Failure) -> Block | Failure:
    if isinstance(block, Failure) or signal.level == "terms":
        return block
    count = len(question.replies)
    shape = (*[count] * (2 if signal.level == "pair" else 1), len(signal.columns))
    try:
        values = np.asarray(block)
        if values.dtype.kind != "f":
            values = values.astype(float)
        if values.shape not in (shape, shape[:-1], (math.prod(shape),)):
            raise ValueError(f"its shape is {values.shape}")
        return values.reshape(shape)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"the signal {signal.name} must give numbers of shape {shape} for {count} candidates, but {error}"
        ) from None


def first_column(signal: Signal, block: Block) -> list[float]:
    """A score for each candidate. For a pair signal, that is its mean over the others."""
    if signal.level == "candidate":
        return block[:, 0].tolist()
    others = ~np.eye(len(block), dtype=bool) & ~np.isnan(block[..., 0])
    with np.errstate(invalid="ignore"):
        return (np.where(others, block[..., 0], 0).sum(1) / others.sum(1)).tolist()
