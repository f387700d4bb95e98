"""Time and peak memory of each command, from small inputs to ten times a board.

usage: python benchmarks/scale.py BOARD [--million]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path
from urllib.request import urlopen

from load import start_server

import tiebreak


def inputs(rows):
    def repeated(count):
        for n, row in enumerate(islice(cycle(rows), count)):
            yield row | {"id": n, "source": None, "prompt": f"({n}) {row['prompt']}"}

    def wide(row):
        candidates = enumerate(islice(cycle(row["candidates"]), 64))
        return row | {"candidates": [c | {"text": f"Try {n}.\n{c['text']}"} for n, c in candidates]}

    def long(row):
        return row | {
            "candidates": [
                c | {"text": f"{filler[n * 999 :][:100_000]}\n{c['text']}"} for n, c in enumerate(row["candidates"])
            ]
        }

    filler = "\n".join(row["prompt"] for row in rows)
    return {
        "100 questions": repeated(100),
        f"{len(rows):,} questions": repeated(len(rows)),
        f"{10 * len(rows):,} questions": repeated(10 * len(rows)),
        "300 questions of 64 candidates": map(wide, repeated(300)),
        "100 questions of 100 KB answers": map(long, repeated(100)),
    }


def command(*arguments):
    """A small parent measures it, since a child's peak memory starts from its parent's."""
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    start = time.perf_counter()
    kilobytes = subprocess.check_output(
        [sys.executable, "-S", "-c", measure, sys.executable, "-m", "tiebreak", *map(str, arguments)]
    )
    return f"{time.perf_counter() - start:.1f} s, {int(kilobytes) >> 10:,} MB"


def rate(work, count):
    start = time.perf_counter()
    work()
    return f"{count / (time.perf_counter() - start):,.0f}/s"


def main(folder):
    rows = [record.to_dict() for record in tiebreak.read(sys.argv[1])]
    data, selector, output = folder / "rows.jsonl", folder / "selector", folder / "out.jsonl"
    light = tiebreak.fit(rows, selector, method="light")
    print(f"tiebreak --help: {command('--help')}\n")
    headings = [
        "input",
        "select, vote",
        "select, light",
        "grade",
        "fit, light",
        "evaluate",
        "library, vote",
        "library, light",
        "server, light",
    ]
    print("|", " | ".join(headings), "|\n" + "|---" * len(headings) + "|")
    with start_server("--selector", selector) as (url, _):
        for name, made in inputs(rows).items():
            made = list(made)
            data.write_text("".join(json.dumps(row) + "\n" for row in made))
            bodies = [json.dumps(row).encode() for row in made[:300]]
            cells = [
                command("select", data, "-o", output),
                command("select", data, "--selector", selector, "-o", output),
                command("grade", data, "-o", output),
                command("fit", data, "--method", "light", "-o", folder / "other"),
                command("evaluate", data),
                rate(lambda made=made: list(tiebreak.select(made)), len(made)),
                rate(lambda made=made: list(tiebreak.select(made, light)), len(made)),
                rate(lambda bodies=bodies: [urlopen(f"{url}/select", body).read() for body in bodies], len(bodies)),
            ]
            print("|", " | ".join([name, *cells]), "|", flush=True)
    for count in (10_000, 1_000_000) if "--million" in sys.argv else ():
        with data.open("w") as file:
            file.writelines(
                json.dumps({"id": n, "prompt": "?", "candidates": [f"#### {n % k}" for k in (2, 3, 5)]}) + "\n"
                for n in range(count)
            )
        print(f"A vote on {count:,} short rows: {command('select', data, '-o', os.devnull)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
