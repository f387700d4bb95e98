"""A reward model's raw score from vLLM or SGLang. Both squash it on their usual routes, so those are not used."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import openai

from tiebreak.models.protocol import Chat
from tiebreak.models.remote.errors import RequestFailed
from tiebreak.models.remote.logprobs import defused
from tiebreak.models.remote.replies import check_whole
from tiebreak.models.spec import EndpointSpec
from tiebreak.records.openai import Body
from tiebreak.records.record import calls_text, content_text


def scored_chat(chat: Chat, reply: str) -> Chat:
    turns = [(turn["role"], content_text(turn.get("content")) + calls_text(turn.get("tool_calls"))) for turn in chat]
    return [{"role": role, "content": defused(text)} for role, text in (*turns, ("assistant", reply))]


@dataclass
class _Scorer:
    """Called with a conversation, it gives the score and the tokens read."""

    post: Callable[[str, Body], Awaitable[Any]]
    root: str
    model: str
    spec: EndpointSpec

    def _score(self, logits: list[float]) -> float:
        """The logit, or with several classes the log-odds of one against the rest."""
        label = 0 if len(logits) == 1 else self.spec.label
        if label is None or label >= len(logits):
            raise RequestFailed(
                f"the model gives {len(logits)} numbers for a text; if they are classes, give the good one's place, "
                "from 0, as ,label=N"
            )
        score = float(logits[label])
        if others := [*logits[:label], *logits[label + 1 :]]:
            most = max(others)
            score -= most + math.log(sum(math.exp(logit - most) for logit in others))
        if not math.isfinite(score):
            raise RequestFailed("the model gave a score that is not a number")
        return score


@dataclass
class VllmReward(_Scorer):
    async def __call__(self, chat: Chat) -> tuple[float, int]:
        body = {"model": self.model, "messages": chat, "add_generation_prompt": False, "use_activation": False}
        try:
            reply = await self.post(f"{self.root}/classify", body | self.spec.set)
            values = reply["data"][0]["probs"]
        except openai.APIStatusError as error:
            if error.status_code not in (404, 501):
                raise
            # A model with a value head, such as Qwen's, is served here instead, with a value for each token.
            reply = await self.post(f"{self.root}/pooling", body | self.spec.set)
            values = reply["data"][0]["data"]
            values = values[-1] if isinstance(values[-1], list) else values
        tokens = (reply.get("usage") or {}).get("prompt_tokens") or 0
        check_whole(chat, tokens)
        return self._score(values), tokens


@dataclass
class SglangReward(_Scorer):
    """The server renders the chat template and is sent those very tokens, so no second BOS can be added."""

    is_checked: bool = False

    async def _tokens(self, chat: Chat, *, opens_a_turn: bool) -> list[int]:
        body = {"model": self.model, "messages": chat, "add_generation_prompt": opens_a_turn}
        return (await self.post(f"{self.root}/tokenize", body))["tokens"]

    async def __call__(self, chat: Chat) -> tuple[float, int]:
        tokens = await self._tokens(chat, opens_a_turn=False)
        if not self.is_checked and tokens == await self._tokens(chat, opens_a_turn=True):
            raise RequestFailed("this server cannot render a finished conversation; use SGLang 1.0 or later")
        self.is_checked = True
        (reply,) = await self.post(f"{self.root}/classify", {"input_ids": [tokens], **self.spec.set})
        if (read := (reply.get("meta_info") or {}).get("prompt_tokens", len(tokens))) < len(tokens):
            cause = f"the text was too long and was cut: {read:,} tokens read of {len(tokens):,}"
            raise RequestFailed(cause, code="context_length_exceeded")
        return self._score(reply["embedding"]), len(tokens)
