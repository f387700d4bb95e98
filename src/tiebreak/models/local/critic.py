"""A backbone with a one-number head, trained whole or through LoRA."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from tiebreak.errors import InputError
from tiebreak.models.local.encoder import Encoder, Window
from tiebreak.models.local.loading import kernel_policy
from tiebreak.models.local.model import LocalModel

LORA_RANK = 8


class CriticNetwork(nn.Module):
    def __init__(self, base: LocalModel, *, lora: bool) -> None:
        super().__init__()
        self.encoder = Encoder(base)
        if lora:
            with kernel_policy(base.spec):
                from peft import LoraConfig, inject_adapter_in_model

                config = LoraConfig(r=LORA_RANK, lora_alpha=2 * LORA_RANK, target_modules="all-linear")
                inject_adapter_in_model(config, self.encoder.network)
        self.head = nn.Linear(self.encoder.width, 1, device=self.encoder.device)
        nn.init.zeros_(self.head.weight)

    def forward(self, texts: Sequence[Sequence[Window]]) -> Tensor:
        return self.head(self.encoder(texts))[:, 0]

    @torch.inference_mode()
    def logits(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        return self.eval()(self.encoder.windows(pairs)).tolist()

    def trained(self) -> dict[str, Tensor]:
        return {name: parameter for name, parameter in self.named_parameters() if parameter.requires_grad}

    def restore(self, tensors: dict[str, Tensor]) -> None:
        if set(tensors) != set(self.trained()):
            raise InputError("the critic's saved weights do not fit its backbone; fit it again")
        self.load_state_dict(tensors, strict=False)
