"""How much of the headroom is won back with no labels, a few, or all, on the public boards.

usage: python benchmarks/recovery.py BOARDS [targets] [drawn] [ablation] [review]

No figure comes from weights that saw its models or its questions. Three sets of built-in weights are fitted here, each
without the boards that it is tested on, and a question is scored only by the half of a set that did not see it. The
design was developed on the 60% of each board whose prompt hash ends below 6. The other 40% has a column of its own.
"""

import sys
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path

import fit_weights
import numpy as np

import tiebreak
from tiebreak.answers import similarity
from tiebreak.evaluation.cost_curve import CallCounter
from tiebreak.evaluation.crossvalidation import cross_validate
from tiebreak.evaluation.statistics import calibration, compare
from tiebreak.learning import splits
from tiebreak.learning.corpus import Corpus, by_strength
from tiebreak.learning.dataset import TrainingSet
from tiebreak.learning.strength import WRONG_ANSWERS, dawid_skene
from tiebreak.learning.training import fit_selector
from tiebreak.ranker.builtin import shipped_weights
from tiebreak.ranker.ranker import Scorer
from tiebreak.ranker.review import Coverage
from tiebreak.selection.commit import Evidence, Policy, commit
from tiebreak.selection.vote import Vote

LARGE = ("reasoning-many", "knowledge-many", "judged-code")
"""Each of the first two is tested with weights from the shippable boards less itself and the third; the third goes with
the second.
All other boards are tested with weights from these three and `samples`."""
IN_BOTH = "gemini-1.5-pro"
OWN_PAIRS = [
    "reasoning llama-3.1-8b qwen2-7b",
    "reasoning gemma-2-9b phi-3.5-mini",
    "science llama-3.1-8b mathstral-7b",
]
STRONG_PAIRS = [
    "reasoning-many claude-3.5-sonnet gpt-4o",
    "reasoning-many claude-3-opus gemini-1.5-pro",
    "knowledge-many jamba-1.5-large llama-3-70b-base",
]
POOLS = [
    "reasoning-many claude-3.5-sonnet gpt-4o llama-3.1-405b",
    "reasoning-many claude-3-haiku reka-core athene-70b gpt-3.5-turbo",
    "knowledge-many jamba-1.5-large llama-3-70b-base qwen1.5-72b",
    "reasoning",
    "science",
]
LOPSIDED = [
    "reasoning-many gpt-4o athene-70b",
    "reasoning-many o1-mini claude-3-opus",
    "reasoning-many claude-3.5-sonnet llama-3-8b gpt-3.5-turbo",
    "reasoning-many",
    "knowledge-many gemini-1.5-pro qwen1.5-72b",
    "knowledge-many gemini-1.5-pro command-r mistral-7b",
    "knowledge-many",
]
OTHER_KINDS = ["facts", "puzzles", "tools", "logic", "chinese", "code"]
LABELS, REPEATS = 100, 3


@cache
def records(board):
    return list(tiebreak.read(Path(sys.argv[1]) / f"{board}.jsonl.gz"))


@cache
def weights(held_out):
    """`held_out` is one of the first two of `LARGE`, or None for the weights that test the other boards."""
    if held_out is None:
        boards = {name.replace("reasoning-many", "reasoning"): records(name) for name in (*LARGE, "samples")}
    else:
        boards = {name: records(name) for name in fit_weights.POOLS if name not in (held_out, "judged-code")}
        if held_out != "reasoning-many":
            boards["reasoning"] = fit_weights.read_board(sys.argv[1], "reasoning")
        boards = {
            name: [record.only([each for each in record.lineages() if each != IN_BOTH]) for record in board]
            for name, board in boards.items()
        }
    return fit_weights.fit_weights(fit_weights.prepare(boards))


