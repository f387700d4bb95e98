"""NF4 through bitsandbytes, for stacked experts too: transformers quantises only linear layers."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import BitsAndBytesConfig
from transformers.core_model_loading import ConversionOps
from transformers.quantizers import register_quantizer
from transformers.quantizers.quantizer_bnb_4bit import Bnb4BitHfQuantizer

METHOD = "tiebreak_nf4"


def with_experts(config: BitsAndBytesConfig) -> BitsAndBytesConfig:
    config.quant_method = METHOD
    return config


def _is_expert_stack(network: nn.Module, name: str) -> bool:
    owner, _, attribute = name.rpartition(".")
    weight = getattr(network.get_submodule(owner), attribute, None)
    return owner.endswith("experts") and isinstance(weight, Tensor) and weight.dim() == 3


@register_quantizer(METHOD)
class ExpertQuantizer(Bnb4BitHfQuantizer):
    """Each stack is quantised as it is read, so the whole model is never held in 16 bits, nor placed as if it were."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.states: dict[str, Any] = {}

    def param_needs_quantization(self, model: Any, param_name: str, **options: Any) -> bool:
        return _is_expert_stack(model, param_name) or super().param_needs_quantization(model, param_name, **options)

    def get_quantize_ops(self) -> ConversionOps:
        return _Quantize(super().get_quantize_ops(), self.states)

    def postprocess_model(self, model: Any, **options: Any) -> Any:
        from bitsandbytes.nn.parametrize import replace_parameter_4bit_prequantized

        for name, state in self.states.items():
            owner, _, attribute = name.rpartition(".")
            device = model.get_parameter(name).device
            replace_parameter_4bit_prequantized(model.get_submodule(owner), attribute, state.as_dict(True), device)
        self.states.clear()
        return super().postprocess_model(model, **options)


class _Quantize(ConversionOps):
    def __init__(self, stock: ConversionOps, states: dict[str, Any]) -> None:
        self.stock, self.states = stock, states

    def convert(self, input_dict: dict[str, Any], model: Any = None, **options: Any) -> dict[str, torch.Tensor]:
        from bitsandbytes.functional import quantize_4bit

        result = {}
        for name, value in input_dict.items():
            if _is_expert_stack(model, name):
                stack = value[0] if isinstance(value, list) else value
                result[name], self.states[name] = quantize_4bit(stack.contiguous(), quant_type="nf4")
            else:
                result |= self.stock.convert({name: value}, model=model, **options)
        return result
