"""PEFT adapters. They stay beside the base weights: merged into bfloat16, much of one would be rounded away."""

import re
import warnings
from contextlib import suppress
from typing import Any

import peft
import torch
from peft.functional import cast_adapter_dtype, set_adapter
from peft.tuners.tuners_utils import BaseTunerLayer
from peft.utils import AuxiliaryTrainingWrapper
from torch import Tensor

from tiebreak.errors import ModelError
from tiebreak.models.local.loading import loading
from tiebreak.models.local.spec import Weights
from tiebreak.records.digest import digest

PREFIX = "base_model.model."
_TEXT_MODEL = re.compile(r"^(?:model\.language_model|language_model\.model|model)\.(?=layers\.|embed_tokens\.|norm\.)")
"""Trainers keep the text model at any of these places, by whether and how they wrap it beside a vision model."""
_VISION_MODEL = re.compile(r"(?:model\.)?(?:visual|vision_tower|multi_modal_projector)\.")
_WRAPPING = re.compile(r"\.(?:base_layer|original_module)")


def add_adapters(network: Any, own: Weights | None, others: set[Weights]) -> set[Weights | None]:
    """Load and switch on `own`, with those of the others that can share its base. Returns all that it now serves.

    One that is left out is never switched on, and meets its error when its own model is loaded.
    """
    served: set[Weights | None] = {own}
    if not (own and _add_adapter(network, own, is_shared=False)):
        served.add(None)
        for adapter in others - {own}:
            with suppress(ModelError):
                _add_adapter(network, adapter, is_shared=True)
                served.add(adapter)
    switch_adapter(network.eval().requires_grad_(False), own)
    return served


def _add_adapter(network: Any, adapter: Weights, *, is_shared: bool) -> bool:
    """Load all of the adapter, or raise. Returns whether it has changed the base's own weights."""
    name = digest(str(adapter))
    with loading(adapter):
        config = peft.PeftConfig.from_pretrained(adapter.name, revision=adapter.revision)
        if config.is_prompt_learning or getattr(config, "alora_invocation_tokens", None):
            raise ModelError(f"the adapter {adapter.name} depends on tokens of its own, which is not supported")
        tensors = _renamed(network, config, peft.load_peft_weights(adapter.name, "cpu", revision=adapter.revision))
        changes_base = _changes_base(network, config, tensors)
        if changes_base and is_shared:
            raise ModelError(f"the adapter {adapter.name} changes its base's weights, so it cannot share them")
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Already found a `peft_config`")
                peft.inject_adapter_in_model(config, network, name)
            if getattr(config, "use_dora", False):  # Its magnitudes scale whole rows, so they must not be rounded.
                cast_adapter_dtype(network, name)
            report = peft.set_peft_model_state_dict(network, tensors, name)
            missing = [key.replace(f".{name}", "") for key in report.missing_keys if name in key]
            unused = [key.replace(f".{name}", "") for key in report.unexpected_keys]
            if missing or unused:
                problem = f"the model has no place for its {min(unused)}" if unused else f"it has no {min(missing)}"
                raise ValueError(f"the adapter does not fit this model: {problem}")
        except (ValueError, RuntimeError, KeyError) as error:
            problem = f"the adapter has no {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
            is_nf4 = getattr(network, "is_loaded_in_4bit", False) and any(".experts." in key for key in tensors)
            raise ValueError(f"an adapter of experts needs ,nf4=linear: {problem}" if is_nf4 else problem) from error
    return changes_base


def switch_adapter(network: Any, adapter: Weights | None) -> None:
    """transformers' own switch turns off the layers that an adapter saved whole, and never turns them on again."""
    if adapter:
        set_adapter(network, digest(str(adapter)), inference_mode=True)
    for module in network.modules():
        if isinstance(module, BaseTunerLayer | AuxiliaryTrainingWrapper):
            module.enable_adapters(adapter is not None)


def _renamed(network: Any, config: Any, stored: dict[str, Tensor]) -> dict[str, Tensor]:
    """Move the adapter to where this network keeps its text model. A vision model's part never runs on text."""
    decoder = network.get_decoder()
    place = next(name for name, module in network.named_modules() if module is decoder)
    tensors = {key.removeprefix(PREFIX): x for key, x in stored.items()}
    moved = {_TEXT_MODEL.sub(f"{place}.", key): x for key, x in tensors.items() if not _VISION_MODEL.match(key)}
    if moved.keys() != tensors.keys() and isinstance(config, peft.LoraConfig) and not config.target_parameters:
        config.target_modules = {key.partition(".lora_")[0] for key in moved if ".lora_" in key}
        for option in ("rank_pattern", "alpha_pattern"):
            patterns = getattr(config, option)
            setattr(config, option, {_TEXT_MODEL.sub(f"{place}.", key): value for key, value in patterns.items()})
    return moved


def _changes_base(network: Any, config: Any, tensors: dict[str, Tensor]) -> bool:
    """PEFT also saves biases that it trained, and the embeddings under an adapter, changed or not."""
    copied = [f"{name}." for name in getattr(config, "modules_to_save", None) or ()]
    base = {_WRAPPING.sub("", name): x for name, x in network.named_parameters(remove_duplicate=False)}
    saved = ((base.get(_WRAPPING.sub("", key)), x) for key, x in tensors.items() if not any(map(key.count, copied)))
    return any(weight is not None and not torch.equal(weight, x.to(weight)) for weight, x in saved)
