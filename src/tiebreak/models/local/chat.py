"""Turns conversations into token ids. Text in a message never becomes a control token."""

import re
from collections.abc import Sequence
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
from jinja2 import TemplateError

from tiebreak.engine.tree import Tokens
from tiebreak.errors import ModelError, first_line
from tiebreak.models.protocol import LABEL_SPELLINGS, Chat, Failure

PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}{% for message in messages %}{{ message.content }}\n\n{% endfor %}"
    "{% if add_generation_prompt %}Answer:{% endif %}"
)
"""For a base model, which has no template of its own."""
_TODAY = re.compile(r"""strftime_now\((["'])(.*?)\1\)""")


class ChatEncoder:
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        template = tokenizer.get_chat_template() if tokenizer.chat_template else PLAIN_TEMPLATE
        # Some templates print today's date, which would make scores and replies drift from day to day.
        template = _TODAY.sub(lambda call: repr(date(2025, 1, 1).strftime(call[2])), template)
        self._options = {"chat_template": template, "add_generation_prompt": True, "enable_thinking": False}

    def prompts(self, chats: Sequence[Chat]) -> list[Tokens | Failure]:
        if not chats:
            return []
        try:
            rows = self.tokenizer.apply_chat_template(
                list(chats), sanitize_control_tokens=True, return_dict=False, **self._options
            )
        except (TemplateError, ValueError, TypeError) as error:
            if len(chats) == 1:
                return [Failure("error", f"the model's chat template refused the prompt: {first_line(error)}")]
            return [self.prompts([chat])[0] for chat in chats]
        return [np.array(row, dtype=np.int64) for row in rows]

    def text(self, text: str) -> Tokens:
        return np.array(
            self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True), dtype=np.int64
        )

    @cached_property
    def label_ids(self) -> list[tuple[int, int]]:
        """The ids of A and B as they are spelt straight after a prompt, for each spelling that is one token."""
        prompt = self.tokenizer.apply_chat_template([{"role": "user", "content": "?"}], tokenize=False, **self._options)
        before = self.tokenizer.encode(prompt, add_special_tokens=False)
        pairs = []
        for spelling in LABEL_SPELLINGS:
            a, b = (self.tokenizer.encode(prompt + label, add_special_tokens=False) for label in spelling)
            if a[:-1] == b[:-1] == before and a[-1] != b[-1]:
                pairs.append((a[-1], b[-1]))
        if not pairs:
            raise ModelError("the letters A and B are not single tokens after this model's prompt, so it cannot judge")
        return pairs
