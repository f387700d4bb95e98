"""Boosted trees, a set for each member of the ensemble."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from tiebreak.errors import TiebreakError
from tiebreak.ranker.logistic import sigmoid
from tiebreak.ranker.targets import Targets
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
        cls,
        inputs: tuple[str, ...],
        features: Floats,
        targets: Targets,
        trains: Flags,
        offset: Floats,
        pointwise: float,
        settings: Mapping[str, Any],
    ) -> "Forest":
        """Each member learns what to add to `offset`, under the linear stages' loss. `trains` is (rows, members)."""
        lightgbm, settings = _lightgbm(), {**settings, **_STEADY}
        binned, members = lightgbm.Dataset(features, params=settings).construct(), []
        for member, used in enumerate(trains.T):
            rows = np.flatnonzero(used & (targets.weights > 0))
            objective = partial(_objective, targets.among(rows), offset[rows], pointwise)
            own = {"objective": objective, "seed": settings["seed"] + member}
            members.append(parse_trees(trees_text(lightgbm.train(settings | own, binned.subset(rows.tolist())))))
        return cls(inputs, tuple(members))


def _objective(targets: Targets, offset: Floats, pointwise: float, added: Floats, _: Any) -> tuple[Any, Any]:
    """The loss's slope and curvature on each row."""
    logits, own = offset + added.astype(np.float32), pointwise * targets.weights
    chance, upset = sigmoid(logits), sigmoid(logits[targets.losers] - logits[targets.winners])
    pull, count = targets.pair_weights * upset, len(logits)
    slope = own * (chance - targets.labels) + np.bincount(targets.losers, pull, count)
    bend = sum(np.bincount(side, pull * (1 - upset), count) for side in (targets.winners, targets.losers))
    return slope - np.bincount(targets.winners, pull, count), own * chance * (1 - chance) + bend + 1e-6


def fit_regression(features: Floats, values: Floats, settings: Mapping[str, Any]) -> "Booster":
    lightgbm = _lightgbm()
    return lightgbm.train({**settings, **_STEADY, "objective": "l2"}, lightgbm.Dataset(features, values))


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
