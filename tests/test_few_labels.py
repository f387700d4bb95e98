"""`fit` with no labels, a few, or ratings."""

import copy
import random
from pathlib import Path

import numpy as np
import pytest
from support import make_board, row_of

import tiebreak
from tiebreak.ranker.builtin import FOLDER, shipped_weights
from tiebreak.ranker.prior import UNSEEN, BuiltIn
from tiebreak.records.duplicates import Seen

EXAMPLES = Path(__file__).parents[1] / "examples"


def unlabelled(rows, keep=0):
    rows = copy.deepcopy(rows)
    for candidate in (c for row in rows[keep:] for c in row["candidates"]):
        del candidate["correct"]
    return rows


def solved(rows, selector=None, **options):
    picks = tiebreak.select(rows, selector, **options)
    return sum(row["candidates"][pick.index]["correct"] for row, pick in zip(rows, picks, strict=True))


def alone(rows, lineage):
    return sum(c["correct"] for row in rows for c in row["candidates"] if c["lineage"] == lineage)


def test_the_built_in_weights_are_small_and_name_no_lineage():
    assert sum(path.stat().st_size for path in FOLDER.iterdir()) < 2_000_000
    weights = shipped_weights().weights
    names = [*weights.linear.columns, *weights.linear.weights, *weights.mix.inputs, *weights.forest.inputs]
    assert [name for name in names if "lineage" in name or "wording" in name] == []


def test_with_no_labels_it_beats_the_best_model_on_real_answers():
    rows = [record.to_dict() for record in tiebreak.read(EXAMPLES / "train.jsonl", EXAMPLES / "test.jsonl")]
    selector = tiebreak.fit(unlabelled(rows))
    assert selector.policy.strength[0] == "smollm2-1.7b"
    assert solved(rows, selector) > max(alone(rows, "smollm2-1.7b"), solved(rows, default="smollm2-1.7b"))
    assert "estimates" in tiebreak.describe(selector)
    assert "an estimate" in str(tiebreak.select(rows[:3], selector).write("/dev/null"))


@pytest.mark.parametrize("labels", [0, 100])
def test_weak_lineages_do_not_outvote_a_default_that_is_far_ahead(labels):
    rows = make_board(400, strengths={"best": 0.9, "a": 0.55, "b": 0.45, "c": 0.3, "d": 0.2}, tell=0)
    assert solved(rows, default="best") < alone(rows, "best") - 8
    selector = tiebreak.fit(unlabelled(rows, labels), default="best")
    assert solved(rows, selector) >= alone(rows, "best") - 3


def test_the_lineage_that_looks_far_ahead_is_guarded_when_no_default_is_named(monkeypatch):
    rows = make_board(400, strengths={"a": 0.55, "best": 0.9, "b": 0.45, "c": 0.3, "d": 0.2}, tell=0)
    guarded = solved(rows, tiebreak.fit(unlabelled(rows)))
    monkeypatch.setattr("tiebreak.learning.starting.ESTIMATED_GUARD", 0)
    assert guarded > solved(rows, tiebreak.fit(unlabelled(rows))) + 8


def test_guarding_the_default_makes_no_pick_surer(tmp_path, monkeypatch):
    rows = unlabelled(make_board(200, strengths={"best": 0.7, "a": 0.55, "b": 0.3, "c": 0.1}))
    tiebreak.fit(rows, tmp_path / "guarded", default="best")
    guarded = list(tiebreak.select(rows, tmp_path / "guarded"))
    monkeypatch.setattr("tiebreak.learning.strength.LARGEST_GUARD", 0)
    pairs = list(zip(guarded, tiebreak.select(rows, tiebreak.fit(rows, default="best")), strict=True))
    assert any(one.index != other.index for one, other in pairs)
    assert all(one.p_correct == pytest.approx(other.p_correct) for one, other in pairs if one.index == other.index)


def test_only_the_questions_whose_labels_were_used_are_left_out_of_a_test():
    rows = make_board(60)
    for labelled in (0, 25):
        selector = tiebreak.fit(unlabelled(rows, labelled))
        assert tiebreak.evaluate(rows, selector=selector).questions == 60 - labelled


def test_agreement_orders_the_lineages_and_shows_who_errs_together():
    rows = make_board(400, strengths={"weak": 0.3, "strong": 0.9, "middle": 0.6, "other": 0.45}, tell=0.5)
    for row in rows:
        row["candidates"].append(
            row["candidates"][0] | {"lineage": "clone", "text": "So: " + row["candidates"][0]["text"]}
        )
    selector = tiebreak.fit(unlabelled(rows))
    assert selector.ranker.prior.overlaps["weak"]["clone"] > 0.8
    assert selector.policy.strength[:2] == ("strong", "middle")
    assert solved(rows, selector) >= solved(rows, default="strong")
    starts = selector.ranker.prior.head_starts
    assert starts["strong"] > starts["middle"] > max(starts["weak"], starts["clone"])


