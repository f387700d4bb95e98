"""One sitting: the question on show, and what marking, skipping and undoing do to the file."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tiebreak.answers.question import Question
from tiebreak.errors import InputError, TiebreakError
from tiebreak.labelling.item import Item
from tiebreak.labelling.sampler import Sampler
from tiebreak.labelling.standing import Standing, standing
from tiebreak.labelling.store import Store
from tiebreak.models.protocol import Failure
from tiebreak.records.duplicates import group_duplicates

PERSON = "person"


class Judge(NamedTuple):
    name: str
    verdicts: Callable[[list[Question]], list[list[bool] | Failure]]
    """For each question, whether each candidate is right."""


@dataclass
class Shown:
    """A question's distinct answers, in a shuffled order."""

    place: int
    item: Item
    answers: list[list[int]]
    """The candidates that each mark is for. The first is the one on show."""
    proposed: list[bool] | None = None
    problem: str | None = None
    """Why the judge proposed nothing."""
    marks: list[bool] = field(default_factory=list)
    """To start from."""


class Session:
    def __init__(
        self, sampler: Sampler, store: Store, next_command: str, judge: Judge | None = None, seed: int = 0
    ) -> None:
        self.sampler, self.store, self.judge, self._seed = sampler, store, judge, seed
        self.next_command = next_command
        self._shown: Shown | None = None
        self._ready: dict[int, Shown] = {}
        self.step = 0
        """Counts changes, so that a page which has fallen behind cannot mark the wrong question."""

    @cached_property
    def _groups(self) -> list[int]:
        return group_duplicates(item.record for item in self.sampler.items)

    def standing(self) -> Standing | None:
        return standing(self.sampler.items, self._groups, self.sampler.lineages, self.sampler.sample())

    def shown(self, ahead: int = 1) -> Shown | None:
        """If the judge has yet to read it, it reads up to `ahead` questions at once."""
        if self._shown is None and (place := self.sampler.next) is not None:
            if place not in self._ready:
                self._ready = self._prepared(self.sampler.upcoming(ahead))
            self._shown = self._ready.pop(place)
        return self._shown

    def _prepared(self, places: list[int]) -> dict[int, Shown]:
        new = [self._shuffled(place) for place in places]
        if self.judge:
            questions = [shown.item.question.among(tuple(group[0] for group in shown.answers)) for shown in new]
            for shown, verdicts in zip(new, self.judge.verdicts(questions), strict=True):
                if isinstance(verdicts, Failure):
                    shown.problem = verdicts.detail
                else:
                    shown.proposed = shown.marks = verdicts
        return {shown.place: shown for shown in new}

    def _shuffled(self, place: int) -> Shown:
        item, rng = self.sampler.items[place], random.Random(f"{self._seed} {place}")
        answers = [rng.sample(group, len(group)) for group in item.unlabelled()]
        rng.shuffle(answers)
        return Shown(place, item, answers, marks=[False] * len(answers))

    def mark(self, marks: Sequence[bool] | None, *, save: bool = True) -> None:
        """Whether each answer on show is right; None to skip. A proposal that stands is the model's label.

        Without `save`, the file is written only when the draw is revised, which happens ever more seldom.
        """
        shown = self.shown()
        if shown is None or (marks is not None and len(marks) != len(shown.answers)):
            raise InputError("those marks do not fit the question on show")
        for number, correct in enumerate(marks or ()):
            stands = shown.proposed is not None and shown.proposed[number] == correct
            by = f"model:{self.judge.name}" if self.judge and stands else PERSON
            shown.item.label(shown.answers[number], correct, by)
        is_revised = self.sampler.advance()
        try:
            self.store.update(None if is_revised else [shown.place])
            if save or is_revised:
                self.store.save()
        except (OSError, TiebreakError):
            self.sampler.reopen(shown.place)
            self.store.update([shown.place])
            raise
        self._shown, self.step = None, self.step + 1

    def undo(self) -> None:
        """Bring back the last question, with the marks that it had."""
        if (place := self.sampler.last()) is None:
            return
        before = [candidate.correct for candidate in self.sampler.items[place].record.candidates]
        self.sampler.reopen(place)
        self._shown, self.step = None, self.step + 1
        self.store.update([place])
        self.store.save()
        if (shown := self.shown()) and any(label is not None for label in before):
            shown.marks = [bool(before[group[0]]) for group in shown.answers]
