"""Reads a chat completion."""

import re
from typing import Any

from pydantic_core import to_json

from tiebreak.models.protocol import Chat, Completion
from tiebreak.models.remote.errors import RequestFailed, from_body
from tiebreak.models.remote.logprobs import is_real
from tiebreak.records.openai import Body
from tiebreak.records.record import content_text

SMALLEST_WINDOW = 128
"""A count of prompt tokens below this is a gateway's placeholder, not a cut."""


def check_reply(reply: Body, chat: Chat) -> None:
    if isinstance(reply, dict) and reply.get("error"):  # Some gateways send an error with status 200.
        raise from_body(reply, None)
    if not isinstance(reply["choices"][0]["message"], dict):
        raise TypeError
    check_whole(chat, (reply.get("usage") or {}).get("prompt_tokens"))


def check_whole(chat: Chat, tokens_read: int | None) -> None:
    """No tokenizer makes much less than a token of each word, so a far smaller count shows a silent cut."""
    if not tokens_read or tokens_read < SMALLEST_WINDOW:
        return
    words = sum(len(re.findall(r"\w+", content_text(message.get("content")))) for message in chat)
    if tokens_read < 0.8 * words - 200:
        cause = f"the prompt was too long and was cut: {tokens_read:,} tokens read of {words:,} words"
        raise RequestFailed(cause, code="context_length_exceeded")


def reasoning_of(message: Body) -> str | None:
    """Services give it in one of three fields, or as parts of the content."""
    for name in ("reasoning_content", "reasoning"):
        if isinstance(text := message.get(name), str) and text.strip():
            return text
    texts = [part.get("text") or part.get("summary") for part in _parts(message.get("reasoning_details"))]
    texts += [content_text(part.get("thinking")) for part in _parts(message.get("content"))]
    return "\n".join(text for text in texts if isinstance(text, str) and text) or None


def has_thought(reply: Body) -> bool:
    details = (reply.get("usage") or {}).get("completion_tokens_details") or {}
    return bool(details.get("reasoning_tokens") or reasoning_of(reply["choices"][0]["message"]))


def tokens_of(reply: Body) -> list[Body]:
    return (reply["choices"][0].get("logprobs") or {}).get("content") or []


def completion_of(reply: Body, seconds: float) -> Completion:
    choice, usage = reply["choices"][0], reply.get("usage") or {}
    message, reason = choice["message"], choice.get("finish_reason")
    content, calls, reasoning = message.get("content"), message.get("tool_calls"), reasoning_of(message)
    if function := message.get("function_call"):
        calls = calls or [{"type": "function", "function": function}]
    if not content and (refusal := message.get("refusal")):
        content, reason = refusal, "content_filter"
    if content is None and not (calls or message.get("audio") or reason in ("length", "content_filter")):
        raise RequestFailed("the reply has no content; a reasoning parser may have taken it")
    to_json([content, calls, reasoning])  # Half of a surrogate pair fails here, rather than when the output is written.
    values = [token.get("logprob") for token in tokens_of(reply)]
    return Completion(
        content_text(content),
        reason,
        usage.get("prompt_tokens"),
        usage.get("completion_tokens"),
        round(seconds, 4),
        tool_calls=calls or None,
        reasoning=reasoning,
        logprobs=[round(value, 4) for value in values] if values and all(map(is_real, values)) else None,  # type: ignore[arg-type]
    )


def _parts(value: Any) -> list[Body]:
    return [part for part in value if isinstance(part, dict)] if isinstance(value, list) else []
