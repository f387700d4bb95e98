"""A judge's one-letter verdicts: what to look up, and how to read it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from tiebreak.engine.tree import EXACT_ENDING, Request, Tokens
from tiebreak.models.protocol import Chat, Failure, LogOdds

if TYPE_CHECKING:
    from tiebreak.models.local.chat import ChatEncoder

REPLIES = ("3 + 4 - 2 = 5, so five.", "She has 9.", "Seven apples", "x = 12 / 4\nx = 3", "I cannot tell.", "\\boxed{5}")


def verdict_request(prompt: Tokens, labels: list[tuple[int, int]]) -> Request:
    return Request(prompt, np.array(labels, dtype=np.int64).reshape(1, -1), EXACT_ENDING)


def sample_verdicts(encoder: "ChatEncoder", question: str) -> list[Request]:
    """Both askings of a few answers, for the check at load."""
    texts = [
        f"Question: {question}\nAnswer: {reply}\nCorrect: {right}\nIncorrect: {wrong}"
        for reply in REPLIES
        for right, wrong in ("AB", "BA")
    ]
    prompts = encoder.prompts([[{"role": "user", "content": text}] for text in texts])
    return [verdict_request(prompt, encoder.label_ids) for prompt in prompts if not isinstance(prompt, Failure)]


def read_verdicts(chats: Sequence[Chat], results: Sequence[NDArray[np.float32] | Failure]) -> list[LogOdds | Failure]:
    """Reads the spelling of the letters that the model prefers.

    A question's two askings come one after the other. They get one spelling, since a liking for a letter cancels only
    within a spelling.
    """
    verdicts: list[LogOdds | Failure] = []
    for start in range(0, len(chats), 2):
        pair = results[start : start + 2]
        is_one_question = len({str(chat).replace("B", "A") for chat in chats[start : start + 2]}) == 1
        for askings in [pair] if is_one_question else [[asking] for asking in pair]:
            verdicts += _read(askings)
    return verdicts


def _read(askings: Sequence[NDArray[np.float32] | Failure]) -> list[LogOdds | Failure]:
    not_a_number = Failure("error", "the model gave a probability that is not a number")
    usable = [
        x if isinstance(x, Failure) else x.reshape(-1, 2) if np.isfinite(x).all() else not_a_number for x in askings
    ]
    best = np.argmax(sum(np.exp(x).sum(1) for x in usable if not isinstance(x, Failure)))
    return [
        x if isinstance(x, Failure) else LogOdds(float(x[best, 0]) - float(x[best, 1]), float(np.exp(x[best]).sum()))
        for x in usable
    ]
