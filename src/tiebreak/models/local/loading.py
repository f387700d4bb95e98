"""Loads transformers checkpoints. No code from a checkpoint is ever run, and none is fetched unless asked for."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import torch
import transformers

from tiebreak.engine.onednn import avoid_repacking, has_fast_bfloat16
from tiebreak.engine.patching import no_hub_kernels
from tiebreak.engine.selfcheck import can_pack
from tiebreak.errors import ModelError, first_line, require_extra, require_package
from tiebreak.models.local.spec import LocalSpec, Weights
from tiebreak.progress import log

Loaded = TypeVar("Loaded")
NEED_HUB_KERNELS = ("fp8", "mxfp4")
"""Without a kernel from the hub, these formats can only be unpacked to 16 bits."""


def choose_device(name: str | None = None) -> torch.device:
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    available = [*(["cuda", *gpus] if gpus else []), *(["mps"] if torch.backends.mps.is_available() else []), "cpu"]
    if name and name not in available:
        raise ModelError(f"there is no device {name!r} here; the devices are {', '.join(available)}")
    return torch.device(name or available[0])


def on_best_device(spec: LocalSpec, load: Callable[[LocalSpec], Loaded]) -> Loaded:
    """Apple's GPU lacks some of torch's operations, so a model that fails there, unasked, goes to the CPU."""
    with kernel_policy(spec):
        if spec.device or choose_device().type != "mps":
            return load(spec)
        try:
            return load(spec)
        except Exception as error:
            log.warning("%s failed on Apple's GPU (%s); trying the CPU", spec.location, first_line(error))
        return load(spec.model_copy(update={"device": "cpu"}))


def fast_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cuda":
        is_fast = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_fast = torch.backends.mps.is_macos_or_newer(14, 0) if device.type == "mps" else has_fast_bfloat16()
    return torch.bfloat16 if is_fast else torch.float32


def kernel_policy(spec: LocalSpec) -> Any:
    """A context for loading and for the first passes, which is when libraries look for kernels."""
    if spec.hub_kernels:
        require_package("kernels")
    return ExitStack() if spec.hub_kernels else no_hub_kernels()


@contextmanager
def loading(weights: Weights) -> Iterator[dict[str, Any]]:
    """Yield the arguments for `from_pretrained`, and turn its failures into one line."""
    try:
        yield {"pretrained_model_name_or_path": weights.name, "revision": weights.revision, "trust_remote_code": False}
    except (OSError, ValueError, RuntimeError, ImportError) as error:  # An ImportError holds its install command.
        if "trust_remote_code" in str(error):
            raise ModelError(f"{weights.name} needs its own code, which is never run; give its URL on vLLM") from error
        raise ModelError(f"cannot load {weights.name}: {first_line(error)}") from error


def load_tokenizer(weights: Weights) -> Any:
    with loading(weights) as source:
        tokenizer = transformers.AutoTokenizer.from_pretrained(**source)
        if not tokenizer.chat_template and b'"vision_config"' in weights.config.read_bytes():
            tokenizer.chat_template = _processor_template(weights)
    return tokenizer


def _processor_template(weights: Weights) -> str | None:
    """A vision model may keep its chat template only where its image processor looks."""
    try:
        path = transformers.utils.cached_file(weights.name, "chat_template.json", revision=weights.revision)
    except OSError:
        return None
    return path and json.loads(Path(path).read_bytes())["chat_template"]


def load_config(weights: Weights) -> Any:
    """A configuration can name attention or expert kernels on the hub. Those choices are set aside."""
    with loading(weights) as source:
        return transformers.AutoConfig.from_pretrained(**source, attn_implementation=None, experts_implementation=None)


def load_causal(weights: Weights, spec: LocalSpec) -> Any:
    """The text model of a vision-language checkpoint, or else the whole of it, serves too."""
    config = load_config(weights)
    if any(name.endswith("ForSequenceClassification") for name in config.architectures or ()):
        raise ModelError(f"{weights.name} is a classifier, which neither writes nor judges; use it with --reward")
    is_wrapper = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING and not config.is_encoder_decoder
    is_causal = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    builder = (
        transformers.AutoModelForImageTextToText if is_wrapper and not is_causal else transformers.AutoModelForCausalLM
    )
    network, missing = load_network(builder, weights, config, spec, as_stored=True)
    if missing:
        raise ModelError(f"{weights.name} is not a causal language model: it has no {min(missing)}")
    return network


def load_network(
    builder: Any, weights: Weights, config: Any, spec: LocalSpec, *, as_stored: bool
) -> tuple[Any, list[str]]:
    """The model, and the names of the weights that its checkpoint lacks.

    `as_stored` leaves the weights in their own type where the engine will convert them as it packs them.
    """
    device = choose_device(spec.device)
    options: dict[str, Any] = {"device_map": "auto" if str(device) == "cuda" else device, "use_kernels": False}
    if stored := getattr(config, "quantization_config", None):
        _prepare_quantised(weights, stored, spec)
    elif spec.nf4:
        options["quantization_config"] = _nf4(device, experts=spec.nf4 == "all" and weights.has_experts)
    if as_stored and can_pack(device) and not (stored or spec.nf4):
        options["dtype"] = "auto"
    else:
        options["dtype"] = torch.float32 if spec.precision == "float32" else fast_dtype(device)
    with loading(weights) as source:
        network, report = builder.from_pretrained(**source, **options, config=config, output_loading_info=True)
    if stored and report["missing_keys"]:
        raise ModelError(
            f"transformers found no {min(report['missing_keys'])} in the quantised weights of {weights.name}; use the "
            "original with ,nf4, or serve this one with vLLM"
        )
    avoid_repacking(network)
    return network.eval().requires_grad_(False), list(report["missing_keys"])


def _prepare_quantised(weights: Weights, settings: dict[str, Any], spec: LocalSpec) -> None:
    method = settings.get("quant_method")
    if not transformers.quantizers.AutoHfQuantizer.supports_quant_method(settings):
        raise ModelError(f"{weights.name} is quantised in a way ({method}) that transformers cannot read")
    if spec.nf4 and method != "bitsandbytes":
        raise ModelError(f"{weights.name} is already quantised ({method}); leave out ,nf4")
    if method in NEED_HUB_KERNELS and not spec.hub_kernels:
        log.warning("%s is unpacked to 16 bits; ,hub_kernels fetches a kernel that runs it as it is", weights.name)
        settings["dequantize"] = True


def _nf4(device: torch.device, *, experts: bool) -> Any:
    require_extra("nf4", "bitsandbytes")
    config = transformers.BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=fast_dtype(device)
    )
    if not experts:
        return config
    try:
        from tiebreak.engine.quantising import with_experts
    except ImportError as error:
        raise ModelError(f"cannot quantise experts ({first_line(error)}); ,nf4=linear leaves them whole") from error
    return with_experts(config)
