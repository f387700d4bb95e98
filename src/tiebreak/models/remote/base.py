"""What every model behind HTTP shares: its settings, bounds on its requests, and the reading of its replies."""

import asyncio
import os
import re
import time
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Collection, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import openai

from tiebreak.errors import InputError, ModelError
from tiebreak.models.protocol import (
    Chat,
    Completion,
    Decoding,
    Failure,
    Fields,
    LogOdds,
    Model,
    NoLogOdds,
    Thinking,
)
from tiebreak.models.remote import loop
from tiebreak.models.remote.dialect import SWITCHES, Dialect, layered, mentions
from tiebreak.models.remote.errors import RequestFailed, as_failure
from tiebreak.models.remote.logprobs import NoLabels, defused, read_labels
from tiebreak.models.remote.replies import check_reply, completion_of, has_thought, tokens_of
from tiebreak.models.spec import RemoteSpec
from tiebreak.records.openai import Body

Item = TypeVar("Item")
Result = TypeVar("Result")
TOP_LOGPROBS = 20
FIRST_REQUESTS = 8
"""A run stops if this many fail alike before any is answered."""
FAULTS = (openai.OpenAIError, RequestFailed, LookupError, TypeError, ValueError, AttributeError)
"""A failed request, or a reply of the wrong shape."""
_RESPONSES_ONLY = re.compile(r"v1/responses|Responses API", re.I)


@dataclass(frozen=True)
class Answer:
    reply: Body
    """As OpenAI's chat completion."""
    sent: Fields
    left_out: list[str]


