"""Fits a selector on some of a corpus's rows. Arrays and model passes are shared between fits."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tiebreak.errors import InputError, ModelError
from tiebreak.learning import splits
from tiebreak.learning.calibration import calibrate
from tiebreak.learning.corpus import Corpus, by_strength
from tiebreak.learning.linear import Lessons
from tiebreak.learning.model_selection import best_linear_stage, is_real
from tiebreak.learning.planning import learn_plan
from tiebreak.learning.recipe import Recipe
from tiebreak.learning.trees import train_trees
from tiebreak.models.cache import Cache
from tiebreak.models.protocol import Failure
from tiebreak.options import CacheLike
from tiebreak.progress import progress
from tiebreak.ranker.backbone import Backbone
from tiebreak.ranker.design import Design
from tiebreak.ranker.learned import Fitted, Learned
from tiebreak.ranker.panel import Flags, Floats, Integers, Panel, Seats
from tiebreak.ranker.stack import Reads
from tiebreak.records.io.writing import batched
from tiebreak.selection.commit import Policy, settle

MEMBERS = 8
KEEP_ERRORS = 0.5
"""The lead, in standard errors, that keeps a learned rule. It is low because half an ensemble makes each estimate."""
FEWEST_CONTESTS = 10
"""Questions with both a right and a wrong answer. With fewer there is nothing to learn from."""
OUTCOMES = ("neither right", "only another right", "only the default right", "both right")


def outcome(labels: Sequence[bool], default: int) -> str:
    return OUTCOMES[2 * labels[default] + any(label for place, label in enumerate(labels) if place != default)]


class Trainer:
    def __init__(self, corpus: Corpus, recipe: Recipe, default: str | None = None, cache: CacheLike = None) -> None:
        if unknown := [name for name in recipe.prices if name not in corpus.lineages]:
            raise InputError(f"--price names {unknown[0]!r}; the lineages are {', '.join(corpus.lineages)}")
        self.corpus, self.recipe, self.default, self.cache = corpus, recipe, default, cache
        rows = corpus.rows
        self.groups = splits.clusters(
            [row.key for row in rows], [row.record.source for row in rows] if recipe.by_source else None
        )
        if recipe.by_source and len(set(self.groups)) < 2:
            raise InputError("a split by source needs two sources that share no prompt; add one, or drop --by-source")
        self.panel = Panel.of([row.whole for row in rows])
        self.labels: Flags = np.array([candidate.correct for row in rows for candidate in row.record.candidates])
        self.contests: list[Seats] = [
            tuple(int(start) + place for place in row.places)
            for start, row in zip(self.panel.starts, rows, strict=False)
        ]
        passes = Policy(pass_agreed=recipe.pass_agreed)
        self.contested: Flags = np.array([settle(row.whole, passes) is None for row in rows])
        settings = recipe.backbone_settings()
        self.backbone = Backbone(settings, cache) if settings else None
        if self.backbone and recipe.tune == "frozen":
            self.panel = self.panel.with_states(self.states(self.backbone, np.flatnonzero(self.contested)))

    def states(self, backbone: Backbone, questions: Integers) -> dict[str, Floats]:
        """NaN for the questions that were not read."""
        states: dict[str, Floats] = {}
        with progress(f"Reading answers with {backbone.base.name}", len(questions)) as advance:
            for batch in batched(questions.tolist(), 32):
                for index, read in zip(batch, backbone.read([self.panel.questions[i] for i in batch]), strict=True):
                    if isinstance(read, Failure):
                        raise ModelError(f"id {self.corpus.rows[index].record.id!r}: {read.detail}")
                    for kind, rows in read.items():
                        if kind not in states:
                            states[kind] = np.full((len(self.labels), rows.shape[1]), np.nan, dtype=np.float32)
                        states[kind][list(self.panel.seats(index))] = rows
                advance(len(batch))
        return states

    def panel_for(self, selector: Learned, questions: Integers) -> Panel:
        """The shared arrays, with whatever this selector's own trained backbone makes of these questions."""
        if not (selector.backbone and selector.backbone.members):
            return self.panel
        unread = {"critic": np.full((len(self.labels), 1), np.nan, dtype=np.float32)}
        return self.panel.with_states(unread | self.states(selector.backbone, questions[self.contested[questions]]))

    def fit(self, questions: Integers, *, plan: bool = True) -> Learned:
        recipe, rows = self.recipe, [self.corpus.rows[index] for index in questions]
        contests = [self.contests[index] for index in questions]
        strength = by_strength(rows, self.default)
        usual = {name: math.ceil(np.median([row.lineages.count(name) for row in rows])) for name in strength}
        selector = Learned(Policy(strength, pass_agreed=recipe.pass_agreed), Fitted(recipe.method, lineages=usual))
        selector.trained_on = frozenset(row.key for row in rows)
        selector.trained_sources = frozenset(row.record.source_key() for row in rows)

        panel, reads, chance = self.panel, None, self.labels.astype(np.float32)
        teaching = [
            index
            for index in questions
            if self.contested[index] and len(set(self.labels[list(panel.seats(index))])) > 1
        ]
        if len(teaching) >= FEWEST_CONTESTS and len(set(self.groups[teaching])) > 1:
            panel, reads = self._learn(selector, questions)
            assert selector.stack is not None
            logits = selector.stack.logits(panel, reads, contests)
            scored = [place for place, row in enumerate(rows) if settle(row.question, selector.policy) is None]
            calibrate(
                selector,
                [rows[i].question for i in scored],
                [logits[i] for i in scored],
                [rows[i].labels for i in scored],
            )
            chance[np.concatenate(contests)] = np.concatenate([selector.chances(part) for part in logits])
        self._keep_the_best_rule(selector, panel, reads, contests)
        self._set_base_rates(selector, panel, reads, contests)
        if plan and recipe.method in ("light", "full"):
            selector.plan = learn_plan(selector, panel, reads, contests, chance, recipe.prices, recipe.seed)
        return selector

    def _learn(self, selector: Learned, questions: Integers) -> tuple[Panel, Reads]:
        recipe, panel = self.recipe, self.panel
        seen = np.zeros((len(self.contests), MEMBERS), dtype=bool)
        seen[questions] = splits.halves(self.groups[questions], MEMBERS, recipe.seed)
        weights = self._weights(selector.policy, questions)
        selector.backbone = self.backbone
        if self.backbone and recipe.tune != "frozen":
            selector.backbone, panel = self._finetune(selector.policy, questions, seen[:, :2])
        lessons = Lessons.of(panel, self.labels, weights, recipe.seed)
        seats = np.flatnonzero(lessons.weights)
        lineages = list(dict.fromkeys([*selector.policy.strength, *sorted(set(panel.lineages[seats].tolist()))]))
        kinds: list[str] = [
            kind for kind in ("critic", "probe", "loss") if kind in panel.states and kind not in recipe.without
        ]
        columns = self.corpus.columns if recipe.method in ("light", "full") else []
        design = Design(recipe.method, lineages, columns, kinds, list(recipe.without))
        design.learn(panel, seats)

        selector.stack, reads, _ = best_linear_stage(design, panel, lessons, seen)
        kept = selector.stack.design.kinds
        selector.fitted.summary += [
            f"Evidence from the {kind} {'is kept' if kind in kept else 'added nothing, and is left out'}."
            for kind in kinds
            if recipe.method == "full"
        ]
        selector.backbone = selector.backbone.variant(loss="loss" in kept) if kept and selector.backbone else None
        if design.compares:
            contests = [self.contests[index] for index in questions]
            train_trees(selector.stack, panel, reads, self.labels, contests, seen, recipe.seed)
        return panel, reads

    def _weights(self, policy: Policy, questions: Integers, *, balanced: bool = False) -> Floats:
        """A critic learns from contested questions, with the four outcomes counting equally."""
        weights = np.zeros(len(self.contests), dtype=np.float32)
        if self.recipe.method in ("light", "full") and not balanced:
            weights[questions] = 1
            return weights
        questions = questions[self.contested[questions]]
        rows = [self.corpus.rows[index] for index in questions]
        outcomes = [outcome(row.labels, policy.default(row.question)) for row in rows]
        counts = Counter(outcomes)
        # A floor keeps a handful of rows in a rare outcome from standing for a quarter of the training.
        shares = np.array(
            [1 / max(counts[name], len(rows) / 20) if self.recipe.method != "router" else 1 for name in outcomes]
        )
        weights[questions] = shares / shares.mean()
        return weights

    def _finetune(self, policy: Policy, questions: Integers, halves: Flags) -> tuple[Backbone, Panel]:
        """Two copies train on half each, and each scores the half that it has not seen."""
        from tiebreak.learning.finetuning import Example, finetune

        assert self.backbone is not None
        weights, members = self._weights(policy, questions, balanced=True), []
        logits = np.full((len(self.labels), 1), np.nan, dtype=np.float32)
        for member, trains in enumerate(halves.T):
            examples = [
                Example(
                    [
                        self.backbone.pair(self.panel.questions[index], place)
                        for place in range(len(self.panel.seats(index)))
                    ],
                    self.labels[list(self.panel.seats(index))].tolist(),
                    float(weights[index]),
                )
                for index in np.flatnonzero(trains & (weights > 0)).tolist()
            ]
            members.append(
                finetune(
                    self.backbone, examples, self.recipe.epochs, 2 * self.recipe.seed + member, Cache(self.cache).folder
                )
            )
            unseen = self.states(self.backbone.variant(members=members[-1:]), np.flatnonzero(~trains & (weights > 0)))
            logits = np.fmax(logits, unseen.get("critic", logits))
        return self.backbone.variant(members=members), self.panel.with_states({"critic": logits})

    def _solved(self, selector: Learned, panel: Panel, reads: Reads | None, contests: list[Seats]) -> Flags:
        decisions = selector.decide_seats(panel, contests, reads)
        return self.labels[[seats[decision.index] for seats, decision in zip(contests, decisions, strict=True)]]

    def _keep_the_best_rule(self, selector: Learned, panel: Panel, reads: Reads | None, contests: list[Seats]) -> None:
        fitted, default = selector.fitted, selector.policy.strength[0]
        plain = replace(selector.policy, margin=0.0)
        vote, lineage = (
            self._solved(Learned(plain, replace(fitted, rule=rule)), panel, None, contests)
            for rule in ("vote", "lineage")
        )
        results = f"{vote.sum():,} for a vote and {lineage.sum():,} for {default}"
        may_vote = fitted.method in ("light", "full")
        if selector.stack:
            learned = self._solved(selector, panel, reads, contests)
            fitted.summary.append(
                f"On held-out questions, of {len(contests):,}: {learned.sum():,} solved, against {results}."
            )
            if not may_vote or all(
                is_real(learned.astype(np.float32) - rival, KEEP_ERRORS) for rival in (vote, lineage)
            ):
                return
        else:
            fitted.summary.append(f"Too few questions to learn from. Of {len(contests):,}, solved: {results}.")
        fitted.rule = "vote" if may_vote and vote.sum() > lineage.sum() else "lineage"
        fitted.summary.append(
            f"Learning added nothing, so this selector {'votes' if fitted.rule == 'vote' else f'takes {default}'}."
        )
        selector.policy, selector.stack, selector.backbone = plain, None, None

    def _set_base_rates(self, selector: Learned, panel: Panel, reads: Reads | None, contests: list[Seats]) -> None:
        def rate(seats: list[int]) -> float:
            return round(float(self.labels[seats].sum() + 1) / (len(seats) + 2), 5)

        fitted, policy = selector.fitted, selector.policy
        decisions = selector.decide_seats(panel, contests, reads)
        picked = [(decision.reason, seats[decision.index]) for seats, decision in zip(contests, decisions, strict=True)]
        defaults = [seats[policy.default(panel.question_of(seats))] for seats in contests]
        fitted.contested_rate = rate([seat for reason, seat in picked if reason == "chosen"])
        kept = ("chosen", "fallback") if selector.stack else ("fallback",)
        fitted.default_rate = rate([seat for (reason, _), seat in zip(picked, defaults, strict=True) if reason in kept])
        agreed: dict[int, list[int]] = {}
        for seats in splits.spread(contests):
            ranked = sorted(seats, key=lambda seat: policy.rank(str(panel.lineages[seat])))
            for size in {*range(1, min(len(seats), 8) + 1), len(seats)}:
                if decision := settle(panel.question_of(tuple(ranked[:size])), policy):
                    agreed.setdefault(size, []).append(ranked[decision.index])
        fitted.agreed_rates = {size: rate(seats) for size, seats in sorted(agreed.items())}
