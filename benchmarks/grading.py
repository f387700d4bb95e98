"""How often `grade` agrees with the boards' own labels, and how long it takes.

A candidate that is not graded counts as a disagreement. The assessors were developed on the 60% of each board whose
prompt hash ends below 6. The other 40% is reserved.

usage: python benchmarks/grading.py BOARDS [NAME...]
"""

import sys
import time
from pathlib import Path

import tiebreak

NAMES = ["reasoning", "science", "samples", "logic", "facts", "chinese", "thinking", "code"]


def agreement(pairs: list[tuple[bool | None, bool | None]]) -> str:
    return f"{sum(label == ours for label, ours in pairs) / len(pairs):.1%}"


print(
    "| board | candidates | agreement | reserved 40% | only we say right | only we say wrong | not graded | seconds |"
)
print("|---" * 8 + "|")
for name in sys.argv[2:] or NAMES:
    records = list(tiebreak.read(Path(sys.argv[1]) / f"{name}.jsonl.gz"))
    candidates = [candidate for record in records for candidate in record.candidates]
    is_reserved = [int(record.question_key(), 16) % 10 >= 6 for record in records for _ in record.candidates]
    labels = [candidate.correct for candidate in candidates]
    for candidate in candidates:
        candidate.correct = None
    start = time.perf_counter()
    verdicts = [candidate.correct for record in tiebreak.grade(records) for candidate in record.candidates]
    seconds = time.perf_counter() - start
    pairs = list(zip(labels, verdicts, strict=True))
    reserved = [pair for pair, kept in zip(pairs, is_reserved, strict=True) if kept]
    counts = len(pairs), pairs.count((False, True)), pairs.count((True, False)), verdicts.count(None)
    total, *kinds = (f"{count:,}" for count in counts)
    print(
        "|", " | ".join([name, total, agreement(pairs), agreement(reserved), *kinds, f"{seconds:.1f}"]), "|", flush=True
    )
