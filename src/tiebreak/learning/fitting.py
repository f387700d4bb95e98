"""`fit`: learn a selector from graded answers."""

import os
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from tiebreak.learning.corpus import Corpus
from tiebreak.learning.recipe import Recipe
from tiebreak.learning.training import Trainer
from tiebreak.options import CacheLike
from tiebreak.ranker.backbone import Tune
from tiebreak.ranker.design import Method
from tiebreak.ranker.learned import Learned
from tiebreak.ranker.saved import check_destination, save
from tiebreak.records.io.reading import Data


def fit(
    data: Data,
    output: str | os.PathLike[str] | None = None,
    *,
    method: Method = "full",
    default: str | None = None,
    lineages: Sequence[str] | None = None,
    scores: Sequence[str] | None = None,
    backbone: str | None = None,
    tune: Tune | None = None,
    reads: Literal["whole", "ending"] | None = None,
    epochs: float | None = None,
    by_source: bool = False,
    prices: Mapping[str, float] | None = None,
    pass_agreed: bool | None = None,
    seed: int = 0,
    cache: CacheLike = None,
) -> Learned:
    """Fit a selector, and save it if `output` names a folder. `selector.fitted.summary` says how it did."""
    neural = {"backbone": backbone, "tune": tune, "reads": reads, "epochs": epochs}
    recipe = Recipe.of(method=method, by_source=by_source, prices=prices, pass_agreed=pass_agreed, seed=seed, **neural)
    if output is not None:
        check_destination(output)
    selector = fit_corpus(Corpus.read(data, lineages=lineages, default=default, scores=scores), recipe, default, cache)
    if output is not None:
        save(selector, output)
    return selector


def fit_corpus(corpus: Corpus, recipe: Recipe, default: str | None, cache: CacheLike) -> Learned:
    selector = Trainer(corpus, recipe, default, cache).fit(np.arange(len(corpus.rows)))
    left_out = [f"Left out: {corpus.describe_left_out()}."] if corpus.left_out else []
    order = [f"With --frugal it asks in this order: {', '.join(selector.plan.order)}."] if selector.plan else []
    selector.fitted.summary = [*corpus.notes, *left_out, *selector.fitted.summary, *order]
    return selector
