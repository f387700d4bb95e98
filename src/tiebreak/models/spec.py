"""The MODEL argument: a name, a folder, a URL or `python:module:function`, then `,option=value`."""

import json
import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qs, urlsplit

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    ValidationError,
)

from tiebreak.errors import InputError
from tiebreak.models.protocol import Thinking

_NEXT_OPTION = re.compile(r",(?=\s*[A-Za-z_][\w.-]*\s*(?:=|,|$))")


def split_options(text: str) -> tuple[str, dict[str, Any]]:
    """A bare option is true, `group.name=value` goes in a dictionary, and a repeated `omit` adds to the last."""
    location, *options = _NEXT_OPTION.split(text)
    settings: dict[str, Any] = {}
    for option in options:
        key, sign, value = (part.strip() for part in option.partition("="))
        group, dot, name = key.partition(".")
        if dot and isinstance(settings.setdefault(group, {}), dict):
            settings[group][name] = value
        elif key == "omit":
            settings[key] = [*settings.get(key, ()), *value.split("+")]
        else:
            settings[key] = value if sign else True
    return location, settings


def _json_or_text(value: str) -> Any:
    try:
        return json.loads(value)
    except ValueError:
        if value.startswith(("{", "[", '"')):
            raise ValueError("its value is not valid JSON") from None
        return value


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @classmethod
    def parse(cls, text: str) -> Self:
        location, settings = split_options(text)
        try:
            return cls.model_validate({"location": location, **settings})
        except ValidationError as error:
            problem = error.errors()[0]
            if not problem["loc"]:
                raise problem["ctx"]["error"] from None
            known = ", ".join(name for name in cls.model_fields if name != "location")
            raise InputError(f"model option {problem['loc'][0]}: {problem['msg']}; the options are {known}") from None


class RemoteSpec(Spec):
    location: str
    api: Literal["openai", "responses", "ollama"] | None = None
    key_env: str | None = None
    concurrency: PositiveInt = 8
    timeout: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 600
    retries: NonNegativeInt = 2
    thinking: Annotated[Thinking | None, BeforeValidator(lambda value: "on" if value is True else value)] = None
    set: dict[str, Annotated[Any, BeforeValidator(_json_or_text)]] = Field(default_factory=dict)
    omit: tuple[str, ...] = ()
    header: dict[str, str] = Field(default_factory=dict)
    """An empty value leaves that header out."""
    header_env: dict[str, str] = Field(default_factory=dict)
    """The variable that holds each secret header."""

    def model_post_init(self, _: Any) -> None:
        if fixed := {"model", "messages", "stream"}.intersection([*self.set, *self.omit]):
            raise InputError(f"a request's {min(fixed)} cannot be set or omitted")


class EndpointSpec(RemoteSpec):
    model: str | None = None
    context: PositiveInt = 8192
    """The window to ask Ollama for."""
    label: NonNegativeInt | None = None
    """Which of a reward model's classes is the good one."""

    @property
    def is_ollama(self) -> bool:
        return self.api == "ollama" or (self.api is None and urlsplit(self.location).netloc.endswith(":11434"))

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        _check_url(self.location)


class ProviderSpec(RemoteSpec):
    api: Literal["responses"] | None = None
    base_url: str | None = None

    def model_post_init(self, context: Any) -> None:
        super().model_post_init(context)
        _check_url(self.base_url or "")


def _check_url(url: str) -> None:
    """A URL is written into records and messages, so it must hold no secret."""
    parts = urlsplit(url)
    if parts.username or parts.password or (parts.query and list(parse_qs(parts.query, True)) != ["api-version"]):
        raise InputError(
            "an endpoint's URL cannot hold a password, or any query but api-version; name a variable with ,key_env=VAR"
        )


def is_endpoint(text: str) -> bool:
    return text.startswith(("http://", "https://"))


def needs_trust(text: str) -> bool:
    """Whether opening this model runs code, or could send one of the user's keys wherever the argument says."""
    options = split_options(text)[1].keys()
    can_redirect = not is_endpoint(text) and options & {"base_url", "set"}
    return bool(text.startswith("python:") or options & {"key_env", "header_env"} or can_redirect)
