"""Why a pick won: the evidence that its lead would shrink most without.

Each piece of evidence in turn is made the same for all of a question's candidates, and the ranker is run again.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tiebreak.ranker.prior import UNSEEN, with_quality
from tiebreak.ranker.ranker import Ranker, Scorer
from tiebreak.selection.commit import Decision
from tiebreak.signals.signal import Signal
from tiebreak.signals.table import FeatureTable, Group

MOST_REASONS = 3
SMALLEST = 0.05
MOST_CANDIDATES = 32
"""A larger question is explained among its best-scored candidates."""
_LINEAGE, _VOTES = "its lineage's record", "other replies that give the same answer"


def reasons(
    ranker: Ranker, signals: Sequence[Signal], whole: FeatureTable, group: Group, decision: Decision
) -> list[str]:
    """`decision` holds the ranker's score for each candidate of the group."""
    best = sorted(range(len(group)), key=lambda place: (place != decision.index, -(decision.scores[place] or 0)))
    rival = next(
        (i for i in best if whole.answer_index[group[i]] != whole.answer_index[group[decision.index]]), best[1]
    )
    shown = sorted({rival, *best[:MOST_CANDIDATES]})
    table, picked, rival = whole.alone(tuple(group[i] for i in shown)), shown.index(decision.index), shown.index(rival)
    pieces = _pieces(signals, table)
    copies = _levelled(table.take(np.zeros(len(pieces) + 1, dtype=np.int64)), pieces)
    if prior := ranker.prior:
        copies = with_quality(copies, prior.weights.linear, prior.weights.kinds, copies.select(UNSEEN) == 1)
    size, answers = len(table), table.answer_index
    lineages, index = np.tile(table.lineages, (len(pieces) + 1, 1)), np.tile(answers, (len(pieces) + 1, 1))
    for copy, meaning in enumerate(pieces, 1):
        lineages[copy] = "" if meaning == _LINEAGE else lineages[copy]
        index[copy] = np.arange(size) if meaning == _VOTES else index[copy]
    vars(copies).update(lineages=lineages.ravel(), answer_index=index.ravel())

    scored = Scorer(ranker, copies).score(copies.groups, np.ones(len(pieces) + 1, dtype=bool))
    leads = np.array([each.logits[picked] - each.logits[rival] for each in scored])
    effects = sorted(zip((leads[0] - leads[1:]).tolist(), pieces, strict=True), key=lambda pair: -abs(pair[0]))
    other = table.lineages[rival]
    return [
        f"{'For' if effect > 0 else 'Against'} it, beside the answer of {other}: {meaning} ({effect:+.2f} log-odds)."
        for effect, meaning in effects[:MOST_REASONS]
        if abs(effect) >= SMALLEST
    ]


def _pieces(signals: Sequence[Signal], table: FeatureTable) -> dict[str, list[tuple[str, int]]]:
    """The columns that set the candidates apart, under their meaning."""
    pieces: dict[str, list[tuple[str, int]]] = {}
    for signal in (signal for signal in signals if signal.name in table.signals):
        part = table.signals[signal.name]
        for place, column in enumerate(part.names):
            if part.level == "terms" or np.ptp(np.nan_to_num(part.values[:, place], nan=-9e9)) > 0:
                meaning = signal.meanings.get(column, f"the {signal.name} signal")
                pieces.setdefault(meaning, []).append((signal.name, place))
    return pieces


def _levelled(copies: FeatureTable, pieces: dict[str, list[tuple[str, int]]]) -> FeatureTable:
    """The first copy of the question stays as it is, and each of the others loses one piece."""
    size = int(copies.sizes[0])
    for copy, columns in enumerate(pieces.values(), 1):
        for name, place in columns:
            part = copies.signals[name]
            if part.level == "terms":
                kept = part.values.multiply((copies.question_index != copy)[:, None]).tocsr()
                kept.eliminate_zeros()
                copies = copies.with_columns(name, replace(part, values=kept))
            elif part.level == "pair":
                block, apart = (
                    part.values.reshape(-1, size, size, len(part.names))[copy, ..., place],
                    ~np.eye(size, dtype=bool),
                )
                block[apart] = block[apart].mean()
            else:
                values = part.values[copy * size : (copy + 1) * size, place]
                values[:] = np.nanmean(values)
    return copies
