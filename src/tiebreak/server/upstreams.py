"""One call to one lineage, giving a chat completion."""

import random
from abc import ABC, abstractmethod
from dataclasses import replace

from tiebreak.errors import InputError
from tiebreak.models.protocol import Chat, Completion, Decoding, Failure, Fields, Model, has_media
from tiebreak.models.remote.base import Answer, Remote
from tiebreak.models.remote.dialect import SWITCHES
from tiebreak.models.remote.errors import RequestFailed
from tiebreak.records.openai import Body
from tiebreak.records.record import content_text
from tiebreak.server.asking import BINDING, Ask
from tiebreak.server.batching import runner

_DECODED = {"temperature", "top_p", "max_tokens", "seed", "logprobs"}


class Upstream(ABC):
    def __init__(self, model: Model) -> None:
        self.model = model

    @abstractmethod
    def _takes(self, names: set[str]) -> set[str]: ...

    @abstractmethod
    async def _answer(self, ask: Ask) -> Answer: ...

    async def __call__(self, ask: Ask) -> Answer:
        fields = dict(ask.fields)
        if fields.get("tool_choice") == "none" and not self._takes({"tool_choice"}):
            fields = {name: value for name, value in fields.items() if name not in ("tools", "tool_choice")}
        wanted = {*fields, *(["media"] if has_media(ask.chat) else [])}
        lacking = wanted - self._takes(wanted)
        if binding := sorted(lacking & {*BINDING, "media"}):
            what = "images or files" if binding[0] == "media" else binding[0]
            raise RequestFailed(f"this lineage cannot take {what}", 400, "unsupported_parameter")
        answer = await self._answer(replace(ask, fields={n: v for n, v in fields.items() if n not in lacking}))
        translated = SWITCHES if ask.thinking else ()
        return replace(answer, left_out=sorted(lacking.difference(translated).union(answer.left_out)))


def upstream(model: Model) -> Upstream:
    return _Remote(model) if isinstance(model, Remote) else _InProcess(model)


class _Remote(Upstream):
    model: Remote

    def __init__(self, model: Remote) -> None:
        super().__init__(model)
        # The other lineages are the retry: waiting out a back-off for a dead one would slow every request.
        if "retries" not in model.spec.model_fields_set:
            model.retries = 0

    def _takes(self, names: set[str]) -> set[str]:
        return self.model.takes(names)

    async def _answer(self, ask: Ask) -> Answer:
        return await self.model.chat(ask.chat, ask.fields, ask.thinking or "auto", neutral=ask.is_as_trained)


_Request = tuple[Chat, Decoding, int, Fields]


class _InProcess(Upstream):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._run = runner(self._generate, 32 if model.is_local else None)
        if model.is_local:
            model.generate([[{"role": "user", "content": "Hello"}]], Decoding(max_tokens=1), [0])

    def _takes(self, names: set[str]) -> set[str]:
        return self.model.takes(names) | (names & _DECODED)

    def _generate(self, requests: list[_Request]) -> list[Completion | Failure]:
        replies: dict[int, Completion | Failure] = {}
        for decoding in {request[1] for request in requests}:
            alike = [place for place, request in enumerate(requests) if request[1] == decoding]
            chats, _, seeds, fields = zip(*(requests[place] for place in alike), strict=True)
            replies.update(zip(alike, self.model.generate(chats, decoding, seeds, fields), strict=True))
        return [replies[place] for place in range(len(requests))]

    async def _answer(self, ask: Ask) -> Answer:
        try:
            decoding, seed = ask.decoding(), abs(int(ask.fields.get("seed", random.getrandbits(31))))
        except (InputError, TypeError, ValueError) as error:
            raise RequestFailed(str(error), 400) from None
        chat = ask.chat
        if not has_media(chat):
            chat = [{**message, "content": content_text(message.get("content"))} for message in chat]
        fields = {name: value for name, value in ask.fields.items() if name not in _DECODED}
        reply = await self._run((chat, decoding, seed, fields))
        if isinstance(reply, Failure):
            raise RequestFailed(reply.detail, code="context_length_exceeded" if reply.reason == "too_long" else None)
        # Only the values are known here, not the tokens that a client expects beside them.
        left_out = {*reply.left_out, *(["logprobs"] if ask.shows_logprobs else [])}
        return Answer(_as_chat_completion(reply), reply.sent or {}, sorted(left_out))


def _as_chat_completion(reply: Completion) -> Body:
    optional = {"tool_calls": reply.tool_calls, "reasoning": reply.reasoning}
    message = {"role": "assistant", "content": reply.text} | {name: value for name, value in optional.items() if value}
    tokens = [{"token": "", "logprob": value} for value in reply.logprobs or ()]
    choice = {"message": message, "finish_reason": reply.finish_reason}
    usage = {"prompt_tokens": reply.prompt_tokens, "completion_tokens": reply.completion_tokens}
    return {"choices": [choice | ({"logprobs": {"content": tokens}} if tokens else {})], "usage": usage}
