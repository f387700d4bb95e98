"""Faster CPU stand-ins for the modules that hold a model's weights.

Matrix products run on pre-packed weights, in bfloat16 where the processor has it. Everything between them, the
residual stream above all, stays in float32: plain bfloat16 moves a judge's scores by more than they differ.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

ROWS_AT_ONCE = 1024
"""Keeps a feed-forward layer's intermediate values in the processor's cache."""
SMALLEST_PACKED = 64
"""Narrower layers (routers, gates, LoRA) are cheap, and sensitive to rounding."""


def has_onednn() -> bool:
    return bool(torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx2"))


def has_fast_bfloat16() -> bool:
    """Without these instructions bfloat16 is emulated, and slower than float32."""
    features = torch.cpu.get_capabilities()
    return has_onednn() and bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def has_experts(network: nn.Module) -> bool:
    return any("expert" in name for name, _ in network.named_modules())


def linear(x: Tensor, weight: Tensor, then: str = "none") -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, None, then, [], "")


def _linear_with(x: Tensor, other: Tensor, weight: Tensor, operation: str) -> Tensor:
    """oneDNN applies the operation to its float32 sums, before it rounds them."""
    return torch.ops.mkldnn._linear_pointwise.binary(x, other, weight, None, operation)


@dataclass
class Rounding:
    """How one model's stand-ins round. The engine sets `exact` before each pass."""

    dtype: torch.dtype
    exact: Tensor | None = None
    """The rows to compute without rounding: the few tokens before a verdict.

    Rounding in a shared prefix moves both of a candidate's verdicts alike and cancels. In the endings it adds up.
    """


class PackedLinear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None, rounding: Rounding) -> None:
        super().__init__()
        self.rounding = rounding
        self.packed = torch.ops.mkldnn._reorder_linear_weight(weight.to(rounding.dtype).contiguous(), ROWS_AT_ONCE)
        self.bias = None if bias is None else bias.float()
        self.weight = torch.empty(0)  # Some models cast their input to the type of this.

    def forward(self, x: Tensor) -> Tensor:
        rows, exact = x.reshape(-1, x.shape[-1]), self.rounding.exact
        rounded = linear(rows.to(self.rounding.dtype), self.packed)
        output = rounded.float()
        if exact is not None:
            output.index_copy_(0, exact, self.exactly(rows.index_select(0, exact), rounded.index_select(0, exact)))
        if self.bias is not None:
            output += self.bias
        return output.view(*x.shape[:-1], -1)

    def exactly(self, rows: Tensor, rounded: Tensor | None = None) -> Tensor:
        """A float32 product from bfloat16 ones: add back what rounding took from the input and from the output."""
        high = rows.bfloat16()
        rounded = linear(high, self.packed) if rounded is None else rounded
        inputs = torch.cat([high, (rows - high).bfloat16()])
        lost = _linear_with(inputs, torch.cat([-rounded, torch.zeros_like(rounded)]), self.packed, "add")
        return rounded.float().add_(lost[: len(rows)]).add_(lost[len(rows) :])


