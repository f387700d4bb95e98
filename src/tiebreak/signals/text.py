"""The two shapes of a free signal that reads text: one reply at a time, or one reply beside another."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from operator import itemgetter

import numpy as np

from tiebreak.answers.question import Question
from tiebreak.signals.signal import Block, Signal
from tiebreak.signals.tokens import TokenisedQuestion, TokenisedReply, tokenised

Values = Mapping[str, float]
"""By column. One that is left out is unknown."""


class TextSignal(Signal):
    """Its columns are the keys of `meanings`. They are many and weak, and none has a known direction."""

    weight_scale, is_verifier = 0.12, False

    def __init_subclass__(cls) -> None:
        cls.columns = tuple(cls.meanings)

    @cached_property
    def _unknown(self) -> dict[str, float]:
        return dict.fromkeys(self.columns, np.nan)


class ReplySignal(TextSignal):
    @abstractmethod
    def read(self, asked: TokenisedQuestion) -> Sequence[Values]:
        """The values of each distinct reply."""

    def compute(self, questions: Sequence[Question]) -> list[Block]:
        in_order, blocks = itemgetter(*self.columns), []
        for asked in map(tokenised, questions):
            rows = [in_order({**self._unknown, **values}) for values in self.read(asked)]
            blocks.append(np.array([rows[place] for place in asked.places], dtype=np.float32))
        return blocks


class PairSignal(TextSignal):
    """Entry [i, j] describes candidate i beside candidate j, and is zero where they are one candidate."""

    level = "pair"

    @abstractmethod
    def compare(self, asked: TokenisedQuestion, one: TokenisedReply, others: Sequence[TokenisedReply]) -> list[Values]:
        """The values of one reply beside each of the others."""

    def compute(self, questions: Sequence[Question]) -> list[Block]:
        in_order, blocks = itemgetter(*self.columns), []
        for asked in map(tokenised, questions):
            distinct, places = asked.distinct, asked.places
            block = np.empty((len(distinct), len(distinct), len(self.columns)), dtype=np.float32)
            for place, one in enumerate(distinct):
                block[place].flat = np.array([in_order(values) for values in self.compare(asked, one, distinct)])
            if len(distinct) < len(places):
                block = block[places][:, places]
            block[range(len(places)), range(len(places))] = 0
            blocks.append(block)
        return blocks
