"""`gate freeze` and `gate status`."""

from dataclasses import dataclass
from pathlib import Path

from tiebreak.answers.question import Question
from tiebreak.errors import InputError
from tiebreak.gates.conditions import in_slice, texts_differ
from tiebreak.gates.ledger import Ledger, held
from tiebreak.gates.protocol import Stage
from tiebreak.gates.workspace import VERSION, Workspace
from tiebreak.options import CacheLike, Choosing, among
from tiebreak.ranker.saved import load
from tiebreak.records.duplicates import Seen
from tiebreak.records.io.reading import PathLike, read
from tiebreak.records.record import Record
from tiebreak.report.terminal import table


@dataclass(frozen=True)
class Status:
    protocol: str
    stages: dict[str, str]
    """Each stage's state: not frozen, open, picked, opened, waiting, passed, missed or closed."""
    changed: list[str]
    """What no longer has the hash that was frozen."""
    ledger: Path
    entries: int
    head: str

    def __str__(self) -> str:
        changed = [f"Changed since the freeze: {', '.join(self.changed)}."] if self.changed else []
        verified = (
            f"The ledger {self.ledger} is intact: {self.entries} entries, ending in {self.head[:16] or 'nothing'}."
        )
        return "\n".join([table([("stage", self.protocol), *self.stages.items()]), *changed, verified])


def status(protocol: PathLike) -> Status:
    """Say where a protocol stands, and verify its ledger.

    Args:
        protocol: The protocol's TOML file.

    Returns:
        Each stage's state in `stages`, and what no longer has its frozen hash in `changed`.
    """
    space = Workspace(protocol)
    return status_of(space, Ledger(space.folder))


def status_of(space: Workspace, ledger: Ledger) -> Status:
    frozen = ledger.find(space.name, "frozen")
    stages, untouched = {}, "open" if frozen else "not frozen"
    for stage in space.protocol.stages:
        if result := ledger.find(space.name, "result", stage=stage.name):
            stages[stage.name], untouched = ("passed", "open") if result["passed"] else ("missed", "closed")
        else:
            begun = [event for event in ("opened", "picked") if ledger.find(space.name, event, stage=stage.name)]
            stages[stage.name] = [*begun, untouched][0]
            untouched = "waiting" if untouched == "open" else untouched
    # A version 1 ledger did not freeze the package's version.
    before = {VERSION: space.hashes.get(VERSION)} | frozen["hashes"] if frozen else space.hashes
    changed = [name for name in {**before, **space.hashes} if before.get(name) != space.hashes.get(name)]
    return Status(space.name, stages, changed, ledger.path, len(ledger.entries), ledger.head)


def freeze(protocol: PathLike, *, cache: CacheLike = None) -> Status:
    """Record the hashes of a protocol and all that it uses.

    It can be frozen again, changed, until the first of its labels opens.

    Args:
        protocol: The protocol's TOML file.
        cache: The folder for model results; None for the usual one, and False for none.

    Returns:
        The same as `status`.
    """
    space = Workspace(protocol, cache)
    with held(space.folder) as ledger:
        now = status_of(space, ledger)
        if now.changed and ledger.find(space.name, "opened"):
            raise InputError(
                f"{space.name} has opened labels, so a variant of it is refused (changed: {', '.join(now.changed)})"
            )
        if now.changed or not ledger.find(space.name, "frozen"):
            boards = {stage.name: space.records(stage) for stage in space.protocol.stages}
            for stage in space.protocol.stages:
                _check_board(space, stage, boards[stage.name])
                refuse_if_spent(space, ledger, stage, boards[stage.name])
            _check_disjoint(space, boards)
            ledger.append("frozen", space.name, hashes=space.hashes, text=space.path.read_text(encoding="utf-8-sig"))
        first = space.protocol.stages[0]
        for name in (first.selector, *first.rivals):
            space.selector(name, ledger)
        return status_of(space, ledger)


def refuse_if_spent(space: Workspace, ledger: Ledger, stage: Stage, records: list[Record]) -> list[str]:
    """Returns the protocols that opened these labels and passed."""
    openers = ledger.openers(records, apart_from=space.name)
    if missed := [name for name, passed in openers.items() if not passed]:
        raise InputError(
            f"stage {stage.name}: {missed[0]} opened these labels and did not pass, so a variant is refused; seal "
            "new questions"
        )
    return list(openers)


def _check_board(space: Workspace, stage: Stage, records: list[Record]) -> None:
    for record in records:
        if missing := set(space.protocol.lineages).difference(record.lineages()):
            raise InputError(
                f"{stage.data}: id {record.id!r} has no answer from {min(missing)}; check the protocol's lineages"
            )
        if record.gold is not None or any(c.has_label for c in record.candidates):
            raise InputError(
                f"{stage.data} still has labels; give the part that `tiebreak gate seal` wrote without them"
            )
    for condition in stage.conditions:
        rows = [record for record in records if in_slice(record, condition.where)]
        if not rows:
            raise InputError(f"stage {stage.name}: no row matches {condition.where}; correct the slice")
        if condition.measure.startswith("disagreement"):
            if space.protocol.disagreement == "outcomes":  # Only the labels could count these.
                continue
            rows = [record for record in rows if texts_differ(Question.of(record))]
        if condition.of not in (None, len(rows)):
            raise InputError(
                f"stage {stage.name}: {condition.measure} is out of {condition.of:,}, but {len(rows):,} rows "
                "count; set it to this board's size"
            )


def _check_disjoint(space: Workspace, boards: dict[str, list[Record]]) -> None:
    """A selector's training rows must share nothing with the stage that first uses it, or with any after."""
    trained: dict[str, tuple[Seen, frozenset[str]]] = {}
    for stage in space.protocol.stages:
        for name in (stage.selector, *stage.rivals):
            chooser = space.protocol.selectors[name]
            if chooser.train:
                rows = list(read(space.file(chooser.train)))
                trained[name] = (Seen.of(rows), frozenset(row.source_key() for row in rows))
            elif chooser.path:
                selector = load(space.file(chooser.path), **among(Choosing, space.options(chooser)))
                trained[name] = selector.seen, selector.trained_sources
        for name, (prompts, sources) in trained.items():
            records = boards[stage.name]
            if "" in sources or not all(record.source for record in records):
                raise InputError(
                    f"the training rows of {name} or the rows of {stage.name} have no source to check; add field source"
                )
            if shared := [record for record in records if record in prompts]:
                raise InputError(
                    f"{name} trains on {len(shared):,} prompts of stage {stage.name}, such as id "
                    f"{shared[0].id!r}; remove them"
                )
            if shared := [record for record in records if record.source_key() in sources]:
                raise InputError(
                    f"{name} trains on the source {shared[0].source!r} of stage {stage.name}; split by source "
                    "with `gate seal --part`"
                )
