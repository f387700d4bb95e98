import json
import re
import shlex
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from support import make_board, row_of, save
from support.scripted import judging

import tiebreak
from tiebreak import InputError
from tiebreak.evaluation.confidence import coverage
from tiebreak.evaluation.scoring import Scoreboard
from tiebreak.evaluation.statistics import calibration, compare
from tiebreak.evaluation.survey import DECISIVE, labels_needed
from tiebreak.learning import splits
from tiebreak.learning.corpus import Corpus
from tiebreak.signals.judge import TEMPLATE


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
    options = ["--seed", "3", "--price", "bee=2.5", "--cache", "off", "--default", "ant", "--no-pass-agreed"]
    found = json.loads(cli("evaluate", "my rows.jsonl", "--json", "--lineages", "ant,bee", *options).out)
    assert all(shlex.join(options[n : n + 2]) in found["next_command"] for n in range(0, len(options), 2))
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


def test_intervals_above_zero_that_miss_the_paired_test_say_so():
    wins = [
        row_of(
            {"text": "#### 1", "correct": number >= 5, "scores": {"rm": 0}},
            {"text": "#### 2", "correct": True, "scores": {"rm": 1}},
            prompt=f"Question {number}?",
        )
        for number in range(20)
    ]
    others = [
        row_of(
            {"text": "#### 1", "correct": True, "scores": {"rm": 1}},
            {"text": "#### 2", "correct": False, "scores": {"rm": 0}},
            prompt=f"Question {number}?",
        )
        for number in range(20, 26)
    ]
    result = tiebreak.evaluate(wins + others, by="rm", scores=["rm"])
    assert result.method("selector").against_best.low > 0
    assert (result.verdict, "but the paired test gives p .06" in result.sentence) == ("unsure", True)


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


def test_near_copies_of_a_prompt_teach_nothing_either():
    rng, rows = np.random.default_rng(0), []
    for _ in range(60):
        prompt, *words = (" ".join("".join(rng.choice(list("abcdefgh"), 7)) for _ in range(8)) for _ in range(3))
        winner = rng.integers(2)
        texts = [{"text": f"{words[side]} #### {side}", "correct": bool(side == winner)} for side in range(2)]
        chat = [{"role": "system", "content": "You are terse."}, {"role": "user", "content": prompt}]
        rows += [row_of(*texts, prompt=p) for p in (prompt, f"{prompt}?", f"{prompt}. Think step by step.", chat)]
    result = tiebreak.evaluate(rows)
    assert result.verdict == "unsure"
    assert result.method("selector").against_best.gain % 4 == 0


def with_gaps(*, recorded):
    """`fragile` is nearly always right, on the 40% of questions that it answers."""
    rows = make_board(150, strengths={"solid": 0.7, "fragile": 0.97}, sources=1)
    for row in rows[60:]:
        row["candidates"].pop()
        row["generation_errors"] = [{"lineage": "fragile", "reason": "too_long"}] if recorded else []
    return rows


def test_a_failed_generation_counts_against_its_lineage():
    rows = with_gaps(recorded=True)
    result = tiebreak.evaluate(rows)
    assert (result.questions, result.best_lineage) == (150, "solid")
    assert result.method("fragile").solved == sum(row["candidates"][1]["correct"] for row in rows[:60])
    assert any("fragile failed to answer 90 of 150" in note for note in result.notes)
    assert not any(change.candidates[change.picked].failed for change in result.changes)


def test_a_failed_sample_counts_as_often_as_it_happens():
    failures = [{"lineage": "a"}] * 3
    rows = [
        row_of(*[{"text": "1", "correct": True}] * 2, prompt=f"Say {n}.", generation_errors=failures)
        for n in range(400)
    ]
    board = Scoreboard(Corpus.read(rows, complete=True))
    assert (np.mean(board.lineages["a"]), np.mean(board.lineages["b"])) == pytest.approx((0.25, 1), abs=0.06)


