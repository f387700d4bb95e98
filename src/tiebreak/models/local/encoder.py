"""A transformer that turns a prompt and one answer into a vector, in as many windows as they need."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch import Tensor, nn

from tiebreak.errors import InputError
from tiebreak.models.local import loading
from tiebreak.models.local.model import LocalModel

SHORT_WINDOW, LONG_WINDOW = 256, 2048
ENDING = 24
"""The last tokens of an answer are pooled apart from the rest: the conclusion is there."""
TOKENS_AT_ONCE = 2048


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
        self._rounds = spec.precision == "auto" and loading.fast_dtype(self.device) == torch.bfloat16
        # On a CPU, eager attention reaches oneDNN's bfloat16 products, which the fused kernel does not.
        attention = "eager" if self._rounds and self.device.type == "cpu" else None
        with loading.loading(weights) as source:
            network = transformers.AutoModel.from_pretrained(
                **source, dtype=torch.float32, attn_implementation=attention
            )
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
        for batch in _like_lengths([(owner, window) for owner, windows in enumerate(texts) for window in windows]):
            length = -(-len(batch[0][1].tokens) // 16) * 16  # Few distinct shapes keep oneDNN's kernel cache small.
            length = min(length, self.window)
            tokens = torch.tensor([window.tokens + [0] * (length - len(window.tokens)) for _, window in batch])
            mask = torch.arange(length) < torch.tensor([len(window.tokens) for _, window in batch])[:, None]
            shares = np.stack(
                [np.pad(window.shares, ((0, 0), (0, length - len(window.tokens)))) for _, window in batch]
            )
            with torch.autocast(self.device.type, torch.bfloat16, enabled=self._rounds):
                states = self.network(input_ids=tokens.to(self.device), attention_mask=mask.to(self.device))[0]
            states = nn.functional.layer_norm(states.float(), states.shape[-1:])
            owners = torch.tensor([owner for owner, _ in batch], device=self.device)
            pooled = pooled.index_add(0, owners, (torch.from_numpy(shares).to(self.device) @ states).flatten(1))
            self.usage.calls += 1
            self.usage.tokens += int(mask.sum())
        return pooled

    @torch.inference_mode()
    def encode(self, pairs: Sequence[tuple[str, str]]) -> NDArray[np.float32]:
        return self.eval()(self.windows(pairs)).cpu().numpy()


def _like_lengths(windows: list[tuple[int, Window]]) -> Iterator[list[tuple[int, Window]]]:
    windows = sorted(windows, key=lambda item: -len(item[1].tokens))
    start = 0
    while start < len(windows):
        longest = len(windows[start][1].tokens)
        batch = windows[start : start + max(1, TOKENS_AT_ONCE // longest)]
        batch = [item for item in batch if len(item[1].tokens) >= 0.75 * longest]
        yield batch
        start += len(batch)
