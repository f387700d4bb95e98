"""A transformer that turns a prompt and one answer into a vector, in as many windows as they need."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch import Tensor, nn

from tiebreak.engine.batching import PASS_TOKENS, TokenBudget
from tiebreak.errors import InputError
from tiebreak.models.local import loading
from tiebreak.models.local.model import LocalModel

SHORT_WINDOW, LONG_WINDOW = 256, 2048
ENDING = 24
"""The last tokens of an answer are pooled apart from the rest: the conclusion is there."""
CPU_TOKENS = 2048


@dataclass(frozen=True)
class Window:
    tokens: list[int]
    shares: NDArray[np.float32]
    """(2, tokens): each token's weight in the whole text's mean, and in the ending's."""


class Encoder(nn.Module):
    def __init__(self, base: LocalModel) -> None:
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
        self.width = 2 * config.hidden_size
        limit = min(getattr(config, "max_position_embeddings", None) or LONG_WINDOW, self.tokenizer.model_max_length)
        self.window = min(limit, spec.context or (SHORT_WINDOW if limit <= 514 else LONG_WINDOW))

    def windows(self, pairs: Sequence[tuple[str, str]]) -> list[list[Window]]:
        """Windows are laid from the end, so the conclusion has as much before it as fits."""
        tokenizer = self.tokenizer
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        prompts, answers = (tokenizer([pair[side] for pair in pairs], **options)["input_ids"] for side in (0, 1))
        opening = [token for token in (tokenizer.cls_token_id, tokenizer.bos_token_id) if token is not None][:1]
        separator = [token for token in (tokenizer.sep_token_id, tokenizer.eos_token_id, 0) if token is not None][:1]
        room, result = self.window - 2, []
        for prompt, answer in zip(prompts, answers, strict=True):
            tokens = prompt + separator + answer
            shares = np.zeros((2, len(tokens)), dtype=np.float32)
            shares[0] = 1 / len(tokens)
            shares[1, -ENDING:] = 1 / min(ENDING, len(tokens))
            parts = [slice(max(0, stop - room), stop) for stop in range(len(tokens), 0, -room)]
            margins = ((0, 0), (len(opening), 1))
            result.append(
                [Window(opening + tokens[part] + separator, np.pad(shares[:, part], margins)) for part in parts]
            )
        return result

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
        length = -(-len(windows[0].tokens) // 16) * 16  # Few distinct shapes keep the caches of kernels small.
        length = min(length, self.window)
        tokens = torch.tensor([window.tokens + [0] * (length - len(window.tokens)) for window in windows])
        mask = torch.arange(length) < torch.tensor([len(window.tokens) for window in windows])[:, None]
        shares = np.stack([np.pad(window.shares, ((0, 0), (0, length - len(window.tokens)))) for window in windows])
        with torch.autocast(self.device.type, torch.bfloat16) if self._rounds else ExitStack():
            states = self.network(input_ids=tokens.to(self.device), attention_mask=mask.to(self.device))[0]
        states = nn.functional.layer_norm(states.float(), states.shape[-1:])
        self.usage.calls += 1
        self.usage.tokens += int(mask.sum())
        return list((torch.from_numpy(shares).to(self.device) @ states).flatten(1))

    @torch.inference_mode()
    def encode(self, pairs: Sequence[tuple[str, str]]) -> NDArray[np.float32]:
        return self.eval()(self.windows(pairs)).cpu().numpy()
