"""Whether a question is of a kind of work that some weights were fitted on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tiebreak.signals.kind import WORK
from tiebreak.signals.table import FeatureTable, Flags, Floats, floats

PROFILE = (*(f"kind.work_{work}" for work in WORK), "prompt.length", "prompt.numbers", "surface.length")
"""A question is described by the mean of these over its candidates."""
FEWEST_QUESTIONS = 80
SLACK = 0.2
"""Each range is widened by this share on either side, since other models write at other lengths."""
LEAST_SLACK = 0.4


@dataclass(frozen=True)
class KnownKinds:
    """For each kind of work in each training set, the range that nearly all of its questions' profiles lie in."""

    columns: tuple[str, ...]
    low: Floats
    """(kinds, columns)."""
    high: Floats

    @classmethod
    def of(cls, table: FeatureTable, sets: Sequence[str], shorter: float = LEAST_SLACK) -> "KnownKinds":
        """`sets` names each question's training set. A kind with few questions is not known.

        `shorter` is the least slack below a range of sizes, which are logarithms.
        """
        profiles = _profiles(table, PROFILE)
        kinds = np.char.add(np.array(sets), profiles[:, : len(WORK)].argmax(1).astype(str))
        members = [profiles[kinds == kind] for kind in np.unique(kinds)]
        ranges = [np.quantile(part, [0.01, 0.99], axis=0) for part in members if len(part) >= FEWEST_QUESTIONS]
        low, high = np.moveaxis(np.reshape(ranges, (-1, 2, len(PROFILE))), 1, 0)
        is_size = np.arange(len(PROFILE)) >= len(WORK)
        below, above = (is_size * np.maximum(SLACK * (high - low), least) for least in (shorter, LEAST_SLACK))
        return cls(PROFILE, floats(low - below), floats(high + above))

    @classmethod
    def from_json(cls, about: Mapping[str, Any]) -> "KnownKinds":
        return cls(tuple(about["columns"]), floats(about["low"]), floats(about["high"]))

    def to_json(self) -> dict[str, Any]:
        return {"columns": self.columns, "low": self.low.tolist(), "high": self.high.tolist()}

    def knows(self, table: FeatureTable) -> Flags:
        """For each question."""
        profiles = _profiles(table, self.columns)[:, None]
        inside = np.all((profiles >= self.low) & (profiles <= self.high), axis=2)
        return inside.sum(1) > 0


def _profiles(table: FeatureTable, columns: Sequence[str]) -> Floats:
    totals = np.add.reduceat(np.nan_to_num(table.select(columns)), table.starts[:-1])
    return floats(totals / table.sizes[:, None])
