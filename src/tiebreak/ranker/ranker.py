"""The ranker: a linear stage reads each candidate, then a second one and trees weigh them against each other.

It is an ensemble whose members each saw half of the training questions. That gives every training question a
held-out score, and every new question a spread.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tiebreak.ranker.groups import Groups
from tiebreak.ranker.linear import Linear
from tiebreak.ranker.mix import Mix
from tiebreak.ranker.prior import Prior, alike
from tiebreak.ranker.trees import Forest
from tiebreak.signals.table import ONE, FeatureTable, Flags, Floats, Group, Integers, by_size


@dataclass(frozen=True)
class Ranker:
    linear: Linear = field(default_factory=Linear.blank)
    costly: Linear | None = None
    """Weights on the signals that are not free. They count only as a comparison, and only where answers differ."""
    ask_below: float = math.inf
    """Those signals are computed where the best answer's lead without them is less than this, in logits."""
    prior: Prior | None = None
    mix: Mix | None = None
    forest: Forest | None = None

    @property
    def is_blank(self) -> bool:
        """It has learned nothing, and scores all candidates alike."""
        return not (self.linear.columns or self.prior or self.mix)

    def without_lineages(self) -> "Ranker":
        """Without all that it has learned of who writes what, which the user's own trees are bound up with."""
        shared = {gate: weights for gate, weights in self.linear.weights.items() if not gate.startswith("lineage.")}
        prior = replace(self.prior, head_starts={}, overlaps={}, guards={}) if self.prior else None
        linear = replace(self.linear, weights=shared, vocabulary=None)
        return replace(self, linear=linear, prior=prior, forest=None if self.mix else self.forest)


class Scored(NamedTuple):
    logits: list[float]
    lead: float
    """Of the best answer over the next."""
    risk: float
    """How far the members disagree about that lead: 0 if not at all, 1 if wholly."""


