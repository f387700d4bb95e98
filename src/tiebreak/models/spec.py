"""The MODEL argument: `NAME[@REVISION]`, a folder, a URL or `python:module:function`, then `,option=value`."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from tiebreak.errors import InputError, ModelError, first_line
from tiebreak.records.digest import digest, folder_digest


class _Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @classmethod
    def parse(cls, text: str) -> Self:
        location, *options = re.split(r",(?=\s*\w+\s*(?:=|,|$))", text)
        pairs = (option.partition("=") for option in options)
        settings: dict[str, Any] = {key.strip(): value.strip() if sign else True for key, sign, value in pairs}
        try:
            return cls.model_validate({"location": location, **settings})
        except ValidationError as error:
            problem = error.errors()[0]
            if not problem["loc"]:
                raise problem["ctx"]["error"] from None
            known = ", ".join(name for name in cls.model_fields if name != "location")
            raise InputError(f"model option {problem['loc'][0]}: {problem['msg']}; the options are {known}") from None


class LocalSpec(_Spec):
    location: str
    adapter: str | None = None
    nf4: bool = False
    precision: Literal["auto", "float32"] = "auto"
    device: str | None = None
    context: PositiveInt | None = None
    """The longest prompt to accept, if less than the model's own limit."""
    token_budget: PositiveInt = 16384
    """The most tokens in one pass, unless a single prompt is longer."""


class EndpointSpec(_Spec):
    location: str
    model: str | None = None
    api: Literal["openai", "ollama"] | None = None
    key_env: str | None = None
    concurrency: PositiveInt = 8
    timeout: PositiveFloat = 600
    retries: NonNegativeInt = 2
    context: PositiveInt = 8192
    """The window to ask Ollama for."""

    @property
    def is_ollama(self) -> bool:
        return self.api == "ollama" or (self.api is None and urlsplit(self.location).netloc.endswith(":11434"))

    def model_post_init(self, _: Any) -> None:
        parts = urlsplit(self.location)
        if parts.username or parts.password or parts.query:
            raise InputError("an endpoint's URL cannot hold a password or a query; name a variable with ,key_env=VAR")


def is_endpoint(text: str) -> bool:
    return text.startswith(("http://", "https://"))


@dataclass(frozen=True)
class Weights:
    """A folder, or a hub repository pinned to one commit."""

    name: str
    revision: str | None
    config: Path

    @classmethod
    def resolve(cls, location: str, config_file: str = "config.json") -> "Weights":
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
