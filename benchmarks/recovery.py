"""How much of the headroom each method wins back, on the public boards.

Every pick is made by a selector that was fitted without its question. The selector's design was developed on the
60% of each board whose prompt hash ends below 6. The other 40% is reserved, and is reported in a column of its own.

usage: python benchmarks/recovery.py BOARDS [targets] [ablation] [critics] [reward] [larger]
"""

import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

import tiebreak
from tiebreak.evaluation.baselines import solved
from tiebreak.evaluation.cost_curve import CallCounter
from tiebreak.evaluation.crossvalidation import cross_validate, source_folds
from tiebreak.evaluation.scoring import Scoreboard
from tiebreak.evaluation.statistics import calibration, compare
from tiebreak.learning import splits
from tiebreak.learning.corpus import Corpus
from tiebreak.learning.recipe import ENCODER, Recipe
from tiebreak.learning.training import Trainer
from tiebreak.report.terminal import interval, p_value
from tiebreak.selection.commit import Evidence, settle
from tiebreak.selection.selector import Selector

PAIRS = [
    ("reasoning", ("llama-3.1-8b", "qwen2-7b")),
    ("reasoning", ("gemma-2-9b", "phi-3.5-mini")),
    ("science", ("llama-3.1-8b", "mathstral-7b")),
]
GROUPS = {"three pairs": PAIRS, "reasoning": [("reasoning", None)], "science": [("science", None)]}
OTHERS = [("samples", None), ("logic", None), ("code", None)]


@cache
def board(name, lineages=None, alone=False):
    """With `alone`, the other lineages' answers are not there to learn from."""
    records = [
        record.only(lineages if alone else None) for record in tiebreak.read(Path(sys.argv[1]) / f"{name}.jsonl.gz")
    ]
    return Scoreboard(Corpus.read(records, lineages=lineages, complete=True))


def reserved(scores):
    return np.array([int(row.key, 16) % 10 >= 6 for row in scores.rows])


@cache
def held_out(scores, by_source=False, calls=None, **settings):
    trainer = Trainer(scores.corpus, Recipe(**settings))
    folds = source_folds(trainer) if by_source else splits.folds(trainer.groups, 5, 0)
    return cross_validate(trainer, folds, "Cross-validating", calls).decisions


def recovery(boards, outcomes, only_reserved):
    """Pooled over boards, with a 95% interval from resampling prompts. The headroom is taken as fixed."""
    keep = np.concatenate([reserved(scores) | (not only_reserved) for scores in boards])
    ours, best, oracle = (
        np.concatenate(parts)[keep] for parts in (outcomes, [b.best for b in boards], [b.oracle for b in boards])
    )
    gain = compare(ours, best, splits.clusters([row.key for scores in boards for row in scores.rows])[keep])
    headroom = oracle.sum() - best.sum()
    return f"{gain.gain / headroom:.1%} [{gain.low / headroom:.0%}, {gain.high / headroom:.0%}]"


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_head(*cells):
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def print_recoveries(name, outcomes, alone=False):
    cells = []
    for members in GROUPS.values():
        boards = [
            board(source, lineages, True) if alone and lineages else board(source, lineages)
            for source, lineages in members
        ]
        results = [outcomes(scores) for scores in boards]
        cells += [recovery(boards, results, only_reserved) for only_reserved in (True, False)]
    print_row(name, *cells)


def method(**settings):
    return lambda scores: solved(scores.rows, held_out(scores, **settings))


def recovery_head():
    print_head("", *(f"{group}, {part}" for group in GROUPS for part in ("reserved", "all")))


def targets():
    recovery_head()
    print_recoveries("majority vote", lambda scores: scores.vote)
    print_recoveries("light", method(method="light"))
    print_recoveries("full", method(method="full"))
    print_recoveries("full, a pair fitted without the other three", method(method="full"), alone=True)

    print_head(
        "board",
        "questions",
        "best lineage",
        "majority",
        "full",
        "oracle",
        "full less the better rival",
        "the same, reserved",
    )
    for name, _ in OTHERS:
        scores = board(name, None)
        ours, rival, kept = (
            np.array(method(method="full")(scores)),
            np.array(max(scores.best, scores.vote, key=sum)),
            reserved(scores),
        )
        counts = (f"{sum(part):,.0f}" for part in (scores.best, scores.vote, ours, scores.oracle))
        gaps = (
            f"{interval(compare(ours[rows], rival[rows], scores.prompts[rows]))} of {rows.sum():,}"
            for rows in (kept | True, kept)
        )
        print_row(name, f"{len(ours):,}", *counts, *gaps)

    print_head("source held out", "full less the best lineage", "p")
    for name in ("reasoning", "science"):
        gain = board(name, None).against_best(method(method="full", by_source=True)(board(name, None)))
        print_row(name, interval(gain), p_value(gain))

    boards = [board(*member) for member in (*GROUPS["reasoning"], *GROUPS["science"], *OTHERS)]
    chances = np.array([decision.p_correct for scores in boards for decision in held_out(scores, method="full")])
    labels, kept = (
        np.concatenate([method(method="full")(b) for b in boards]),
        np.concatenate([reserved(b) for b in boards]),
    )
    errors = calibration(chances[kept], labels[kept]).error, calibration(chances, labels).error
    print("\nCalibration error, five boards pooled: {:.3f} reserved, {:.3f} all".format(*errors))

    print_head("--frugal", "share of calls", "gain kept")
    for name in ("reasoning", "science", "samples"):
        scores, counter = board(name, None), CallCounter()
        held_out(scores, calls=counter, method="full")
        *_, frugal, _, every = counter.result(sum(scores.best)).curve
        print_row(name, f"{frugal.calls / every.calls:.1%}", f"{frugal.gain_kept:.1%}")


