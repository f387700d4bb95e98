"""OpenAI-compatible endpoints. Retries are the `openai` client's own."""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import Any, Self
from urllib.parse import parse_qsl, urlsplit

import openai

from tiebreak.errors import ModelError
from tiebreak.models.protocol import LABEL_SPELLINGS, Chat, Exchange, Failure, Fields, Thinking
from tiebreak.models.remote import loop, responses
from tiebreak.models.remote.base import Remote
from tiebreak.models.remote.dialect import NEUTRAL, switches
from tiebreak.models.remote.errors import RequestFailed
from tiebreak.models.remote.logprobs import defused, is_real
from tiebreak.models.remote.rewards import SglangReward, VllmReward, scored_chat
from tiebreak.models.spec import EndpointSpec
from tiebreak.records.digest import digest
from tiebreak.records.openai import Body
from tiebreak.records.record import content_text

CONNECT_SECONDS = 10
LISTING_SECONDS = 30


class Endpoint(Remote):
    spec: EndpointSpec

    def __init__(self, spec: EndpointSpec, pinned: str) -> None:
        super().__init__(f"{spec.location},model={spec.model}" if spec.model else spec.location, spec, pinned)
        address, _, query = spec.location.partition("?")
        if address.rstrip("/").endswith("/responses"):
            self._uses_responses = True
        address = address.rstrip("/").removesuffix("/chat/completions").removesuffix("/responses")
        self.root = address.removesuffix("/v1")
        self.base_url = address if urlsplit(self.root).path else f"{self.root}/v1"
        self._query = dict(parse_qsl(query))
        deployment = re.search(r"/openai/deployments/([^/]+)$", address)
        self._named = spec.model or (deployment[1] if deployment else None)
        self._is_openai = urlsplit(address).hostname == "api.openai.com"
        self._label_ids: list[int] = []
        self.was_unreachable = False
        """It could not be asked about its model, so its fingerprint is a guess."""

    @property
    def key(self) -> str:
        """OpenAI's key goes to OpenAI alone, unless the user names it."""
        return os.environ.get(self.spec.key_env or ("OPENAI_API_KEY" if self._is_openai else ""), "").strip()

    def _connect(self) -> openai.AsyncOpenAI:
        return openai.AsyncOpenAI(
            base_url=self.base_url,
            api_key=self.key or "none",
            default_query=self._query,
            timeout=openai.Timeout(self.spec.timeout, connect=CONNECT_SECONDS),
            max_retries=self.retries,
        )

    @property
    def _request_options(self) -> openai.RequestOptions:
        azure = {"api-key": self.key} if self._query and self.key else {}
        headers = self._headers(is_openai=self._is_openai)
        return {"headers": azure | {name: openai.omit if value is None else value for name, value in headers.items()}}

    def get(self, path: str) -> Any:
        async def request() -> Any:
            return await self.client.get(path, cast_to=object, options=self._request_options)

        try:
            return loop.wait_for(loop.start(self.bounded(request(), min(self.spec.timeout, LISTING_SECONDS))))
        except RequestFailed as error:
            self.was_unreachable |= error.status is None or error.status >= 500
            raise

    async def post(self, path: str, body: Body) -> Any:
        reply = await self.client.post(path, body=body, cast_to=object, options=self._request_options)
        if isinstance(reply, str):
            raise RequestFailed(f"the reply is not JSON: {reply[:200]}")
        return reply

    @cached_property
    def _listing(self) -> list[Body]:
        try:
            return [model for model in self.get("/models")["data"] if "id" in model]
        except (RequestFailed, LookupError, TypeError) as error:
            if self._named:
                return []
            raise ModelError(
                f"cannot list the models at {self.name} ({self.failure(error)}); check it, or add ,model=NAME"
            ) from None

    @cached_property
    def model(self) -> str:
        if not self._named and len(self._listing) != 1:
            names = ", ".join(str(model["id"]) for model in self._listing[:8])
            raise ModelError(f"{self.name} serves {len(self._listing)} models ({names}); add ,model=NAME")
        return self._named or self._listing[0]["id"]

    @cached_property
    def _listed(self) -> Body:
        return next((model for model in self._listing if model["id"] == self.model), {})

    @cached_property
    def fingerprint(self) -> str:
        """A server does not show its weights, so this is whatever it says about them."""
        said = self._listed.get("root"), self._listed.get("meta")
        return digest(self.base_url, self.model, *said, *self._options_that_change_replies())

    def asked_afresh(self) -> Self:
        """A copy that has forgotten what the server said about its model, and shares its connections."""
        other = type(self)(self.spec, self.pinned)
        other._clients = self._clients
        return other

    def _neutral(self) -> Fields:
        return {} if self._is_openai or self._uses_responses else NEUTRAL

    def _switches(self, thinking: Thinking) -> Fields:
        is_strict = self._is_openai or self._uses_responses
        return {
            name: value for name, value in switches(thinking).items() if name == "reasoning_effort" or not is_strict
        }

    async def _send(self, chat: Chat, settings: Fields) -> Body:
        if self._uses_responses:
            body = {"model": self.model, **responses.request_for(chat, settings)}
            return responses.completion_for(await self.post("/responses", body))
        return await self.post("/chat/completions", {"model": self.model, "messages": chat, **settings})

    async def _exact_route(self) -> Fields:
        if (server := self._listed.get("owned_by")) != "vllm":
            return {"top_logprobs": 2000} if server in ("llamacpp", "sglang") else {}
        if not self._label_ids:
            bodies = [
                {"model": self.model, "prompt": label, "add_special_tokens": False} for label in chain(*LABEL_SPELLINGS)
            ]
            replies = [await self.bounded(self.post(f"{self.root}/tokenize", body)) for body in bodies]
            self._label_ids = sorted({reply["tokens"][-1] for reply in replies})
        return {"logprob_token_ids": self._label_ids}

    @cached_property
    def _scorer(self) -> SglangReward | VllmReward:
        scorer = SglangReward if self._listed.get("owned_by") == "sglang" else VllmReward
        return scorer(self.post, self.root, self.model, self.spec)

    def reward(self, exchanges: Sequence[Exchange]) -> list[float | Failure]:
        scorer = self._scorer

        async def ask(exchange: Exchange) -> float:
            self.usage.calls += 1
            score, tokens = await self.bounded(scorer(scored_chat(*exchange)))
            self.usage.tokens += tokens
            return score

        return self._each(ask, exchanges)

    def loss(self, exchanges: Sequence[Exchange]) -> list[float | Failure]:
        """Needs a server that echoes a prompt's log-probabilities. The prompt goes without a chat template."""

        async def ask(exchange: Exchange) -> float:
            prompt = defused("".join(f"{content_text(message.get('content'))}\n\n" for message in exchange[0]))
            reply = defused(exchange[1] or "\n")
            settings = {"echo": True, "logprobs": 1, "max_tokens": 0, "temperature": 0}
            self.usage.calls += 1
            body = {"model": self.model, "prompt": prompt + reply, **settings}
            echoed = (await self.bounded(self.post("/completions", body)))["choices"][0].get("logprobs") or {}
            values, length = [], 0
            for token, value in zip(
                echoed.get("tokens", [])[::-1], echoed.get("token_logprobs", [])[::-1], strict=True
            ):
                if length >= len(reply):
                    break
                values.append(value)
                length += len(token)
            if length < len(reply) or not all(map(is_real, values)):
                raise RequestFailed(
                    "the server does not echo log-probabilities; for a loss use vLLM, SGLang or a local model"
                )
            return -sum(values) / len(values)

        return self._each(ask, exchanges)
