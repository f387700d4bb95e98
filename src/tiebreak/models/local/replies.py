"""Turns generated tokens into a reply: its reasoning, its text and its tool calls."""

import json
import re
from typing import Any, NamedTuple

from tiebreak.answers.parts import split_reply
from tiebreak.answers.structured import Call, find_calls
from tiebreak.engine.tree import Tokens
from tiebreak.records.digest import digest
from tiebreak.records.openai import tool_call

_OPEN_THINKING = re.compile(r"(?:<(?:seed:)?think>|\[THINK\]|<\|channel>thought)\s*\Z")
_CALL_START = re.compile(
    r"\A\s*[{\[]|\[TOOL_CALLS\]|<[|｜]?(?:tool.call|function|python_tag|start\|>|channel\|>commentary)| to=functions\."
)
_CHANNEL = re.compile(r"<\|channel\|>\w+<\|message\|>")


class Reply(NamedTuple):
    text: str
    reasoning: str | None
    tool_calls: list[dict[str, Any]] | None


def opened_thinking(tokenizer: Any, prompt: Tokens) -> str:
    """The tag with which the template began the reply's thinking, if it did."""
    opening = _OPEN_THINKING.search(tokenizer.decode(prompt[-16:]))
    return opening[0] if opening else ""


def read_reply(tokenizer: Any, prompt: Tokens, tokens: list[int], tools: Any) -> Reply:
    """Special tokens may be what marks the parts, so they are dropped last."""
    whole = opened_thinking(tokenizer, prompt) + tokenizer.decode(tokens, clean_up_tokenization_spaces=False)
    parts = split_reply(whole)
    text = whole[parts.start :].lstrip("\n") if parts.start else whole
    start = _CALL_START.search(text) if tools else None
    calls = find_calls(text[start.start() :], tools=tools) if start else ()
    if start and calls:
        text = text[: start.start()].rstrip()
    added = tokenizer.added_tokens_decoder
    marks = [added[token].content for token in set(tokens) if token in added and added[token].special]

    def plain(part: str) -> str:
        part = _CHANNEL.sub("", part) if "<|channel|>" in marks else part
        for mark in marks:
            part = part.replace(mark, "")
        return part

    described = [_as_openai(call, digest(prompt.tolist(), tokens, place)) for place, call in enumerate(calls)]
    return Reply(plain(text), plain(parts.reasoning).strip() or None, described or None)


def _as_openai(call: Call, key: str) -> dict[str, Any]:
    """Mistral's templates take only ids of nine letters and digits."""
    arguments = call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments, ensure_ascii=False)
    return tool_call(key[:9], call.name, arguments)
