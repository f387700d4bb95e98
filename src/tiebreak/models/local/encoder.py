"""A transformer that turns a prompt and one answer into vectors, in as many windows as they need."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch import Tensor, nn

from tiebreak.engine.batching import PASS_TOKENS, TokenBudget
from tiebreak.engine.engine import layer_stacks
from tiebreak.errors import InputError
from tiebreak.models.local import loading
from tiebreak.models.local.model import LocalModel

SHORT_WINDOW, LONG_WINDOW = 256, 2048
ENDING = 24
"""The last tokens of an answer are pooled apart from the rest: the conclusion is there."""
CPU_TOKENS = 2048
TEXTS_AT_ONCE = 32
"""Whose every token's state is held in memory."""


@dataclass(frozen=True)
class Window:
    tokens: list[int]
    shares: NDArray[np.float32]
    """(2, tokens): each token's weight in the whole text's mean, and in the ending's."""


class Encoder(nn.Module):
    def __init__(self, base: LocalModel, depth: float = 1) -> None:
        """`depth` is the share of its layers to keep, from the bottom."""
        super().__init__()
        weights, spec = base.weights, base.spec
        if base.adapter or spec.nf4:
            raise InputError("an adapter or NF4 needs a causal backbone, and --tune frozen")
        self.device = loading.choose_device(spec.device)
        self.tokenizer = loading.load_tokenizer(weights)
        self.usage = base.usage
        self._budget = TokenBudget(min(spec.token_budget, max(CPU_TOKENS, PASS_TOKENS[self.device.type])))
        self._rounds = spec.precision == "auto" and loading.fast_dtype(self.device) == torch.bfloat16
        # On a CPU, eager attention reaches oneDNN's bfloat16 products, which the fused kernel does not.
        attention = "eager" if self._rounds and self.device.type == "cpu" else None
        options = {"config": loading.load_config(weights), "attn_implementation": attention, "use_kernels": False}
        with loading.kernel_policy(spec), loading.loading(weights) as source:
            network = transformers.AutoModel.from_pretrained(**source, **options, dtype=torch.float32)
        self.network: Any = network.to(self.device)
        config = network.config.get_text_config()
        stacks = layer_stacks(network.modules(), config.num_hidden_layers)
        if len(stacks) == 1:
            del stacks[0][max(1, round(depth * config.num_hidden_layers)) :]
        self.width = 2 * config.hidden_size
        limit = min(getattr(config, "max_position_embeddings", None) or LONG_WINDOW, self.tokenizer.model_max_length)
        self.window = min(limit, spec.context or (SHORT_WINDOW if limit <= 514 else LONG_WINDOW))
        tokenizer = self.tokenizer
        self._opening = [token for token in (tokenizer.cls_token_id, tokenizer.bos_token_id) if token is not None][:1]
        self._separator = next(x for x in (tokenizer.sep_token_id, tokenizer.eos_token_id, 0) if x is not None)

    def windows(self, pairs: Sequence[tuple[str, str]]) -> list[list[Window]]:
        result, margins = [], ((0, 0), (len(self._opening), 1))
        for prompt, answer in map(self._tokens, pairs):
            tokens = [*prompt, self._separator, *answer]
            shares = np.zeros((2, len(tokens)), dtype=np.float32)
            shares[0] = 1 / len(tokens)
            shares[1, -ENDING:] = 1 / min(ENDING, len(tokens))
            result.append([Window(window, np.pad(shares[:, span], margins)) for span, window in self._laid(tokens)])
        return result

    def _tokens(self, texts: Sequence[str]) -> list[list[int]]:
        return self.tokenizer(list(texts), add_special_tokens=False, split_special_tokens=True, verbose=False).input_ids

    def _laid(self, tokens: list[int]) -> list[tuple[slice, list[int]]]:
        """Windows are laid from the end, so the conclusion has as much before it as fits."""
        room = self.window - 2
        spans = [slice(max(0, stop - room), stop) for stop in range(len(tokens), 0, -room)]
        return [(span, [*self._opening, *tokens[span], self._separator]) for span in spans]

    def forward(self, texts: Sequence[Sequence[Window]]) -> Tensor:
        """(texts, `width`)."""
        pooled = torch.zeros(len(texts), self.width, device=self.device)
        windows = [window for parts in texts for window in parts]
        if not windows:
            return pooled
        rows = self._budget.run_padded(windows, lambda window: len(window.tokens), self._pool)
        owners = torch.tensor([owner for owner, parts in enumerate(texts) for _ in parts], device=self.device)
        return pooled.index_add(0, owners, torch.stack(rows))

    def _pool(self, windows: list[Window]) -> list[Tensor]:
        states = self._states([window.tokens for window in windows])
        states = nn.functional.layer_norm(states, states.shape[-1:])
        shares = [np.pad(window.shares, ((0, 0), (0, states.shape[1] - len(window.tokens)))) for window in windows]
        return list((torch.from_numpy(np.stack(shares)).to(self.device) @ states).flatten(1))

    def _states(self, windows: list[list[int]]) -> Tensor:
        """(windows, tokens, hidden size). The longest window comes first."""
        length = -(-len(windows[0]) // 16) * 16  # Few distinct shapes keep the caches of kernels small.
        length = min(length, self.window)
        tokens = torch.tensor([window + [0] * (length - len(window)) for window in windows])
        mask = torch.arange(length) < torch.tensor([len(window) for window in windows])[:, None]
        with torch.autocast(self.device.type, torch.bfloat16) if self._rounds else ExitStack():
            states = self.network(input_ids=tokens.to(self.device), attention_mask=mask.to(self.device))[0]
        self.usage.calls += 1
        self.usage.tokens += int(mask.sum())
        return states.float()

    @torch.inference_mode()
    def encode(self, pairs: Sequence[tuple[str, str]]) -> NDArray[np.float32]:
        return self.eval()(self.windows(pairs)).cpu().numpy()

    def token_states(self, texts: Sequence[Sequence[str]]) -> Iterator[list[NDArray[np.float32]]]:
        """Each text's parts are read as one sequence. For each part, a unit vector for each of its tokens."""
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            batch = [self._tokens(parts) for parts in texts[start : start + TEXTS_AT_ONCE]]
            laid = [self._laid([x for part in parts for x in (*part, self._separator)])[::-1] for parts in batch]
            windows = [window for spans in laid for _, window in spans]
            rows = iter(self._budget.run_padded(windows, len, self._unit_states))
            for parts, spans in zip(batch, laid, strict=True):
                states = np.concatenate([next(rows)[len(self._opening) : len(window) - 1] for _, window in spans])
                ends = accumulate(len(part) + 1 for part in parts)
                yield [states[end - 1 - len(part) : end - 1] for part, end in zip(parts, ends, strict=True)]

    @torch.inference_mode()
    def _unit_states(self, windows: list[list[int]]) -> list[NDArray[np.float32]]:
        return list(nn.functional.normalize(self._states(windows), dim=-1).cpu().numpy())
