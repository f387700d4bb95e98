"""One question as it is labelled: each distinct answer once."""

from dataclasses import dataclass
from functools import cached_property

from tiebreak.answers.question import Question
from tiebreak.records.record import Record

LABELLED_BY = "labelled_by"


@dataclass
class Item:
    record: Record
    question: Question
    pick: int | None = None
    """The candidate that the selector on trial takes, if there is one."""

    @cached_property
    def answers(self) -> list[list[int]]:
        """The candidates that give each distinct answer. One that is cut off is judged by itself."""
        groups: dict[tuple[bool, str], list[int]] = {}
        for place, (reply, outcome) in enumerate(zip(self.question.replies, self.question.outcomes, strict=True)):
            groups.setdefault((reply.is_complete, outcome if reply.is_complete else reply.content), []).append(place)
        return list(groups.values())

    @cached_property
    def firsts(self) -> dict[str, int | None]:
        """Each lineage's first candidate, by which it is judged; None if its generation failed."""
        firsts: dict[str, int | None] = {}
        for place, name in enumerate(self.record.lineages()):
            firsts.setdefault(name, place)
        return firsts | {name: None for name in self.record.failed_lineages() if name not in firsts}

    @property
    def differs(self) -> bool:
        """Whether two methods could fare differently here."""
        return len(self.answers) > 1 or bool(self.answers and self.record.generation_errors)

    @property
    def is_graded(self) -> bool:
        return bool(self.answers) and all(candidate.correct is not None for candidate in self.record.candidates)

    def is_right(self, place: int | None) -> bool:
        return place is not None and bool(self.record.candidates[place].correct)

    def unlabelled(self) -> list[list[int]]:
        """The distinct answers, by their candidates that still need a label."""
        groups = ([p for p in group if self.record.candidates[p].correct is None] for group in self.answers)
        return [group for group in groups if group]

    def label(self, places: list[int], correct: bool, by: str) -> None:
        for place in places:
            candidate = self.record.candidates[place]
            self.record.candidates[place] = candidate.model_copy(update={"correct": correct, LABELLED_BY: by})

    def unlabel(self) -> None:
        """Labels that the row came with stay."""
        for place, candidate in enumerate(self.record.candidates):
            if LABELLED_BY in (candidate.model_extra or {}):
                kept = candidate.model_dump(exclude_unset=True, exclude={"correct", LABELLED_BY})
                self.record.candidates[place] = candidate.model_validate(kept)
