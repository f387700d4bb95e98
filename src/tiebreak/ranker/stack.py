"""The learned scorer: a linear stage reads each candidate, then trees weigh the candidates against each other.

It is an ensemble whose members each saw half of the training questions. That gives every training question a
held-out score, and every new question a spread.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from tiebreak.ranker.design import Design
from tiebreak.ranker.panel import Flags, Floats, Integers, Panel, Seats, by_size

if TYPE_CHECKING:
    from lightgbm import Booster

OWN_SHARE = 0.1
"""Candidates with one final answer share the rest of their score."""
_NO_RIVAL = -9.0


@dataclass(frozen=True)
class Reads:
    """The linear stage's logits, (candidates, members), with NaN from a member that trained on the question."""

    text: Floats
    neural: Floats


@dataclass
class Stack:
    design: Design
    weights: dict[str, Floats]
    """(inputs, members) for `dense`, `wording` and each kind of neural evidence."""
    trees: "list[Booster]" = field(default_factory=list)

    def read(self, panel: Panel, seen: Flags | None = None) -> Reads:
        """`seen` is (questions, members): which members trained on each question."""
        design = self.design
        text = design.dense(panel) @ self.weights["dense"] + design.wording(panel) @ self.weights["wording"]
        neural = sum((design.neural(panel, kind) @ self.weights[kind] for kind in design.kinds), np.zeros_like(text))
        if seen is not None:
            text[seen[panel.owner]] = neural[seen[panel.owner]] = np.nan
        return Reads(text, neural)

    def logits(self, panel: Panel, reads: Reads, groups: Sequence[Seats]) -> list[Floats]:
        """(candidates, members) for each group."""
        if not self.trees:
            total = reads.text + reads.neural
            return [total[list(seats)] for seats in groups]
        results: dict[int, Floats] = {}
        for indices, seats, features, together in self.standings(panel, reads, groups):
            logits = np.full((*seats.shape, len(self.trees)), np.nan, dtype=np.float32)
            for member, trees in enumerate(self.trees):
                if (usable := ~np.isnan(reads.text[seats[:, 0], member])).any():
                    rows = features[usable].reshape(-1, features.shape[-1])
                    logits[usable, :, member] = trees.predict(rows, raw_score=True, num_threads=1).reshape(
                        -1, seats.shape[1]
                    )
            results.update(zip(indices, OWN_SHARE * logits + (1 - OWN_SHARE) * (together @ logits), strict=True))
        return [results[index] for index in range(len(groups))]

    def standings(
        self, panel: Panel, reads: Reads, groups: Sequence[Seats]
    ) -> Iterator[tuple[list[int], Integers, Floats, Floats]]:
        """The trees' inputs, (groups, size, features), and the matrices that average over each final answer."""
        design = self.design
        text, neural = np.nanmean(reads.text, 1), np.nanmean(reads.neural, 1)
        surface, who = design.surface(panel), design.who(panel)
        for indices, seats in by_size(groups):
            related = panel.between(seats)
            # Neural evidence is read only where answers differ, and only as a comparison.
            differs = (related[:, 0, 1:, 0] == 0).any(1, keepdims=True)
            quality = text[seats] + differs * (neural[seats] - neural[seats].mean(1, keepdims=True))
            related = related * ("agreement" not in design.without)
            same = related[..., 0] + np.eye(seats.shape[1], dtype=np.float32)
            features = [
                surface[seats],
                who[seats],
                np.minimum(same @ who[seats], 1),
                related.sum(2) / max(1, seats.shape[1] - 1),
                related.max(2),
                _support(quality, same),
            ]
            yield indices, seats, np.concatenate(features, -1, dtype=np.float32), same / same.sum(2, keepdims=True)


def _support(quality: Floats, same: Floats) -> Floats:
    """A vote in which each candidate counts by its own quality. (groups, size) to (groups, size, features)."""
    rival, chance, others = 1 - same, expit(quality), quality[:, None, :]
    votes, support = same.sum(2), (same * chance[:, None, :]).sum(2)
    mean, best = (same * others).sum(2) / votes, np.where(same > 0, others, _NO_RIVAL).max(2)
    features = [
        quality,
        support,
        support - (rival * support[:, None, :]).max(2),
        support / chance.sum(1, keepdims=True),
        votes,
        votes - (rival * votes[:, None, :]).max(2),
        mean,
        mean - (rival * others).sum(2) / np.maximum(rival.sum(2), 1),
        best,
        best - np.where(rival > 0, others, _NO_RIVAL).max(2),
        quality.mean(1, keepdims=True),
        (1 / votes).sum(1, keepdims=True),
        np.full((1, 1), quality.shape[1]),
    ]
    return np.stack(np.broadcast_arrays(*features), -1)
