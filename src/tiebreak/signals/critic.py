"""A backbone that was trained, whole or through LoRA, to say whether one reply is right."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tiebreak.records.digest import bytes_digest, digest
from tiebreak.signals.probe import Backbone, Texts

if TYPE_CHECKING:
    from tiebreak.models.local.critic import CriticNetwork


class Critic(Backbone):
    name, weight_scale = "critic", 1.0
    columns, meanings = ("logit",), {"logit": "the trained critic's score"}

    def __init__(self, model: str, lora: bool, files: Sequence[bytes] = (), **settings: Any) -> None:
        """`files` are the safetensors of its trained copies, whose scores are averaged."""
        super().__init__(model, **settings)
        self.lora, self._files = lora, list(files)

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"lora": self.lora}

    def files(self) -> list[bytes]:
        return self._files

    @cached_property
    def fingerprint(self) -> str:
        return digest(super().fingerprint, [bytes_digest(file) for file in self._files])

    def score(self, items: list[Texts]) -> Sequence[Any]:
        return list(np.mean([network.logits(items) for network in self._networks], 0)[:, None])

    @cached_property
    def _networks(self) -> "list[CriticNetwork]":
        from safetensors.torch import load

        from tiebreak.models.local.critic import CriticNetwork

        networks = [CriticNetwork(self.model, lora=self.lora) for _ in self._files]
        for network, file in zip(networks, self._files, strict=True):
            network.restore(load(file))
        return networks
