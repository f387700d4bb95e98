"""Pairwise logistic regression under a normal prior, for all of an ensemble's members at once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tiebreak.ranker.targets import Targets
from tiebreak.signals.table import Flags, Floats

STEPS = 18
MEMORY = 6


class Block(NamedTuple):
    rows: Any
    inputs: Any
    """(rows, weights), dense or sparse."""
    scales: Floats
    """The prior's standard deviation for each weight."""


def sigmoid(logits: Any) -> Any:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


def fit_logistic(
    blocks: Sequence[Block], targets: Targets, trains: Flags, offset: Floats, pointwise: float
) -> tuple[list[Floats], Floats]:
    """Each block's weights, and their logits without the offset, each with a column for each member.

    `pointwise` weighs each candidate's own label beside the comparisons, which keeps scores on the scale of log-odds.
    """
    cuts = np.cumsum([len(block.scales) for block in blocks])
    scales = np.concatenate([block.scales for block in blocks])[:, None]
    own = (pointwise * targets.weights[:, None] * trains).astype(np.float32)
    paired = targets.pair_weights[:, None] * trains[targets.winners]
    labels, leads = targets.labels[:, None], targets.leads
    transposed = [block.inputs.T for block in blocks], leads.T

    # The weights are found in units of their prior, which L-BFGS converges on much sooner.
    def forward(units: Floats) -> Floats:
        logits = np.zeros(trains.shape, dtype=np.float32)
        for block, weights in zip(blocks, np.split(units * scales, cuts[:-1]), strict=True):
            logits[block.rows] += block.inputs @ weights
        return logits

    def slopes(logits: Floats) -> Floats:
        return own * (sigmoid(logits) - labels) - transposed[1] @ (paired * sigmoid(-(leads @ logits)))

    def gradient(units: Floats, logits: Floats) -> Floats:
        slope = slopes(logits)
        parts = [inputs @ slope[block.rows] for block, inputs in zip(blocks, transposed[0], strict=True)]
        return np.concatenate(parts) * scales + units

    def step_size(logits: Floats, direction: Floats, moves: Floats, start: Floats) -> Any:
        """A Newton step along the direction. It needs no further product with the inputs."""
        chance, upset = sigmoid(logits), sigmoid(leads @ logits)
        curvature = _dot(own * chance * (1 - chance), moves**2) + _dot(
            paired * upset * (1 - upset), (leads @ moves) ** 2
        )
        return -start / (curvature + _dot(direction, direction) + 1e-20)

    units = np.zeros((cuts[-1], trains.shape[1]), dtype=np.float32)
    logits = np.repeat(offset[:, None].astype(np.float32), trains.shape[1], 1)
    slope, history = gradient(units, logits), list[tuple[Floats, Floats]]()
    for _ in range(STEPS):
        direction = _lbfgs_direction(slope, history[-MEMORY:])
        moves = forward(direction)
        size = step_size(logits, direction, moves, _dot(slope, direction))
        # Far from the minimum the loss is nearly straight, and a Newton step would overshoot.
        size = np.minimum(size, 3 / (np.abs(moves).max(0) + 1e-20))
        units, logits = units + size * direction, logits + size * moves
        before, slope = slope, gradient(units, logits)
        history = [*history[-MEMORY:], (size * direction, slope - before)]
    return np.split(units * scales, cuts[:-1]), logits - offset[:, None]


def _lbfgs_direction(gradient: Floats, history: Sequence[tuple[Floats, Floats]]) -> Floats:
    """The two-loop recursion, with each member in a column of its own."""
    direction, curvatures, shares = -gradient, [_dot(step, change) + 1e-20 for step, change in history], []
    for (step, change), curvature in zip(history[::-1], curvatures[::-1], strict=True):
        shares.append(_dot(step, direction) / curvature)
        direction -= shares[-1] * change
    if history:
        direction *= np.minimum(1, curvatures[-1] / (_dot(history[-1][1], history[-1][1]) + 1e-20))
    for (step, change), curvature, share in zip(history, curvatures, shares[::-1], strict=True):
        direction += (share - _dot(change, direction) / curvature) * step
    return direction


def _dot(one: Floats, other: Floats) -> Floats:
    return np.einsum("ij,ij->j", one, other)
