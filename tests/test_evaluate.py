import json
import shlex

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from support import make_board, row_of, save
from support.scripted import judging

import tiebreak
from tiebreak import InputError
from tiebreak.evaluation.statistics import calibration, compare
from tiebreak.learning import splits


@pytest.fixture(scope="module")
def board():
    return make_board(400)


@pytest.fixture(scope="module")
def result(board):
    return tiebreak.evaluate(board, causality=True)


def test_the_table_counts_truly(board, result):
    labels = np.array([[candidate["correct"] for candidate in row["candidates"]] for row in board])
    assert [result.method(name).solved for name in ("ant", "bee", "cat")] == labels.sum(0).tolist()
    assert result.method("oracle").solved == labels.any(1).sum()
    assert result.outcomes_differ == (labels.any(1) & ~labels.all(1)).sum()
    selector, best = result.method("selector"), labels.sum(0).max()
    assert selector.against_best.fixed - selector.against_best.broken == selector.solved - best
    assert selector.recovery == pytest.approx((selector.solved - best) / (labels.any(1).sum() - best))
    votes = sum(
        row["candidates"][pick.index]["correct"]
        for row, pick in zip(board, tiebreak.select(board, default="ant"), strict=True)
    )
    assert result.method("vote").solved == votes
    assert "oracle (a ceiling)" in str(result)


def test_a_real_signal_is_found(result):
    assert result.verdict == "selector"
    assert result.held_out_sources.low > 0
    assert result.calibration.error < 0.08
    assert result.calls.curve[2].calls < result.calls.curve[-1].calls == 3


def test_a_gain_that_ignores_the_question_survives_the_shuffle(result):
    assert result.causality.surviving > 0.7


def test_the_next_command_runs(cli, tmp_path, monkeypatch, board):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "my rows.jsonl", [row | {"source": None} for row in board])
    found = json.loads(cli("evaluate", "my rows.jsonl", "--json", "--lineages", "ant,bee").out)
    assert cli(*shlex.split(found["next_command"])[1:]).code == 0
    assert tiebreak.load("selector").policy.strength == ("ant", "bee")


def test_labels_with_no_signal_seldom_win():
    def noise(seed):
        rng = np.random.default_rng(seed)
        rows = make_board(60, seed=seed, sources=1)
        return [
            row | {"candidates": [c | {"correct": bool(rng.random() < 0.5)} for c in row["candidates"]]} for row in rows
        ]

    assert sum(tiebreak.evaluate(noise(seed)).verdict == "selector" for seed in range(20)) <= 1


@pytest.mark.parametrize(
    ("size", "strengths", "verdict"),
    [
        (500, dict.fromkeys("abcde", 0.6), "vote"),
        (400, {"a": 0.9, "b": 0.2}, "lineage"),
        (12, {"a": 0.6, "b": 0.5}, "unsure"),
    ],
)
def test_the_other_verdicts(size, strengths, verdict):
    assert tiebreak.evaluate(make_board(size, strengths=strengths, tell=0.5, sources=1)).verdict == verdict


def test_copies_of_a_prompt_teach_nothing_about_each_other():
    rng, rows = np.random.default_rng(0), []
    for number in range(60):
        winner = rng.integers(2)
        texts = [
            {"text": f"word{chr(0x4E00 + 2 * number + side)} is what I say here now", "correct": bool(side == winner)}
            for side in range(2)
        ]
        rows += [
            row_of(
                *texts,
                prompt=f"Question{' ' * copy} {number}".swapcase() if copy % 2 else f"Question {number}{' ' * copy}",
            )
            for copy in range(8)
        ]
    selector = tiebreak.evaluate(rows).method("selector")
    assert selector.accuracy < 0.7
    assert selector.against_best.gain % 8 == 0


