"""`gate seal`: parts graded rows from their labels."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tiebreak.errors import InputError
from tiebreak.learning import splits
from tiebreak.learning.corpus import Corpus, Row, by_strength
from tiebreak.records.io.columns import USUAL_NAMES, fold
from tiebreak.records.io.reading import Data, PathLike
from tiebreak.records.io.writing import write
from tiebreak.records.record import Record
from tiebreak.selection.commit import Policy

TRAIN = "train"
OUTCOMES = ("neither right", "only another right", "only the default right", "both right")
_LABELS = {*USUAL_NAMES["gold"], *USUAL_NAMES["correct"], *USUAL_NAMES["tests"], "answer", "solution", "grade_note"}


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
        counts = ", ".join(f"{count:,} {name}" for name, count in self.outcomes.items())
        lines = [
            f"{self.folder / name}.jsonl: {size:,} questions, "
            + (counts if name == TRAIN else f"labels in {name}.sealed.jsonl")
            for name, size in self.sizes.items()
        ]
        return "\n".join([*lines, *([f"Left out: {self.left_out}."] if self.left_out else [])])


def seal(
    data: Data, output: PathLike, *, parts: Mapping[str, float] | None = None, default: str | None = None, seed: int = 0
) -> Sealed:
    """Write each part as `NAME.jsonl` and `NAME.sealed.jsonl`. The part called `train` keeps its labels.

    `parts` gives each part's share. Parts have no source and no normalised prompt in common.
    """
    folder, parts = Path(output), parts or {"board": 1}
    for name, share in parts.items():
        if not name.replace("-", "_").isidentifier() or not share > 0:
            raise InputError(f"--part {name}={share}: give a plain name and a share above 0")
        if (folder / f"{name}.jsonl").exists() or sealed_path(folder / name).exists():
            raise InputError(f"{folder} already has a part called {name}; give another name or folder")
    corpus = Corpus.read(data, default=default, complete=True)
    dealt = _deal(corpus.rows, parts, seed) if len(parts) > 1 else dict.fromkeys(parts, corpus.rows)
    for name, rows in dealt.items():
        records, path = [row.record for row in rows], folder / f"{name}.jsonl"
        if name != TRAIN:
            write(records, sealed_path(path))
        write(records if name == TRAIN else map(blind, records), path)
    policy = Policy(by_strength(dealt.get(TRAIN, []), default))
    counts = Counter(_outcome(row.labels, policy.default(row.question)) for row in dealt.get(TRAIN, []))
    sizes = {name: len(rows) for name, rows in dealt.items()}
    return Sealed(
        folder, sizes, {name: counts[name] for name in OUTCOMES} if counts else {}, corpus.describe_left_out()
    )


def _outcome(labels: Sequence[float], default: int) -> str:
    return OUTCOMES[2 * bool(labels[default]) + any(label for place, label in enumerate(labels) if place != default)]


def _deal(rows: list[Row], parts: Mapping[str, float], seed: int) -> dict[str, list[Row]]:
    """Each group of sources, largest first, goes to the part that is furthest below its share of that domain."""
    members: dict[int, list[int]] = {}
    for index, group in enumerate(
        splits.clusters([row.key for row in rows], [row.record.source for row in rows]).tolist()
    ):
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
