"""Batched decoding. Each reply has its own random stream, so it does not depend on its neighbours."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tiebreak.engine.batching import Batch, TokenBudget, padded, positions_of
from tiebreak.engine.tree import Tokens
from tiebreak.models.protocol import Decoding

MOST_ROWS = 64


@dataclass(frozen=True)
class Prompt:
    tokens: Tokens
    seed: int
    limit: int
    """The most new tokens."""


@dataclass(frozen=True)
class Sample:
    tokens: list[int] = field(default_factory=list)
    """With the stop token, if one came."""
    logprobs: list[float] = field(default_factory=list)


def sample(network: Any, prompts: Sequence[Prompt], decoding: Decoding, stops: set[int], tokens: int) -> list[Sample]:
    """Prompts of like length share a batch, of up to `tokens` in all."""
    budget = TokenBudget(tokens)

    def plan(waiting: list[Prompt]) -> Iterator[Batch[Sample]]:
        order = sorted(range(len(waiting)), key=lambda index: -len(waiting[index].tokens))
        while order:
            width = len(waiting[order[0]].tokens)
            rows = max(1, min(MOST_ROWS, budget.tokens // width))
            members, order = order[:rows], order[rows:]
            batch = [waiting[index] for index in members]
            yield Batch(members, width * len(members), partial(_sample_batch, network, batch, decoding, stops))

    return budget.run(prompts, plan)


@torch.inference_mode()
def _sample_batch(network: Any, prompts: list[Prompt], decoding: Decoding, stops: set[int]) -> list[Sample]:
    tokens, mask = (x.to(network.device) for x in padded([prompt.tokens for prompt in prompts], left=True))
    streams = [np.random.default_rng(prompt.seed) for prompt in prompts]
    samples = [Sample() for _ in prompts]
    rows, finished, cache = list(range(len(prompts))), set(), None
    while True:
        positions = positions_of(mask)[:, -tokens.shape[1] :]
        output = network(
            tokens, attention_mask=mask, position_ids=positions, cache=cache, use_cache=True, logits_to_keep=1
        )
        cache, logits = output.cache, output.logits[:, -1].float()
        tokens = _choose(logits, decoding, [streams[row].random() for row in rows])
        logprobs = logits.log_softmax(-1).gather(1, tokens).tolist() if decoding.logprobs else [[] for _ in rows]
        for row, token, logprob in zip(rows, tokens[:, 0].tolist(), logprobs, strict=True):
            if row not in finished:
                samples[row].tokens.append(token)
                samples[row].logprobs.extend(logprob)
                if token in stops or len(samples[row].tokens) == prompts[row].limit:
                    finished.add(row)
        going = [place for place, row in enumerate(rows) if row not in finished]
        if not going:
            return samples
        # A finished row goes on as padding, so that its position stays within the model's.
        mask = torch.cat([mask, mask.new_tensor([[row not in finished] for row in rows])], 1)
        if len(going) <= 0.875 * len(rows):  # Dropping rows copies the cache, so wait for a few.
            keep = torch.tensor(going, device=tokens.device)
            cache.reorder_cache(keep)
            tokens, mask, rows = tokens[keep], mask[keep], [rows[place] for place in going]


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
