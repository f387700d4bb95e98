"""The built-in weights, and what adapts them to one user's lineages. Every comparing ranker starts from these."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from tiebreak.ranker.familiarity import KnownKinds
from tiebreak.ranker.groups import Groups
from tiebreak.ranker.linear import Linear
from tiebreak.ranker.mix import Mix
from tiebreak.ranker.trees import Forest
from tiebreak.records.duplicates import Seen, prompt_hashes
from tiebreak.signals.table import Columns, FeatureTable, Flags, Floats, Integers, floats

QUALITY, ANSWER_QUALITY = "builtin.quality", "builtin.answer_quality"
Overlaps = Mapping[str, Mapping[str, float]]
FAMILIAR = "builtin.familiar"
_ABOUT_THE_ANSWER = ("answer.", "options.", "working.answer", "working.option")
UNSEEN = ("builtin.unseen_0", "builtin.unseen_1")


@dataclass(frozen=True)
class BuiltIn:
    """Two members, each fitted on half of the questions. A question is scored only by those that did not see it."""

    linear: Linear
    mix: Mix
    forest: Forest
    seen: tuple[Seen, ...]
    kinds: KnownKinds

    def read(self, table: FeatureTable) -> FeatureTable:
        """The table with the built-in linear stage's logit, who may score each row, and whether its work is known."""
        hashes = [prompt_hashes(question.prompt) for question in table.questions]
        unseen = np.array([[seen.hashes.isdisjoint(each) for seen in self.seen] for each in hashes])[
            table.question_index
        ]
        return with_quality(table, self.linear, self.kinds, unseen)


def with_quality(table: FeatureTable, linear: Linear, kinds: KnownKinds, allowed: Flags) -> FeatureTable:
    """`allowed` is (rows, members)."""
    of_answer = np.array([name.startswith(_ABOUT_THE_ANSWER) for name in linear.columns])[:, None]
    # One pass gives both the whole logit and the part of it that a lineage's manner of writing cannot sway.
    both = replace(linear, weights={gate: np.hstack([each, each * of_answer]) for gate, each in linear.weights.items()})
    logits = both.predict(table).reshape(len(table), 2, -1) * allowed[:, None]
    values = floats(
        np.column_stack(
            [
                logits.sum(2) / np.maximum(allowed.sum(1, keepdims=True), 1),
                allowed,
                kinds.knows(table)[table.question_index],
            ]
        )
    )
    return table.with_columns(
        "builtin", Columns(("quality", "answer_quality", "unseen_0", "unseen_1", "familiar"), "candidate", values)
    )


@dataclass(frozen=True)
class Prior:
    weights: BuiltIn
    trust: float
    """From 0 to 1: how like the work that the weights were fitted on this is."""
    head_starts: Mapping[str, float] = field(default_factory=dict)
    """Each lineage's estimated strength beyond what its replies show, in logits."""
    overlaps: Overlaps = field(default_factory=dict)
    """From 0 to 1: how far two lineages err together, beyond what is usual."""
    guards: Mapping[str, float] = field(default_factory=dict)
    """A further head start for the default. It is caution, and no belief that the default is right."""

    def quality(self, table: FeatureTable) -> Floats:
        head_starts = floats(
            [self.head_starts.get(name, 0) + self.guards.get(name, 0) for name in table.lineages.tolist()]
        )
        return np.float32(self.trust) * table.select([QUALITY])[:, 0] + head_starts

    def corrections(self, batch: Groups, members: int) -> Floats:
        """(rows, members): what the built-in trees add. Each pair of members follows one of the two built-in ones."""
        if not self.trust:
            return np.zeros((batch.rows.size, members), dtype=np.float32)
        forest, unseen = self.weights.forest, batch.table.select(UNSEEN, batch.rows.ravel()) == 1
        logits = forest.predict(batch.features(forest.inputs), unseen)
        return np.nan_to_num(np.where(unseen, logits, logits[:, ::-1]))[:, np.arange(members) // 2 % 2]


def alike(overlaps: Overlaps, table: FeatureTable, rows: Integers) -> Floats | None:
    """(groups, size, size): how far each two candidates err together. None if no lineages do."""
    if not overlaps:
        return None
    names, numbers = np.unique(table.lineages[rows], return_inverse=True)
    between = floats([[overlaps.get(one, {}).get(other, 0) for other in names] for one in names])
    return np.maximum(between[numbers[:, :, None], numbers[:, None, :]], np.eye(rows.shape[1], dtype=np.float32))
