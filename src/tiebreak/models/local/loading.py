"""Loads transformers checkpoints. No code from a checkpoint is ever run."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from tiebreak.engine.kernels import has_fast_bfloat16
from tiebreak.errors import ModelError, first_line, require_extra
from tiebreak.models.local.spec import LocalSpec, Weights


def choose_device(name: str | None = None) -> torch.device:
    available = ["cpu", *(["mps"] if torch.backends.mps.is_available() else [])]
    available += (
        ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))] if torch.cuda.is_available() else []
    )
    if name and name not in available:
        raise ModelError(f"there is no device {name!r} here; the devices are {', '.join(available)}")
    return torch.device(name or ("cuda" if "cuda" in available else "cpu"))


def fast_dtype(device: torch.device) -> torch.dtype:
    fast = torch.cuda.is_bf16_supported(including_emulation=False) if device.type == "cuda" else has_fast_bfloat16()
    return torch.bfloat16 if fast else torch.float32


@contextmanager
def loading(weights: Weights) -> Iterator[dict[str, Any]]:
    """Yield the arguments for `from_pretrained`, and turn its failures into one line."""
    try:
        yield {"pretrained_model_name_or_path": weights.name, "revision": weights.revision, "trust_remote_code": False}
    except (OSError, ValueError, RuntimeError) as error:
        raise ModelError(f"cannot load {weights.name}: {first_line(error)}") from error


def load_tokenizer(weights: Weights) -> Any:
    with loading(weights) as source:
        return transformers.AutoTokenizer.from_pretrained(**source)


def load_causal(weights: Weights, spec: LocalSpec, dtype: torch.dtype | str) -> Any:
    device = choose_device(spec.device)
    options: dict[str, Any] = {"dtype": dtype, "device_map": "auto" if str(device) == "cuda" else device}
    if spec.nf4:
        require_extra("nf4", "bitsandbytes")
        options["quantization_config"] = transformers.BitsAndBytesConfig(
            load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=fast_dtype(device)
        )
    with loading(weights) as source:
        network, report = transformers.AutoModelForCausalLM.from_pretrained(
            **source, **options, output_loading_info=True
        )
    if report["missing_keys"]:
        raise ModelError(f"{weights.name} is not a causal language model: it has no {min(report['missing_keys'])}")
    for module in network.modules():  # bitsandbytes repacks for its CPU kernel, and fails on other shapes.
        if getattr(module, "support_avx512bf16_for_cpu", False) and (
            module.in_features % 64 or module.out_features % 32
        ):
            module.support_avx512bf16_for_cpu = False
    return network.eval().requires_grad_(False)


def add_adapter(network: Any, adapter: Weights, name: str) -> None:
    """The adapter stays beside the base weights: merged into bfloat16, much of it would be rounded away."""
    with loading(adapter):
        network.load_adapter(adapter.name, adapter_name=name, adapter_kwargs={"revision": adapter.revision})
    network.eval().requires_grad_(False)
