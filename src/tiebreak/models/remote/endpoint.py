"""OpenAI-compatible endpoints and Ollama. Retries are the `openai` client's own."""

import os
import re
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar
from urllib.parse import urlsplit

import openai
from pydantic_core import to_json

from tiebreak.errors import InputError, ModelError
from tiebreak.models.protocol import LABEL_SPELLINGS, Chat, Completion, Decoding, Exchange, Failure, LogOdds, Model
from tiebreak.models.remote.logprobs import RequestFailed, defused, is_real, read_labels
from tiebreak.models.spec import EndpointSpec
from tiebreak.records.digest import digest
from tiebreak.records.record import content_text

Item = TypeVar("Item")
Result = TypeVar("Result")
TOP_LOGPROBS = 20
_TOO_LONG = re.compile(
    r"context.{0,20}(length|size|window)|exceed_context|too long|longer than|maximum.{0,30}tokens", re.I
)
_REFUSED = re.compile(r"unknown|unrecogni[sz]ed|unsupported|not supported|not permitted|extra", re.I)
# What switches off each server's own sampling defaults. A strict service refuses these, and has no such defaults.
_NEUTRAL = {"top_k": -1, "min_p": 0, "repetition_penalty": 1, "repeat_penalty": 1}
_NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}


class Endpoint(Model):
    is_remote = True
    FAULTS = (openai.OpenAIError, RequestFailed, LookupError, TypeError, ValueError, AttributeError)
    """A failed request, or a reply of the wrong shape."""

    def __init__(self, spec: EndpointSpec) -> None:
        super().__init__(f"{spec.location},model={spec.model}" if spec.model else spec.location)
        self.spec = spec
        self.root = spec.location.rstrip("/").removesuffix("/chat/completions").removesuffix("/v1")
        self.base_url = (
            spec.location.rstrip("/").removesuffix("/chat/completions")
            if urlsplit(self.root).path
            else f"{self.root}/v1"
        )
        self._is_openai = urlsplit(spec.location).hostname == "api.openai.com"
        self._sends_extras = not self._is_openai
        if spec.key_env and not self.key:
            raise InputError(f"the variable that key_env names for {spec.location} is not set; export the key in it")

    @property
    def key(self) -> str:
        """OpenAI's key goes to OpenAI alone, unless the user names it."""
        return os.environ.get(self.spec.key_env or ("OPENAI_API_KEY" if self._is_openai else ""), "").strip()

    def client_options(self) -> dict[str, Any]:
        # Empty strings stop the client from taking these from the environment.
        account = {} if self._is_openai else {"organization": "", "project": ""}
        limits = {"timeout": self.spec.timeout, "max_retries": self.spec.retries}
        return {"base_url": self.base_url, "api_key": self.key or "none", **account, **limits}

    @cached_property
    def _client(self) -> openai.OpenAI:
        return openai.OpenAI(**self.client_options())

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_client"}

    @cached_property
    def _listing(self) -> list[dict[str, Any]]:
        try:
            return [model for model in self._client.get("/models", cast_to=object)["data"] if "id" in model]  # type: ignore[index]
        except self.FAULTS as error:
            if self.spec.model:
                return []
            raise ModelError(
                f"cannot list the models at {self.name} ({self.describe(error)}); check it, or add ,model=NAME"
            ) from None

    @cached_property
    def model(self) -> str:
        if not self.spec.model and len(self._listing) != 1:
            names = ", ".join(str(model["id"]) for model in self._listing[:8])
            raise ModelError(f"{self.name} serves {len(self._listing)} models ({names}); add ,model=NAME")
        return self.spec.model or self._listing[0]["id"]

    @cached_property
    def fingerprint(self) -> str:
        """A server does not show its weights, so this is whatever it says about them."""
        return digest(self.base_url, self.model, self._listed.get("root"), self._listed.get("meta"))

    @property
    def _listed(self) -> dict[str, Any]:
        return next((model for model in self._listing if model["id"] == self.model), {})

    def describe(self, error: Exception) -> str:
        """Servers quote a bad key back, whole or in part, so that text is never kept."""
        if isinstance(error, openai.AuthenticationError | openai.PermissionDeniedError):
            return f"status {error.status_code}: the key was refused; name its variable with ,key_env=VAR"
        is_ours = isinstance(error, RequestFailed | openai.OpenAIError)
        text = " ".join(str(error).split()) if is_ours else f"an unexpected reply ({type(error).__name__})"
        return (text.replace(self.key, "[key]") if self.key else text)[:300]

    def _each(self, ask: Callable[[Item], Result], items: Sequence[Item]) -> list[Result | Failure]:
        """Each worker takes a run of neighbours in sorted order, so a prefix is cached before its next use."""
        _ = self.model, self._client
        order = sorted(range(len(items)), key=lambda index: str(items[index]))
        length = max(1, min(8, len(items) // self.spec.concurrency))
        results: dict[int, Result | Failure] = {}
        stopped = threading.Event()

        def work(run: list[int]) -> None:
            for index in run:
                if stopped.is_set():
                    return
                try:
                    results[index] = ask(items[index])
                except self.FAULTS as error:
                    cause = self.describe(error)
                    results[index] = Failure(
                        "too_long" if _TOO_LONG.search(cause) else "error", f"{self.name}: {cause}"
                    )

        with ThreadPoolExecutor(self.spec.concurrency) as pool:
            try:
                list(pool.map(work, [order[start : start + length] for start in range(0, len(order), length)]))
            finally:
                stopped.set()
        return [results[index] for index in range(len(items))]

    def _post(self, path: str, body: dict[str, Any]) -> Any:
        self.usage.calls += 1
        return self._client.post(path, body=body, cast_to=object)

    def _chat(self, body: dict[str, Any], extras: dict[str, Any]) -> dict[str, Any]:
        extras = extras if self._sends_extras else {}
        try:
            return self._post("/chat/completions", body | extras)
        except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
            if not any(name in str(error) for name in extras) or not _REFUSED.search(str(error)):
                raise
            self._sends_extras = False
            return self._post("/chat/completions", body)

    def _complete(
        self, chat: Chat, decoding: Decoding, seed: int, logprobs: dict[str, Any] | None = None
    ) -> tuple[Completion, Any]:
        """The reply, and its tokens' likeliest alternatives if they were asked for."""
        body = {
            "model": self.model,
            "messages": chat,
            "temperature": decoding.temperature,
            "top_p": decoding.top_p,
            "max_completion_tokens" if self._is_openai else "max_tokens": decoding.max_tokens,
            "seed": seed,
            "frequency_penalty": 0,
            "presence_penalty": 0,
        } | ({"logprobs": True, **logprobs} if logprobs else {})
        start = time.monotonic()
        response = self._chat(body, _NEUTRAL | _NO_THINKING)
        choice, usage = response["choices"][0], response.get("usage") or {}
        content, calls, reason = (
            choice["message"].get("content"),
            choice["message"].get("tool_calls"),
            choice.get("finish_reason"),
        )
        if content is None and not (logprobs or calls or reason == "length"):
            raise RequestFailed("the reply has no content; a reasoning parser may have taken it")
        to_json([content, calls])  # Half of a surrogate pair fails here, rather than when the output is written.
        read, written = usage.get("prompt_tokens"), usage.get("completion_tokens")
        self.usage.tokens += (read or 0) + (written or 0)
        self.check_whole(chat, read)
        reply = Completion(
            content_text(content), reason, read, written, round(time.monotonic() - start, 4), calls or None
        )
        return reply, (choice.get("logprobs") or {}).get("content")

    @staticmethod
    def check_whole(chat: Chat, tokens_read: int | None) -> None:
        """No tokenizer makes much less than a token of each word, so a far smaller count shows a silent cut."""
        words = sum(len(re.findall(r"\w+", content_text(message.get("content")))) for message in chat)
        if tokens_read and tokens_read < 0.8 * words - 200:
            raise RequestFailed(f"the prompt was too long and was cut: {tokens_read:,} tokens read of {words:,} words")

    def generate(
        self,
        chats: Sequence[Chat],
        decoding: Decoding,
        seeds: Sequence[int],
        fields: Sequence[dict[str, Any]] | None = None,
    ) -> list[Completion | Failure]:
        """One request a sample, since many servers refuse `n`."""
        requests = list(zip(chats, seeds, strict=True))
        return self._each(lambda request: self._complete(request[0], decoding, request[1])[0], requests)

    def log_odds(self, chats: Sequence[Chat]) -> list[LogOdds | Failure]:
        def verdict(chat: Chat, route: dict[str, Any]) -> LogOdds:
            _, tokens = self._complete(chat, Decoding(max_tokens=1), 0, {"top_logprobs": TOP_LOGPROBS} | route)
            if not tokens:
                raise RequestFailed("the reply has no log-probabilities; a reasoning parser may have taken the token")
            return read_labels(tokens[0]["top_logprobs"])

        def ask(chat: Chat) -> LogOdds:
            chat = [{**message, "content": defused(message["content"])} for message in chat]
            odds = verdict(chat, {})
            with suppress(*self.FAULTS):  # A release without the route may ignore it or refuse it. The bound stands.
                if odds.bounded and self._exact_route and not (exact := verdict(chat, self._exact_route)).bounded:
                    return exact
            return odds

        return self._each(ask, chats)

    @cached_property
    def _exact_route(self) -> dict[str, Any]:
        """How to ask this server for a label that lies below its usual list."""
        if (server := self._listed.get("owned_by")) == "vllm":
            asked = [
                {"model": self.model, "prompt": label, "add_special_tokens": False} for label in chain(*LABEL_SPELLINGS)
            ]
            return {
                "logprob_token_ids": sorted({self._post(f"{self.root}/tokenize", body)["tokens"][-1] for body in asked})
            }
        return {"top_logprobs": 2000} if server in ("llamacpp", "sglang") else {}

    def loss(self, exchanges: Sequence[Exchange]) -> list[float | Failure]:
        """Needs a server that echoes a prompt's log-probabilities. The prompt goes without a chat template."""

        def ask(exchange: Exchange) -> float:
            prompt = defused("".join(f"{content_text(message.get('content'))}\n\n" for message in exchange[0]))
            reply = defused(exchange[1] or "\n")
            body = {
                "model": self.model,
                "prompt": prompt + reply,
                "echo": True,
                "logprobs": 1,
                "max_tokens": 0,
                "temperature": 0,
            }
            echoed = self._post("/completions", body)["choices"][0].get("logprobs") or {}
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
