"""The linear stage, which scores each candidate on its own: right answers should outscore wrong ones."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from tiebreak.ranker.logistic import Block, fit_logistic
from tiebreak.ranker.targets import Targets
from tiebreak.signals.table import ONE, FeatureTable, Flags, Floats, Integers, floats
from tiebreak.signals.tokens import TERM_BUCKETS

ROWS_AT_ONCE = 4096
FEWEST_USES = 4
"""Questions in which a term must occur to get a weight."""
WeightScales = Mapping[str, Mapping[str, float]]
"""For each gate and column, the standard deviation of the weight's normal prior."""


@dataclass(frozen=True)
class Vocabulary:
    """Weights on the hashed terms of one signal."""

    signal: str
    terms: Integers
    idf: Floats
    weights: Floats
    """(terms, members)."""

    @classmethod
    def of(cls, table: FeatureTable, signal: str) -> "Vocabulary":
        matrix, uses = table.signals[signal].values, np.zeros(TERM_BUCKETS, dtype=np.int64)
        for start, stop in pairwise(matrix.indptr[table.starts].tolist()):
            uses[matrix.indices[start:stop]] += 1  # An index that repeats is counted once.
        terms = np.flatnonzero(uses >= FEWEST_USES)
        idf = 1 + np.log(len(table.questions) / uses[terms])
        return cls(signal, terms, idf.astype(np.float32), np.empty((len(terms), 0), dtype=np.float32))

    def inputs(self, table: FeatureTable) -> sparse.csr_array:
        """Terms weighted by idf, with each row of about unit length."""
        matrix = table.signals[self.signal].values
        columns, idf = self._columns[matrix.indices], np.append(self.idf, np.float32(0))
        inputs = sparse.csr_array((idf[columns], columns, matrix.indptr.copy()), (len(table), len(idf)))
        inputs.eliminate_zeros()
        inputs = sparse.csr_array((inputs.data, inputs.indices, inputs.indptr), (len(table), len(self.terms)))
        inputs.data /= np.repeat(np.sqrt(1 + inputs @ self.idf), np.diff(inputs.indptr))
        return inputs

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_columns"}

    @cached_property
    def _columns(self) -> np.ndarray:
        """Each hash's column. Those of no term share one past the last."""
        columns = np.full(TERM_BUCKETS, len(self.terms), dtype=np.int32)
        columns[self.terms] = np.arange(len(self.terms))
        return columns


@dataclass(frozen=True)
class Linear:
    columns: tuple[str, ...]
    mean: Floats
    deviation: Floats
    weights: Mapping[str, Floats]
    """(columns, members) for each gate. A gate is a column that is 1 on the rows that its weights apply to."""
    vocabulary: Vocabulary | None = None

    @classmethod
    def blank(cls, members: int = 4) -> "Linear":
        nothing = np.empty(0, dtype=np.float32)
        return cls((), nothing, nothing, {ONE: np.empty((0, members), dtype=np.float32)})

    def design_matrix(self, table: FeatureTable) -> Floats:
        """In standard deviations from the training mean. An unknown value is the mean."""
        values = table.select(self.columns)
        values -= self.mean
        values /= self.deviation
        np.clip(values, -3, 3, out=values)
        values[np.isnan(values)] = 0
        return values

    def predict(self, table: FeatureTable) -> Floats:
        """(rows, members)."""
        design, gates = self.design_matrix(table), table.select(list(self.weights)).T == 1
        logits = np.zeros((len(table), self.members), dtype=np.float32)
        for rows, weights in zip(gates, self.weights.values(), strict=True):
            logits[rows] += design[rows] @ weights
        if self.vocabulary:
            logits += self.vocabulary.inputs(table) @ self.vocabulary.weights
        return logits

    @property
    def members(self) -> int:
        return self.weights[ONE].shape[1]


class LinearProblem:
    """A linear stage's inputs, made once so that it can be fitted under several priors."""

    def __init__(self, table: FeatureTable, scales: WeightScales, terms: str | None = None) -> None:
        columns = tuple(dict.fromkeys(name for gate in scales.values() for name in gate))
        mean, deviation = _moments(table.select(columns))
        # A column that never varied says nothing, whatever it does later.
        deviation[deviation < 1e-9] = np.inf
        if ONE in columns:
            mean[columns.index(ONE)], deviation[columns.index(ONE)] = 0, 1
        self.columns, vocabulary = columns, Vocabulary.of(table, terms) if terms else None
        self._unfitted = Linear(columns, mean.astype(np.float32), deviation.astype(np.float32), {}, vocabulary)
        design, gates = self._unfitted.design_matrix(table), table.select(list(scales)).T == 1
        self.design = design
        self._inputs: list[tuple[Any, Any]] = [
            (slice(None), design) if rows.all() else (np.flatnonzero(rows), design[rows]) for rows in gates
        ]
        if vocabulary:
            self._inputs.append((slice(None), vocabulary.inputs(table)))

    def fit(
        self,
        scales: WeightScales,
        term_scale: float,
        targets: Targets,
        trains: Flags,
        offset: Floats,
        pointwise: float,
        means: Mapping[str, float] | None = None,
    ) -> tuple[Linear, Floats]:
        """The stage, and its logits for each row and member. `trains` is (rows, members).

        The prior is centred on zero, or on `means` for the weights that all rows share.
        """
        linear = self._unfitted
        priors: list[Any] = [floats([gate.get(name, 0) for name in linear.columns]) for gate in scales.values()]
        if linear.vocabulary:
            priors.append(np.full(len(linear.vocabulary.terms), term_scale, dtype=np.float32))
        blocks = [Block(rows, inputs, prior) for (rows, inputs), prior in zip(self._inputs, priors, strict=True)]
        centre = floats([(means or {}).get(name, 0) for name in linear.columns])
        start = self.design @ centre
        weights, logits = fit_logistic(blocks, targets, trains, offset + start, pointwise)
        weights[list(scales).index(ONE)] += centre[:, None]
        vocabulary = linear.vocabulary and replace(linear.vocabulary, weights=weights.pop())
        fitted = replace(linear, weights=dict(zip(scales, weights, strict=True)), vocabulary=vocabulary)
        return fitted, logits + start[:, None]


def _moments(values: Floats) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and standard deviation where it is known. It uses up `values`."""
    unknown = np.isnan(values)
    values[unknown], known = 0, np.maximum(len(values) - unknown.sum(0), 1)
    mean, squares = values.sum(0, dtype=np.float64) / known, np.zeros(values.shape[1])
    for start in range(0, len(values), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        squares += ((values[rows] - mean) ** 2).sum(0, where=~unknown[rows])
    return mean, np.sqrt(squares / known)
