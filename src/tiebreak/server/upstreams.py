"""One call to one lineage, giving a chat completion."""

import random
from collections.abc import Awaitable, Callable
from typing import Any

import openai

from tiebreak.errors import InputError
from tiebreak.models.protocol import Chat, Completion, Decoding, Failure, Model
from tiebreak.models.remote.endpoint import Endpoint
from tiebreak.models.remote.ollama import Ollama
from tiebreak.records.record import content_text
from tiebreak.server.batching import Batcher

Body = dict[str, Any]
# Only these reach a lineage. Others, such as api_base, can make a gateway call an address of the client's choosing.
FORWARDED = """messages tools tool_choice parallel_tool_calls response_format temperature top_p max_tokens
max_completion_tokens stop seed frequency_penalty presence_penalty logit_bias logprobs
top_logprobs reasoning_effort verbosity user prediction top_k min_p repetition_penalty
chat_template_kwargs""".split()


class UpstreamError(Exception):
    def __init__(self, message: str, *, refused: bool = False) -> None:
        super().__init__(message)
        self.refused = refused
        """The lineage is well, and found fault with the request."""


def caller(model: Model) -> Callable[[Body], Awaitable[Body]]:
    return _Remote(model) if isinstance(model, Endpoint) else _Local(model)


class _Remote:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint, self._model = endpoint, endpoint.model
        # The other lineages are the retry: waiting out a back-off for a dead one would slow every request.
        retries = endpoint.spec.retries if "retries" in endpoint.spec.model_fields_set else 0
        self._client = openai.AsyncOpenAI(**endpoint.client_options()).with_options(max_retries=retries)

    async def __call__(self, body: Body) -> Body:
        endpoint = self._endpoint
        completion: Any
        try:
            if isinstance(endpoint, Ollama):
                native = await self._client.post(endpoint.chat_url, body=endpoint.to_native(body), cast_to=object)
                completion = endpoint.from_native(native)
            else:
                completion = await self._client.post(
                    "/chat/completions", body=body | {"model": self._model}, cast_to=object
                )
            if not isinstance(completion["choices"][0]["message"], dict):
                raise TypeError
            endpoint.check_whole(body["messages"], (completion.get("usage") or {}).get("prompt_tokens"))
        except endpoint.FAULTS as error:
            refused = isinstance(error, openai.BadRequestError | openai.UnprocessableEntityError)
            raise UpstreamError(endpoint.describe(error), refused=refused) from None
        return completion


class _Local:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._batcher: Batcher[tuple[Chat, Decoding, int], Completion | Failure] = Batcher(self._generate, 32)
        if model.is_local:
            model.generate([[{"role": "user", "content": "Hello"}]], Decoding(max_tokens=1), [0])

    def _generate(self, requests: list[tuple[Chat, Decoding, int]]) -> list[Completion | Failure]:
        replies: dict[int, Completion | Failure] = {}
        for decoding in {decoding for _, decoding, _ in requests}:
            alike = [place for place, request in enumerate(requests) if request[1] == decoding]
            chats, seeds = [requests[place][0] for place in alike], [requests[place][2] for place in alike]
            replies.update(zip(alike, self._model.generate(chats, decoding, seeds), strict=True))
        return [replies[place] for place in range(len(requests))]

    async def __call__(self, body: Body) -> Body:
        if unsupported := [
            name for name in ("tools", "response_format", "stop", "logprobs", "logit_bias") if body.get(name)
        ]:
            raise UpstreamError(
                f"a model inside this server cannot take {unsupported[0]}; serve it as an endpoint", refused=True
            )
        try:
            limit = body.get("max_completion_tokens") or body.get("max_tokens") or Decoding.max_tokens
            decoding = Decoding(float(body.get("temperature", 0)), float(body.get("top_p", 1)), int(limit))
            seed = abs(int(body.get("seed", random.getrandbits(31))))
        except (InputError, TypeError, ValueError) as error:
            raise UpstreamError(str(error), refused=True) from None
        chat = [{**message, "content": content_text(message.get("content"))} for message in body["messages"]]
        reply = await self._batcher((chat, decoding, seed))
        if isinstance(reply, Failure):
            raise UpstreamError(reply.detail, refused=reply.reason == "too_long")
        usage = {"prompt_tokens": reply.prompt_tokens or 0, "completion_tokens": reply.completion_tokens or 0}
        choice = {"message": {"role": "assistant", "content": reply.text}, "finish_reason": reply.finish_reason}
        return {"choices": [choice], "usage": usage}
