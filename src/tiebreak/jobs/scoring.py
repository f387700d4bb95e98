"""`score`: a signal's score on every candidate."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from tiebreak.answers.question import Question
from tiebreak.errors import InputError
from tiebreak.jobs.reading_ahead import read_ahead
from tiebreak.jobs.run import Run, Summary, Task
from tiebreak.models import ModelLike
from tiebreak.models.cache import Cache
from tiebreak.models.protocol import Failure
from tiebreak.options import Evidence, checked
from tiebreak.records.io.reading import Data, as_dataset
from tiebreak.records.record import Record
from tiebreak.signals.asking import announce_calls
from tiebreak.signals.computing import compute, first_column
from tiebreak.signals.registry import check_scores, named_signals, score_names
from tiebreak.signals.signal import ItemSignal, Signal, uses_local_model


def score(
    data: Data,
    model: ModelLike | None = None,
    /,
    *,
    name: str | None = None,
    lineages: Sequence[str] | None = None,
    ray: str | None = None,
    **options: Unpack[Evidence],
) -> Run[Record]:
    """Add a column to each candidate's `scores` for each signal that the options name.

    Args:
        data: Files, a table or rows.
        model: Short for `judge=`.
        name: The column's name, if there is one signal; that signal's name unless told.
        lineages: Score only these lineages' candidates.
        ray: The address of a Ray cluster to run on; "local" starts one here.
        **options: What scores the candidates.

    Returns:
        A run of records.
    """
    given = checked(Evidence, {"judge": model, **options})
    signals = named_signals(given)
    if not signals:
        raise InputError("nothing to score with; give --judge, --reward, --pairwise, --by or --signal")
    if name is not None and len(signals) > 1:
        raise InputError("--name names one column, and there are several signals; drop it, or score with one at a time")
    columns = {name or signal.name: signal for signal in signals}
    dataset = as_dataset(data)
    run, ahead = Run(Score(columns, given, lineages), dataset, ray), read_ahead(dataset)
    chosen = (record.only(lineages) for record in ahead or ())
    announce_calls(signals, None if ahead is None else (Question.of(record) for record in chosen if record.candidates))
    return run


class Score(Task[Record]):
    verb, result, batch_size = "Scoring", Record, 64

    def __init__(self, columns: dict[str, Signal], options: Mapping[str, Any], lineages: Sequence[str] | None) -> None:
        self.columns, self.cache, self.named_lineages = columns, Cache(options.get("cache")), lineages or ()
        self._by, self._scores = options.get("by"), set[str]()
        self.uses_local_model = uses_local_model(columns.values())

    def settings(self) -> dict[str, Any]:
        return {"signals": {name: s.fingerprint for name, s in self.columns.items()}, "lineages": self.named_lineages}

    def prepare(self, record: Record, number: int) -> Record:
        self._scores.update(score_names([record]) if self._by else ())
        return record

    def _wanted(self, record: Record) -> tuple[int, ...]:
        named = self.named_lineages
        return tuple(place for place, name in enumerate(record.lineages()) if not named or name in named)

    def __call__(self, records: list[Record]) -> list[Record]:
        rows, whole = [record.to_dict() for record in records], [Question.of(record) for record in records]
        for record, row in zip(records, rows, strict=True):
            for place in self._wanted(record):
                row["candidates"][place].pop("score_note", None)
        for column, signal in self.columns.items():
            # A model that reads one candidate at a time can fail on it alone.
            parts = [
                (index, places)
                for index, wanted in enumerate(map(self._wanted, records))
                for places in ([(place,) for place in wanted] if isinstance(signal, ItemSignal) else [wanted])
                if places
            ]
            questions = [whole[index].among(places) for index, places in parts]
            for (index, places), question, block in zip(
                parts, questions, compute(signal, questions, self.cache), strict=True
            ):
                if isinstance(block, Failure):
                    values, note = [math.nan] * len(places), f"{block.reason}: {block.detail}"
                else:
                    values, note = first_column(signal, block), "; ".join(signal.remarks(question, block))
                for place, value in zip(places, values, strict=True):
                    candidate = rows[index]["candidates"][place]
                    candidate["scores"] = candidate.get("scores", {}) | {column: None if math.isnan(value) else value}
                    candidate |= {"score_note": note} if note else {}
        return [Record.model_validate(row) for row in rows]

    def _notes(self, record: Record) -> list[tuple[str, str]]:
        """A stored `score_note` is a kind, a colon and a detail."""
        extras = (record.candidates[place].model_extra or {} for place in self._wanted(record))
        return [extra.get("score_note", "").partition(": ")[::2] for extra in extras]

    def unfinished(self, result: Record, record: Record) -> Record | None:
        return record if any(kind == "error" for kind, _ in self._notes(result)) else None

    def tally(self, result: Record, summary: Summary) -> None:
        for kind, detail in self._notes(result):
            summary.counts[kind or "candidates scored"] += 1
            summary.attempt(detail if kind == "error" else None)

    def conclude(self, summary: Summary) -> None:
        super().conclude(summary)
        check_scores(self._by, self._scores)
        summary.notes += self.cache.notes()
