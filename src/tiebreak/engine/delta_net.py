"""Gated delta nets over a prefix tree.

Only two steps of such a layer look at earlier tokens: a short convolution, and the delta rule. They are wrapped to
follow the tree, so all the rest of the model runs once for each token, with no padding and no cache. The wrapped
functions are transformers' own, which use the `fla` and `causal_conv1d` kernels when those are installed.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from tiebreak.engine.batching import like_lengths, padded
from tiebreak.engine.layout import TreeLayout
from tiebreak.engine.patching import replaced
from tiebreak.engine.tree import SHORTEST_FORK, Tokens, Tree

CHUNK = 64
"""The delta rule pads its input to a multiple of this."""


@contextmanager
def following_tree(layer: nn.Module) -> Iterator[None]:
    """Wrap the two steps in the file that defines this layer. Passes that carry no tree go straight through."""
    source = sys.modules[type(layer).__module__]

    def dispatch(on_tree: Callable[..., Any], stock: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        layout = options.pop("tree_layout", None)
        return on_tree(stock, layout, *arguments, **options) if layout else stock(*arguments, **options)

    with ExitStack() as patches:
        for name, on_tree in (("causal_conv1d_fn", _convolve), ("torch_chunk_gated_delta_rule", _delta_rule)):
            patches.enter_context(replaced(source, name, partial(dispatch, on_tree, getattr(source, name))))
        yield


def _convolve(
    stock: Callable[..., Tensor], layout: TreeLayout, x: Tensor, weight: Tensor, *arguments: Any, **options: Any
) -> Tensor:
    """x is (1, channels, tokens). Segments are laid end to end, each after the ancestors that its start can see."""
    reach = (weight.shape[-1] - 1) * options.get("dilation", 1)
    inputs, outputs = layout.indices(_with_ancestors, x.device, reach)
    rows = nn.functional.pad(x[0].T, (0, 0, 1, 0)).index_select(0, inputs)
    return stock(rows.T[None], weight, *arguments, **options)[0].T.index_select(0, outputs).T[None]


def _with_ancestors(tree: Tree, device: torch.device, reach: int) -> tuple[Tensor, Tensor]:
    """The rows to convolve, counted from 1 with 0 for a row of zeros; and where the tree's tokens lie among them."""
    inputs = [np.pad(path + 1, (reach, 0))[start - stop - reach :] for start, stop, path in tree.segments]
    outputs = [np.arange(start, stop) + reach * count for count, (start, stop, _) in enumerate(tree.segments, 1)]
    return torch.from_numpy(np.concatenate(inputs)).to(device), torch.from_numpy(np.concatenate(outputs)).to(device)


@dataclass(frozen=True, eq=False)
class Run:
    """Tokens that go through the delta rule in one row."""

    level: int
    parent: "Run | None"
    """The run whose last state this one starts from."""
    tokens: Tokens


def _levels(tree: Tree) -> list[list[Run]]:
    """The tree's unbranched stretches, by depth. A short one is repeated in each of its children, to save a level."""
    parents = {start: int(path[start - stop - 1]) for start, stop, path in tree.segments if len(path) > stop - start}
    starts = {segment.start for segment in tree.segments}
    cuts = sorted(starts | {parent + 1 for parent in parents.values()} | {len(tree.tokens)})
    nothing = np.empty(0, dtype=np.int64)
    levels: dict[int, list[Run]] = defaultdict(list)
    after = {-1: Run(0, None, nothing)}  # How a run would begin after each token that has children.
    for start, stop in pairwise(cuts):
        begun = after[parents.get(start, -1) if start in starts else start - 1]
        run = after[stop - 1] = Run(begun.level, begun.parent, np.append(begun.tokens, np.arange(start, stop)))
        if len(run.tokens) >= SHORTEST_FORK or tree.ends[start] == stop:
            levels[run.level].append(run)
            after[stop - 1] = Run(run.level + 1, run, nothing)
    return [levels[level] for level in range(len(levels))]


@dataclass(frozen=True)
class RunBatch:
    tokens: Tensor
    """(runs, width), padded on the right."""
    is_real: Tensor
    """(runs, width, 1)."""
    parents: Tensor
    """(runs,): rows of the states that the level above ended with."""


def _schedule(tree: Tree, device: torch.device) -> tuple[list[list[RunBatch]], Tensor]:
    """Each level's batches; and where each token's output lies once theirs are laid end to end."""
    schedule: list[list[RunBatch]] = []
    places, done = np.empty(len(tree.tokens), dtype=np.int64), 0
    rows: dict[Run | None, int] = {None: 0}
    for runs in _levels(tree):
        schedule.append([])
        count = 0
        for members in like_lengths([-(-len(run.tokens) // CHUNK) for run in runs], np.inf):
            batch = [runs[member] for member in members]
            tokens, mask = padded([run.tokens for run in batch])
            for run in batch:
                places[run.tokens] = done + np.arange(len(run.tokens))
                rows[run], count, done = count, count + 1, done + tokens.shape[1]
            parents = torch.tensor([rows[run.parent] for run in batch])
            schedule[-1].append(RunBatch(tokens.to(device), mask[..., None].bool().to(device), parents.to(device)))
    return schedule, torch.from_numpy(places).to(device)


def _delta_rule(
    stock: Callable[..., tuple[Tensor, Tensor]],
    layout: TreeLayout,
    *projections: Tensor,  # Query, key and value: (1, tokens, heads, width).
    g: Tensor,  # (1, tokens, heads)
    beta: Tensor,
    **options: Any,
) -> tuple[Tensor, None]:
    """Level by level, each run starting from its parent's state. Padding neither decays a state nor writes to it."""
    layout.layers_seen += 1
    schedule, places = layout.indices(_schedule, g.device)
    outputs, states = [], None
    for level in schedule:
        ended = []
        for batch in level:
            options |= {
                "g": g[0][batch.tokens] * batch.is_real,
                "beta": beta[0][batch.tokens] * batch.is_real,
                "initial_state": None if states is None else states[batch.parents],
                "output_final_state": True,
            }
            output, state = stock(*(part[0][batch.tokens] for part in projections), **options)
            outputs.append(output.flatten(0, 1))
            ended.append(state)
        states = torch.cat(ended)
    return torch.cat(outputs)[places][None], None
