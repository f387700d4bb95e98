"""`select`: one pick a question."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from tiebreak.errors import InputError
from tiebreak.jobs.reading_ahead import read_ahead
from tiebreak.jobs.run import Run, Summary, Task
from tiebreak.options import Picking
from tiebreak.ranker.opening import SelectorLike, open_selector
from tiebreak.records.io.reading import Data, as_dataset
from tiebreak.records.record import Pick, Record
from tiebreak.selection.announcing import announce
from tiebreak.selection.drift import UNLIKE
from tiebreak.selection.selector import Selector
from tiebreak.signals.registry import check_scores, score_names


def select(
    data: Data,
    selector: SelectorLike | None = None,
    *,
    lineages: Sequence[str] | None = None,
    keep: Sequence[str] | None = None,
    ray: str | None = None,
    **options: Unpack[Picking],
) -> Run[Pick]:
    """Pick one whole answer for each question.

    Args:
        data: Files, a table or rows.
        selector: A fitted selector, or its folder. With none, the signal in `options` chooses, or else the vote.
        lineages: Choose among these lineages only.
        keep: Fields of the row, or of the picked candidate, to copy into each pick.
        ray: The address of a Ray cluster to run on; "local" starts one here.
        **options: How to choose.

    Returns:
        A run of picks, in the order of the questions.
    """
    chosen, dataset = open_selector(selector, **options), as_dataset(data)
    task = Select(chosen, options, lineages, keep or ())
    task.inputs = [selector] if isinstance(selector, str | os.PathLike) else []
    run, ahead = Run(task, dataset, ray), read_ahead(dataset)
    announce(chosen, None if ahead is None else (chosen.question(record.only(lineages)) for record in ahead))
    return run


class Select(Task[Pick]):
    verb, result = "Selecting", Pick

    def __init__(
        self, selector: Selector, options: Mapping[str, Any], lineages: Sequence[str] | None, keep: Sequence[str] = ()
    ) -> None:
        if taken := [name for name in keep if name in Pick.model_fields and name != "id"]:
            raise InputError(f"--keep {taken[0]}: a pick has a field of that name already; rename your column")
        self.selector, self.lineages, self.keep = selector, lineages, [name for name in keep if name != "id"]
        self.batch_size, self.uses_local_model = selector.batch_size, selector.uses_local_model
        self.is_pure = selector.is_quick
        self.named_lineages = [*(lineages or ()), *filter(None, [options.get("default")])]
        self._by, self._scores = options.get("by"), set[str]()
        self._found, self._drift = set[str](), selector.monitor(window=None)
        self._has_answer = False

    def settings(self) -> dict[str, Any]:
        return {"selector": self.selector.fingerprint, "keep": self.keep}

    def prepare(self, record: Record, number: int) -> Record:
        self._scores.update(score_names([record]) if self._by else ())
        return record.numbered(number).only(self.lineages)

    def __call__(self, records: list[Record]) -> list[Pick]:
        picks = self.selector.pick(records)
        for record, pick in zip(records, picks, strict=True) if self.keep else ():
            fields = record.to_dict()
            fields |= {} if pick.index is None else fields["candidates"][pick.index]
            for name in self.keep:
                setattr(pick, name, fields.get(name))
        return picks

    def unfinished(self, result: Pick, record: Record) -> Record | None:
        return record if result.reason == "error" else None

    def tally(self, result: Pick, summary: Summary) -> None:
        summary.counts[result.reason] += 1
        if result.reason in ("chosen", "fallback", "error") and result.lineage is not None:
            summary.attempt(result.detail if result.reason == "error" else None)
        summary.counts["need review"] += bool(result.needs_review)
        summary.remarks.update(remark for remark in result.remarks if remark != UNLIKE)
        self._drift.add(result)
        self._has_answer |= result.answer is not None
        self._found.update(name for name in self.keep if result.get(name) is not None)

    def conclude(self, summary: Summary) -> None:
        super().conclude(summary)
        check_scores(self._by, self._scores)
        if absent := [name for name in self.keep if name not in self._found]:
            raise InputError(f"--keep {absent[0]}: no row has a value in a column of that name; check its spelling")
        if (extractor := self.selector.extractor) and extractor.field and not self._has_answer:
            summary.notes.append(f"No pick has an answer in the field {extractor.field}; check --field.")
        summary.notes += self.selector.notes()
        if moved := [str(shift) for shift in self._drift.shifts() if shift.has_moved]:
            summary.notes.append(
                f"These rows are not like the training rows: {'; '.join(moved)}. Fit it again on them."
            )
