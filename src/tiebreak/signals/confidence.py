"""How sure a lineage was of its own tokens, where its record has their log-probabilities."""

from collections.abc import Sequence

import numpy as np

from tiebreak.answers.question import Question, Reply
from tiebreak.signals.signal import Block, Signal

ENDING = 16
WINDOW = 32


class Confidence(Signal):
    # Log-probabilities are not comparable between models, so only labels can say what they are worth.
    name, weight_scale, is_verifier = "confidence", 0.4, False
    meanings = {
        "mean": "how sure its model was, on average",
        "ending": "how sure its model was of its last words",
        "weakest": "how sure its model was of its most doubtful passage",
    }
    columns = tuple(meanings)

    def compute(self, questions: Sequence[Question]) -> list[Block]:
        return [[_read(reply) for reply in question.replies] for question in questions]


def _read(reply: Reply) -> list[float]:
    if not reply.logprobs:
        return [np.nan] * 3
    logprobs = np.maximum(reply.logprobs, -20)
    width = min(WINDOW, len(logprobs))
    passages = np.convolve(logprobs, np.full(width, 1 / width), "valid")
    return [logprobs.mean(), logprobs[-ENDING:].mean(), passages.min()]
