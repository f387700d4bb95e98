"""Ollama's native route, the only one that can be told not to cut a long prompt."""

import json
import uuid
from collections.abc import Collection
from functools import cached_property

from tiebreak.models.protocol import Chat, Fields, Thinking
from tiebreak.models.remote.endpoint import Endpoint
from tiebreak.models.remote.errors import RequestFailed
from tiebreak.records.digest import digest
from tiebreak.records.openai import Body, tool_call
from tiebreak.records.record import content_text

THINKING_WINDOW = 32768
_OPTIONS = ("temperature", "top_p", "seed", "frequency_penalty", "presence_penalty", "min_p", "repeat_penalty")
_SAME_NAMES = ("tools", "logprobs", "top_logprobs", "think")
_TRANSLATED = ("max_tokens", "top_k", "stop", "response_format", "repetition_penalty", "media")


class Ollama(Endpoint):
    @cached_property
    def fingerprint(self) -> str:
        names = (self.model, f"{self.model}:latest")
        try:
            weights = [tag["digest"] for tag in self.get(f"{self.root}/api/tags")["models"] if tag["name"] in names]
        except (RequestFailed, LookupError, TypeError):
            weights = []
        return digest(self.root, self.model, weights, self.spec.context, *self._options_that_change_replies())

    def takes(self, names: Collection[str]) -> set[str]:
        return {*_OPTIONS, *_SAME_NAMES, *_TRANSLATED}.intersection(names)

    def _neutral(self) -> Fields:
        return {"top_k": 0, "min_p": 0, "repeat_penalty": 1, "frequency_penalty": 0, "presence_penalty": 0}

    def _switches(self, thinking: Thinking) -> Fields:
        """A model without levels may refuse the effort, and is then just told to think."""
        effort = {"reasoning_effort": thinking} if thinking in ("low", "medium", "high") else {}
        return {} if thinking == "auto" else {"think": thinking != "off", **effort}

    async def _exact_route(self) -> Fields:
        return {}

    async def _send(self, chat: Chat, settings: Fields) -> Body:
        return _as_completion(await self.post(f"{self.root}/api/chat", self._request_for(chat, dict(settings))))

    def _request_for(self, chat: Chat, body: Fields) -> Body:
        options = {name: body.pop(name) for name in _OPTIONS if name in body} | {"num_ctx": self.spec.context}
        for name, native in (("max_tokens", "num_predict"), ("repetition_penalty", "repeat_penalty")):
            if name in body:
                options[native] = body.pop(name)
        if "top_k" in body:
            options["top_k"] = max(0, body.pop("top_k"))
        if stop := body.pop("stop", None):
            options["stop"] = [stop] if isinstance(stop, str) else stop
        if effort := body.pop("reasoning_effort", None):
            body["think"] = effort
        if (form := body.pop("response_format", {})).get("type") in ("json_object", "json_schema"):
            body["format"] = form.get("json_schema", {}).get("schema") or "json"
        if body.get("think") and "context" not in self.spec.model_fields_set:
            options["num_ctx"] = THINKING_WINDOW
        body["options"] = options | body.get("options", {})
        whole = {"stream": False, "truncate": False, "shift": False}
        return {"model": self.model, "messages": [_message(message) for message in chat], **body, **whole}


def _message(message: Body) -> Body:
    content = message.get("content")
    native = {**message, "content": content_text(content)}
    if isinstance(content, list) and (images := [_image(part) for part in content if "text" not in part]):
        native["images"] = images
    if thought := message.get("reasoning") or message.get("reasoning_content"):
        native["thinking"] = thought
    if calls := message.get("tool_calls"):  # Ollama takes arguments as an object, not as JSON text.
        native["tool_calls"] = [
            {**call, "function": {**call["function"], "arguments": json.loads(call["function"]["arguments"] or "{}")}}
            for call in calls
        ]
    return native


def _image(part: Body) -> str:
    """An address is never fetched from here: a client could aim it at anything that this machine can reach."""
    header, _, data = str((part.get("image_url") or {}).get("url")).partition(",")
    if not (header.startswith("data:") and header.endswith(";base64")):
        raise RequestFailed("Ollama takes only text, and images as base64 data URLs, in messages", 400)
    return data


def _as_completion(response: Body) -> Body:
    message = {"role": "assistant", "content": response["message"]["content"]}
    if thought := response["message"].get("thinking"):
        message["reasoning"] = thought
    reason = response.get("done_reason")
    if calls := response["message"].get("tool_calls"):
        reason = "tool_calls" if reason == "stop" else reason
        message["tool_calls"] = [
            tool_call(
                call.get("id") or f"call_{uuid.uuid4().hex[:12]}",
                call["function"]["name"],
                json.dumps(call["function"]["arguments"]),
            )
            for call in calls
        ]
    logprobs = {"content": response["logprobs"]} if response.get("logprobs") else None
    usage = {"prompt_tokens": response.get("prompt_eval_count"), "completion_tokens": response.get("eval_count")}
    return {"choices": [{"message": message, "finish_reason": reason, "logprobs": logprobs}], "usage": usage}
