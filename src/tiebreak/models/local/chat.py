"""Turns conversations into token ids. Text in a message never becomes a control token."""

import re
from collections.abc import Sequence
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
from jinja2 import TemplateError

from tiebreak.answers.structured import parse_json
from tiebreak.engine.tree import Tokens
from tiebreak.errors import first_line
from tiebreak.models.local.tokenising import BatchTokenizer
from tiebreak.models.protocol import LABEL_SPELLINGS, Chat, Failure, NoLogOdds, Thinking
from tiebreak.records.record import content_text

PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}{% for message in messages %}{{ message.content }}\n\n{% endfor %}"
    "{% if add_generation_prompt %}Answer:{% endif %}"
)
"""For a base model, which has no template of its own."""
FINAL_CHANNEL = "<|channel|>final<|message|>"
"""gpt-oss has no switch for thinking. It answers at once if its reply is begun with this."""
_TODAY = re.compile(r"""strftime_now\((["'])(.*?)\1\)""")
_MARKERS = "[\U000f0000-\U0010ffff]"
"""transformers marks control tokens with private-use characters, and drops those from text."""


class ChatEncoder:
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer, self.template = tokenizer, _template(tokenizer)
        self.tool_template = _template(tokenizer, tools=[{}])
        self._tokenise = BatchTokenizer(tokenizer)
        added = (re.escape(token) for token in tokenizer.get_added_vocab() if not token.isspace())
        self._control = re.compile("|".join([_MARKERS, *added]))

    @property
    def can_think(self) -> bool:
        return bool(re.search(r"(?i)think|<\|channel\|>", self.template))

    def prompts(
        self, chats: Sequence[Chat], thinking: Thinking = "off", tools: Any = None, *, choose_channel: bool = True
    ) -> list[Tokens | Failure]:
        """Each conversation, up to where the reply begins."""
        template = self._answering if thinking == "off" and choose_channel else self.template
        options = {"chat_template": self.tool_template, "tools": tools} if tools else {"chat_template": template}
        return self._encode(chats, add_generation_prompt=True, **options, **_switches(thinking))

    def transcripts(self, chats: Sequence[Chat]) -> list[Tokens | Failure]:
        """Each conversation whole, with the template's own defaults."""
        return self._encode(chats, chat_template=self.template)

    def text(self, text: str) -> Tokens:
        return np.array(
            self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True), dtype=np.int64
        )

    @cached_property
    def label_ids(self) -> list[tuple[int, int]]:
        """The ids of A and B as they are spelt straight after a prompt, for each spelling that is one token."""
        options = {"chat_template": self._answering, "add_generation_prompt": True, **_switches("off")}
        prompt = self.tokenizer.apply_chat_template([{"role": "user", "content": "?"}], tokenize=False, **options)
        before = self.tokenizer.encode(prompt, add_special_tokens=False)
        pairs = []
        for spelling in LABEL_SPELLINGS:
            a, b = (self.tokenizer.encode(prompt + label, add_special_tokens=False) for label in spelling)
            if a[:-1] == b[:-1] == before and a[-1] != b[-1]:
                pairs.append((a[-1], b[-1]))
        if not pairs:
            raise NoLogOdds("the letters A and B are not single tokens after this model's prompt, so it cannot judge")
        return pairs

    @property
    def _answering(self) -> str:
        has_channels = "<|channel|>" in self.template and "<|message|>" in self.template
        return f"{self.template.rstrip()}{{{{- '{FINAL_CHANNEL}' }}}}" if has_channels else self.template

    def _encode(self, chats: Sequence[Chat], **options: Any) -> list[Tokens | Failure]:
        """Guarding control tokens takes a prompt at a time, so it is kept for the prompts that may spell one."""
        results: list[Tokens | Failure | str] = []
        for chat in chats:
            try:
                messages = [_for_template(message) for message in chat]
                if "tools" not in options and all(map(self._is_plain, messages)):
                    text = self.tokenizer.apply_chat_template(messages, tokenize=False, **options)
                    results.append(text.encode().decode())  # Half a surrogate pair fails here, and alone.
                else:
                    guarded = {"sanitize_control_tokens": True, "return_dict": False}
                    ids = self.tokenizer.apply_chat_template(messages, **guarded, **options)
                    results.append(np.array(ids, dtype=np.int64))
            except (TemplateError, ValueError, TypeError) as error:
                results.append(Failure("error", f"the model's chat template refused the prompt: {first_line(error)}"))
        tokens = iter(self._tokenise([text for text in results if isinstance(text, str)]))
        return [next(tokens) if isinstance(result, str) else result for result in results]

    def _is_plain(self, message: dict[str, Any]) -> bool:
        return all(isinstance(value, str) and not self._control.search(value) for value in message.values())


def _template(tokenizer: Any, tools: Any = None) -> str:
    template = tokenizer.get_chat_template(tools=tools) if tokenizer.chat_template else PLAIN_TEMPLATE
    # Some templates print today's date, which would make scores and replies drift from day to day.
    return _TODAY.sub(lambda call: repr(date(2025, 1, 1).strftime(call[2])), template)


def _switches(thinking: Thinking) -> dict[str, Any]:
    """Templates name the switch differently, and ignore the names that they do not use."""
    if thinking == "auto":
        return {}
    effort = {} if thinking in ("on", "off") else {"reasoning_effort": thinking}
    return {"enable_thinking": thinking != "off", "thinking": thinking != "off", **effort}


def _for_template(message: dict[str, Any]) -> dict[str, Any]:
    """From OpenAI's shape. Templates skip a role that they do not know, and take a call's arguments as a mapping."""
    content = message.get("content")
    if isinstance(content, list) and any(isinstance(part, dict) and "text" not in part for part in content):
        raise ValueError("a model in this process reads only text, and a message holds an image or a file")
    role = "system" if message.get("role") == "developer" else message.get("role")
    calls = {"tool_calls": [_with_mapping(call) for call in message["tool_calls"]]} if message.get("tool_calls") else {}
    return {**message, "role": role, "content": content_text(content), **calls}


def _with_mapping(call: Any) -> Any:
    function = call.get("function") if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("arguments"), str):
        return call
    arguments = parse_json(function["arguments"] or "{}")
    return {**call, "function": {**function, "arguments": arguments}} if isinstance(arguments, dict) else call
