"""A corpus with its signals computed, once, for any number of fits on parts of it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tiebreak.answers.question import Question, Reading
from tiebreak.errors import InputError, ModelError
from tiebreak.learning import splits
from tiebreak.learning.corpus import Corpus, LabelKind, Row, by_strength
from tiebreak.models.cache import Cache
from tiebreak.parallel import batched, map_in_forks
from tiebreak.progress import progress
from tiebreak.ranker.builtin import Shipped, shipped_weights
from tiebreak.ranker.prior import BuiltIn
from tiebreak.ranker.recipe import Recipe
from tiebreak.selection.commit import Policy, settle
from tiebreak.selection.configuring import policy_for
from tiebreak.signals.asking import announce_calls
from tiebreak.signals.critic import Critic
from tiebreak.signals.registry import check_scores, named_signals, score_names
from tiebreak.signals.signal import Signal
from tiebreak.signals.table import Columns, FeatureTable, Flags, Floats, Group, Integers

QUESTIONS_A_TASK, TEXT_A_TASK = 64, 1 << 20


@dataclass(frozen=True)
class TrainingSet:
    rows: Sequence[Row]
    table: FeatureTable
    labels: Floats
    """From 0 to 1 for each row of the table, and NaN where there is none."""
    label_kind: LabelKind | None
    groups: Integers
    """A number for each question, shared by those that no split may part."""
    recipe: Recipe
    policy: Policy
    """It names only the user's default, if there is one."""
    signals: tuple[Signal, ...]
    cache: Cache
    shipped: Shipped | None = None
    """The built-in weights, if the method starts from them."""
    min_accuracy: float | None = None

    @classmethod
    def of(cls, corpus: Corpus, options: Mapping[str, Any], shipped: Shipped | None = None) -> "TrainingSet":
        """`options` are those of `fit`. `shipped` takes the place of the package's own built-in weights."""
        recipe, policy, named = Recipe.of(options), policy_for(options, Policy()), named_signals(options)
        _check(corpus, recipe)
        check_scores(options.get("by"), score_names(row.record for row in corpus.rows))
        # The other lineages' answers teach for nothing, unless a signal could cost money on them or be swayed by them.
        rows = [_alone(row) for row in corpus.rows] if named else corpus.rows
        others = sorted({name for row in rows for name in row.record.lineages()}.difference(corpus.lineages))
        backbone = recipe.backbone_signal()
        signals = (
            *recipe.free_signals([*corpus.lineages, *others], corpus.columns),
            *named,
            *([backbone] if backbone else []),
        )
        cache = Cache(options.get("cache"))
        shipped = (shipped or shipped_weights()) if recipe.preset.compares and "builtin" not in recipe.without else None
        table = _features(
            rows,
            signals,
            replace(policy, strength=by_strength(rows, options.get("default"))),
            cache,
            shipped.weights if shipped else None,
            reads_agreed=recipe.preset.balanced,
        )
        return cls(
            rows,
            table,
            scaled_labels(rows, corpus.label_kind),
            corpus.label_kind,
            _groups(corpus, recipe),
            recipe,
            policy,
            signals,
            cache,
            shipped,
            options.get("min_accuracy"),
        )

    def take(self, questions: Integers) -> "TrainingSet":
        return replace(
            self,
            rows=[self.rows[index] for index in questions],
            table=self.table.take(questions),
            labels=self.labels[self.table.rows_of(questions)],
            groups=self.groups[questions],
        )

    @cached_property
    def given_labels(self) -> np.ndarray:
        """For each row of the table, on the user's own scale."""
        return _given_labels(self.rows)

    @cached_property
    def choices(self) -> list[Group]:
        """Each question's candidates to choose among."""
        return [
            tuple(whole[place] for place in row.places) for whole, row in zip(self.table.groups, self.rows, strict=True)
        ]

    @cached_property
    def contested(self) -> Flags:
        """For each question, whether those candidates need scores."""
        return np.array([settle(row.question, self.policy) is None for row in self.rows], dtype=bool)

    @cached_property
    def labelled(self) -> Flags:
        """For each question, whether any of those candidates has a label."""
        return np.array([any(label == label for label in row.labels) for row in self.rows], dtype=bool)