@dataclass(frozen=True, eq=False)
class Task:
    corpus: Corpus
    data: TrainingSet
    best: str

    @property
    def reserved(self):
        return np.array([int(row.key, 16) % 10 >= 6 for row in self.corpus.rows])

    def labels(self, places):
        return np.array([row.labels[place] for row, place in zip(self.corpus.rows, places, strict=True)], dtype=float)

    def baseline(self):
        return self.labels([row.first(self.best) for row in self.corpus.rows])

    def folds(self, seed=0):
        """A translation's document, and a programming task in several languages, stay on one side."""
        rows = self.corpus.rows
        whole = [row.record.extra("document") or row.record.source for row in rows]
        is_tied = (
            rows[0].record.extra("document") or rows[0].lineages[0] == "sampler" or "gpt4-5shot" in rows[0].lineages
        )
        return splits.folds(splits.clusters(self.corpus.groups, whole) if is_tied else self.corpus.groups, 5, seed)


@cache
def task(name, shipped=False, without=()):
    """A board, and perhaps some of its lineages. The others' answers are not there to learn from."""
    board, *lineages = name.split()
    corpus = Corpus.read([record.only(lineages or None) for record in records(board)], complete=True)
    start = (
        shipped_weights() if shipped else weights(board.replace("judged-code", LARGE[1]) if board in LARGE else None)
    )
    return Task(corpus, TrainingSet.of(corpus, {"without": without}, start), by_strength(corpus.rows)[0])


def with_labels(data, labelled, default):
    rows = [
        row if keep else replace(row, whole_labels=[np.nan] * len(row.whole_labels))
        for row, keep in zip(data.rows, labelled, strict=True)
    ]
    labels = np.where(labelled[data.table.question_index], data.labels, np.nan).astype(np.float32)
    return replace(
        data,
        rows=rows,
        labels=labels,
        label_kind=data.label_kind if labelled.any() else None,
        policy=Policy((default,) if default else ()),
    )


def picks(selector, data):
    return [decision.index for decision in selector.decide_groups(selector.scorer(data.table), data.choices)]


def no_labels(task, names_default=True):
    data = with_labels(task.data, np.zeros(len(task.data.rows), dtype=bool), task.best if names_default else None)
    return task.labels(picks(fit_selector(data, plan=False), data))


def no_labels_or_default(task):
    return no_labels(task, names_default=False)


def few_labels(task):
    """Each half of the questions is picked by a selector that had the other half, with labels on 100 disagreements."""
    results = []
    for seed in range(REPEATS):
        halves, places = splits.folds(task.corpus.groups, 2, seed), np.zeros(len(task.data.rows), dtype=int)
        for half in (0, 1):
            train, test = task.data.take(np.flatnonzero(halves != half)), np.flatnonzero(halves == half)
            labelled = np.zeros(len(train.rows), dtype=bool)
            labelled[np.random.default_rng(seed).permutation(np.flatnonzero(train.contested))[:LABELS]] = True
            places[test] = picks(
                fit_selector(with_labels(train, labelled, task.best), plan=False), task.data.take(test)
            )
        results.append(task.labels(places))
    return np.mean(results, 0)


@cache
def held_out(task, calls=None):
    return cross_validate(task.data, [task.folds()], "Cross-validating", calls)[0].decisions


def all_labels(task):
    return task.labels([decision.index for decision in held_out(task)])


def by_scores(task, score):
    policy = Policy((task.best,))
    return task.labels([commit(row.question, Evidence(score(row.question)), policy).index for row in task.corpus.rows])


def vote(task):
    return task.labels([d.index for d in Vote(Policy((task.best,))).decide([row.question for row in task.corpus.rows])])


def weighted_vote(task):
    names = task.corpus.lineages
    worth = dict(
        zip(
            names,
            np.maximum(dawid_skene(task.data.table, task.data.choices, names) + np.log(WRONG_ANSWERS), 0),
            strict=True,
        )
    )
    return by_scores(
        task,
        lambda q: [
            sum(worth[r.lineage] for r, b in zip(q.replies, q.outcomes, strict=True) if a == b) for a in q.outcomes
        ],
    )


