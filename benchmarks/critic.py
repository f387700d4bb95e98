"""How much of the headroom the critic wins back alone, on three pairs of models, beside the same head with no network.

usage: python benchmarks/critic.py BOARDS [ROW ...]

Every pick is cross-validated in five folds. The critic was designed on the 60% of each board whose prompt hash ends
below 6, so the other 40% is the clean figure. The model passes are cached, and the rows that share them are quick.
"""

import sys
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

import tiebreak
from tiebreak.evaluation.crossvalidation import cross_validate
from tiebreak.evaluation.statistics import calibration, compare
from tiebreak.learning import splits
from tiebreak.learning.corpus import Corpus
from tiebreak.learning.dataset import TrainingSet
from tiebreak.ranker.presets import ENCODER, ONE_REPLY
from tiebreak.signals.registry import build

PAIRS = [
    ("reasoning", ("llama-3.1-8b", "qwen2-7b")),
    ("reasoning", ("gemma-2-9b", "phi-3.5-mini")),
    ("science", ("llama-3.1-8b", "mathstral-7b")),
]
SCRATCH = tempfile.TemporaryDirectory()


def critic(corpus):
    return TrainingSet.of(corpus, {"method": "critic"})


def pair_only(corpus):
    """The other three lineages' answers are not there to learn from."""
    return critic(Corpus.read([row.record.only(corpus.lineages) for row in corpus.rows], complete=True))


def no_network(corpus):
    """The same reading and head, on a fixed random vector for each token."""
    return TrainingSet.of(corpus, {"method": "critic", "backbone": random_vectors()})


def hand_made(corpus):
    """The same head on `light`'s features of one reply, in place of the model."""
    data = TrainingSet.of(corpus, {"method": "critic", "without": ["probe"]})
    signals = (*map(build, ONE_REPLY), build("wording", reply=True, prompt=False))
    table = data.table.with_signals(signals, data.cache, dict.fromkeys(range(len(data.rows)), 0))
    return replace(data, signals=signals, table=table)


@cache
def random_vectors():
    import torch
    import transformers

    torch.manual_seed(0)
    network = transformers.AutoModel.from_config(transformers.AutoConfig.from_pretrained(ENCODER, num_hidden_layers=0))
    for table in (network.embeddings.position_embeddings, network.embeddings.token_type_embeddings):
        torch.nn.init.zeros_(table.weight)
    network.save_pretrained(SCRATCH.name)
    transformers.AutoTokenizer.from_pretrained(ENCODER).save_pretrained(SCRATCH.name)
    return SCRATCH.name


@cache
def corpus_of(board, lineages):
    return Corpus.read(tiebreak.read(Path(sys.argv[1]) / f"{board}.jsonl.gz"), lineages=lineages, complete=True)


@cache
def results(method):
    """Columns with a value for each question of each pair."""
    found = []
    for pair, (board, lineages) in enumerate(PAIRS):
        data = method(corpus_of(board, lineages))
        decisions = cross_validate(data, [splits.folds(data.groups, 5, 0)], "Cross-validating")[0].decisions
        best = max(lineages, key=lambda name: sum(row.labels[row.first(name)] for row in data.rows))
        found += [
            (
                pair,
                row.key,
                row.labels[d.index],
                row.labels[row.first(best)],
                max(row.labels),
                min(row.labels),
                d.p_correct,
                d.risk,
            )
            for row, d in zip(data.rows, decisions, strict=True)
        ]
    names = "pair key ours best oracle worst chance risk".split()
    return {
        name: np.array(column, str if name == "key" else float)
        for name, column in zip(names, zip(*found, strict=True), strict=True)
    }


def recovery(found, rows, rival):
    """With a 95% interval from resampling prompts. The headroom is taken as fixed."""
    gain = compare(found["ours"][rows], rival[rows], splits.clusters(found["key"][rows]))
    headroom = (found["oracle"] - found["best"])[rows].sum()
    return f"{gain.gain / headroom:.1%} [{gain.low / headroom:.0%}, {gain.high / headroom:.0%}]"


def cells(method):
    found = results(method)
    reserved = np.array([int(key, 16) % 10 >= 6 for key in found["key"]])
    every = np.ones_like(reserved)
    parts = [reserved, every, *(found["pair"] == pair for pair in range(len(PAIRS)))]
    yield from (recovery(found, rows, found["best"]) for rows in parts)
    yield "" if method is critic else recovery(results(critic), every, found["ours"])
    yield f"{calibration(found['chance'][reserved], found['ours'][reserved]).error:.3f}"
    differ = reserved & (found["oracle"] > found["worst"]) & ~np.isnan(found["risk"])
    right = found["ours"][differ][np.argsort(-found["risk"][differ], kind="stable")]
    yield f"{right[: len(right) // 4].mean():.0%} and {right[len(right) // 4 :].mean():.0%}"


def main():
    methods = {method.__name__: method for method in (critic, pair_only, hand_made, no_network)}
    head = ["", "reserved", "all", *(" with ".join(pair) for _, pair in PAIRS), "the critic's lead, all"]
    head += ["calibration error, reserved", "right where labels differ, reserved: the riskiest quarter, and the rest"]
    print("|", " | ".join(head), "|\n" + "|---" * len(head) + "|")
    for name in sys.argv[2:] or methods:
        print("|", " | ".join([name.replace("_", " "), *cells(methods[name])]), "|", flush=True)


if __name__ == "__main__":
    main()
