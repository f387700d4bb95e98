"""`gate seal`: parts graded rows from their labels."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tiebreak.errors import InputError
from tiebreak.learning import splits
from tiebreak.learning.corpus import Corpus, Row, by_strength
from tiebreak.learning.outcomes import OUTCOMES, outcome
from tiebreak.records.draw import FIELD as DRAW
from tiebreak.records.draw import Draw
from tiebreak.records.duplicates import Seen
from tiebreak.records.io.columns import EITHER_ANSWER, USUAL_NAMES, fold
from tiebreak.records.io.reading import Data, PathLike
from tiebreak.records.io.writing import write
from tiebreak.records.record import Record
from tiebreak.selection.commit import Policy

TRAIN = "train"
_LABELS = {
    *(name for role in ("gold", "correct", "quality", "tests") for name in USUAL_NAMES[role]),
    *EITHER_ANSWER,
    *("grade_note", "winner", "preference", "chosen", "rejected"),
}


def sealed_path(data: Path) -> Path:
    return data.with_name(f"{data.name.removesuffix('.jsonl')}.sealed.jsonl")


def blind(record: Record) -> Record:
    data = {name: value for name, value in record.to_dict().items() if fold(name) not in _LABELS}
    data["candidates"] = [
        {name: value for name, value in c.items() if fold(name) not in _LABELS} for c in data["candidates"]
    ]
    return Record.model_validate(data)


@dataclass(frozen=True)
class Sealed:
    folder: Path
    sizes: dict[str, int]
    outcomes: dict[str, int]
    """Of the training corpus only. Counts of a sealed part would give its labels away."""
    left_out: str

    def __str__(self) -> str:
        counts = [f"{count:,} {name}" for name, count in self.outcomes.items()]
        lines = [
            ", ".join(
                [
                    f"{self.folder / name}.jsonl: {size:,} questions",
                    *(counts if name == TRAIN else [f"labels in {name}.sealed.jsonl"]),
                ]
            )
            for name, size in self.sizes.items()
        ]
        return "\n".join([*lines, *([f"Left out: {self.left_out}."] if self.left_out else [])])


def seal(
    data: Data, output: PathLike, *, parts: Mapping[str, float] | None = None, default: str | None = None, seed: int = 0
) -> Sealed:
    """Split labelled rows into parts, and write each as `NAME.jsonl`, with its labels apart in `NAME.sealed.jsonl`.

    Parts have no source in common, and no copies of one question. The part called `train` keeps its labels.

    Args:
        data: Files, a table or rows.
        output: The folder to write to.
        parts: Each part's name and share; one part called `board` unless told.
        default: The lineage that the training part's four outcomes are counted against.
        seed: Seeds the split.

    Returns:
        The size of each part, in `sizes`.
    """
    folder, parts = Path(output), parts or {"board": 1}
    for name, share in parts.items():
        if not name.replace("-", "_").isidentifier() or name == "ledger" or not 0 < share < math.inf:
            raise InputError(f"--part {name}={share}: give a plain name other than ledger, and a share above 0")
        # No file is ever replaced, so no input can be.
        if (folder / f"{name}.jsonl").exists() or sealed_path(folder / name).exists():
            raise InputError(f"{folder} already has a part called {name}; give another name or folder")
    corpus = Corpus.read(data, default=default, complete=True)
    if corpus.label_kind is None:
        raise InputError("every row is ungraded, so there is nothing to seal; add labels, as `tiebreak grade` does")
    if any(row.weight != 1 for row in corpus.rows):
        raise InputError("the labelled rows are a weighted sample, and a gate counts each row once; label the rest")
    dealt = _deal(corpus, parts, seed) if len(parts) > 1 else dict.fromkeys(parts, corpus.rows)
    training = dealt.get(TRAIN, [])
    seen = Seen.of(row.record for row in training)
    for name in dealt.keys() - {TRAIN} if seen else ():
        # A selector knows fewer wrappers than the whole file shows, and `freeze` refuses all that it would recognise.
        fresh = [row for row in dealt[name] if row.record not in seen]
        corpus.left_out += Counter({"too like a training question": len(dealt[name]) - len(fresh)})
        dealt[name] = fresh
    for name, rows in dealt.items():
        records, path = [_undrawn(row.record) for row in rows], folder / f"{name}.jsonl"
        if name != TRAIN:
            write(records, sealed_path(path))
        write(records if name == TRAIN else map(blind, records), path)
    outcomes = {}
    if training and corpus.label_kind == "correct":
        policy = Policy(by_strength(training, default))
        counts = Counter(outcome(row.labels, policy.default(row.question)) for row in training)
        outcomes = {name: counts[name] for name in OUTCOMES}
    return Sealed(folder, {name: len(rows) for name, rows in dealt.items()}, outcomes, corpus.describe_left_out())


def _undrawn(record: Record) -> Record:
    """A part is not the file that `label` drew from, so the record of that draw no longer holds."""
    if Draw.of(record) is None:
        return record
    return Record.model_validate({name: value for name, value in record.to_dict().items() if name != DRAW})


def _deal(corpus: Corpus, parts: Mapping[str, float], seed: int) -> dict[str, list[Row]]:
    """Each group of sources, largest first, goes to the part that is furthest below its share of that domain."""
    rows = corpus.rows
    members: dict[int, list[int]] = {}
    for index, group in enumerate(splits.clusters(corpus.groups, [row.record.source for row in rows]).tolist()):
        members.setdefault(group, []).append(index)
    if len(members) < len(parts):
        raise InputError(
            f"{len(parts)} parts need as many sources that share no prompt, and there are {len(members)}; ask for fewer"
        )
    shares = {name: share / sum(parts.values()) for name, share in parts.items()}
    domains, held = Counter(row.record.domain for row in rows), Counter[tuple[str, str | None]]()
    chosen: dict[str, list[int]] = {name: [] for name in parts}
    groups = sorted(
        (members[group] for group in np.random.default_rng(seed).permutation(sorted(members))), key=len, reverse=True
    )
    for place, group in enumerate(groups):
        domain, empty = rows[group[0]].record.domain, [name for name in parts if not chosen[name]]
        name = max(
            empty if len(empty) == len(groups) - place else parts,
            key=lambda name: (
                shares[name] * (domains[domain] + len(rows) / 10) - held[name, domain] - len(chosen[name]) / 10
            ),
        )
        held[name, domain] += len(group)
        chosen[name] += group
    return {name: [rows[index] for index in sorted(indices)] for name, indices in chosen.items()}