def most_similar(task):
    return by_scores(task, lambda q: [sum(similarity(a, b) for b in q.answers) for a in q.answers])


def longest(task):
    return by_scores(task, lambda q: [len(reply.text) for reply in q.replies])


def gain(tasks, method, only_reserved=False):
    """Pooled over tasks, against each one's best lineage. Also the headroom, and the number of questions."""
    keep = np.concatenate([task.reserved | (not only_reserved) for task in tasks])
    ours, best = (np.concatenate([result(task) for task in tasks])[keep] for result in (cache(method), Task.baseline))
    oracle = np.array([max(row.labels) for task in tasks for row in task.corpus.rows])[keep]
    prompts = splits.clusters([row.key for task in tasks for row in task.corpus.rows])[keep]
    return compare(ours, best, prompts), oracle.sum() - best.sum(), keep.sum()


def recovery(tasks, method, only_reserved=False, interval=True):
    """The interval comes from resampling prompts, with the headroom taken as fixed."""
    lead, headroom, _ = gain(tasks, method, only_reserved)
    return f"{lead.gain / headroom:.1%}" + interval * f" [{lead.low / headroom:.0%}, {lead.high / headroom:.0%}]"


def points(task, method):
    lead, _, questions = gain([task], method)
    scale = (100 if task.corpus.label_kind == "correct" else 1) / questions
    return f"{scale * lead.gain:+.2f} [{scale * lead.low:+.2f}, {scale * lead.high:+.2f}]"


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(*cells):
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def targets():
    rivals = vote, weighted_vote, most_similar
    print_head("Labels", "Work", "light", "on the reserved 40%", "vote", "Dawid–Skene", "similarity")
    groups = {"close pairs": OWN_PAIRS + STRONG_PAIRS, "pools": POOLS}
    boards = ["reasoning", "science", "facts", "judged-code", "verifiers", "tools", "puzzles", "chat"]
    every = {"strong pairs": STRONG_PAIRS, "small pairs": OWN_PAIRS, **{f"`{name}`": [name] for name in boards}}
    for labels, method, work in (
        ("none", no_labels, groups),
        ("none, and no default", no_labels_or_default, groups),
        (LABELS, few_labels, groups),
        ("all", all_labels, every),
    ):
        method = cache(method)
        for name, members in work.items():
            tasks = [task(member) for member in members]
            ours = [recovery(tasks, method, only_reserved) for only_reserved in (False, True)]
            print_row(labels, name, *ours, *(recovery(tasks, rival, interval=False) for rival in rivals))
    print(f"\nThe longest answer on `chat`: {recovery([task('chat')], longest)}")

    print_head("Labels", "Work", "light, in points", "vote", "Dawid–Skene", "similarity")
    harmless = ["code", "translation", "translation-mqm"]
    for labels, method, names in (("none", no_labels, LOPSIDED + OTHER_KINDS), ("all", all_labels, harmless)):
        for name in names:
            print_row(
                labels, name, points(task(name), method), *(points(task(name), rival).split()[0] for rival in rivals)
            )

    print_head("No labels, with the shipped weights", "light, in points", "with no default")
    for name in LOPSIDED:
        print_row(name, *(points(task(name, shipped=True), method) for method in (no_labels, no_labels_or_default)))

    print_head("All labels, with the shipped weights", "light", "on the reserved 40%")
    for name in ("reasoning", "science", "facts", "judged-code", "puzzles"):
        print_row(f"`{name}`", *(recovery([task(name, shipped=True)], all_labels, part) for part in (False, True)))

    tasks = [task(name) for name in boards if name != "chat"]
    errors = [calibration([d.p_correct for d in held_out(each)], all_labels(each)).error for each in tasks]
    pooled = calibration(
        [d.p_correct for each in tasks for d in held_out(each)], np.concatenate([*map(all_labels, tasks)])
    )
    print(
        f"\nCalibration error: {pooled.error:.3f} pooled;",
        ", ".join(f"{n} {e:.3f}" for n, e in zip(boards, errors, strict=False)),
    )

    print_head("--frugal", "share of calls", "gain kept")
    for name in ("reasoning", "science"):
        held_out(task(name), counter := CallCounter())
        *_, frugal, _, everything = counter.result(task(name).baseline().sum()).curve
        print_row(f"`{name}`", f"{frugal.calls / everything.calls:.1%}", f"{frugal.gain_kept:.1%}")


