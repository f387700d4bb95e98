"""The MODEL argument: `NAME[@REVISION]`, a folder, a URL or `python:module:function`, then `,option=value`."""

import re
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveFloat, PositiveInt, ValidationError

from tiebreak.errors import InputError


class Spec(BaseModel):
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


class EndpointSpec(Spec):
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