def test_the_headline_says_when_a_lineage_is_often_missing():
    assert "fragile has no labelled answer to 90 of the 150" in tiebreak.evaluate(with_gaps(recorded=False)).sentence


def test_the_headline_says_when_a_lineage_cannot_be_read(result):
    rows = make_board(40, sources=1)
    for row in rows[:30]:
        row["candidates"][2] |= {"text": "", "correct": False}
    assert "could be read from 75% of the replies of cat" in tiebreak.evaluate(rows).sentence
    assert "Beware" not in result.sentence


def test_the_headline_says_when_the_gain_does_not_reach_another_source(result):
    rows = [
        row_of(
            *({"text": f"#### {side}", "correct": side == n % 2} for side in range(2)),
            prompt=f"About {['whales and reefs', 'tax and law'][n % 2]}, item {n}?",
            source=f"source {n % 2}",
        )
        for n in range(200)
    ]
    assert re.match(r"Use the selector.* vanishes on a held-out source", tiebreak.evaluate(rows).sentence)
    assert "vanishes" not in result.sentence


def scored(score, size=120):
    rows, rng = make_board(size, sources=1), np.random.default_rng(0)
    for number, row in enumerate(rows):
        for candidate in row["candidates"]:
            candidate["scores"] = {"s": float(score(candidate["correct"], number, rng))}
    return rows


@pytest.mark.parametrize(
    "score",
    [
        lambda right, number, rng: right if number % 2 else 5 + 5 * right,
        lambda right, number, rng: number * 10 - right,
        lambda right, number, rng: right if number % 2 else -right,
    ],
)
def test_a_leak_is_found_on_any_scale(score):
    with pytest.raises(InputError, match=r"scores\.s all but equals the label"):
        Corpus.read(scored(score))


def test_a_strong_score_passes_and_a_suspicious_one_is_named():
    honest, suspicious = (
        tiebreak.evaluate(scored(lambda right, number, rng, noise=noise: number + right + rng.normal(0, noise)))
        for noise in (0.7, 0.43)
    )
    assert honest.method("scores.s").recovery > 0.3
    assert ("scores.s" in honest.sentence, "scores.s alone puts" in suspicious.sentence) == (False, True)


def rated(rows, quality):
    return [
        row | {"candidates": [{"lineage": c["lineage"], "text": c["text"], "quality": quality(c, row)} for c in cs]}
        for row in rows
        for cs in [row["candidates"]]
    ]


def test_ratings_are_reported_in_their_own_units():
    rng = np.random.default_rng(0)
    rows = rated(make_board(200, sources=1), lambda c, row: -30 + 20 * c["correct"] + rng.normal(0, 3))
    result, ratings = tiebreak.evaluate(rows), np.array([[c["quality"] for c in row["candidates"]] for row in rows])
    assert [result.method(name).accuracy for name in ("ant", "bee", "cat")] == pytest.approx(ratings.mean(0))
    assert result.method("oracle").accuracy == pytest.approx(ratings.max(1).mean())
    gain = result.method("selector").accuracy - ratings.mean(0).max()
    assert (result.label_kind, result.verdict, result.calibration) == ("quality", "selector", None)
    assert f"by {gain:+.2f} in mean quality" in result.sentence


def test_preferences_are_reported_as_a_win_rate():
    pairs = make_board(200, strengths={"a": 0.6, "b": 0.5}, sources=1)
    rows = rated(pairs, lambda c, row: 0.5 + c["correct"] - sum(other["correct"] for other in row["candidates"]) / 2)
    result = tiebreak.evaluate(rows)
    assert result.method("a").accuracy + result.method("b").accuracy == pytest.approx(1)
    gain = result.method("selector").accuracy - result.method("lineage").accuracy
    assert result.label_kind == "preference"
    assert f"by {100 * gain:+.1f} points of win rate" in result.sentence


def test_one_rated_question_gives_its_ratings_and_no_verdict():
    result = tiebreak.evaluate([row_of({"text": "Go away.", "quality": 2}, {"text": "Hello!", "quality": 9})])
    assert (result.method("a").accuracy, result.method("b").accuracy, result.verdict) == (2, 9, "unsure")
    assert "too few questions for an interval" in result.sentence