def test_rows_left_out_are_counted(light_selector):
    rows = make_board(30, seed=2)
    rows[0]["candidates"].pop()
    rows[1]["candidates"][0]["correct"] = None
    seen = [row | {"prompt": row["prompt"].upper()} for row in make_board(5, seed=1)]
    result = tiebreak.evaluate(rows + seen, selector=light_selector)
    assert (result.questions, result.left_out) == (
        28,
        {"a lineage is missing": 1, "ungraded": 1, "seen in training": 5},
    )
    with pytest.raises(InputError, match="5 seen in training"):
        tiebreak.evaluate(seen, selector=light_selector)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_score_that_is_the_label_is_refused_unless_named(sign):
    rows = make_board(60, sources=1)
    for number, candidate in enumerate(c for row in rows for c in row["candidates"]):
        candidate["scores"] = {"grader": sign * (candidate["correct"] ^ (number == 0)) + number / 1e4}
    for verb in (tiebreak.evaluate, lambda data: tiebreak.fit(data, method="light")):
        with pytest.raises(InputError, match=r"scores\.grader all but equals the label"):
            verb(rows)
    assert (tiebreak.evaluate(rows, scores=["grader"]).method("scores.grader").recovery > 0.9) == (sign == 1)


def test_a_judge_and_the_rivals(upstream, tiny):
    rows = make_board(80, sources=1)
    judge = upstream(judging(lambda prompt, text: 2 * text.endswith(f"{eval(prompt[8:-1])}."))).url
    result = tiebreak.evaluate(rows, judge=judge, causality=True, loss=tiny("llama"), router=True)
    assert result.method("selector").solved == result.method("oracle").solved
    assert result.causality.surviving < 0.2
    assert [method.name for method in result.methods if method.kind == "rival"] == ["lowest loss", "router"]
    assert result.cost.selection.calls > 0


def test_one_lineage_with_the_same_budget():
    right, wrong = {"text": "#### 1", "correct": True}, {"text": "#### 2", "correct": False}
    rows = [
        row_of(
            right,
            right | {"lineage": "a"},
            wrong | {"lineage": "b", "prompt_tokens": 3, "completion_tokens": 4},
            prompt=str(n),
        )
        for n in range(9)
    ]
    cost = tiebreak.evaluate(rows).cost
    assert (cost.same_budget.lineage, cost.same_budget.calls, cost.same_budget.comparison.gain) == ("a", 2, 0)
    assert (cost.generation["a"].calls, cost.generation["a"].tokens, cost.generation["b"].tokens) == (18, None, 63)


def test_a_useless_lineage_is_named():
    rows = make_board(300, strengths={"a": 0.6, "b": 0.6, "dud": 0.0}, sources=1)
    for row in rows:
        row["candidates"][2]["text"] = "#### 0"
    assert tiebreak.evaluate(rows, prices={"dud": 20}).calls.not_worth_asking == ["dud"]


def test_the_paired_test_is_mcnemars_and_resamples_whole_prompts():
    ours, theirs = [1] * 30 + [0] * 14 + [1] * 56, [0] * 30 + [1] * 14 + [1] * 56
    once, tenfold = (compare(ours * copies, theirs * copies, np.tile(np.arange(100), copies)) for copies in (1, 10))
    assert once.p_value == tenfold.p_value == pytest.approx(binomtest(30, 44).pvalue)
    assert (once.low, once.high) == pytest.approx((16 - 12.6, 16 + 12.6), abs=1.2)
    assert (tenfold.low, tenfold.high) == (10 * once.low, 10 * once.high)
    assert not compare([1] * 5, [0] * 5, np.arange(5)).is_better


def test_calibration_measures():
    measured = calibration([0.25] * 4 + [1.0] * 4, [1, 0, 0, 0, 1, 1, 0, 0])
    assert (measured.error, measured.brier) == pytest.approx((0.25, (0.5625 + 3 * 0.0625 + 2) / 8))


@given(st.lists(st.tuples(st.sampled_from("abcdefgh"), st.sampled_from("uvwxyz")), min_size=1), st.integers(0, 9))
def test_no_prompt_or_source_crosses_a_split(rows, seed):
    folds = splits.folds(splits.clusters(*zip(*rows, strict=True)), 3, seed)
    for side in (0, 1):
        assert len({(row[side], fold) for row, fold in zip(rows, folds, strict=True)}) == len(
            {row[side] for row in rows}
        )
