"""Group features: how each candidate stands among the others that it is being chosen from."""

from collections.abc import Sequence
from functools import cached_property
from itertools import groupby

import numpy as np

from tiebreak.ranker.logistic import sigmoid
from tiebreak.signals.table import FeatureTable, Floats, Integers

OWN_SHARE = 0.1
"""Candidates with one final answer share the rest of their score."""
STANDING = """quality log_votes log_share support support_lead support_share votes vote_lead mean mean_lead best
best_lead pool answers size""".split()
_NO_RIVAL = -9.0


class Groups:
    """Groups of one size. Arrays are (groups, size, …).

    A feature is named `operation:signal.column`, or is a plain column. The operations are:

    - `lead`: the column less its mean among the candidates with another answer
    - `backed`: whether the column is 1 for any candidate with this answer
    - `mean`, `max`, `weighted`: a pair column over the other candidates; `weighted` counts each by its quality
    - `group`: one of `STANDING`, from a vote in which each candidate counts by its quality
    """

    def __init__(self, table: FeatureTable, rows: Integers, quality: Floats, alike: Floats | None = None) -> None:
        """`quality` is the linear stage's logit. `alike` says, for each two candidates, how far they err together."""
        self.table, self.rows, self.quality, self._alike = table, rows, quality, alike
        # A selector that does not read agreement takes each candidate's answer as its own.
        answers = table.answer_index[rows] if "agreement" in table.signals else rows
        self.same = (answers[:, :, None] == answers[:, None, :]).astype(np.float32)

    def among(self, groups: list[int]) -> "Groups":
        alike = None if self._alike is None else self._alike[groups]
        return Groups(self.table, self.rows[groups], self.quality[groups], alike)

    @cached_property
    def ballots(self) -> Floats:
        """Each candidate's share of a vote. Lineages that err together count for less when they agree."""
        return np.ones_like(self.quality) if self._alike is None else 1 / (self.same * self._alike).sum(2)

    @cached_property
    def votes(self) -> Floats:
        return (self.same * self.ballots[:, None, :]).sum(2)

    def pooled(self, logits: Floats) -> Floats:
        return OWN_SHARE * logits + (1 - OWN_SHARE) * (self.same / self.same.sum(2, keepdims=True)) @ logits

    def features(self, names: Sequence[str]) -> Floats:
        """(groups × size, names)."""
        parsed = (name.partition(":")[::2] if name.partition(":")[0].isalpha() else ("", name) for name in names)
        parts = [
            self._apply(operation, [column for _, column in run])
            for operation, run in groupby(parsed, key=lambda pair: pair[0])
        ]
        return np.concatenate(parts, -1, dtype=np.float32).reshape(self.rows.size, len(names))

    def _apply(self, operation: str, columns: list[str]) -> Floats:
        if operation == "group":
            return np.stack([self._standing[name] for name in columns], -1)
        if operation in ("mean", "max", "weighted"):
            related = self.table.between(self.rows, columns)
            if operation == "weighted":
                trust = sigmoid(self.quality)[:, None, :] * (1 - np.eye(self.rows.shape[1], dtype=np.float32))
                return np.einsum("gij,gijc->gic", trust / (trust.sum(2, keepdims=True) + 1e-6), related)
            return related.max(2) if operation == "max" else related.sum(2) / max(1, self.rows.shape[1] - 1)
        values = self.table.select(columns, self.rows.ravel()).reshape(*self.rows.shape, -1)
        if operation == "lead":
            rival, known = 1 - self.same, ~np.isnan(values)
            with np.errstate(invalid="ignore"):
                return values - (rival @ np.where(known, values, 0)) / (rival @ known)
        return np.minimum(self.same @ values, 1) if operation == "backed" else values

    @cached_property
    def _standing(self) -> dict[str, Floats]:
        quality, same, votes = self.quality, self.same, self.votes
        rival, chance, others, copies = 1 - same, sigmoid(quality) * self.ballots, quality[:, None, :], same.sum(2)
        support = (same * chance[:, None, :]).sum(2)
        mean, best = (same * others).sum(2) / copies, np.where(same > 0, others, _NO_RIVAL).max(2)
        values = {
            "quality": quality,
            "log_votes": np.log(votes),
            "log_share": np.log(votes / self.ballots.sum(1, keepdims=True)),
            "support": support,
            "support_lead": support - (rival * support[:, None, :]).max(2),
            "support_share": support / (chance.sum(1, keepdims=True) + 1e-12),
            "votes": votes,
            "vote_lead": votes - (rival * votes[:, None, :]).max(2),
            "mean": mean,
            "mean_lead": mean - (rival * others).sum(2) / np.maximum(rival.sum(2), 1),
            "best": best,
            "best_lead": best - np.where(rival > 0, others, _NO_RIVAL).max(2),
            "pool": quality.mean(1, keepdims=True),
            "answers": (1 / copies).sum(1, keepdims=True),
            "size": np.float32(quality.shape[1]),
        }
        return {name: np.broadcast_to(value, quality.shape) for name, value in values.items()}
