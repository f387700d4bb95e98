"""How far to trust each of several verifiers, learned from their scores alone.

Each question has a best candidate, and which one is hidden. Expectation-maximisation finds the weights that best set
one candidate apart from the rest, allowing for verifiers that share their mistakes.
"""

import numpy as np
from numpy.typing import NDArray

ROUNDS = 30
LEAST_SHRINKAGE = 0.3
"""Of the columns' covariance towards its diagonal. With few rows for each column it is more."""


def verifier_weights(values: NDArray[np.floating], question_index: NDArray[np.integer]) -> NDArray[np.float32]:
    """A weight of 0 or more for each column of (rows, columns) values, in which higher is better and NaN is unknown.

    Within a question, `values @ weights` has a standard deviation of about 1.
    """
    leads, sizes = _leads(values, question_index), np.bincount(question_index)
    contested = sizes[question_index] > 1
    weights = np.zeros(values.shape[1], dtype=np.float32)
    spread = leads[contested].std(0) if contested.any() else weights
    if (used := spread > 1e-6).any():
        scaled = leads[contested][:, used] / spread[used]
        best = _fitted(scaled, np.unique(question_index[contested], return_inverse=True)[1])
        if (total := (scaled @ best).std()) > 1e-6:
            weights[used] = best / spread[used] / total
    return weights


def _fitted(leads: NDArray[np.float64], question_index: NDArray[np.intp]) -> NDArray[np.float64]:
    (rows, columns), questions = leads.shape, question_index.max() + 1
    covariance, rivals = leads.T @ leads / rows, rows / questions - 1
    shrinkage = max(LEAST_SHRINKAGE, columns / (columns + questions / 2))
    weights = np.ones(columns) / max(leads.sum(1).std(), 1)
    for _ in range(ROUNDS):
        chances = np.exp(np.clip(leads @ weights, -30, 30))
        chances /= np.bincount(question_index, chances)[question_index]
        of_best = chances @ leads / questions
        noise = covariance - np.outer(of_best, of_best) / rivals
        noise = (1 - shrinkage) * noise + shrinkage * np.diag(np.maximum(np.diag(noise), 0.1))
        weights = np.maximum(np.linalg.lstsq(noise, of_best)[0], 0)
    # Where nothing stands out the weights fade away, and only their proportions mean anything.
    return weights / weights.max() if weights.max() > 0 else np.ones(columns)


def _leads(values: NDArray[np.floating], question_index: NDArray[np.integer]) -> NDArray[np.float64]:
    """Less each question's mean, since a hard question lowers every score and that says nothing about its answers."""
    known = ~np.isnan(values)
    sums, counts = np.zeros((2, question_index.max(initial=0) + 1, values.shape[1]))
    np.add.at(sums, question_index, np.where(known, values, 0))
    np.add.at(counts, question_index, known)
    return np.where(known, values - (sums / np.maximum(counts, 1))[question_index], 0)
