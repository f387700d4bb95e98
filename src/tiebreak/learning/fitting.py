"""`fit`: learn a selector from whatever labels there are."""

import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import Any, Unpack

from pydantic_core import from_json, to_json

from tiebreak.learning.corpus import Corpus
from tiebreak.learning.dataset import TrainingSet
from tiebreak.learning.training import fit_selector
from tiebreak.options import Fitting, checked
from tiebreak.ranker.learned import Learned
from tiebreak.ranker.recipe import Recipe
from tiebreak.ranker.saved import check_destination, content_digest, save, stored_files
from tiebreak.records.duplicates import Seen
from tiebreak.records.io.overwriting import protect_inputs
from tiebreak.records.io.reading import Data, Dataset, as_dataset
from tiebreak.selection.configuring import extractor_for


def fit(
    data: Data,
    output: str | os.PathLike[str] | None = None,
    *,
    lineages: Sequence[str] | None = None,
    **options: Unpack[Fitting],
) -> Learned:
    """Learn a selector from whatever labels there are: none, some or all.

    Args:
        data: Files, a table or rows.
        output: The folder to save it in. With none, it is not saved.
        lineages: Choose among these lineages only.
        **options: How to fit, and from what evidence.

    Returns:
        The selector. `describe` says how the fit went.
    """
    return fit_with(as_dataset(data), output, lineages, checked(Fitting, options))


def fit_with(
    dataset: Dataset, output: str | os.PathLike[str] | None, lineages: Sequence[str] | None, given: Mapping[str, Any]
) -> Learned:
    Recipe.of(given)  # A wrong option should not wait for the data to be read.
    if output is not None:
        protect_inputs(output, dataset)
        check_destination(output)
    corpus = Corpus.read(
        dataset,
        lineages=lineages,
        default=given.get("default"),
        scores=given.get("scores"),
        extractor=extractor_for(given),
        unlabelled=True,
    )
    if corpus.label_kind is None and given.get("default") is None and len(corpus.lineages) > 1:
        corpus.notes.append(
            "If you know that one model is much the best, name it with --default, or it may be outvoted."
        )
    selector = _with_provenance(fit_selector(TrainingSet.of(corpus, given), record=True), corpus)
    files = stored_files(selector)
    if output is not None:
        save(files, output)
    return replace(selector, content=content_digest(files))


def _with_provenance(selector: Learned, corpus: Corpus) -> Learned:
    records, known = [row.record for row in corpus.rows], selector.provenance
    generations = [made for record in records if isinstance(made := record.extra("generation"), dict)]
    provenance = replace(
        known,
        lineages={
            name: replace(lineage, fingerprint=_usual(generations, "lineages", name, "fingerprint"))
            for name, lineage in known.lineages.items()
        },
        findings=replace(known.findings, left_out=dict(corpus.left_out), notes=tuple(corpus.notes)),
        package_version=version("tiebreak"),
        decoding=_usual(generations, "decoding"),
        sources=tuple(sorted({record.source_key() for record in records})),
    )
    # A row that gave it no label can be labelled later, to test the very picks that were taken.
    taught = (row.record for row in corpus.rows if not all(map(math.isnan, row.whole_labels)))
    return replace(selector, provenance=provenance, seen=Seen.of(taught))


def _usual(generations: Sequence[Mapping[str, Any]], *path: str) -> Any:
    """The value that most rows record at this path."""
    values: list[Any] = list(generations)
    for name in path:
        values = [value[name] for value in values if isinstance(value, dict) and name in value]
    return from_json(Counter(map(to_json, values)).most_common(1)[0][0]) if values else None
