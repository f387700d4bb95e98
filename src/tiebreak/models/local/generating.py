"""Replies from a model in this process."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from tiebreak.engine.engine import Engine
from tiebreak.engine.tree import Tokens
from tiebreak.models.local.chat import ChatEncoder
from tiebreak.models.local.replies import opened_thinking, read_reply
from tiebreak.models.local.sampling import Prompt, Sample, sample
from tiebreak.models.local.spec import Context
from tiebreak.models.protocol import Chat, Completion, Decoding, Failure


def generate(
    engine: Engine,
    encoder: ChatEncoder,
    context: Context,
    decoding: Decoding,
    requests: Sequence[tuple[Chat, int, Any]],
) -> list[Completion | Failure]:
    """Each request is a conversation, a seed and the tools on offer."""
    tokenizer, network, engine.rounding.exact = encoder.tokenizer, engine.network, None
    ends = np.ravel(network.generation_config.eos_token_id).tolist()
    stops = {token for token in (*ends, tokenizer.eos_token_id) if token is not None}

    def thinks(tokens: Tokens) -> bool:
        return bool(opened_thinking(tokenizer, tokens)) or (decoding.thinking != "off" and encoder.can_think)

    def with_room(tokens: Tokens | Failure, seed: int) -> Prompt | Failure:
        """A limit that the user set must fit whole. The default one shrinks to what the context leaves."""
        if isinstance(tokens := context.fitting(tokens, decoding.max_tokens or 1), Failure):
            return tokens
        return Prompt(tokens, seed, min(decoding.token_limit(thinks=thinks(tokens)), context.tokens - len(tokens)))

    prompts = [with_room(encoder.prompts([chat], decoding.thinking, tools)[0], seed) for chat, seed, tools in requests]
    asked, start = [prompt for prompt in prompts if isinstance(prompt, Prompt)], time.monotonic()
    samples = iter(sample(network, asked, decoding, stops, engine.budget.tokens))
    seconds = round((time.monotonic() - start) / max(1, len(asked)), 4)

    def complete(prompt: Tokens, new: Sample, tools: Any) -> Completion:
        engine.usage.calls += 1
        engine.usage.tokens += len(prompt) + len(new.tokens)
        stopped = new.tokens[-1] in stops
        length = len(new.tokens) - stopped
        reply = read_reply(tokenizer, prompt, new.tokens[:length], tools if stopped else None)
        is_honoured = decoding.thinking == "auto" or thinks(prompt) == (decoding.thinking != "off")
        return Completion(
            reply.text,
            "tool_calls" if reply.tool_calls else "stop" if stopped else "length",
            len(prompt),
            len(new.tokens),
            seconds,
            tool_calls=reply.tool_calls,
            reasoning=reply.reasoning,
            logprobs=new.logprobs[:length] if decoding.logprobs else None,
            left_out=() if is_honoured else ("thinking",),
        )

    return [
        prompt if isinstance(prompt, Failure) else complete(prompt.tokens, next(samples), tools)
        for prompt, (_, _, tools) in zip(prompts, requests, strict=True)
    ]