def test_a_default_that_is_far_ahead_is_not_given_away():
    rows = make_board(400, strengths={"ant": 0.92, "bee": 0.45}, tell=0.5)
    assert solved(rows, tiebreak.fit(unlabelled(rows), default="ant")) >= alone(rows, "ant") - 4


def test_on_work_that_the_weights_never_saw_it_votes():
    def calls(*cities):
        made = [[{"function": {"name": "weather", "arguments": {"city": city}}}] for city in cities]
        tools = [{"type": "function", "function": {"name": "weather"}}]
        return row_of(*({"text": "", "tool_calls": call} for call in made), prompt=f"Weather in {cities}?", tools=tools)

    rng = random.Random(0)
    rows = [calls(*rng.choices(["Rome", "Oslo", "Lima"], k=3)) for _ in range(60)]
    votes = [pick.answer for pick in tiebreak.select(rows, default="a")]
    selector = tiebreak.fit(rows, default="a")
    assert "not fitted on work of this kind" in tiebreak.describe(selector)
    sums = tiebreak.fit(unlabelled(make_board(60, strengths=dict.fromkeys("abc", 0.6))), default="a")
    assert sums.rule == "learned"
    for fitted in (selector, sums):
        assert [pick.answer for pick in tiebreak.select(rows, fitted)] == votes


def test_more_labels_help():
    pair = {"ant": 0.6, "bee": 0.55}
    train, test = make_board(300, strengths=pair), make_board(500, seed=1, strengths=pair)
    for row in train + test:  # A habit that no built-in weight could know.
        for candidate in row["candidates"]:
            candidate["text"] = candidate["text"].replace(
                "Perhaps, but I guess at this", "Summing the two gives the total"
            )
    none, few, every = (solved(test, tiebreak.fit(unlabelled(train, keep), default="ant")) for keep in (0, 100, 300))
    assert none + 20 < few <= every + 5


def test_labels_on_some_candidates_only():
    rows = make_board(200)
    for number, row in enumerate(rows):
        del row["candidates"][number % 3]["correct"]
    test = make_board(300, seed=1)
    assert solved(test, tiebreak.fit(rows)) > solved(test, default="ant") + 20


def test_verifiers_are_weighed_with_no_labels_and_a_cost_is_not_taken_for_one():
    rows, rng = make_board(300, tell=0.5), np.random.default_rng(0)
    for candidate in (c for row in rows for c in row["candidates"]):
        noises = {"good": 0.5, "fair": 0.8, "poor": 3}
        candidate["scores"] = {name: candidate["correct"] + rng.normal(0, noise) for name, noise in noises.items()}
        candidate["scores"]["loss"] = rng.normal(-candidate["correct"], 0.6)
    selector = tiebreak.fit(unlabelled(rows))
    assert solved(rows, selector) > max(solved(rows, by="all"), solved(rows, default="ant") + 20)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (100, -40)])
def test_ratings_on_any_scale(scale, shift):
    rows, rng = make_board(200), np.random.default_rng(0)
    for row in rows:
        difficulty = rng.normal(0, 2)
        for candidate in row["candidates"]:
            candidate["quality"] = shift + scale * (candidate.pop("correct") + difficulty + rng.normal(0, 0.3))
    selector, test = tiebreak.fit(rows), make_board(300, seed=1)
    assert solved(test, selector) > solved(test, default="ant") + 20
    assert {pick.p_correct for pick in tiebreak.select(test, selector)} == {None}


def test_a_question_is_scored_only_by_the_half_that_never_saw_it():
    weights, rows = shipped_weights().weights, make_board(3)
    records = [tiebreak.Record(**row) for row in rows]
    knowing = BuiltIn(**vars(weights) | {"seen": (Seen.of(records[:1]), Seen.of(records[1:2]))})
    selector = tiebreak.fit(unlabelled(make_board(40, seed=1)))
    wrapped = [record.model_copy(update={"prompt": f"{record.prompt} Think step by step."}) for record in records]
    (table,) = selector._tables([selector.question(record) for record in wrapped])
    read = knowing.read(table)
    assert read.select(UNSEEN, table.starts[:-1]).tolist() == [[0, 1], [1, 0], [1, 1]]
    each = weights.linear.predict(table)
    assert read.select(["builtin.quality"])[[0, 3, 6], 0] == pytest.approx(
        [each[0, 1], each[3, 0], each[6].mean()], abs=1e-4
    )
