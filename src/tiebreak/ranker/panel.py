"""Questions as arrays: what each candidate shows, how it stands among the others, and any subset of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from tiebreak.answers.question import Question
from tiebreak.signals.agreement import RELATIONS, relations
from tiebreak.signals.surface import SURFACE, Asked, Reading, read_answer

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]
Seats = tuple[int, ...]
"""Some of one question's candidates, as indices into a panel."""
TERM_BUCKETS = 1 << 20


@dataclass(frozen=True)
class Panel:
    """One entry a candidate, question after question, unless noted."""

    questions: Sequence[Question]
    starts: Integers
    """Each question's first candidate, and then the total."""
    owner: Integers
    lineages: NDArray[np.str_]
    surface: Floats
    terms: list[Integers]
    """Hashed, so that a saved selector holds no words from its training data."""
    topics: list[Integers]
    """The hashed words of each question."""
    relations: Floats
    """Each question's square table, flattened; `relation_starts` says where."""
    relation_starts: Integers
    states: dict[str, Floats] = field(default_factory=dict)
    """What neural models make of each candidate, by kind."""

    @classmethod
    def of(cls, questions: Sequence[Question]) -> "Panel":
        surface, terms, topics, tables = [], [], [], []
        for question in questions:
            asked = Asked(question)
            distinct: dict[tuple[str, bool], Reading] = {}
            readings = []
            for answer, key in zip(question.replies, question.answers, strict=True):
                if (identity := (answer.content, answer.cut_off)) not in distinct:
                    distinct[identity] = read_answer(asked, answer, key)
                readings.append(distinct[identity])
            surface.append(np.array([reading.features for reading in readings], dtype=np.float32))
            terms += [_hashed(reading.terms) for reading in readings]
            topics.append(_hashed(asked.stem.words))
            tables.append(relations(readings, question).reshape(-1, len(RELATIONS)))
        sizes = np.array([len(question.replies) for question in questions])
        return cls(
            questions,
            np.append(0, sizes.cumsum()),
            np.repeat(np.arange(len(questions)), sizes),
            np.array([answer.lineage for question in questions for answer in question.replies]),
            np.concatenate(surface),
            terms,
            topics,
            np.concatenate(tables),
            np.append(0, (sizes**2).cumsum()),
        )

    def with_states(self, states: dict[str, Floats]) -> "Panel":
        return replace(self, states=states)

    def seats(self, question: int) -> Seats:
        return tuple(range(self.starts[question], self.starts[question + 1]))

    def question_of(self, seats: Seats) -> Question:
        owner = self.owner[seats[0]]
        return self.questions[owner].among(tuple(seat - int(self.starts[owner]) for seat in seats))

    def feature(self, name: str) -> Floats:
        return self.surface[:, SURFACE.index(name)]

    def between(self, seats: Integers) -> Floats:
        """(groups, size) to (groups, size, size, relations)."""
        owner = self.owner[seats[:, 0]]
        places, size = seats - self.starts[owner, None], np.diff(self.starts)[owner, None, None]
        return self.relations[self.relation_starts[owner, None, None] + places[:, :, None] * size + places[:, None, :]]


def by_size(groups: Sequence[Seats], most_pairs: int = 1 << 18) -> Iterator[tuple[list[int], Integers]]:
    """Groups of one size stack into arrays. Yields their indices, and their seats as (groups, size)."""
    sizes: dict[int, list[int]] = {}
    for index, seats in enumerate(groups):
        sizes.setdefault(len(seats), []).append(index)
    for size, indices in sizes.items():
        step = max(1, most_pairs // size**2)
        for start in range(0, len(indices), step):
            part = indices[start : start + step]
            yield part, np.array([groups[index] for index in part])


def _hashed(terms: set[str]) -> Integers:
    return np.sort(np.fromiter(map(crc32, map(str.encode, terms)), np.int64, len(terms)) % TERM_BUCKETS)