class Remote(Model):
    is_remote = True

    def __init__(self, name: str, spec: RemoteSpec, pinned: str) -> None:
        super().__init__(name)
        self.spec, self.pinned = spec, pinned
        self.retries = spec.retries
        self.has_answered = False
        self._uses_responses = spec.api == "responses"
        self._dialect, self._gives_odds = Dialect(), False
        self._first_failures: list[RequestFailed] = []
        self._revision: str | None = None
        self._slots: asyncio.Semaphore | None = None
        self._clients: dict[asyncio.AbstractEventLoop, Any] = {}
        for variable in (spec.key_env, *spec.header_env.values()):
            if variable and not os.environ.get(variable, "").strip():
                option = "key_env" if variable == spec.key_env else "header_env"
                raise InputError(f"the variable that {option} names for {name} is not set; export the key in it")

    @abstractmethod
    def _connect(self) -> Any:
        """A new client."""

    @abstractmethod
    async def _send(self, chat: Chat, settings: Fields) -> Body:
        """One request, with settings and reply named as in OpenAI's chat API."""

    @abstractmethod
    def _switches(self, thinking: Thinking) -> Fields: ...

    def _neutral(self) -> Fields:
        """What keeps the server's own sampling defaults from applying."""
        return {}

    async def _exact_route(self) -> Fields:
        """How to ask for a label that lies below the usual list."""
        return {}

    @property
    @abstractmethod
    def key(self) -> str: ...

    @property
    def client(self) -> Any:
        """A client's connections belong to one event loop."""
        running = asyncio.get_running_loop()
        if running not in self._clients:
            self._clients[running] = self._connect()
        return self._clients[running]

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_clients": {}, "_slots": None, "_first_failures": []}

    @property
    def revision(self) -> str | None:
        return self._revision

    def takes(self, names: Collection[str]) -> set[str]:
        return set(names)

    def _options_that_change_replies(self) -> list[Fields]:
        options = self.spec.model_dump(include={"thinking", "set", "omit", "label"}, exclude_defaults=True)
        return [options] if options else []

    def _headers(self, *, is_openai: bool) -> dict[str, str | None]:
        """None leaves a header out. The openai client would send its account's headers to every server."""
        ambient = [line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")]
        withheld = [] if is_openai else [*filter(None, ambient), "OpenAI-Organization", "OpenAI-Project"]
        key = f"Bearer {self.key or 'none'}"
        headers: dict[str, str | None] = {name: key if name.lower() == "authorization" else None for name in withheld}
        headers |= {name: value or None for name, value in self.spec.header.items()}
        return headers | {name: os.environ[variable].strip() for name, variable in self.spec.header_env.items()}

    def failure(self, error: Exception) -> RequestFailed:
        return as_failure(error, [self.key, *(os.environ.get(name, "") for name in self.spec.header_env.values())])

    async def bounded(self, request: Awaitable[Result], seconds: float | None = None) -> Result:
        """`timeout` covers it all: connecting, retries, and a body that only trickles."""
        seconds = seconds or self.spec.timeout
        try:
            async with asyncio.timeout(seconds):
                return await request
        except TimeoutError:
            raise RequestFailed(f"no reply in {seconds:g} s", code="timeout") from None
        except FAULTS as error:
            raise self.failure(error) from None

    async def chat(
        self, chat: Chat, asked: Fields, thinking: Thinking, *, neutral: bool = True, needed: Collection[str] = ()
    ) -> Answer:
        """One chat completion. The model's own options come before what is asked."""
        thinking = self.spec.thinking or thinking
        ours = (self._neutral() if neutral else {}) | self._switches(thinking)
        theirs = {name: value for name, value in asked.items() if not (self.spec.thinking and name in SWITCHES)}
        wanted = layered(ours, theirs, self.spec.set, omit=self.spec.omit)
        self.usage.calls += 1
        reply, sent = await self.bounded(
            self._dialect.send(
                self._post, chat, wanted, ours=ours.keys() - theirs.keys(), needed=[*needed, *self.spec.set]
            )
        )
        usage = reply.get("usage") or {}
        self.usage.tokens += (usage.get("prompt_tokens") or 0) + (usage.get("completion_tokens") or 0)
        self._revision = reply.get("model") or self._revision
        return Answer(reply, sent, _left_out(asked, thinking, sent, reply))

    async def _post(self, chat: Chat, settings: Fields) -> Body:
        used_responses = self._uses_responses
        try:
            reply = await self._send(chat, settings)
            check_reply(reply, chat)
        except FAULTS as error:
            failure = self.failure(error)
            may_switch = not used_responses and not self.spec.api and failure.status in (400, 404)
            if not (may_switch and _RESPONSES_ONLY.search(failure.message)):
                raise failure from None
            self._uses_responses = True
            return await self._post(chat, settings)
        return reply

    def _start(
        self, ask: Callable[[Item], Awaitable[Result]], items: Sequence[Item], results: dict[int, Result | Failure]
    ) -> Future[None]:
        """Each worker takes a run of neighbours in sorted order, so a prefix is cached before its next use."""
        _ = self.fingerprint  # Asks the server for its model's name, which cannot be waited for on the loop.
        order = sorted(range(len(items)), key=lambda index: str(items[index]))
        length = max(1, min(8, len(items) // self.spec.concurrency))
        runs = (order[start : start + length] for start in range(0, len(order), length))

        async def work() -> None:
            self._slots = self._slots or asyncio.Semaphore(self.spec.concurrency)  # Shared by overlapping calls.
            for run in runs:
                for index in run:
                    try:
                        async with self._slots:
                            results[index] = await ask(items[index])
                        self.has_answered = True
                    except FAULTS as error:
                        results[index] = self._counted(self.failure(error))

        async def work_together() -> None:
            workers = [asyncio.create_task(work()) for _ in range(min(len(items), self.spec.concurrency))]
            try:
                await asyncio.gather(*workers)
            finally:
                for worker in workers:
                    worker.cancel()

        return loop.start(work_together())

    def _counted(self, error: RequestFailed) -> Failure:
        remedy = "; name the key's variable with ,key_env=VAR" if error.status == 401 else ""
        if not self.has_answered and not error.is_too_long:
            self._first_failures.append(error)
            if sum(other.status == error.status for other in self._first_failures) >= FIRST_REQUESTS:
                self._first_failures = []
                raise ModelError(f"the first {FIRST_REQUESTS} requests failed at {self.name}: {error}{remedy}")
        return Failure("too_long" if error.is_too_long else "error", f"{self.name}: {error}{remedy}")

    def _each(self, ask: Callable[[Item], Awaitable[Result]], items: Sequence[Item]) -> list[Result | Failure]:
        results: dict[int, Result | Failure] = {}
        loop.wait_for(self._start(ask, items, results))
        return [results[index] for index in range(len(items))]

    def start_generating(
        self,
        chats: Sequence[Chat],
        decoding: Decoding,
        seeds: Sequence[int],
        fields: Sequence[Fields] | None,
        results: dict[int, Completion | Failure],
    ) -> Future[None]:
        """Puts each reply in `results` as it comes. One request a sample, since many servers refuse `n`."""

        async def ask(request: tuple[Chat, int, Fields]) -> Completion:
            chat, seed, own = request
            start = time.monotonic()
            answer = await self.chat(chat, decoding.fields() | {"seed": seed} | own, decoding.thinking)
            sent = {name: value for name, value in answer.sent.items() if name not in own and name != "seed"}
            return replace(completion_of(answer.reply, time.monotonic() - start), sent=sent, left_out=answer.left_out)

        return self._start(ask, list(zip(chats, seeds, fields or [{}] * len(chats), strict=True)), results)

    def generate(
        self, chats: Sequence[Chat], decoding: Decoding, seeds: Sequence[int], fields: Sequence[Fields] | None = None
    ) -> list[Completion | Failure]:
        results: dict[int, Completion | Failure] = {}
        loop.wait_for(self.start_generating(chats, decoding, seeds, fields, results))
        return [results[index] for index in range(len(chats))]

    def log_odds(self, chats: Sequence[Chat]) -> list[LogOdds | Failure]:
        if self.spec.thinking not in (None, "off"):
            raise NoLogOdds(f"{self.name} is set to think first, so it cannot judge by log-probabilities")
        without_labels: list[NoLabels] = []

        async def ask(chat: Chat) -> LogOdds | Failure:
            chat = [{**message, "content": defused(message["content"])} for message in chat]
            try:
                odds = await self._verdict(chat, {})
            except NoLabels as error:
                without_labels.append(error)
                return Failure("error", f"{self.name}: {error}")
            self._gives_odds = True
            with suppress(*FAULTS):  # A release without the route may ignore it or refuse it. The bound stands.
                if odds.bounded and (route := await self._exact_route()):
                    return odds if (exact := await self._verdict(chat, route)).bounded else exact
            return odds

        results = self._each(ask, chats)
        if without_labels and not self._gives_odds:
            raise NoLogOdds(f"{self.name} cannot judge by log-probabilities: {without_labels[0]}")
        return results

    async def _verdict(self, chat: Chat, route: Fields) -> LogOdds:
        probabilities = {"logprobs": True, "top_logprobs": TOP_LOGPROBS} | route
        try:
            asked = Decoding(max_tokens=1).fields() | {"seed": 0} | probabilities
            answer = await self.chat(chat, asked, "off", needed=probabilities)
        except RequestFailed as error:
            names = (*probabilities, "max_tokens", "max_completion_tokens", "max_output_tokens")
            is_refused = error.status in (400, 403, 422) and not error.is_too_long
            if is_refused and any(mentions(error, name) for name in names):
                raise NoLabels(error.message, error.status) from None
            raise
        if not (tokens := tokens_of(answer.reply)):
            raise NoLabels("the reply has no log-probabilities; a reasoning parser may have taken the token")
        return read_labels(tokens[0].get("top_logprobs") or [])


def _left_out(asked: Fields, thinking: Thinking, sent: Fields, reply: Body) -> list[str]:
    """What was not sent as asked, or what the reply shows to have been ignored."""
    given = {"max_tokens": sent.get("max_completion_tokens")} | sent
    merged = sent.keys() & {"chat_template_kwargs"}
    names = {name for name, value in asked.items() if given.get(name) != value} - merged
    if asked.get("logprobs") and not tokens_of(reply):
        names.add("logprobs")
    was_not_told = thinking not in ("off", "auto") and not sent.keys() & SWITCHES
    if thinking == "off" if has_thought(reply) else was_not_told:
        names.add("thinking")
    return sorted(names)