def test_without_labels_it_reports_what_can_be_known(tmp_path):
    rows = make_board(300, strengths={"weak": 0.3, "middling": 0.6, "strong": 0.9})
    answers = np.array([[c["text"].split()[-1] for c in row["candidates"]] for row in rows])
    bare = rated(rows, lambda *_: None)
    found = tiebreak.evaluate([row | {"gold": None} for row in bare])
    assert (found.verdict, found.order) == ("unlabelled", ["strong", "middling", "weak"])
    assert found.differ["weak"]["strong"] == (answers[:, 0] != answers[:, 2]).mean()
    assert found.answers_differ == sum(len(set(row)) > 1 for row in answers)
    assert str(found).endswith("Next: tiebreak label FILE")
    tiebreak.write_report(found, tmp_path / "report.html")
    assert "1. strong" in (tmp_path / "report.html").read_text()
    assert tiebreak.evaluate(bare).next_command.startswith("tiebreak grade")


def test_the_labels_needed_find_the_gain_four_times_in_five():
    rng, need = np.random.default_rng(0), labels_needed(0.5)[1]
    effect = need.gain / 0.5
    chances = [(DECISIVE + effect) / 2, (DECISIVE - effect) / 2, 1 - DECISIVE]
    draws = rng.choice([1, -1, 0], (200, need.labels), p=chances)
    power = np.mean([compare(row, 0 * row, np.arange(need.labels)).is_better for row in draws])
    assert power == pytest.approx(0.8, abs=0.09)


def test_a_sample_that_label_drew_estimates_the_whole_files_gain():
    """`a` wins the many questions that are seldom drawn, and `b` the few that usually are."""
    rng, estimates = np.random.default_rng(0), []
    for _ in range(30):
        sizes = np.repeat([0.2, 1, 0], [120, 40, 40])
        ranks = rng.random(200) / np.maximum(sizes, 1e-9)
        rows = [
            row_of(
                *({"text": f"#### {s}", "correct": s == (size == 1) if drawn else None} for s in range(2)),
                prompt=f"Say {n}.",
                tiebreak_draw={"size": size, "rank": rank},
            )
            for n, (size, rank, drawn) in enumerate(
                zip(sizes.tolist(), ranks, ranks <= np.sort(ranks)[59], strict=True)
            )
        ]
        board = Scoreboard(Corpus.read(rows, complete=True))
        estimates.append(board.compare(board.lineages["a"], board.lineages["b"]))
    assert np.mean([estimate.gain for estimate in estimates]) == pytest.approx(80, abs=8)
    assert np.mean([estimate.low <= 80 <= estimate.high for estimate in estimates]) >= 0.9
    result = tiebreak.evaluate(rows)
    assert (result.questions, result.agreed_unlabelled, result.best_lineage) == (60, 40, "a")


def test_slices_and_coverage_add_up(board, result):
    selector = result.method("selector")
    for parts in (result.by_domain, result.by_source):
        assert sum(part.against_best.gain for part in parts) == selector.against_best.gain
        assert all(part.against_best.low < part.against_best.gain < part.against_best.high for part in parts)
    assert (result.coverage[-1].share, result.coverage[-1].accuracy) == (1, selector.accuracy)
    only_bee = sum([c["correct"] for c in row["candidates"]] == [False, True, False] for row in board)
    assert result.sole_gain["bee"] == only_bee
    points = coverage([0.9, 0.5, 0.5, 0.1], [1, 1, 0, 0], np.ones(4))
    assert [(p.threshold, p.share, p.accuracy) for p in points] == [(0.9, 0.25, 1), (0.5, 0.75, 2 / 3), (0.1, 1, 0.5)]


def test_the_report_never_replaces_an_input(cli, tmp_path):
    path = save(tmp_path / "rows.jsonl", make_board(10))
    before = path.read_bytes()
    assert (cli("evaluate", path, "--html", path).code, path.read_bytes()) == (2, before)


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


