"""What reward scores and a pairwise judge win back, on the public boards.

The judges' published verdicts are replayed by a server on loopback. The way that scores are combined was chosen on the
60% of a board whose prompt hash ends below 6; the other 40% is reserved, and has a column of its own.

usage: python benchmarks/verifiers.py BOARDS [scores] [pairwise] [fitted]
"""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import tiebreak
from tiebreak.answers.question import Question
from tiebreak.records.record import Record
from tiebreak.signals.asking import as_seen

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.scripted import Request, ScriptedServer, completion

ANSWERS = re.compile(r"<first-(\w+)>\n(.*)\n</first-\1>\n\n<second-\1>\n(.*)\n</second-\1>", re.S)


def board(name: str, judge: str | None = None) -> list[Record]:
    records = tiebreak.read(Path(sys.argv[1]) / f"{name}.jsonl.gz")
    return [record for record in records if judge in (None, record.extra("judge"))]


def report(name: str, records: list[Record], picks: list[int], more: str = "") -> None:
    labels = [[bool(candidate.correct) for candidate in record.candidates] for record in records]
    table = np.array([(row[pick], row[0], any(row)) for row, pick in zip(labels, picks, strict=True)])
    reserved = np.array([int(record.question_key(), 16) % 10 >= 6 for record in records])
    cells = []
    for title, part in (("all", table), ("reserved", table[reserved])):
        solved, first, oracle = part.sum(0)
        cells.append(f"{title}: {solved} of {len(part)}, recovery {(solved - first) / (oracle - first):.1%}")
    print(f"{name:44}{'; '.join(cells)}{more}")


def picked(records: list[Record], **options: object) -> list[int]:
    return [pick.index for pick in tiebreak.select(records, cache=False, **options)]


def without_labels(record: Record) -> Record:
    return record.with_candidates([c.model_copy(update={"correct": None}) for c in record.candidates])


def scores() -> None:
    for name in ("verifiers", "reward-scores"):
        records = board(name)
        columns = list(records[0].candidates[0].scores)
        values = np.array([[[c.scores[column] for column in columns] for c in r.candidates] for r in records])
        spread = (values - values.mean(1, keepdims=True)).std((0, 1))
        report(f"{name}: mean of standardised scores", records, (values / spread).mean(2).argmax(1).tolist())
        report(f"{name}: --by all", records, picked(records, by="all"))
        selector = tiebreak.fit([without_labels(record) for record in records], by="all", cache=False)
        report(f"{name}: fit --by all, with no labels", records, picked(records, selector=selector))
        alone = {column: picked(records, by=column) for column in columns}
        best = max(alone, key=lambda k: sum(r.candidates[i].correct for r, i in zip(records, alone[k], strict=True)))
        report(f"{name}: --by {best}", records, alone[best], " (the best column, with hindsight)")


@contextmanager
def replaying(records: list[Record], tie: str) -> Iterator[ScriptedServer]:
    """The published judges could call a tie, and this one must choose. `tie` is what it says instead."""
    verdicts = {}
    for record in records:
        one, other = map(as_seen, Question.of(record).replies)
        verdicts[one, other] = {0: "A", 1: "B", None: tie}[record.extra("winner_in_order")]
        verdicts[other, one] = {0: "B", 1: "A", None: tie}[record.extra("winner_when_swapped")]

    def script(request: Request) -> dict[str, object]:
        shown = ANSWERS.search(request.text.replace("\u200b", "")).group(2, 3)
        return completion(verdicts[shown], prompt_tokens=len(request.text) // 4)

    server = ScriptedServer(script)
    try:
        yield server
    finally:
        server.stop()


def pairwise() -> None:
    records = board("judged-pairs", "o1-mini")
    for name, tie, pass_agreed in (
        ("a tie names the first", "A", True),
        ("the same, with --no-pass-agreed", "A", False),
        ("a tie gives no verdict", "They are equal.", True),
    ):
        with replaying(records, tie) as server:
            picks = picked(records, pairwise=server.url, pass_agreed=pass_agreed)
            report(f"o1-mini: {name}", records, picks, f"; {len(server.requests)} calls")
    records = board("judged-pairs", "claude-3-haiku")
    with replaying(records, "A") as server:
        result = tiebreak.evaluate(records, pairwise=server.url, cache=False)
    solved = {kind: result.method(kind).solved for kind in ("lineage", "selector")}
    print(f"claude-3-haiku: {solved['selector']} against the default's {solved['lineage']}; verdict: {result.verdict}")


def fitted() -> None:
    for judge in ("o1-mini", "claude-3-haiku"):
        records = board("judged-pairs", judge)
        for seed in range(3):
            with replaying(records, "A") as server:
                result = tiebreak.evaluate(records, method="light", pairwise=server.url, cache=False, seed=seed)
            points = "; ".join(f"{p.name}: {p.solved:.0f} with {p.calls} calls" for p in result.judging.curve)
            print(f"{judge}, seed {seed}, verdict {result.verdict}. {points}")


if __name__ == "__main__":
    parts: dict[str, Callable[[], None]] = {"scores": scores, "pairwise": pairwise, "fitted": fitted}
    for part in sys.argv[2:] or parts:
        parts[part]()