def _check(corpus: Corpus, recipe: Recipe) -> None:
    corpus.check_prices(recipe.prices)
    if corpus.label_kind is None and recipe.preset.backbone:
        raise InputError(f"the {recipe.method} method needs labels; add them with `tiebreak grade`, or use light")


def _alone(row: Row) -> Row:
    record = row.record.with_candidates(row.candidates)
    return replace(row, record=record, places=tuple(range(len(row.places))), whole_labels=row.labels)


def _groups(corpus: Corpus, recipe: Recipe) -> Integers:
    if not recipe.by_source:
        return corpus.groups
    groups = splits.clusters(corpus.groups, [row.record.source for row in corpus.rows])
    if len(set(groups)) < 2:
        raise InputError("a split by source needs two sources that share no prompt; add one, or drop --by-source")
    return groups


def _features(
    rows: Sequence[Row],
    signals: Sequence[Signal],
    policy: Policy,
    cache: Cache,
    weights: BuiltIn | None,
    *,
    reads_agreed: bool,
) -> FeatureTable:
    questions = [row.whole for row in rows]
    defaults = {index: policy.default(question) for index, question in enumerate(questions)}
    table = _plain_features(questions, [s for s in signals if s.cost == "free" and s.origin is None], cache, weights)
    table = table.with_signals([s for s in signals if s.cost == "free" and s.origin is not None], cache, defaults)
    # A critic has yet to be trained.
    for signal in (signal for signal in signals if signal.cost != "free" and not isinstance(signal, Critic)):
        wanted = {
            index: first
            for index, first in defaults.items()
            if reads_agreed or settle(table.questions[index], policy) is None
        }
        announce_calls([signal], (table.questions[index] for index in wanted))
        with progress(f"Computing the {signal.name} signal", len(wanted)) as advance:
            table = table.with_signals([signal], cache, wanted, advance)
        _check_it_worked(table, signal, len(wanted))
    for signal in (signal for signal in signals if signal.cost == "free"):
        _check_it_worked(table, signal, len(rows))
    return table


def _plain_features(
    questions: Sequence[Question], signals: Sequence[Signal], cache: Cache, weights: BuiltIn | None
) -> FeatureTable:
    """The package's own free signals, on every core."""

    def compute(places: list[int]) -> tuple[Mapping[str, Columns], list[Reading]]:
        part = FeatureTable([questions[place] for place in places])
        part = part.with_signals(signals, cache, dict.fromkeys(range(len(places)), 0))
        return (weights.read(part) if weights else part).signals, [question.reading() for question in part.questions]

    if (extractor := questions[0].extractor) and extractor.key:
        for question in questions:
            question.reading()  # The user's function may hold a model or a connection, which a fork cannot use.
    tasks = list(batched(range(len(questions)), QUESTIONS_A_TASK, lambda place: questions[place].size / TEXT_A_TASK))

    def parts() -> Iterator[tuple[int, Mapping[str, Columns]]]:
        with progress("Reading answers", len(questions)) as advance:
            for places, (part, readings) in zip(tasks, map_in_forks(compute, tasks), strict=True):
                for place, reading in zip(places, readings, strict=True):
                    questions[place].adopt(reading)
                advance(len(places))
                yield places[0], part

    return FeatureTable(questions).joined(parts())


def _check_it_worked(table: FeatureTable, signal: Signal, asked: int) -> None:
    failures = table.signals[signal.name].failures if asked else {}
    if 2 * len(failures) > asked:
        ((cause, _),) = Counter(failure.detail for failure in failures.values()).most_common(1)
        raise ModelError(f"the {signal.name} signal failed on {len(failures):,} of {asked:,} questions: {cause}")


def _given_labels(rows: Sequence[Row]) -> np.ndarray:
    return np.array([label for row in rows for label in row.whole_labels], dtype=float)


def scaled_labels(rows: Sequence[Row], kind: LabelKind | None) -> Floats:
    """A rating counts by how far it is from the other ratings on its question, so its scale does not matter."""
    labels = _given_labels(rows)
    if kind == "quality":
        known, index = ~np.isnan(labels), np.repeat(np.arange(len(rows)), [len(row.whole_labels) for row in rows])
        means = np.bincount(index, np.nan_to_num(labels)) / np.maximum(np.bincount(index, known), 1)
        leads = labels - means[index]
        labels = np.clip(0.5 + leads / (4 * np.nanstd(leads) or 1), 0, 1)
    return labels.astype(np.float32)
