"""Tells a provider's model, as in `openai/gpt-5`, from a hub repository, as in `openai/gpt-oss-20b`."""

import re
from importlib.util import find_spec
from pathlib import Path

from tiebreak.models.spec import ProviderSpec, split_options

_EXPLICIT = re.compile(r"(?!hf:)[a-z][a-z0-9_-]+:(?![/\\])")
_SLASHED = re.compile(r"([a-z][a-z0-9_-]+)/([^@]+)")
_HUB_SECONDS = 5


def provider_spelling(text: str) -> str | None:
    """The argument as `PROVIDER:NAME,options`, or None if it names weights to run here."""
    location, options = split_options(text)
    if Path(location).expanduser().is_dir():
        return None
    if _EXPLICIT.match(location):
        return text
    # Known even with the hub out of reach, when a wrong guess would send prompts that were meant to stay here.
    if not (parts := _SLASHED.fullmatch(location)) or location.startswith("openai/gpt-oss"):
        return None
    if not options.keys() <= ProviderSpec.model_fields.keys():
        return None
    may_be_weights = "/" not in parts[2] and options.keys() <= {"thinking"} and find_spec("huggingface_hub")
    if (may_be_weights and _is_downloaded(location)) or not _is_provider(parts[1]):
        return None
    return None if may_be_weights and _is_on_hub(location) else text.replace("/", ":", 1)


def provider_hint(text: str) -> str | None:
    if _SLASHED.fullmatch(split_options(text)[0]) and not find_spec("any_llm"):
        return "If it is a hosted model, run: pip install '.[providers]'"
    return None


def _is_provider(name: str) -> bool:
    if not find_spec("any_llm"):
        return False
    from any_llm import AnyLLM

    return name in AnyLLM.get_supported_providers()


def _is_downloaded(name: str) -> bool:
    from huggingface_hub import try_to_load_from_cache

    try:
        return isinstance(try_to_load_from_cache(name, "config.json"), str)
    except ValueError:  # No repository can have this name.
        return False


def _is_on_hub(name: str) -> bool:
    from huggingface_hub import get_hf_file_metadata, hf_hub_url
    from huggingface_hub.errors import GatedRepoError

    try:
        get_hf_file_metadata(hf_hub_url(name, "config.json"), timeout=_HUB_SECONDS)
    except Exception as error:  # The hub's client raises its own errors and its HTTP library's.
        return isinstance(error, GatedRepoError)
    return True
