"""How often `grade` agrees with the boards' own labels, and how long it takes.

usage: python benchmarks/grading.py BOARDS
"""

import sys
import time
from pathlib import Path

import tiebreak

print("| board | candidates | agreement | seconds |\n|---|---|---|---|")
for name in ("reasoning", "science", "samples", "logic", "code"):
    records = list(tiebreak.read(Path(sys.argv[1]) / f"{name}.jsonl.gz"))
    labels = [candidate.correct for record in records for candidate in record.candidates]
    for candidate in (candidate for record in records for candidate in record.candidates):
        candidate.correct = None
    start = time.perf_counter()
    ours = [candidate.correct for record in tiebreak.grade(records) for candidate in record.candidates]
    agreement = sum(a == b for a, b in zip(labels, ours, strict=True)) / len(labels)
    print(f"| {name} | {len(labels):,} | {agreement:.1%} | {time.perf_counter() - start:.1f} |", flush=True)