@dataclass(frozen=True)
class Scorer:
    """A ranker at work on one table."""

    ranker: Ranker
    table: FeatureTable
    held_out: Flags | None = None
    """(questions, members): who may score each question. All may, unless these are training questions."""
    _corrections: dict[bytes, Floats] = field(default_factory=dict, repr=False)
    """What the built-in trees add to each group that they have read, by its rows and their qualities."""

    def comparing(self, mix: Mix, forest: Forest | None = None) -> "Scorer":
        """With later stages. What the earlier ones have worked out is kept."""
        scorer = replace(self, ranker=replace(self.ranker, mix=mix, forest=forest))
        vars(scorer)["quality"] = self.quality
        return scorer

    @cached_property
    def unguarded(self) -> "Scorer | None":
        """The same without the default's guard, if it has one."""
        prior = self.ranker.prior
        if not (prior and prior.guards):
            return None
        return Scorer(replace(self.ranker, prior=replace(prior, guards={})), self.table, self.held_out)

    @cached_property
    def allowed(self) -> Flags:
        """(rows, members)."""
        if self.held_out is None:
            return np.ones((len(self.table), self.ranker.linear.members), dtype=bool)
        return self.held_out[self.table.question_index]

    @cached_property
    def quality(self) -> Floats:
        """(rows, members): the linear stage's logits from free signals."""
        prior = self.ranker.prior
        logits = self.ranker.linear.predict(self.table) + (prior.quality(self.table)[:, None] if prior else 0)
        return np.where(self.allowed, logits, np.nan)

    @cached_property
    def _costly(self) -> Floats | None:
        costly = self.ranker.costly
        return np.where(self.allowed, costly.predict(self.table), np.nan) if costly else None

    def batches(
        self, groups: Sequence[Group], asked: Flags | None = None
    ) -> Iterator[tuple[list[int], Groups, Floats]]:
        """Groups of one size, with their indices and each member's quality. `asked` says where costly signals count."""
        prior = self.ranker.prior
        for indices, rows in by_size(groups):
            quality = self.quality[rows]
            if self._costly is not None and asked is not None:
                costly = self._costly[rows]
                quality = quality + asked[indices, None, None] * (costly - costly.mean(1, keepdims=True))
            together = alike(prior.overlaps, self.table, rows) if prior else None
            yield indices, Groups(self.table, rows, known_mean(quality), together), quality

    def mix_inputs(self, batch: Groups, inputs: Sequence[str]) -> Floats:
        """(groups × size, inputs + 1, members). The last is what the built-in trees add."""
        members = self.ranker.linear.members
        values = np.repeat(np.nan_to_num(batch.features([*inputs, ONE]))[..., None], members, -1)
        values[:, -1] = self._corrected(batch, self.ranker.prior) if self.ranker.prior else 0
        return values

    def _corrected(self, batch: Groups, prior: Prior) -> Floats:
        keys = [row.tobytes() for row in np.hstack([batch.rows, batch.quality])]
        if new := [index for index, key in enumerate(keys) if key not in self._corrections]:
            part = batch if len(new) == len(keys) else batch.among(new)
            corrections = prior.corrections(part, self.ranker.linear.members).reshape(*part.rows.shape, -1)
            self._corrections.update(zip([keys[index] for index in new], corrections, strict=True))
        return np.concatenate([self._corrections[key] for key in keys])

    def logits(self, batch: Groups, quality: Floats) -> Floats:
        """(groups, size, members)."""
        mix, forest = self.ranker.mix, self.ranker.forest
        if not mix and not forest:
            return quality
        allowed = self.allowed[batch.rows.ravel()]
        logits = (
            forest.predict(batch.features(forest.inputs), allowed) if forest else np.zeros(allowed.shape, np.float32)
        )
        if mix:
            # Each member keeps its own view of a candidate's quality, so that the spread shows that doubt too.
            own = (quality - batch.quality[..., None]).reshape(allowed.shape)
            logits = logits + own + mix.predict(self.mix_inputs(batch, mix.inputs))
        return batch.pooled(logits.reshape(quality.shape))

    def score(self, groups: Sequence[Group], asked: Flags | None = None) -> list[Scored]:
        asked = np.zeros(len(groups), dtype=bool) if asked is None or not self.ranker.costly else asked
        keys = list(zip(groups, asked.tolist(), strict=True))
        new = [index for index, key in enumerate(keys) if key not in self._scored]
        for indices, batch, quality in self.batches([groups[index] for index in new], asked[new]):
            logits = self.logits(batch, quality)
            means = known_mean(logits)
            leads, risks = _leads(logits, means, self._rivals(batch.rows))
            self._scored.update(
                zip([keys[new[i]] for i in indices], map(Scored, means.tolist(), leads, risks), strict=True)
            )
        return [self._scored[key] for key in keys]

    @cached_property
    def _scored(self) -> dict[tuple[Group, bool], Scored]:
        """Each step of a fit asks about the same groups again."""
        return {}

    def _rivals(self, rows: Integers) -> Flags:
        answers = self.table.answer_index[rows]
        return answers[:, :, None] != answers[:, None, :]


def known_mean(values: Floats) -> Floats:
    """Over the members that have a value."""
    known = ~np.isnan(values)
    return np.where(known, values, 0).sum(-1) / known.sum(-1, dtype=np.float32)


def _leads(logits: Floats, means: Floats, rivals: Flags) -> tuple[list[float], list[float]]:
    """The risk is the two-sided normal tail of the lead over its spread, so one probability can come with any risk."""
    groups, best = np.arange(len(means)), means.argmax(1)
    others = rivals[groups, best]
    others |= ~others.any(1, keepdims=True) & (np.arange(means.shape[1]) != best[:, None])
    leads = logits[groups, best] - logits[groups, np.where(others, means, -np.inf).argmax(1)]
    lead = known_mean(leads)
    spread = np.sqrt(np.nansum((leads - lead[:, None]) ** 2, 1) / np.maximum((~np.isnan(leads)).sum(1) - 1, 1))
    return lead.tolist(), [round(math.erfc(z), 4) for z in (np.abs(lead) / (math.sqrt(2) * spread + 1e-4)).tolist()]
