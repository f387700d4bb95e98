"""Ollama's native route, the only one that can be told not to cut a long prompt."""

import json
import uuid
from functools import cached_property
from typing import Any

from tiebreak.models.remote.endpoint import Endpoint
from tiebreak.models.remote.logprobs import RequestFailed
from tiebreak.records.digest import digest
from tiebreak.records.record import content_text

Body = dict[str, Any]
_SAME_NAMES = ("temperature", "top_p", "seed", "frequency_penalty", "presence_penalty", "min_p", "repeat_penalty")


class Ollama(Endpoint):
    @property
    def chat_url(self) -> str:
        return f"{self.root}/api/chat"

    @cached_property
    def fingerprint(self) -> str:
        try:
            tags: Any = self._client.get(f"{self.root}/api/tags", cast_to=object)
            weights = [tag["digest"] for tag in tags["models"] if tag["name"] in (self.model, f"{self.model}:latest")]
        except self.FAULTS:
            weights = []
        return digest(self.root, self.model, weights, self.spec.context)

    def _chat(self, body: Body, extras: Body) -> Body:
        return self.from_native(self._post(self.chat_url, self.to_native(body | extras)))

    def to_native(self, body: Body) -> Body:
        """From the body of an OpenAI chat request."""
        options = {name: body[name] for name in _SAME_NAMES if name in body} | {"num_ctx": self.spec.context}
        if limit := body.get("max_completion_tokens") or body.get("max_tokens"):
            options["num_predict"] = limit
        if "top_k" in body:
            options["top_k"] = max(0, body["top_k"])
        if stop := body.get("stop"):
            options["stop"] = [stop] if isinstance(stop, str) else stop
        native = {
            "model": self.model,
            "messages": [_message(message) for message in body["messages"]],
            "options": options,
        }
        native |= {name: body[name] for name in ("tools", "logprobs", "top_logprobs") if name in body}
        if "enable_thinking" in (switches := body.get("chat_template_kwargs", {})):
            native["think"] = switches["enable_thinking"]
        if (form := body.get("response_format", {})).get("type") in ("json_object", "json_schema"):
            native["format"] = form.get("json_schema", {}).get("schema") or "json"
        return native | {"stream": False, "truncate": False, "shift": False}

    def from_native(self, response: Any) -> Body:
        """To an OpenAI chat completion."""
        message = {"role": "assistant", "content": response["message"]["content"]}
        reason = response.get("done_reason")
        if calls := response["message"].get("tool_calls"):
            reason = "tool_calls" if reason == "stop" else reason
            message["tool_calls"] = [
                {
                    "id": call.get("id") or f"call_{uuid.uuid4().hex[:12]}",
                    "type": "function",
                    "function": {
                        "name": call["function"]["name"],
                        "arguments": json.dumps(call["function"]["arguments"]),
                    },
                }
                for call in calls
            ]
        logprobs = {"content": response["logprobs"]} if response.get("logprobs") else None
        usage = {"prompt_tokens": response.get("prompt_eval_count"), "completion_tokens": response.get("eval_count")}
        return {"choices": [{"message": message, "finish_reason": reason, "logprobs": logprobs}], "usage": usage}


def _message(message: Body) -> Body:
    content = message.get("content")
    if isinstance(content, list) and any(isinstance(part, dict) and "text" not in part for part in content):
        raise RequestFailed("only text is passed on to Ollama")
    native = {**message, "content": content_text(content)}
    if calls := message.get("tool_calls"):  # Ollama takes arguments as an object, not as JSON text.
        native["tool_calls"] = [
            {**call, "function": {**call["function"], "arguments": json.loads(call["function"]["arguments"] or "{}")}}
            for call in calls
        ]
    return native
