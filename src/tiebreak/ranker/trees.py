"""Boosted trees, a set for each member of the ensemble."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from tiebreak.errors import TiebreakError
from tiebreak.signals.table import Flags, Floats

if TYPE_CHECKING:
    from lightgbm import Booster

_STEADY = {"deterministic": True, "force_col_wise": True, "num_threads": 1, "verbose": -1}


@dataclass(frozen=True)
class Forest:
    inputs: tuple[str, ...]
    members: "tuple[Booster, ...]"

    def predict(self, features: Floats, allowed: Flags) -> Floats:
        """(rows, members), with NaN where `allowed` keeps a member from a row."""
        logits = np.full(allowed.shape, np.nan, dtype=np.float32)
        for member, trees in enumerate(self.members):
            if (rows := allowed[:, member]).any():
                part = features if rows.all() else features[rows]
                logits[rows, member] = trees.predict(part, raw_score=True, num_threads=1)
        return logits

    @classmethod
    def fit(
        cls, inputs: tuple[str, ...], features: Floats, trains: Flags, settings: Mapping[str, Any], **data: Floats
    ) -> "Forest":
        """`trains` is (rows, members). `data` holds the label, and may hold a weight and an `init_score`."""
        lightgbm, settings = _lightgbm(), {**settings, **_STEADY}
        binned = lightgbm.Dataset(features, params=settings, **data).construct()
        members = [
            lightgbm.train(settings | {"seed": settings["seed"] + member}, binned.subset(np.flatnonzero(rows).tolist()))
            for member, rows in enumerate(trains.T)
        ]
        return cls(inputs, tuple(members))


def parse_trees(text: bytes) -> "Booster":
    return _lightgbm().Booster(model_str=text.decode())


def trees_text(trees: "Booster") -> bytes:
    return trees.model_to_string().encode()


def _lightgbm() -> ModuleType:
    try:
        import lightgbm
    except OSError as error:
        raise TiebreakError(
            f"LightGBM needs the system's OpenMP ({error}); run `apt-get install libgomp1`, or `brew install libomp`"
        ) from None
    return lightgbm
