"""What the vote gains over the best lineage, named as the default, on every board; and how fast it is.

The vote was developed on the 60% of each board whose prompt hash ends below 6. The other 40% is reserved. A
lineage's answer is its first sample, and a row that lacks the best lineage falls back on its first candidate.

usage: python benchmarks/vote.py BOARDS [NAME...]
"""

import random
import re
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import pstdev
from typing import NamedTuple

from tiebreak import Candidate, read, select

REFUSALS = ["I don't know.", "I'm sorry, but I can't help with that.", "Error: rate limit exceeded", ""]


class Outcome(NamedTuple):
    vote: float
    best: float
    oracle: float
    is_reserved: bool


def label(candidate):
    return candidate.quality if candidate.quality is not None else float(bool(candidate.correct))


def worth(record, lineage):
    return label((record.only([lineage]).candidates or record.candidates)[0])


def best_lineage(records):
    names = sorted({name for record in records for name in record.lineages()})
    return max(names, key=lambda name: sum(worth(record, name) for record in records))


def outcomes(records):
    best = best_lineage(records)
    return [
        Outcome(
            label(record.candidates[pick.index]),
            worth(record, best),
            max(map(label, record.candidates)),
            int(record.question_key(), 16) % 10 >= 6,
        )
        for record, pick in zip(records, select(records, default=best), strict=True)
    ]


def recovery(rows):
    headroom = sum(row.oracle - row.best for row in rows)
    return sum(row.vote - row.best for row in rows) / headroom if headroom else 0


def print_board(name, records):
    rows = outcomes(records)
    gains = [row.vote - row.best for row in rows]
    totals = (
        f"{sum(column):,.0f}" for column in ([r.best for r in rows], [r.vote for r in rows], [r.oracle for r in rows])
    )
    parts = defaultdict(list)
    for row in rows:
        parts[row.is_reserved].append(row)
    recoveries = (f"{recovery(part):.1%}" for part in (rows, parts[False], parts[True]))
    gain = f"{sum(gains):+.1f} ± {pstdev(gains) * len(gains) ** 0.5:.1f}"
    print(
        "|",
        " | ".join([name, f"{len(rows):,}", *totals, gain, *recoveries, str(moved_by_refusals(records))]),
        "|",
        flush=True,
    )


def moved_by_refusals(records):
    """How many picks change when two refusals or errors join each row."""
    rng, best = random.Random(0), best_lineage(records)

    def joined(record):
        extra = [Candidate(lineage=rng.choice(["new", *record.lineages()]), text=rng.choice(REFUSALS))] * 2
        return record.with_candidates(record.candidates + extra)

    before, after = (select(rows, default=best) for rows in (records, list(map(joined, records))))
    return sum(a.index != b.index for a, b in zip(before, after, strict=True))


def print_option_spelling(records):
    def respelled(record):
        prompt = re.sub(r"^([A-J])\. ", lambda option: f"{option[1].lower()}) ", record.prompt, flags=re.M)
        return record.model_copy(update={"prompt": prompt})

    before, after = (recovery(outcomes(rows)) for rows in (records, list(map(respelled, records))))
    print(f"`science` recovers {before:.1%} with options written `A.`, and {after:.1%} with `a)`.")


def print_speed(path):
    start = time.process_time()
    count = sum(1 for _ in select(path))
    print(f"`reasoning`: {count / (time.process_time() - start):,.0f} questions a second of CPU, reading included.")


def main(folder, *names):
    paths = {path.name.partition(".")[0]: path for path in sorted(Path(folder).glob("*.jsonl.gz"))}
    paths = {name: path for name, path in paths.items() if name in (names or paths)}
    if "reasoning" in paths:  # First, while no cache is warm.
        print_speed(paths["reasoning"])
    if "science" in paths:
        print_option_spelling(list(read(paths["science"])))
    head = "board|questions|best lineage|vote|oracle|gain ± s.e.|recovery|development|reserved|moved by refusals"
    print(f"\n| {head.replace('|', ' | ')} |\n{'|---' * 10}|")
    for name, path in paths.items():
        print_board(name, list(read(path)))


if __name__ == "__main__":
    main(*sys.argv[1:])
