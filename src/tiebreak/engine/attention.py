"""Attention over a prefix tree: one variable-length call where flash attention runs, and masked blocks elsewhere."""

import inspect
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from tiebreak.engine.layout import TreeLayout
from tiebreak.engine.onednn import linear
from tiebreak.engine.tree import Tree

TREE_ATTENTION = "tiebreak_tree"
CPU_BLOCK, GPU_BLOCK = 160, 2048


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
) -> tuple[Tensor, None]:  # (1, tokens, heads, width)
    if any(options.get(name) is not None for name in ("softcap", "s_aux", "position_bias")):
        raise NotImplementedError("tree attention has no soft cap, sinks or position bias")
    tree_layout.layers_seen += 1
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    window = tree_layout.windows[getattr(module, "layer_idx", 0)]
    attend = _attend_by_segment if tree_layout.varlen else _attend_by_block
    return attend(query[0], key[0], value[0], tree_layout, scale, window)[None], None


AttentionInterface.register(TREE_ATTENTION, tree_attention)


@dataclass(frozen=True)
class Segments:
    """Each segment's queries are its own tokens, and its keys are its whole path."""

    keys: Tensor
    query_offsets: Tensor
    key_offsets: Tensor
    most_queries: int
    most_keys: int


def _segments(tree: Tree, device: torch.device) -> Segments:
    queries = [stop - start for start, stop, _ in tree.segments]
    keys = [len(segment.path) for segment in tree.segments]
    offsets = [torch.from_numpy(np.cumsum([0, *sizes], dtype=np.int32)).to(device) for sizes in (queries, keys)]
    paths = torch.from_numpy(np.concatenate([segment.path for segment in tree.segments]))
    return Segments(paths.to(device), offsets[0], offsets[1], max(queries), max(keys))


@cache
def _flash_attention() -> tuple[Any, dict[str, bool]]:
    """Older releases of torch take grouped heads unasked, and have no argument for it."""
    from torch.nn.attention.varlen import varlen_attn

    return varlen_attn, {"enable_gqa": True} if "enable_gqa" in inspect.signature(varlen_attn).parameters else {}


def _attend_by_segment(q: Tensor, k: Tensor, v: Tensor, layout: TreeLayout, scale: float, window: int | None) -> Tensor:
    """Flash attention aligns a segment's queries with the end of its keys, so the tree needs no mask."""
    segments, (attend, options) = layout.indices(_segments, q.device), _flash_attention()
    return attend(
        q.transpose(0, 1).contiguous(),
        k.transpose(0, 1)[segments.keys],
        v.transpose(0, 1)[segments.keys],
        segments.query_offsets,
        segments.key_offsets,
        segments.most_queries,
        segments.most_keys,
        scale=scale,
        window_size=(window - 1 if window else -1, 0),
        **options,
    )


@dataclass(frozen=True)
class Block:
    queries: slice
    keys: Tensor
    mask: Tensor
    """Additive, (queries, m), for the last m keys. Every query sees all the keys before those."""


def _blocks(tree: Tree, device: torch.device, window: int | None) -> list[Block]:
    """Cut where a long branch starts, since it shares few keys with the one before, then into even pieces."""
    most = CPU_BLOCK if device.type == "cpu" else GPU_BLOCK
    runs = [0]
    for start, stop, _ in tree.segments:
        if min(start - runs[-1], stop - start) >= most // 4:
            runs.append(start)
    cuts = [0]
    for start, stop in pairwise([*runs, len(tree.tokens)]):
        pieces = -(-(stop - start) // most)
        cuts += [start + (stop - start) * piece // pieces for piece in range(1, pieces + 1)]
    return [_block(tree, device, start, stop, window) for start, stop in pairwise(cuts)]


def _block(tree: Tree, device: torch.device, start: int, stop: int, window: int | None) -> Block:
    ends, positions = torch.from_numpy(tree.ends), torch.from_numpy(tree.positions)
    queries = torch.arange(start, stop)[:, None]
    keys = torch.nonzero(ends[:stop] > start)[:, 0]
    if window:
        keys = keys[positions[keys] > positions[start:stop].min() - window]
    seen_by_all = 0 if window else int(((keys < start) & (ends[keys] >= stop)).sum())
    masked = keys[seen_by_all:]
    visible = (masked <= queries) & (queries < ends[masked])
    if window:
        visible &= positions[queries] - positions[masked] < window
    return Block(slice(start, stop), keys.to(device), torch.where(visible, 0.0, -torch.inf).to(device))


def _attend_by_block(q: Tensor, k: Tensor, v: Tensor, layout: TreeLayout, scale: float, window: int | None) -> Tensor:
    """Each block of queries reads only the keys that it can see."""
    output = q.new_empty(q.shape[1], len(q), v.shape[-1])
    if layout.onednn:
        k, v = k * scale, v.to(layout.onednn)
    for block in layout.indices(_blocks, q.device, window):
        queries, keys, values = q[:, block.queries], k.index_select(1, block.keys), v.index_select(1, block.keys)
        if layout.onednn:
            _attend_on_cpu(queries, keys, values, block.mask, output[block.queries].transpose(0, 1))
        else:
            mask = nn.functional.pad(block.mask.to(q.dtype), (len(block.keys) - block.mask.shape[1], 0))
            output[block.queries] = nn.functional.scaled_dot_product_attention(
                queries[None], keys[None], values[None], mask, scale=scale, enable_gqa=True
            )[0].transpose(0, 1)
    return output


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
