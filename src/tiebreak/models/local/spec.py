"""A local model's options, where its weights are, and how much it can read."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import PositiveInt, field_validator

from tiebreak.engine.tree import Tokens
from tiebreak.errors import ModelError, first_line, require_extra
from tiebreak.models.protocol import Failure, Thinking
from tiebreak.models.spec import Spec
from tiebreak.records.digest import digest, folder_digest


class LocalSpec(Spec):
    location: str
    adapter: str | None = None
    nf4: Literal["all", "linear"] | None = None
    """What to hold in 4 bits: stacked experts too, or linear layers alone."""
    hub_kernels: bool = False
    """Whether libraries may fetch compiled kernels from the hub, and run them."""
    precision: Literal["auto", "float32"] = "auto"
    device: str | None = None
    context: PositiveInt | None = None
    """The longest prompt to accept, if less than the model's own limit."""
    token_budget: PositiveInt = 16384
    """The most tokens in one pass, unless a single prompt is longer."""
    thinking: Thinking | None = None
    label: str | None = None
    """The class whose log-odds are the reward, for a classifier with several."""

    @field_validator("nf4", mode="before")
    @classmethod
    def _as_switch(cls, value: Any) -> Any:
        """The bare option means `all`. Selectors of format 1 store `nf4=True`, and were fitted with `linear`."""
        return {True: "all", "true": "all", "True": "linear", "false": None, "False": None}.get(value, value)


@dataclass(frozen=True)
class Weights:
    """A folder, or a hub repository pinned to one commit."""

    name: str
    revision: str | None
    config: Path

    @classmethod
    def resolve(cls, location: str, config_file: str = "config.json") -> "Weights":
        require_extra("local", "torch", "transformers", "accelerate", "peft", "huggingface_hub")
        folder = Path(location).expanduser()
        if folder.is_dir():
            if not (folder / config_file).exists():
                raise ModelError(f"{location} has no {config_file}; give the folder that the model was saved to")
            return cls(str(folder.resolve()), None, folder.resolve() / config_file)

        from huggingface_hub import hf_hub_download

        name, _, revision = location.partition("@")
        try:
            snapshot = Path(hf_hub_download(name, config_file, revision=revision or None)).parent
        except (OSError, ValueError) as error:
            raise ModelError(f"{location} is not a folder, and the hub did not give it: {first_line(error)}") from None
        return cls(name, snapshot.name, snapshot / config_file)

    def __str__(self) -> str:
        return f"{self.name}@{self.revision}" if self.revision else self.name

    @property
    def fingerprint(self) -> str:
        return digest(str(self)) if self.revision else folder_digest(Path(self.name))

    @property
    def has_experts(self) -> bool:
        return bool(re.search(rb'experts": *[1-9]', self.config.read_bytes()))


@dataclass(frozen=True)
class Context:
    """How many tokens a model can read. Nothing is cut to fit."""

    name: str
    tokens: int

    @classmethod
    def of(cls, spec: LocalSpec, config: Any, *others: int) -> "Context":
        limits = (spec.context, getattr(config, "max_position_embeddings", None), *others)
        return cls(spec.location, min((limit for limit in limits if limit), default=sys.maxsize))

    def refusal(self, tokens: int) -> Failure | None:
        detail = f"{tokens:,} tokens do not fit the {self.tokens:,} of {self.name}"
        return Failure("too_long", detail) if tokens > self.tokens else None

    def fitting(self, tokens: Tokens | Failure, room: int = 0) -> Tokens | Failure:
        return tokens if isinstance(tokens, Failure) else self.refusal(len(tokens) + room) or tokens
