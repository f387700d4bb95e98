"""RMS norms as one fused kernel. transformers writes them as half a dozen, which take a third of a GPU's time."""

from typing import Any

import torch
from torch import Tensor, nn


class FusedNorm(nn.Module):
    """Takes a residual stream of any precision, and gives the type of the model's weights."""

    def __init__(self, weight: nn.Parameter, epsilon: float, *, zero_centred: bool) -> None:
        super().__init__()
        self.weight, self.epsilon, self.zero_centred = weight, epsilon, zero_centred

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.weight.device, self.weight.dtype)
        if not self.zero_centred:
            return nn.functional.rms_norm(x, self.weight.shape, self.weight, self.epsilon)
        # In bfloat16, 1 + weight would lose most of a small weight.
        x = nn.functional.rms_norm(x, self.weight.shape, None, self.epsilon)
        return torch.addcmul(x, x, self.weight)


def float32_residual(_: nn.Module, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """A hook for the first layer. Sums along the residual stream are where much of bfloat16's error comes from."""
    return (arguments[0].float(), *arguments[1:])


@torch.inference_mode()
def fused_norms(network: nn.Module) -> dict[str, nn.Module]:
    """A stand-in for each RMS norm that one of the two usual forms reproduces, by the module's name."""
    stand_ins = {name: _stand_in(module) for name, module in network.named_modules()}
    return {name: module for name, module in stand_ins.items() if module is not None}


def _stand_in(module: Any) -> FusedNorm | None:
    weight = getattr(module, "weight", None)
    epsilon = getattr(module, "variance_epsilon", None) or getattr(module, "eps", None)
    if not type(module).__name__.endswith("RMSNorm") or weight is None or weight.is_meta or not epsilon:
        return None
    x = torch.linspace(-1, 3, weight.numel()).to(weight).view(1, 1, *weight.shape)
    forms = (FusedNorm(weight, epsilon, zero_centred=zero_centred) for zero_centred in (False, True))
    return next((form for form in forms if torch.allclose(form(x), module(x), rtol=0.02, atol=0.02)), None)
