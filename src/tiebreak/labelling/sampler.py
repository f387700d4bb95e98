"""Which question comes next. All of its state is in the records and their draws, so it resumes from them."""

import random
from collections.abc import Sequence

import numpy as np

from tiebreak.errors import InputError
from tiebreak.labelling.design import Design
from tiebreak.labelling.item import Item
from tiebreak.records.draw import Draw, Sample, chances, weigh

REVISIONS = {round(20 * 1.4**step) for step in range(30)}
"""The turns after which the sizes are learned again."""


class Sampler:
    def __init__(self, items: Sequence[Item], seed: int = 0) -> None:
        self.items = items
        self.lineages = list(dict.fromkeys(name for item in items for name in item.firsts))
        self._differing = [place for place, item in enumerate(items) if item.differs]
        if not self._differing:
            raise InputError("no question has answers that differ, so no label could tell one method from another")
        self._design = Design([items[place] for place in self._differing], self.lineages)
        self.labelled = [item.is_graded for item in items]
        self.draws = [Draw.of(item.record) or Draw(size=0, rank=0) for item in items]
        if joining := [place for place in self._differing if not self.draws[place].size]:
            self._keep_chances()
            rng = random.Random(seed)
            for place in joining:
                self.draws[place] = Draw(size=1, rank=0 if self.labelled[place] else 1 - rng.random())
            self._resize()
        self._line_up()

    @property
    def next(self) -> int | None:
        """The place of the question to label now; None when there is none left."""
        return self._queue[-1] if self._queue else None

    def upcoming(self, count: int) -> list[int]:
        """The next places, at most until the sizes are revised, which changes the order."""
        settled = min((turn - self._turns for turn in REVISIONS if turn > self._turns), default=count)
        return self._queue[: -min(count, settled) - 1 : -1]

    @property
    def remaining(self) -> int:
        return len(self._queue)

    @property
    def done(self) -> int:
        """The questions that have been labelled or skipped."""
        return len(self._done())

    def sample(self) -> Sample:
        return weigh(self.draws, self.labelled)

    def advance(self) -> bool:
        """Move on from the next question, which counts as skipped if it has no labels. Says whether sizes changed."""
        place = self._queue.pop()
        draw = self.draws[place]
        self.labelled[place] = self.items[place].is_graded
        draw.skipped = not self.labelled[place]
        is_new = not draw.turn
        self._turns += is_new
        draw.turn = draw.turn or self._turns
        if is_revised := is_new and self._turns in REVISIONS:
            self._keep_chances()
            self._resize()
            self._line_up()
        return is_revised

    def last(self) -> int | None:
        """The place of the question that was last labelled or skipped."""
        return max(self._done(), key=lambda place: self.draws[place].turn, default=None)

    def reopen(self, place: int) -> None:
        self.items[place].unlabel()
        self.labelled[place] = self.draws[place].skipped = False
        self._line_up()

    def _done(self) -> list[int]:
        return [n for n, draw in enumerate(self.draws) if draw.turn and (self.labelled[n] or draw.skipped)]

    def _line_up(self) -> None:
        """A question that was reopened comes first."""
        draws = self.draws
        waiting = (n for n, draw in enumerate(draws) if draw.rank and not (self.labelled[n] or draw.skipped))
        self._queue = sorted(waiting, key=lambda n: (not draws[n].turn, draws[n].turn, draws[n].rank), reverse=True)
        self._turns = max(draw.turn for draw in draws)

    def _keep_chances(self) -> None:
        for place, chance in chances(self.draws, self.labelled)[0].items():
            self.draws[place].chance = chance

    def _resize(self) -> None:
        weights = np.array(self.sample().weights)[self._differing]
        for place, size in zip(self._differing, self._design.sizes(weights).round(6).tolist(), strict=True):
            draw = self.draws[place]
            draw.size, draw.rank = size, draw.rank * draw.size / size
