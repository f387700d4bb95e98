"""Attention over a prefix tree, in blocks of queries that each read only the keys they can see."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from tiebreak.engine.kernels import linear
from tiebreak.engine.tree import Tree

TREE_ATTENTION = "tiebreak_tree"
CPU_BLOCK, GPU_BLOCK = 160, 2048


@dataclass(frozen=True)
class Block:
    queries: slice
    keys: Tensor
    mask: Tensor
    """Additive, (queries, m), for the last m keys. Every query sees all the keys before those."""


@dataclass
class TreeLayout:
    tree: Tree
    windows: list[int | None]
    """Each layer's sliding window."""
    device: torch.device
    onednn: torch.dtype | None
    """The type in which oneDNN mixes the values, or None for torch's own attention."""
    _blocks: dict[int | None, list[Block]] = field(default_factory=dict)

    def blocks(self, layer: int) -> list[Block]:
        window = self.windows[layer]
        if window not in self._blocks:
            self._blocks[window] = [self._block(start, stop, window) for start, stop in pairwise(self._cuts())]
        return self._blocks[window]

    def _cuts(self) -> list[int]:
        """Cut where a long branch starts, since it shares few keys with the one before, then into even pieces."""
        most = CPU_BLOCK if self.device.type == "cpu" else GPU_BLOCK
        size = len(self.tree.tokens)
        runs = [0]
        for start, stop in pairwise([*self.tree.branches, size]):
            if min(start - runs[-1], stop - start) >= most // 4:
                runs.append(start)
        cuts = [0]
        for start, stop in pairwise([*runs, size]):
            pieces = -(-(stop - start) // most)
            cuts += [start + (stop - start) * piece // pieces for piece in range(1, pieces + 1)]
        return cuts

    def _block(self, start: int, stop: int, window: int | None) -> Block:
        ends, positions = torch.from_numpy(self.tree.ends), torch.from_numpy(self.tree.positions)
        queries = torch.arange(start, stop)[:, None]
        keys = torch.nonzero(ends[:stop] > start)[:, 0]
        if window:
            keys = keys[positions[keys] > positions[start:stop].min() - window]
        seen_by_all = 0 if window else int(((keys < start) & (ends[keys] >= stop)).sum())
        masked = keys[seen_by_all:]
        visible = (masked <= queries) & (queries < ends[masked])
        if window:
            visible &= positions[queries] - positions[masked] < window
        mask = torch.where(visible, 0.0, -torch.inf)
        return Block(slice(start, stop), keys.to(self.device), mask.to(self.device))


def tree_attention(
    module: nn.Module,
    query: Tensor,  # (1, heads, tokens, width)
    key: Tensor,  # (1, key heads, tokens, width)
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    tree_layout: TreeLayout,
    scaling: float | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    if any(options.get(name) is not None for name in ("softcap", "s_aux", "position_bias")):
        raise NotImplementedError("tree attention has no soft cap, sinks or position bias")
    _, heads, tokens, width = query.shape
    scale = width**-0.5 if scaling is None else scaling
    output = query.new_empty(tokens, heads, value.shape[-1])
    if tree_layout.onednn:
        key, value = key * scale, value.to(tree_layout.onednn)
    for block in tree_layout.blocks(getattr(module, "layer_idx", 0)):
        q, k, v = query[0, :, block.queries], key[0].index_select(1, block.keys), value[0].index_select(1, block.keys)
        if tree_layout.onednn:
            _attend_on_cpu(q, k, v, block.mask, output[block.queries].transpose(0, 1))
        else:
            mask = nn.functional.pad(block.mask.to(q.dtype), (len(block.keys) - block.mask.shape[1], 0))
            output[block.queries] = nn.functional.scaled_dot_product_attention(
                q[None], k[None], v[None], mask, scale=scale, enable_gqa=True
            )[0].transpose(0, 1)
    return output[None], None


def _attend_on_cpu(q: Tensor, k: Tensor, v: Tensor, mask: Tensor, out: Tensor) -> None:
    """Scores stay in float32, where rounding costs most. torch's own kernel uses MKL, which is slow on AMD."""
    group = len(q) // len(k)
    for head in range(len(k)):
        heads = slice(head * group, (head + 1) * group)
        scores = linear(q[heads], k[head])  # (group, queries, keys)
        scores[..., -mask.shape[1] :] += mask
        weights = scores.softmax(-1)
        out[heads] = (
            weights.bfloat16() @ v[head] if v.dtype == torch.bfloat16 else linear(weights, v[head].T.contiguous())
        )


AttentionInterface.register(TREE_ATTENTION, tree_attention)
