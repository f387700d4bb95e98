"""A client's chat request, as what each lineage is asked."""

from dataclasses import dataclass
from typing import Any, get_args

from tiebreak.errors import InputError
from tiebreak.models.protocol import Chat, Decoding, Fields, Thinking, with_system_role
from tiebreak.models.remote.dialect import OPTIONAL
from tiebreak.records.openai import Body
from tiebreak.server.errors import ApiError

BINDING = """tools tool_choice functions function_call response_format stop logit_bias modalities audio
web_search_options""".split()
"""A reply made without one of these would answer another request, so a lineage that cannot take it is left out."""
# Only these reach a lineage. Others, such as api_base, can make a gateway call an address of the client's choosing.
FORWARDED = {*BINDING, *OPTIONAL, "max_tokens"}
_ANSWERED_HERE = {"model", "messages", "n", "stream", "stream_options", "max_completion_tokens", "tiebreak"}
_SAME_AS_NONE = {"tool_choice": "auto", "response_format": {"type": "text"}, "modalities": ["text"], "logprobs": False}
_TEMPLATE_SWITCHES = ("enable_thinking", "thinking")


@dataclass(frozen=True)
class Ask:
    chat: Chat
    fields: Fields
    """The client's settings, over those of the selector's training data."""
    thinking: Thinking | None
    """None if neither the client nor the training data says."""
    is_as_trained: bool
    shows_logprobs: bool
    """The client asked for them. Otherwise they are asked for only on the selector's behalf."""
    ignored: list[str]
    """The client's fields that go to no lineage."""

    @classmethod
    def of(cls, request: Body, trained: Decoding | None) -> "Ask":
        if request.get("n") not in (None, 1):
            raise ApiError(400, "unsupported_n", "n must be 1: tiebreak gives one reply", "n")
        given = {
            name: value
            for name, value in request.items()
            if value not in (None, [], {}) and value != _SAME_AS_NONE.get(name)
        }
        fields = {name: value for name, value in given.items() if name in FORWARDED}
        if "max_completion_tokens" in given:  # Older servers ignore this name. One that wants it will say so.
            fields["max_tokens"] = given["max_completion_tokens"]
        if fields.get("tool_choice") == "none" and "tools" not in fields:
            del fields["tool_choice"]
        return cls(
            with_system_role(request["messages"]),
            (trained.fields() if trained else {}) | fields,
            _thinking(fields) or (trained.thinking if trained else None),
            trained is not None,
            "logprobs" in fields,
            sorted(given.keys() - FORWARDED - _ANSWERED_HERE),
        )

    def decoding(self) -> Decoding:
        """For a model in this process, which is greedy and does not think unless told."""
        try:
            limit = int(self.fields["max_tokens"]) if "max_tokens" in self.fields else None
            temperature, top_p = float(self.fields.get("temperature", 0)), float(self.fields.get("top_p", 1))
        except (TypeError, ValueError):
            raise InputError("temperature, top_p and max_tokens must be numbers") from None
        return Decoding(temperature, top_p, limit, 0, self.thinking or "off", "logprobs" in self.fields)


def _thinking(fields: Fields) -> Thinking | None:
    """Whichever service's spelling the client used, every lineage is told in its own."""

    def inside(name: str, key: str) -> Any:
        return fields[name].get(key) if isinstance(fields.get(name), dict) else None

    if effort := fields.get("reasoning_effort") or inside("reasoning", "effort"):
        level: Any = {"none": "off", "minimal": "low", "xhigh": "high", "max": "high"}.get(str(effort), effort)
        return level if level in get_args(Thinking) else "on"
    if kind := inside("thinking", "type"):
        return "off" if kind == "disabled" else "on"
    flags = [inside("reasoning", "enabled"), inside("reasoning", "max_tokens"), fields.get("think")]
    flags += (inside("chat_template_kwargs", name) for name in _TEMPLATE_SWITCHES)
    return next(("on" if flag else "off" for flag in flags if flag is not None), None)
