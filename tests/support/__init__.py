"""Made-up boards and small helpers."""

import json
import random
import socket
import sys
import time

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
COMMAND = [sys.executable, "-m", "tiebreak"]
STRENGTHS = {"ant": 0.62, "bee": 0.55, "cat": 0.45}


def make_board(size, *, seed=0, strengths=STRENGTHS, tell=0.85, sources=4):
    """Sums, where a wrong answer hedges with probability `tell`, and a right one with 1 - `tell`."""
    rng, rows = random.Random(seed), []
    for number in range(size):
        a, b = seed * 10_000 + number + 100, rng.randint(10, 99)
        candidates = []
        for lineage, strength in strengths.items():
            correct = rng.random() < strength
            value = a + b + (0 if correct else rng.choice([-1, 1]) * rng.randint(1, 2))
            hedges = rng.random() < (1 - tell if correct else tell)
            working = "Perhaps, but I guess at this." if hedges else "Adding the two gives the total."
            candidates.append({"lineage": lineage, "text": f"{working} The answer is {value}.", "correct": correct})
        row = {
            "id": f"{seed}-{number}",
            "source": f"source-{seed}-{number % sources}",
            "domain": f"domain-{number % 2}",
        }
        rows.append(row | {"prompt": f"What is {a} + {b}?", "gold": str(a + b), "candidates": candidates})
    return rows


def row_of(*texts, prompt="What is it?", **fields):
    """A record whose lineages are a, b, c and so on. A candidate is a text or a dictionary."""
    parts = (text if isinstance(text, dict) else {"text": text} for text in texts)
    return {
        "prompt": prompt,
        "candidates": [{"lineage": chr(97 + n), **part} for n, part in enumerate(parts)],
        **fields,
    }


def save(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(0.01)
