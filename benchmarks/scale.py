"""Time and peak memory of each command, from small inputs to ten times a board.

usage: python benchmarks/scale.py BOARD [picking] [others] [together] [million]

With no part named, it runs the first two. Endpoints are a server on loopback that answers at once.
"""

import json
import multiprocessing
import os
import random
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from itertools import cycle, islice
from pathlib import Path
from urllib.request import Request, urlopen

import psutil
from load import replay, start_server

import tiebreak

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def repeated(rows, count):
    for n, row in enumerate(islice(cycle(rows), count)):
        yield row | {"id": n, "source": None, "prompt": f"({n}) {row['prompt']}"}


def inputs(rows):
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
        "100 questions": repeated(rows, 100),
        f"{len(rows):,} questions": repeated(rows, len(rows)),
        f"{10 * len(rows):,} questions": repeated(rows, 10 * len(rows)),
        "300 questions of 64 candidates": map(wide, repeated(rows, 300)),
        "100 questions of 100 KB answers": map(long, repeated(rows, 100)),
    }


def command(*arguments):
    """A small parent measures it, since a child's peak memory starts from its parent's."""
    measure = (
        "import resource, subprocess, sys; run = subprocess.run(sys.argv[1:], capture_output=True, text=True);"
        "assert run.returncode < 2, run.stderr;"  # A gate that misses exits 1.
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


def save(rows, path):
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return path


def picking(rows, folder):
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
            save(made, data)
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


@contextmanager
def instant_endpoint():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = multiprocessing.get_context("fork").Process(target=replay, args=(listener, defaultdict(lambda: "A")))
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1,model=instant"
        finally:
            process.terminate()


def mark_on_the_page(data, output):
    """The median time from a key press to the next question."""
    with tiebreak.label(data, output) as labelling:
        url, _, token = labelling.start().partition("#")

        def send(action=None):
            body = action and json.dumps(action).encode()
            return json.load(urlopen(Request(f"{url}state", body, {"Authorization": f"Bearer {token}"})))

        state, seconds = send(), []
        for _ in range(40):
            start, marks = time.perf_counter(), [n == 0 for n in range(len(state["question"]["answers"]))]
            state = send({"action": "mark", "step": state["step"], "marks": marks})
            seconds.append(time.perf_counter() - start)
    return f"{1000 * statistics.median(seconds):.0f} ms"


def other_commands(rows, factor, folder, url):
    count, out, fresh = factor * len(rows), folder / "out.jsonl", ("--cache", "off")
    made = [row | {"source": f"part {row['id'] % 5}"} for row in repeated(rows, count)]
    bare = [row | {"candidates": [c | {"correct": None} for c in row["candidates"]]} for row in made]
    graded, unlabelled = save(made, folder / "graded.jsonl"), save(bare, folder / "unlabelled.jsonl")
    prompts = save((row | {"candidates": []} for row in made), folder / "prompts.jsonl")
    few = save(random.Random(0).sample(made, 8 * factor), folder / "few.jsonl")
    lineages = list(dict.fromkeys(candidate["lineage"] for candidate in made[0]["candidates"]))
    protocol = folder / "ship.toml"
    text = tiebreak.gate.template("ship").replace('["base", "expert"]', json.dumps(lineages))
    protocol.write_text(text.replace('"base"', json.dumps(lineages[0])))
    return {
        "`select --judge`, an endpoint": command("select", graded, "--judge", url, *fresh, "-o", out),
        "`select --pairwise`, an endpoint": command("select", graded, "--pairwise", url, *fresh, "-o", out),
        "`score --judge`, SmolLM2-135M, on 8 questions": command("score", few, "--judge", SMOL, *fresh, "-o", out),
        "`generate`, an endpoint": command("generate", prompts, "--lineage", f"new={url}", "-o", out),
        "`generate`, SmolLM2-135M, 32 tokens for 8 questions": command(
            "generate", few, "--lineage", f"new={SMOL}", "--max-tokens", 32, "-o", out
        ),
        "`evaluate`, no labels": command("evaluate", unlabelled),
        "`export --as dpo`": command("export", graded, "--as", "dpo", "-o", out),
        "`gate seal`": command("gate", "seal", graded, "-o", folder / "data", "--part=train=0.6", "--part=test=0.4"),
        "`gate freeze`, which fits": command("gate", "freeze", protocol),
        "`gate run`": command("gate", "run", protocol),
        "`label --accept`, a fifth of the questions": command(
            "label", unlabelled, "--judge", url, *fresh, "--accept", count // 5
        ),
        "`label`, one question on the page": mark_on_the_page(unlabelled, folder / "marked.jsonl"),
    }


def others(rows, folder):
    columns = []
    with instant_endpoint() as url:
        for factor in (1, 10):
            (folder / str(factor)).mkdir()
            columns.append(other_commands(rows, factor, folder / str(factor), url))
    print(f"| | {len(rows):,} questions | Ten times as many |\n|---|---|---|")
    for name in columns[0]:
        print(f"| {name} | {columns[0][name]} | {columns[1][name]} |")


def together(rows, folder):
    """The peak of all a command's processes, with shared pages counted once. Watching slows it, so it is not timed."""
    data, selector = save(repeated(rows, 10 * len(rows)), folder / "rows.jsonl"), folder / "selector"
    for arguments in (("evaluate",), ("fit", "-o", selector), ("select", "--selector", selector)):
        line, peak = [sys.executable, "-m", "tiebreak", *arguments, data], 0
        with psutil.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
            while run.poll() is None:
                with suppress(psutil.NoSuchProcess):
                    peak = max(peak, sum(each.memory_full_info().pss for each in (run, *run.children())))
                time.sleep(0.1)
        assert run.returncode == 0
        print(f"{arguments[0]} on {10 * len(rows):,} questions: {peak >> 20:,} MB in all")


def million(_, folder):
    for count in (10_000, 1_000_000):
        rows = ({"id": n, "prompt": "?", "candidates": [f"#### {n % k}" for k in (2, 3, 5)]} for n in range(count))
        data = save(rows, folder / "rows.jsonl")
        print(f"A vote on {count:,} short rows: {command('select', data, '-o', os.devnull)}")


if __name__ == "__main__":
    board = [record.to_dict() for record in tiebreak.read(sys.argv[1])]
    for part in sys.argv[2:] or ("picking", "others"):
        with tempfile.TemporaryDirectory() as scratch:
            {"picking": picking, "others": others, "together": together, "million": million}[part](board, Path(scratch))
