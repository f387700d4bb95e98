"""The built-in weights, and what adapts them to one user's lineages. Every comparing ranker starts from these."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from tiebreak.ranker.groups import Groups
from tiebreak.ranker.linear import Linear
from tiebreak.ranker.mix import Mix
from tiebreak.ranker.trees import Forest
from tiebreak.records.duplicates import Seen
from tiebreak.records.record import Record
from tiebreak.signals.table import Columns, FeatureTable, Floats, Integers, floats

QUALITY = "builtin.quality"
_UNSEEN = ("builtin.unseen_0", "builtin.unseen_1")


@dataclass(frozen=True)
class BuiltIn:
    """Two members, each fitted on half of the questions. A question is scored only by those that did not see it."""

    linear: Linear
    mix: Mix
    forest: Forest
    seen: tuple[Seen, ...]

    def read(self, table: FeatureTable) -> FeatureTable:
        """The table with the built-in linear stage's logit, and who may score each row."""
        records = [Record.model_construct(prompt=question.prompt) for question in table.questions]
        unseen = np.array([[record not in seen for seen in self.seen] for record in records])[table.question_index]
        quality = (self.linear.predict(table) * unseen).sum(1) / np.maximum(unseen.sum(1), 1)
        values = np.column_stack([quality, unseen]).astype(np.float32)
        return table.with_columns("builtin", Columns(("quality", "unseen_0", "unseen_1"), "candidate", values))


@dataclass(frozen=True)
class Prior:
    weights: BuiltIn
    trust: float
    """From 0 to 1: how like the work that the weights were fitted on this is."""
    head_starts: Mapping[str, float] = field(default_factory=dict)
    """Each lineage's estimated strength beyond what its replies show, in logits."""
    overlaps: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """From 0 to 1: how far two lineages err together, beyond what is usual."""

    def quality(self, table: FeatureTable) -> Floats:
        head_starts = floats([self.head_starts.get(name, 0) for name in table.lineages.tolist()])
        return np.float32(self.trust) * table.select([QUALITY])[:, 0] + head_starts

    def alike(self, table: FeatureTable, rows: Integers) -> Floats | None:
        if not self.overlaps:
            return None
        names, numbers = np.unique(table.lineages[rows], return_inverse=True)
        between = floats([[self.overlaps.get(one, {}).get(other, 0) for other in names] for one in names])
        return np.maximum(between[numbers[:, :, None], numbers[:, None, :]], np.eye(rows.shape[1], dtype=np.float32))

    def corrections(self, batch: Groups, members: int) -> Floats:
        """(rows, members): what the built-in trees add. Each pair of members follows one of the two built-in ones."""
        if not self.trust:
            return np.zeros((batch.rows.size, members), dtype=np.float32)
        forest, unseen = self.weights.forest, batch.table.select(_UNSEEN, batch.rows.ravel()) == 1
        logits = forest.predict(batch.features(forest.inputs), unseen)
        return np.nan_to_num(np.where(unseen, logits, logits[:, ::-1]))[:, np.arange(members) // 2 % 2]