def test_the_next_command_for_a_judge_keeps_its_options(cli, tmp_path, upstream):
    rows = save(tmp_path / "rows.jsonl", make_board(60, sources=1))
    (template := tmp_path / "my judge.txt").write_text(TEMPLATE)
    judge = upstream(judging(lambda prompt, text: 2 * text.endswith(f"{eval(prompt[8:-1])}."))).url
    options = ["--judge", judge, "--template", str(template), "--margin", "0.5"]
    found = json.loads(cli("evaluate", rows, "--json", "--price", "bee=4", *options).out)
    words = shlex.split(found["next_command"])
    assert (words[1], found["cost"]["prices"]["bee"]) == ("select", 4)
    assert set(pairwise(words)) >= {*zip(options[::2], options[1::2], strict=True), ("--default", found["default"])}
    assert cli("evaluate", rows, *options, "--html", template).code == 2


def test_a_fitted_judge_shows_what_its_calls_gain(upstream, tmp_path):
    server = upstream(judging(lambda prompt, text: 2 * text.endswith(f"{eval(prompt[8:-1])}.")))
    result = tiebreak.evaluate(make_board(100, sources=1, tell=0.5), method="light", judge=server.url)
    never, always = map(result.judging.point, ("never", "always"))
    assert re.search(rf"\nalways +{always.questions} .* \+{always.solved - never.solved:.0f}\n", str(result))
    tiebreak.write_report(result, tmp_path / "report.html")
    assert "judge asked" in (tmp_path / "report.html").read_text()


def test_a_saved_selector_is_tested_as_select_would_use_it():
    def made(rows, fingerprint):
        return [row | {"generation": {"lineages": {"ant": {"fingerprint": fingerprint}}}} for row in rows]

    selector, rows = tiebreak.fit(made(make_board(400), "old"), min_accuracy=0.8), make_board(100, seed=3)
    rows = made(rows[:70], "old") + made(rows[70:], "new")
    for row in rows:
        row["candidates"][1]["lineage"] = "wasp"
    result = tiebreak.evaluate(rows, selector=selector, rename={"wasp": "bee"})
    picks = list(tiebreak.select(rows, selector, rename={"wasp": "bee"}))
    right = np.array([row["candidates"][pick.index]["correct"] for row, pick in zip(rows, picks, strict=True)])
    accepted = np.array([not pick.needs_review for pick in picks])
    assert result.method("selector").solved == right.sum()
    assert (result.accepted.share, result.accepted.accuracy) == (accepted.mean(), right[accepted].mean())
    assert "--min-accuracy 0.8 accepts" in str(result)
    assert any(note.startswith("On 30 questions ant is not the model") for note in result.notes)
    assert "--rename wasp=bee" in result.next_command


def test_by_is_checked_and_repeated():
    rows = scored(lambda right, number, rng: rng.normal(-right, 0.5))
    assert "--by=-s" in tiebreak.evaluate(rows, by="-s").next_command.split()
    with pytest.raises(InputError, match="typo"):
        tiebreak.evaluate(rows, by="typo")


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


def test_intervals_on_ratings_cover_the_truth():
    rng = np.random.default_rng(0)
    copies = np.repeat(rng.exponential(size=(400, 150)) - 1, 2, axis=1)
    results = [compare(row, 0 * row, np.repeat(np.arange(150), 2)) for row in copies]
    assert np.mean([result.low < 0 < result.high for result in results]) == pytest.approx(0.95, abs=0.03)
    assert np.mean([result.p_value < 0.05 for result in results]) == pytest.approx(0.05, abs=0.03)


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


def test_the_next_command_names_a_folder_as_it_was_given(tmp_path):
    for lineage in ("a", "b"):
        save(tmp_path / f"{lineage}.jsonl", [{"prompt": f"{n}?", "response": f"#### {lineage}{n}"} for n in range(9)])
    assert tiebreak.evaluate(tmp_path).next_command == f"tiebreak label {tmp_path}"
