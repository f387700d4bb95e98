"""The inputs of the linear stage, which scores each candidate on its own."""

from dataclasses import dataclass, field
from typing import Any, Literal
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from tiebreak.ranker.panel import TERM_BUCKETS, Floats, Integers, Panel
from tiebreak.signals.surface import SURFACE

Method = Literal["light", "full", "critic", "router"]
MOST_LINEAGES = 8
"""Lineages that get weights of their own on every surface feature; the rest get only an offset."""
FEWEST_USES = 4
_OF_THE_QUESTION = [SURFACE.index(name) for name in ("question_length", "question_numbers", "options", "is_code")]


@dataclass
class Design:
    method: Method
    lineages: list[str]
    """Strongest first."""
    columns: list[str]
    """The `scores` columns in use."""
    kinds: list[str]
    """The kinds of neural evidence in use."""
    without: list[str] = field(default_factory=list)
    """Evidence that an ablation leaves out: surface, wording, lineage or agreement."""
    trust: float = 1.0
    """Scales the surface and the wording."""
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    """Means, scales and the vocabulary, from the training rows."""

    @property
    def compares(self) -> bool:
        """Whether a second stage sets the candidates beside each other."""
        return self.method in ("light", "full")

    def learn(self, panel: Panel, seats: Integers) -> None:
        raw = {
            "surface": panel.surface,
            "scores": self.scores(panel),
            **{kind: panel.states[kind] for kind in self.kinds},
        }
        for name, values in raw.items():
            known = np.ma.masked_invalid(values[seats])
            self.arrays[f"{name}.mean"] = np.ma.filled(known.mean(0), 0).astype(np.float32)
            self.arrays[f"{name}.scale"] = np.ma.filled(known.std(0), 0).astype(np.float32) + np.float32(1e-6)
        questions = np.unique(panel.owner[seats])
        used = [
            np.unique(np.concatenate([*self._terms(panel, panel.seats(index)), np.empty(0, int)]))
            for index in questions
        ]
        uses = np.bincount(np.concatenate(used), minlength=TERM_BUCKETS)
        self.arrays["vocabulary"] = vocabulary = np.flatnonzero(uses >= FEWEST_USES).astype(np.int32)
        self.arrays["rarity"] = (1 + np.log(len(questions) / uses[vocabulary])).astype(np.float32)

    def standard(self, name: str, values: Floats) -> Floats:
        """In standard deviations from the training mean. A missing value is the mean."""
        mean, scale = self.arrays[f"{name}.mean"], self.arrays[f"{name}.scale"]
        return np.nan_to_num(np.clip((values - mean) / scale, -3, 3))

    def scores(self, panel: Panel) -> Floats:
        """A missing score is its question's mean, so that being scored at all is no advantage."""
        rows = [
            [answer.scores.get(name, np.nan) for name in self.columns] for q in panel.questions for answer in q.replies
        ]
        values = np.clip(np.array(rows).reshape(len(panel.owner), -1), -1e15, 1e15).astype(np.float32)
        totals, counts = (
            np.add.reduceat(part, panel.starts[:-1]) for part in (np.nan_to_num(values), 1.0 - np.isnan(values))
        )
        with np.errstate(invalid="ignore"):
            return np.where(np.isnan(values), (totals / counts)[panel.owner], values).astype(np.float32)

    def who(self, panel: Panel) -> Floats:
        return (panel.lineages[:, None] == np.array(self.lineages)).astype(np.float32) * ("lineage" not in self.without)

    def surface(self, panel: Panel) -> Floats:
        return np.full_like(panel.surface, np.nan) if "surface" in self.without else panel.surface

    def dense(self, panel: Panel) -> Floats:
        """A block's multiplier sets how far the penalty lets its weights grow."""
        surface, who = self.trust * self.standard("surface", self.surface(panel)), self.who(panel)
        blocks = [np.full((len(who), 1), 9, dtype=np.float32)]
        if self.method != "router":
            is_code = panel.feature("is_code")[:, None]
            blocks += [surface, _outer(np.hstack([is_code, 1 - is_code]), surface)]
        if self.method != "critic":
            blocks += [4 * who, 2 * _outer(who, surface[:, _OF_THE_QUESTION])]
        if self.compares:
            blocks += [0.7 * _outer(who[:, :MOST_LINEAGES], surface), 6 * self.standard("scores", self.scores(panel))]
        return np.hstack(blocks)

    def neural(self, panel: Panel, kind: str) -> Floats:
        states = self.standard(kind, panel.states[kind])
        if self.method == "router":  # The prompt's state is the same for all, so each lineage needs its own weights.
            states = _outer(self.who(panel)[:, :MOST_LINEAGES], states)
        return states

    def wording(self, panel: Panel) -> sparse.csr_array:
        """Terms weighted by rarity, with each row of about unit length."""
        vocabulary, rarity = self.arrays["vocabulary"], self.arrays["rarity"]
        terms = self._terms(panel, tuple(range(len(panel.owner))))
        lookup = np.zeros(TERM_BUCKETS, dtype=np.int32)
        lookup[vocabulary] = np.arange(1, len(vocabulary) + 1)
        columns = lookup[np.concatenate(terms)] - 1
        rows = np.repeat(np.arange(len(terms)), [len(part) for part in terms])[columns >= 0]
        columns = columns[columns >= 0]
        weights: Floats = rarity[columns].astype(np.float32)
        weights /= np.sqrt(1 + np.bincount(rows, weights**2, len(terms)))[rows]
        starts = np.searchsorted(rows, np.arange(len(terms) + 1))
        return sparse.csr_array((self.trust * weights, columns, starts), shape=(len(terms), len(vocabulary)))

    def _terms(self, panel: Panel, seats: tuple[int, ...]) -> list[Integers]:
        """The answer's words, and the question's words paired with the lineage: its record on prompts like this."""
        nothing = np.empty(0, dtype=np.int64)
        reads = self.method != "router" and "wording" not in self.without
        routes = self.method != "critic" and "lineage" not in self.without and len(self.lineages) > 1
        return [
            np.append(
                panel.terms[seat] if reads else nothing,
                (panel.topics[panel.owner[seat]] + crc32(panel.lineages[seat].encode())) % TERM_BUCKETS
                if routes
                else nothing,
            )
            for seat in seats
        ]


def _outer(a: Floats, b: Floats) -> Floats:
    return (a[:, :, None] * b[:, None, :]).reshape(len(a), -1)