class PackedGatedLayer(nn.Module):
    """down(silu(gate(x)) * up(x)), with the activation and the product fused into the matrix products."""

    def __init__(self, gate: Tensor, up: Tensor, down: Tensor, rounding: Rounding) -> None:
        super().__init__()
        self.rounding = rounding
        self.gate, self.up, self.down = (PackedLinear(weight, None, rounding) for weight in (gate, up, down))
        self.only: Tensor | None = None
        """In the last layer, the rows that will be read. Nothing depends on the others."""

    def forward(self, x: Tensor) -> Tensor:
        rows, exact = x.reshape(-1, x.shape[-1]), self.rounding.exact
        output = torch.empty_like(rows)
        if self.only is not None:
            run = self.exactly if exact is not None else lambda part: self.rounded(part.to(self.rounding.dtype)).float()
            return output.zero_().index_copy_(0, self.only, run(rows[self.only])).view(x.shape)
        rough = torch.ones(len(rows), dtype=torch.bool)
        if exact is not None:
            rough[exact] = False
            output.index_copy_(0, exact, self.exactly(rows.index_select(0, exact)))
        narrow = rows.to(self.rounding.dtype)
        for part in rough.nonzero()[:, 0].tensor_split(-(-len(rows) // ROWS_AT_ONCE)):
            if len(part):
                output.index_copy_(0, part, self.rounded(narrow.index_select(0, part)).float())
        return output.view(x.shape)

    def rounded(self, rows: Tensor) -> Tensor:
        gate = linear(rows, self.gate.packed, then="swish")
        return linear(_linear_with(rows, gate, self.up.packed, "mul"), self.down.packed)

    def exactly(self, rows: Tensor) -> Tensor:
        return self.down.exactly(nn.functional.silu(self.gate.exactly(rows)).mul_(self.up.exactly(rows)))


class PackedExperts(nn.Module):
    """Stands in for the stacked experts that transformers' mixture-of-experts models share."""

    def __init__(self, gate_up: Tensor, down: Tensor, rounding: Rounding) -> None:
        super().__init__()
        self.rounding = rounding
        gates, ups = gate_up.chunk(2, dim=1)
        self.experts = nn.ModuleList(PackedGatedLayer(gates[n], ups[n], down[n], rounding) for n in range(len(down)))

    def forward(self, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
        order = top_k_index.flatten().argsort(stable=True)
        counts = top_k_index.flatten().bincount(minlength=len(self.experts)).tolist()
        tokens, weights = order // top_k_index.shape[1], top_k_weights.flatten()[order, None]
        narrow, output = hidden_states.to(self.rounding.dtype), torch.zeros_like(hidden_states)
        experts: Any = self.experts
        for expert, chosen, weight in zip(experts, tokens.split(counts), weights.split(counts), strict=True):
            if len(chosen):
                output.index_add_(0, chosen, expert.rounded(narrow.index_select(0, chosen)) * weight)
        return output


class _AsFloat32(nn.Module):
    def forward(self, weight: Tensor) -> Tensor:
        return weight.float()


def upcast_on_use(network: nn.Module) -> None:
    """Make the stock model compute in float32, without holding a float32 copy of all its weights."""
    for module in list(network.modules()):
        for name, parameter in list(module.named_parameters(recurse=False)):
            if parameter.is_floating_point() and parameter.dtype != torch.float32:
                parametrize.register_parametrization(module, name, _AsFloat32(), unsafe=True)


def store_as_float32(network: nn.Module) -> None:
    """Undo `upcast_on_use` for the weights that were not packed, by storing them in float32."""
    for module in list(network.modules()):
        for name in list(getattr(module, "parametrizations", ())):
            parametrize.remove_parametrizations(module, name, leave_parametrized=False)
    network.float()


def packed_modules(network: Any, rounding: Rounding) -> dict[str, nn.Module]:
    """A stand-in for each module that has one, by the module's name."""
    stand_ins: dict[str, nn.Module] = {}

    def visit(parent: nn.Module, prefix: str) -> None:
        for name, module in parent.named_children():
            if _reads_base_weights(module):
                continue
            stand_in = _stand_in(module, rounding)
            if stand_in is None:
                visit(module, f"{prefix}{name}.")
            else:
                stand_ins[prefix + name] = stand_in

    visit(network, "")
    return stand_ins


def _reads_base_weights(module: Any) -> bool:
    """Plain LoRA only calls the linear layer under it. DoRA and other adapters need its weights."""
    is_plain_lora = type(module).__name__ == "Linear" and getattr(module, "lora_variant", None) == {}
    return hasattr(module, "base_layer") and not is_plain_lora


def _stand_in(module: Any, rounding: Rounding) -> nn.Module | None:
    if _is_wide_linear(module):
        return PackedLinear(_stored(module, "weight"), module.bias, rounding)
    if type(getattr(module, "act_fn", None)).__name__ not in ("SiLU", "SiLUActivation"):
        return None
    if _is_gated_layer(module):
        gate, up, down = (_stored(part, "weight") for part in (module.gate_proj, module.up_proj, module.down_proj))
        return PackedGatedLayer(gate, up, down, rounding)
    if _is_plain_experts(module):
        return PackedExperts(_stored(module, "gate_up_proj"), _stored(module, "down_proj"), rounding)
    return None


def _stored(module: Any, name: str) -> Tensor:
    return (
        module.parametrizations[name].original if parametrize.is_parametrized(module, name) else getattr(module, name)
    )


def _is_wide_linear(module: Any) -> bool:
    is_stock = module is not None and parametrize.type_before_parametrizations(module) is nn.Linear
    return is_stock and min(module.in_features, module.out_features) >= SMALLEST_PACKED


def _is_gated_layer(module: nn.Module) -> bool:
    """A module with the usual parts may still clamp or scale; the names that its code uses show that."""
    parts = ("gate_proj", "up_proj", "down_proj")
    return set(type(module).forward.__code__.co_names) == {*parts, "act_fn"} and all(
        _is_wide_linear(getattr(module, part)) and getattr(module, part).bias is None for part in parts
    )


def _is_plain_experts(module: Any) -> bool:
    usual = {"has_gate": True, "is_concatenated": True, "has_bias": False, "is_transposed": False}
    return (
        all(getattr(module, flag, None) == value for flag, value in usual.items())
        and not getattr(module, "has_post_expert_norm", False)
        and module._apply_gate.__name__ == "_default_apply_gate"
    )


def avoid_repacking(network: nn.Module) -> None:
    """bitsandbytes repacks weights for its CPU kernel, and fails on shapes that the kernel cannot take."""
    module: Any
    for module in network.modules():
        if getattr(module, "support_avx512bf16_for_cpu", False) and (
            module.in_features % 64 or module.out_features % 32
        ):
            module.support_avx512bf16_for_cpu = False