def drawn():
    """With no labels, on pools of two to four lineages that are drawn at random, and so are mostly unequal."""
    rng, gains = np.random.default_rng(0), []
    methods = {
        "`light`, with the best named as the default": no_labels,
        "`light`, with no default": no_labels_or_default,
        "A vote, with the best named as the default": vote,
        "A lineage taken at random": lambda task: np.array([np.mean(row.labels) for row in task.corpus.rows]),
    }
    for board, size, _ in product(LARGE[:2], (2, 3, 4), range(6)):
        names = sorted(records(board)[0].lineages())
        pool = task.__wrapped__(" ".join([board, *rng.choice(names, size, replace=False)]))
        gains.append([100 * (method(pool) - pool.baseline())[pool.reserved].mean() for method in methods.values()])
    print_head(f"Points on {len(gains)} pools, reserved", "mean", "worst", "best", "pools that lose over 3")
    for name, each in zip(methods, np.transpose(gains), strict=True):
        print_row(name, *(f"{figure:+.1f}" for figure in (each.mean(), each.min(), each.max())), (each < -3).sum())


def ablation():
    groups = {"small pairs": OWN_PAIRS, "reasoning": ["reasoning"], "science": ["science"], "facts": ["facts"]}
    print_head("All labels, without", *groups)
    for signals in (
        (),
        ("surface", "answer", "options", "working"),
        ("wording",),
        ("lineage",),
        ("agreement", "similarity", "containment"),
    ):
        without = ("builtin", *signals)
        print_row(
            ", ".join(without),
            *(recovery([task(name, without=without) for name in names], all_labels) for names in groups.values()),
        )


def review():
    """The threshold is chosen on half of the held-out scores, and tried on the other half."""
    print_head("--min-accuracy", "Work", "refused", "missed, of 200", "coverage", "of the best threshold's")
    for name, levels in (("reasoning-many", (0.95, 0.97)), ("science", (0.7, 0.8))):
        data = task(name).data
        selector = fit_selector(data, plan=False)
        trains = splits.halves(data.groups, data.recipe.preset.members, data.recipe.seed)
        decisions = selector.decide_groups(Scorer(selector.ranker, data.table, ~trains), data.choices)
        chances, right = np.array([d.p_correct for d in decisions]), task(name).labels([d.index for d in decisions])
        for level in levels:
            refused, missed, covered, best = 0, 0, [], []
            for seed in range(200):
                first = np.random.default_rng(seed).random(len(right)) < 0.5
                hindsight = Coverage.of(chances[~first], right[~first])
                best.append(
                    max(
                        (n for n, k in zip(hindsight.accepted, hindsight.right, strict=True) if k >= level * n),
                        default=0,
                    )
                    / (~first).sum()
                )
                try:
                    accepted = chances[~first] >= Coverage.of(chances[first], right[first]).threshold(level)
                except tiebreak.InputError:
                    refused, accepted = refused + 1, np.zeros((~first).sum(), dtype=bool)
                missed += right[~first][accepted].sum() < level * accepted.sum()
                covered.append(accepted.mean())
            print_row(
                level,
                f"`{name}`",
                refused,
                missed,
                f"{np.mean(covered):.1%}",
                f"{np.mean(covered) / np.mean(best):.1%}",
            )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (targets, drawn, ablation, review)}
    for part in sys.argv[2:] or parts:
        parts[part]()
