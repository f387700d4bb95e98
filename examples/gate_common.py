"""What the two small gate runs share."""

import logging
import sys
from collections import Counter
from pathlib import Path

from questions import questions

import tiebreak

DECODING = tiebreak.Decoding(max_tokens=96)


def start(name):
    logging.basicConfig(format="%(message)s")
    logging.getLogger("tiebreak").setLevel(logging.INFO)
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else f"out/{name}")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def by_wording(sizes, seed):
    """`sizes[n]` questions in each kind's wording n, so that whole sources can make parts of unequal size."""
    taken, rows = Counter(), []
    for row in questions(6 * 8 * max(sizes), seed):
        taken[row["source"]] += 1
        if taken[row["source"]] <= sizes[int(row["source"][-1])]:
            rows.append(row)
    return rows


def roll_out(folder, prompts, lineages, parts, default):
    if not (folder / "rollouts.jsonl").exists():
        print(tiebreak.generate(prompts, lineages, decoding=DECODING).write(folder / "rollouts.jsonl"))
    if not (folder / "data").exists():
        graded = list(tiebreak.grade(folder / "rollouts.jsonl"))
        print(tiebreak.gate.seal(graded, folder / "data", parts=parts, default=default))


def run_protocol(folder, name, changes):
    """Fill in the template, freeze it, and run stages until one misses or none is left."""
    text, protocol = tiebreak.gate.template(name), folder / f"{name}.toml"
    for old, new in changes.items():
        assert old in text, old
        text = text.replace(old, new)
    protocol.write_text(text)
    tiebreak.gate.freeze(protocol)
    while {"open", "picked", "opened"} & set(tiebreak.gate.status(protocol).stages.values()):
        result = tiebreak.gate.run(protocol)
        print(result.evaluation, result, sep="\n\n")
    print(tiebreak.gate.status(protocol))
