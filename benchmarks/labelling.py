"""How many questions `label` needs to reach a fully labelled board's verdict, beside labelling at random.

usage: python benchmarks/labelling.py BOARDS [--refit] [--split all|development|held-out] [--runs N] [--only A,B]

The board's labels stand in for the person, who sees one wording of each distinct answer. A method "needs" the first
count at which 80% of runs have the full board's verdict, and still do at the next two counts. Coverage is the share of
the intervals up to there that hold the full board's gain: over its own best lineage, or over the vote.

By default a selector is on trial, as with `label --selector`: its picks are fitted out of fold on the full board.
With --refit, `label` knows of no selector, and `evaluate` cross-validates one on each partly labelled file.
"""

import argparse
import random
import tempfile
from dataclasses import replace
from pathlib import Path
from statistics import fmean, geometric_mean

import tiebreak
from tiebreak.answers.question import Question
from tiebreak.labelling.item import Item
from tiebreak.labelling.sampler import Sampler
from tiebreak.labelling.standing import FEWEST, standing
from tiebreak.records.draw import FIELD, Sample
from tiebreak.records.duplicates import group_duplicates

BOARDS = "reasoning,reasoning-many,science,knowledge-many,logic,samples,puzzles,facts,chinese,tools"
SPLITS = {"all": range(10), "development": range(6), "held-out": range(6, 10)}


class Board:
    def __init__(self, path, split, refit):
        records = [r for r in tiebreak.read(path) if int(r.question_key(), 16) % 10 in SPLITS[split]]
        self.lineages = list(dict.fromkeys(name for record in records for name in record.lineages()))
        self.records = [
            record
            for record in records
            if set(record.lineages()) == set(self.lineages) and all(c.correct is not None for c in record.candidates)
        ]
        self.items = [Item(record, Question.of(record)) for record in self.records]
        self.groups, self.refit = group_duplicates(self.records), refit
        for fold in () if refit else range(5):
            training = [record for record, group in zip(self.records, self.groups, strict=True) if group % 5 != fold]
            tested = [item for item, group in zip(self.items, self.groups, strict=True) if group % 5 == fold]
            with tempfile.TemporaryDirectory() as folder:
                selector = tiebreak.fit(training, Path(folder) / "selector", method="light")
            for item, decision in zip(tested, selector.decide([item.question for item in tested]), strict=True):
                item.pick = decision.index
        self.whole = self.standing(self.items, Sample([1.0] * len(self.items), 0, 0))
        self.verdict = tiebreak.evaluate(self.records).verdict if refit else self.whole.verdict

    def standing(self, items, sample):
        return standing(items, self.groups, self.lineages, sample)

    def covered(self, found):
        """Whether each interval holds the full board's gain."""
        names = ("vote_against_best", "selector_against_best", "selector_against_vote")
        pairs = ((getattr(found, name), getattr(self.whole, name)) for name in names)
        return [interval.low - 1e-6 <= truth.gain <= interval.high + 1e-6 for interval, truth in pairs if interval]


class AtRandom:
    def __init__(self, board, seed):
        self.board, self.order = board, random.Random(seed).sample(range(len(board.items)), len(board.items))

    def label(self, count):
        board, chosen = self.board, set(self.order[:count])
        if board.refit:
            return tiebreak.evaluate([board.records[place] for place in sorted(chosen)]).verdict, []
        weights = [float(place in chosen) for place in range(len(self.order))]
        return board.standing(board.items, Sample(weights, 0, 0)).verdict, []


class ByDraw:
    def __init__(self, board, seed):
        self.board, self.rng = board, random.Random(seed)
        bare = ([c.model_copy(update={"correct": None}) for c in record.candidates] for record in board.records)
        items = [replace(i, record=i.record.with_candidates(c)) for i, c in zip(board.items, bare, strict=True)]
        self.sampler = Sampler(items, seed)

    def label(self, count):
        sampler, board = self.sampler, self.board
        for _ in range(min(count - sampler.done, sampler.remaining)):
            item, truth = sampler.items[sampler.next], board.items[sampler.next]
            for places in item.unlabelled():
                item.label(places, truth.is_right(self.rng.choice(places)), "board")
            sampler.advance()
        rows = (i.record.to_dict() | {FIELD: d.model_dump()} for i, d in zip(sampler.items, sampler.draws, strict=True))
        found = board.standing(sampler.items, sampler.sample())
        return tiebreak.evaluate(list(rows)).verdict if board.refit else found.verdict, board.covered(found)


def needed(board, method, runs):
    """The count, or None if it is never reached, and whether each interval on the way held the truth."""
    size, states = len(board.items), [method(board, seed) for seed in range(runs)]
    step = 1.4 if board.refit else 1.2
    reached, covered = [], []
    for count in sorted({min(size, round(FEWEST * step**power)) for power in range(60)}):
        right = 0
        for state in states:
            verdict, held = state.label(count)
            covered += held
            right += verdict == board.verdict
        if right < 0.8 * runs:
            reached.clear()
        else:
            reached.append(min(count, states[0].sampler.done) if method is ByDraw else count)
        if len(reached) == 3:
            break
    return reached[0] if reached else None, covered


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("boards", type=Path)
    parser.add_argument("--refit", action="store_true")
    parser.add_argument("--split", choices=SPLITS, default="all")
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--only", default=BOARDS)
    options = parser.parse_args()
    print("| board | questions | verdict | at random | `label` | ratio | coverage |\n|---|---|---|---|---|---|---|")
    counts, coverages = [], []
    for name in options.only.split(","):
        board = Board(options.boards / f"{name}.jsonl.gz", options.split, options.refit)
        start = f"| {name} | {len(board.items):,} | {board.verdict} |"
        if board.verdict == "unsure":
            print(f"{start} | | | |", flush=True)
            continue
        (theirs, _), (ours, covered) = (needed(board, method, options.runs) for method in (AtRandom, ByDraw))
        shown, ours = "never" if ours is None else f"{ours:,}", ours or len(board.items)
        counts.append((theirs, ours))
        coverages.append(fmean(covered))
        print(f"{start} {theirs:,} | {shown} | {ours / theirs:.2f} | {coverages[-1]:.1%} |", flush=True)
    theirs, ours = map(sum, zip(*counts, strict=True))
    ratio = geometric_mean(ours / theirs for theirs, ours in counts)
    print(f"| sum, geometric mean, mean | | | {theirs:,} | {ours:,} | {ratio:.2f} | {fmean(coverages):.1%} |")


if __name__ == "__main__":
    main()
