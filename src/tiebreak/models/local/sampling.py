"""Batched decoding. Each reply has its own random stream, so it does not depend on its neighbours."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tiebreak.engine.tree import Tokens
from tiebreak.models.protocol import Decoding

MOST_ROWS = 64


def sample(
    network: Any, prompts: Sequence[Tokens], seeds: Sequence[int], decoding: Decoding, stops: set[int], budget: int
) -> list[list[int]]:
    """New tokens for each prompt, with the stop token if one came. Prompts of like length share a batch."""
    replies: dict[int, list[int]] = {}
    waiting = sorted(range(len(prompts)), key=lambda index: -len(prompts[index]))
    most = MOST_ROWS
    while waiting:
        batch = waiting[: max(1, min(most, budget // len(prompts[waiting[0]])))]
        try:
            new = _sample_batch(network, [prompts[i] for i in batch], [seeds[i] for i in batch], decoding, stops)
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise
            most = len(batch) // 2
            continue
        replies.update(zip(batch, new, strict=True))
        waiting = waiting[len(batch) :]
    return [replies[index] for index in range(len(prompts))]


@torch.inference_mode()
def _sample_batch(
    network: Any, prompts: list[Tokens], seeds: list[int], decoding: Decoding, stops: set[int]
) -> list[list[int]]:
    width = max(map(len, prompts))
    tokens = torch.from_numpy(np.stack([np.pad(prompt, (width - len(prompt), 0)) for prompt in prompts]))
    mask = torch.tensor([[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts])
    tokens, mask = tokens.to(network.device), mask.to(network.device)
    streams = [np.random.default_rng(seed) for seed in seeds]
    replies: list[list[int]] = [[] for _ in prompts]
    rows, finished, cache = list(range(len(prompts))), set(), None
    for _ in range(decoding.max_tokens):
        positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -tokens.shape[1] :]
        output = network(
            tokens, attention_mask=mask, position_ids=positions, cache=cache, use_cache=True, logits_to_keep=1
        )
        cache = output.cache
        tokens = _choose(output.logits[:, -1].float(), decoding, [streams[row].random() for row in rows])
        for row, token in zip(rows, tokens[:, 0].tolist(), strict=True):
            if row not in finished:
                replies[row].append(token)
                if token in stops:
                    finished.add(row)
        mask = torch.nn.functional.pad(mask, (0, 1), value=1)
        going = [place for place, row in enumerate(rows) if row not in finished]
        if not going:
            break
        if len(going) <= 0.875 * len(rows):  # Dropping rows copies the cache, so wait for a few.
            keep = torch.tensor(going, device=tokens.device)
            cache.reorder_cache(keep)
            tokens, mask, rows = tokens[keep], mask[keep], [rows[place] for place in going]
    return replies


def _choose(logits: Tensor, decoding: Decoding, draws: list[float]) -> Tensor:
    """(rows, vocabulary) to (rows, 1)."""
    if decoding.temperature == 0:
        return logits.argmax(-1, keepdim=True)
    probabilities = (logits / decoding.temperature).softmax(-1)
    if decoding.top_p < 1:
        ranked, order = probabilities.sort(-1, descending=True)
        probabilities = probabilities.scatter(1, order, ranked * (ranked.cumsum(-1) - ranked < decoding.top_p))
    cumulative = probabilities.cumsum(-1)
    points = torch.tensor(draws, device=logits.device)[:, None] * cumulative[:, -1:]
    return torch.searchsorted(cumulative, points).clamp(max=logits.shape[1] - 1)
