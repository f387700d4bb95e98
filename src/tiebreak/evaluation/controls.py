"""Controls: does the gain depend on reading the question, and would one model with the same budget do as well?"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tiebreak.answers.question import Question
from tiebreak.evaluation.baselines import decide_all, solved
from tiebreak.evaluation.results import Causality, Cost, SameBudget, Spending
from tiebreak.evaluation.scoring import Scoreboard
from tiebreak.learning.corpus import is_stand_in
from tiebreak.ranker.learned import Learned
from tiebreak.records.record import Candidate, Record
from tiebreak.selection.commit import Decision
from tiebreak.selection.selector import Selector
from tiebreak.selection.vote import Vote

Assignment = Sequence[tuple[Selector, Sequence[int]]]
"""Each selector, with the rows that it may be tested on."""


def as_deployed(selector: Selector, records: Sequence[Record]) -> Assignment:
    """As in `select`, a fitted selector sets its records aside on rows where a lineage's weights have changed."""
    if not isinstance(selector, Learned):
        return [(selector, range(len(records)))]
    rows = defaultdict(list)
    for index, record in enumerate(records):
        rows[selector.changed_lineages(record)].append(index)
    return [(selector.after_change(lineages), indices) for lineages, indices in rows.items()]


def decide_assigned(assignment: Assignment, questions: Sequence[Question], task: str) -> list[Decision]:
    decisions: dict[int, Decision] = {}
    for selector, indices in assignment:
        decisions.update(zip(indices, decide_all(selector, [questions[index] for index in indices], task), strict=True))
    return [decisions[index] for index in sorted(decisions)]


def shuffled(questions: Sequence[Question], prompts: Sequence[int], seed: int) -> list[Question]:
    """Each question gets the prompt and draft of a different one, and keeps its candidates."""
    donors = dict(zip(prompts, questions, strict=True))
    order = np.random.default_rng(seed).permutation(sorted(donors)).tolist()
    following = dict(zip(order, order[1:] + order[:1], strict=True))
    return [
        replace(donors[following[prompt]], replies=question.replies)
        for prompt, question in zip(prompts, questions, strict=True)
    ]


def causality(board: Scoreboard, real: Sequence[Decision], scrambled: Sequence[Decision]) -> Causality:
    gain, left = (board.against_best(solved(board.rows, decisions)) for decisions in (real, scrambled))
    return Causality(shuffled=left, surviving=left.gain / gain.gain if gain.gain > 0 else None)


def cost(
    board: Scoreboard,
    selection: Spending,
    one_of_each: Mapping[int, Decision],
    prices: Mapping[str, float] | None = None,
) -> Cost:
    made: dict[str, list[Candidate]] = {name: [] for name in board.lineages}
    for row in board.rows:
        for name, candidate in zip(row.lineages, row.candidates, strict=True):
            if not is_stand_in(candidate):
                made[name].append(candidate)
    generation = {name: _spending(candidates) for name, candidates in made.items()}
    return Cost(
        generation=generation,
        selection=selection,
        same_budget=_same_budget(board, one_of_each),
        prices={name: (prices or {}).get(name, 1) for name in made},
    )


def _spending(candidates: list[Candidate]) -> Spending:
    def total(*fields: str) -> float | None:
        """Unknown unless every candidate recorded it."""
        values = [(candidate.model_extra or {}).get(field) for candidate in candidates for field in fields]
        numbers = [value for value in values if isinstance(value, int | float) and np.isfinite(value)]
        return sum(numbers) if len(numbers) == len(values) else None

    tokens = total("prompt_tokens", "completion_tokens")
    return Spending(calls=len(candidates), tokens=None if tokens is None else int(tokens), seconds=total("seconds"))


def _one_of_each(question: Question) -> tuple[int, ...]:
    lineages = [reply.lineage for reply in question.replies]
    return tuple(map(lineages.index, dict.fromkeys(lineages)))


def decide_one_of_each(assignment: Assignment, questions: Sequence[Question]) -> dict[int, Decision]:
    """Picks among one answer from each lineage, for the rows where some lineage alone has as many samples."""
    samples = [Counter(reply.lineage for reply in question.replies) for question in questions]
    usable = {index for index, counts in enumerate(samples) if 1 < len(counts) <= max(counts.values())}
    if not usable:
        return {}
    parts = [question.among(_one_of_each(question)) for question in questions]
    narrowed = [(selector, [index for index in indices if index in usable]) for selector, indices in assignment]
    return dict(zip(sorted(usable), decide_assigned(narrowed, parts, "Cost control"), strict=True))


def _same_budget(board: Scoreboard, one_of_each: Mapping[int, Decision]) -> SameBudget | None:
    calls = len(board.lineages)
    for name in board.lineages:
        if usable := [index for index in one_of_each if board.rows[index].lineages.count(name) >= calls]:
            ours, theirs = [], []
            for index in usable:
                row = board.rows[index]
                samples = tuple(place for place, lineage in enumerate(row.lineages) if lineage == name)[:calls]
                ours.append(row.labels[_one_of_each(row.question)[one_of_each[index].index]])
                theirs.append(
                    row.labels[
                        samples[Vote(board.policy, board.extractor).decide([row.question.among(samples)])[0].index]
                    ]
                )
            comparison = board.compare(ours, theirs, usable)
            return SameBudget(lineage=name, calls=calls, questions=len(usable), comparison=comparison)
    return None