def ablation():
    recovery_head()
    for evidence in ("surface", "wording", "lineage", "agreement", "probe", "loss"):
        print_recoveries(f"full without {evidence}", method(method="full", without=(evidence,)))


class RewardModel(Selector):
    """sentence-transformers' CrossEncoder with its usual loss. It cuts long inputs, as it does by default."""

    def __init__(self, rows, policy):
        from datasets import Dataset
        from sentence_transformers import cross_encoder

        super().__init__(policy)
        examples = [
            {"question": row.question.text, "answer": answer.content, "label": float(label)}
            for row in rows
            if settle(row.question, policy) is None
            for answer, label in zip(row.question.replies, row.labels, strict=True)
        ]
        self.model = cross_encoder.CrossEncoder(ENCODER, num_labels=1, model_kwargs={"attn_implementation": "eager"})
        with tempfile.TemporaryDirectory() as folder:
            settings = {
                "num_train_epochs": 2,
                "per_device_train_batch_size": 8,
                "warmup_steps": 0.1,
                "bf16": True,
                "use_cpu": True,
            }
            arguments = cross_encoder.CrossEncoderTrainingArguments(
                folder, save_strategy="no", disable_tqdm=True, **settings
            )
            cross_encoder.CrossEncoderTrainer(self.model, arguments, Dataset.from_list(examples)).train()

    def weigh(self, questions):
        return [Evidence(self.model.predict([(q.text, a.content) for a in q.replies]).tolist()) for q in questions]


def on_the_fixed_split(name, scores, decisions):
    kept = reserved(scores)
    outcomes = np.zeros(len(kept))
    outcomes[kept] = solved([row for row, flag in zip(scores.rows, kept, strict=True) if flag], decisions)
    differ = [
        (d.risk, y)
        for d, y, flag in zip(decisions, outcomes[kept], scores.differ[kept], strict=True)
        if flag and d.risk is not None
    ]
    right = [y for _, y in sorted(differ, key=lambda pair: -pair[0])]
    risk = f"{np.mean(right[: len(right) // 4]):.0%} and {np.mean(right[len(right) // 4 :]):.0%}" if right else ""
    print_row(name, recovery([scores], [outcomes], only_reserved=True), risk)


def fixed_split(name, alone=True, **settings):
    scores = board(*PAIRS[0], alone)
    trainer, kept = Trainer(scores.corpus, Recipe(**settings)), reserved(scores)
    selector, tested = trainer.fit(np.flatnonzero(~kept), plan=False), np.flatnonzero(kept)
    on_the_fixed_split(
        name, scores, selector.decide_seats(trainer.panel_for(selector, tested), [trainer.contests[i] for i in tested])
    )


def split_head():
    print_head("first pair, fitted on 60%", "recovery on the reserved 40%", "right: the riskiest quarter, and the rest")


def critics():
    scores = board(*PAIRS[0])
    critic = [method(method="critic")(scores)]
    print(
        f"\nCritic, first pair, cross-validated: {recovery([scores], critic, True)} reserved, "
        f"{recovery([scores], critic, False)} all"
    )
    split_head()
    fixed_split("light", method="light")
    fixed_split("full", method="full")
    fixed_split("router", method="router")
    fixed_split("critic", method="critic")
    fixed_split("critic, with the other lineages' answers", alone=False, method="critic")
    fixed_split("critic, frozen backbone alone", method="critic", without=("surface", "wording"))
    fixed_split("critic --tune whole", method="critic", tune="whole")
    fixed_split("critic --tune whole, backbone alone", method="critic", tune="whole", without=("surface", "wording"))


def reward():
    split_head()
    scores = board(*PAIRS[0], True)
    train, test = (
        [row for row, flag in zip(scores.rows, reserved(scores), strict=True) if flag == side] for side in (False, True)
    )
    on_the_fixed_split(
        "CrossEncoder reward model", scores, RewardModel(train, scores.policy).decide([row.question for row in test])
    )


def larger():
    split_head()
    fixed_split("full --backbone SmolLM2-360M-Instruct", method="full", backbone="HuggingFaceTB/SmolLM2-360M-Instruct")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (targets, ablation, critics, reward, larger)}
    for part in sys.argv[2:] or parts:
        parts[part]()
