"""A reply's words, and the question's words paired with the lineage: its record on prompts like this one."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from typing import Any
from zlib import crc32

import numpy as np

from tiebreak.answers.question import Question
from tiebreak.signals.signal import Block, Signal
from tiebreak.signals.tokens import ENDING, TERM_BUCKETS, TOKEN, TokenisedQuestion, TokenisedReply, hashed, tokenised


@dataclass
class Wording(Signal):
    reply: bool = True
    prompt: bool = True

    name, level, weight_scale, is_verifier = "wording", "terms", 0.9, False
    columns, meanings = ("terms",), {"terms": "its wording, and its lineage's record on such questions"}

    def settings(self) -> dict[str, Any]:
        return asdict(self)

    def compute(self, questions: Sequence[Question]) -> list[Block]:
        return [self._block(tokenised(question)) for question in questions]

    def _block(self, asked: TokenisedQuestion) -> Block:
        own = [hashed(_terms(reply) if self.reply else ()) for reply in asked.distinct]
        topic = hashed(asked.stem.words if self.prompt else ())
        return [
            np.concatenate([own[place], (topic + crc32(reply.lineage.encode()) % TERM_BUCKETS) % TERM_BUCKETS])
            for place, reply in zip(asked.places, asked.question.replies, strict=True)
        ]


def _terms(reply: TokenisedReply) -> set[str]:
    working = reply.working
    shapes = ["0" if token in working.values else token for token in working.tokens[-ENDING:]]
    return {
        *(working.counts.keys() - working.values.keys()),
        *map(" ".join, pairwise(shapes)),
        *(f"={token}" for token in TOKEN.findall(reply.normal[:80])),
    }
