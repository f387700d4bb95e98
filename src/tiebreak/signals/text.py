"""The two shapes of a free signal that reads text: one reply at a time, or one reply beside another."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from operator import itemgetter

import numpy as np

from tiebreak.answers.question import Question
from tiebreak.records.digest import digest
from tiebreak.signals.signal import Block, Signal
from tiebreak.signals.tokens import TokenisedQuestion, TokenisedReply, tokenised

MOST_COMPARED = 32
"""With more distinct replies, each is compared with this many, and their mean stands in for the rest."""
Values = dict[str, float]
"""By column."""
Comparison = Callable[[TokenisedReply, TokenisedReply], Values]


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
        """The values of each distinct reply. A column that is left out is unknown."""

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
    def comparison(self, asked: TokenisedQuestion) -> Comparison | None:
        """What gives one of this question's replies its values beside another. A column that is left out is zero."""

    def compute(self, questions: Sequence[Question]) -> list[Block]:
        return [self._block(tokenised(question)) for question in questions]

    def _block(self, asked: TokenisedQuestion) -> Block:
        distinct, places, width = asked.distinct, asked.places, len(self.columns)
        block = np.zeros((len(distinct), len(distinct), width), dtype=np.float32)
        in_order, zeros = itemgetter(*self.columns), dict.fromkeys(self.columns, 0.0)
        has_copies, sample = len(distinct) < len(places), _sample(distinct)
        if compare := self.comparison(asked):
            for row, one in zip(block, distinct, strict=True):
                pairs = ({} if distinct[j] is one and not has_copies else compare(one, distinct[j]) for j in sample)
                found = np.array(
                    [in_order(each if len(each) == width else zeros | each) for each in pairs], dtype=np.float32
                )
                if len(sample) < len(distinct):
                    row[:] = found.mean(0)
                row[sample] = found
        if has_copies:
            block = block[places][:, places]
            block[range(len(places)), range(len(places))] = 0
        return block


def _sample(distinct: Sequence[TokenisedReply]) -> list[int]:
    """The replies that each one is compared with. They are chosen by their texts, so that order cannot matter."""
    places = list(range(len(distinct)))
    if len(places) <= MOST_COMPARED:
        return places
    return sorted(places, key=lambda place: digest(distinct[place].reply.content))[:MOST_COMPARED]


@contextmanager
def sharing_tokens(signals: Sequence[Signal], questions: Sequence[Question]) -> Iterator[None]:
    """Within it, these questions are tokenised only once."""
    held = list(map(tokenised, questions)) if any(isinstance(signal, TextSignal) for signal in signals) else []
    yield
    held.clear()
