"""A hosted model by its provider's name. any-llm knows each provider's address, key and native API."""

import copy
import os
import re
from collections.abc import Collection
from functools import cached_property
from typing import Any

import openai
from pydantic import ValidationError

from tiebreak.errors import InputError, ModelError, first_line, require_extra
from tiebreak.models.protocol import Chat, Fields, Thinking
from tiebreak.models.remote import responses
from tiebreak.models.remote.base import Remote
from tiebreak.models.remote.dialect import switches
from tiebreak.models.remote.errors import RequestFailed, from_body
from tiebreak.models.spec import ProviderSpec
from tiebreak.records.digest import digest
from tiebreak.records.openai import Body

ROOMY_LIMIT = 32000
"""For Anthropic's API, which must have a token limit. Its refusal of this one names the model's own."""


class Provider(Remote):
    spec: ProviderSpec

    def __init__(self, text: str) -> None:
        require_extra("providers", "any_llm")
        from any_llm import AnyLLM

        spec = ProviderSpec.parse(text)
        provider, _, self.model = spec.location.partition(":")
        super().__init__(spec.location, spec, text)
        if provider not in (known := AnyLLM.get_supported_providers()):
            raise InputError(f"{provider} is not a provider; the providers are {', '.join(sorted(set(known)))}")
        # To most people, as to LiteLLM, azure means Azure OpenAI.
        self._provider = "azureopenai" if provider == "azure" else provider
        self._limit = ROOMY_LIMIT
        self._variables = self._connect().ENV_API_KEY_NAME.split("/")

    @property
    def key(self) -> str:
        names = [self.spec.key_env] if self.spec.key_env else self._variables
        return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.name, self.spec.base_url, *self._options_that_change_replies())

    def _connect(self) -> Any:
        from any_llm import AnyLLM, AnyLLMError

        try:
            kind = AnyLLM.get_provider_class(self._provider)
            retries = None if kind.MAX_RETRIES_SUPPORT == "unsupported" else self.retries
            key = self.key if self.spec.key_env else None
            return AnyLLM.create(self._provider, key, self.spec.base_url, unified_exceptions=True, max_retries=retries)
        except ImportError:
            raise ModelError(
                f"{self.name} needs its client; run: pip install 'any-llm-sdk[{self._provider}]'"
            ) from None
        except AnyLLMError as error:
            raise ModelError(f"{self.name}: {first_line(error)}") from None

    def takes(self, names: Collection[str]) -> set[str]:
        from any_llm.types.completion import CompletionParams

        return {*CompletionParams.model_fields, "media"}.intersection(names)

    def _switches(self, thinking: Thinking) -> Fields:
        return {} if thinking == "auto" else {"reasoning_effort": switches(thinking)["reasoning_effort"]}

    async def _send(self, chat: Chat, settings: Fields) -> Body:
        from any_llm import AnyLLMError

        try:
            if self._uses_responses:
                body = responses.request_for(chat, settings)
                reply = await self.client.aresponses(self.model, body.pop("input"), **body, **self._transport({}))
                return responses.completion_for(reply.model_dump(mode="json", warnings=False))
            return await self._complete(chat, settings)
        except AnyLLMError as error:
            raise _failure(error) from None
        except ValidationError as error:
            if not error.title.endswith(("Params", "Config")):  # Otherwise it is the reply that was invalid.
                raise
            raise from_body({"detail": error.errors()}, 400) from None
        except NotImplementedError as error:
            raise RequestFailed(first_line(error), 400) from None

    async def _complete(self, chat: Chat, settings: Fields) -> Body:
        from anthropic import AsyncAnthropic
        from any_llm import AnyLLMError

        named = {name: settings[name] for name in self.takes(settings)}
        rest = {name: value for name, value in settings.items() if name not in named}
        needs_limit = isinstance(getattr(self.client, "client", None), AsyncAnthropic) and "max_tokens" not in named
        limit = {"max_tokens": self._limit} if needs_limit else {}
        try:
            # Some of the library's conversions write into the messages, which other lineages share.
            own = copy.deepcopy({"messages": chat, **named})
            reply = await self.client.acompletion(self.model, **own, **limit, **self._transport(rest))
        except AnyLLMError as error:
            if not (limit and (most := re.search(r"max_tokens: (\d+) > (\d+)", str(error)))):
                raise
            if int(most[2]) >= limit["max_tokens"]:
                raise
            self._limit = int(most[2])
            return await self._complete(chat, settings)
        body = reply.model_dump(mode="json", exclude_none=True, warnings=False)
        for choice in body["choices"]:
            choice["message"].setdefault("content", None)
        return body

    def _transport(self, fields: Fields) -> Fields:
        """The timeout, headers and fields that any-llm has no name for, as the provider's own client takes them."""
        import anthropic

        client = getattr(self.client, "client", None)
        timeout = {} if self.client.TIMEOUT_SUPPORT == "unsupported" else {"timeout": self.spec.timeout}
        is_openai_client = isinstance(client, openai.AsyncOpenAI)
        headers = self._headers(is_openai=self._provider == "openai" or not is_openai_client)
        if is_openai_client or isinstance(client, anthropic.AsyncAnthropic):
            omit = openai.omit if is_openai_client else anthropic.omit
            extra_headers = {name: omit if value is None else value for name, value in headers.items()}
            return timeout | {"extra_headers": extra_headers} | ({"extra_body": fields} if fields else {})
        if headers and self._provider != "gemini":
            raise RequestFailed(f"headers cannot be set for {self._provider}; reach it by its URL instead")
        return timeout | fields | ({"http_options": {"headers": headers}} if headers else {})


def _failure(error: Any) -> RequestFailed:
    """What the library refuses before sending counts as the server's refusal."""
    from any_llm import InvalidRequestError, UnsupportedParameterError

    is_refused = isinstance(error, InvalidRequestError | UnsupportedParameterError)
    status = error.status_code or (400 if is_refused else None)
    body = getattr(error.original_exception, "body", None)
    message = from_body(body, status).message if body else error.message
    failure = RequestFailed(message, status, error.code, error.param)
    failure.retry_after = getattr(error, "retry_after", None)
    return failure
