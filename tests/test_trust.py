"""When to trust a pick: `--min-accuracy`, `--explain`, and noticing change."""

import numpy as np
import pytest
from support import lines, make_board, row_of, save

import tiebreak
from tiebreak import InputError
from tiebreak.ranker.review import Coverage


def results(rows, picks):
    return np.array([row["candidates"][pick.index]["correct"] for row, pick in zip(rows, picks, strict=True)])


def test_accepted_picks_are_as_accurate_as_promised(light_selector):
    rows = make_board(1000, seed=7)
    run = tiebreak.select(rows, light_selector, min_accuracy=0.9)
    picks = list(run)
    accepted = ~np.array([pick.needs_review for pick in picks])
    assert results(rows, picks).mean() < 0.9 <= results(rows, picks)[accepted].mean()
    assert accepted.mean() > 0.6
    assert f"{(~accepted).sum()} need review" in str(run.summary)
    assert [pick.index for pick in picks] == [pick.index for pick in tiebreak.select(rows, light_selector)]
    assert all(
        pick.needs_review
        for pick in tiebreak.select(rows[:9], light_selector, min_accuracy=0.9, lineages=["ant", "bee"])
    )


def test_the_bound_misses_no_more_often_than_it_says():
    rng, misses = np.random.default_rng(0), 0
    for _ in range(300):
        chances = rng.uniform(0.5, 1, 2000)
        # The scores claim more than is true. Above a threshold t, the true accuracy is (1 + t) / 2 - 0.03.
        threshold = Coverage.of(chances, rng.random(2000) < chances - 0.03).threshold(0.8)
        misses += (1 + threshold) / 2 - 0.03 < 0.8
    assert 0 < misses <= 22


def test_a_level_that_the_data_cannot_support_is_refused(light_selector, cli, tmp_path):
    with pytest.raises(
        InputError, match=r"400 labelled questions cannot support --min-accuracy 0.999; .* at most 0\.9"
    ):
        tiebreak.load(light_selector, min_accuracy=0.999)
    with pytest.raises(InputError, match="needs a selector"):
        tiebreak.select([], min_accuracy=0.9)
    rows = make_board(200)
    for row in (row for row in rows if len({c["text"][-6:] for c in row["candidates"]}) == 1):
        row["candidates"] = [{"lineage": c["lineage"], "text": c["text"]} for c in row["candidates"]]
    with pytest.raises(InputError, match="all kinds of question"):
        tiebreak.fit(rows, min_accuracy=0.7)
    data = save(tmp_path / "rows.jsonl", make_board(200))
    assert cli("fit", data, "--min-accuracy", 0.85, "-o", tmp_path / "s").code == 0
    assert cli("select", data, "--selector", tmp_path / "s", "-o", tmp_path / "picks.jsonl").code == 0
    assert {pick["needs_review"] for pick in lines(tmp_path / "picks.jsonl")} == {True, False}


def test_agreed_rows_get_a_probability_of_their_own():
    def board(seed):
        rows = make_board(300, seed=seed)
        for number, row in enumerate(rows[::2]):  # All fall for one trap, and mostly sound unsure.
            text = "It might be a trap, but I assume that it is not. The answer is 1."
            row["candidates"] = [
                c | {"text": f"{c['lineage']}: {text}", "correct": number % 4 == 0} for c in row["candidates"]
            ]
        return rows

    picks = [
        pick for pick in tiebreak.select(board(1), tiebreak.fit(board(0))) if pick.reason in ("agreed", "unanimous")
    ]
    trapped, others = (np.mean([p.p_correct for p in picks if (p.answer == "1") == side]) for side in (True, False))
    assert (trapped, others) == pytest.approx((0.25, 0.95), abs=0.1)


@pytest.mark.parametrize("size", [40, 300])
def test_p_correct_stays_true_under_another_default(size):
    strengths = {"good": 0.9, "bad": 0.05}
    selector, rows = (
        tiebreak.fit(make_board(size, strengths=strengths, tell=0.5)),
        make_board(300, seed=1, strengths=strengths, tell=0.5),
    )
    picks = list(tiebreak.select(rows, selector, default="bad"))
    kept = np.array([pick.lineage == "bad" and pick.reason == "fallback" for pick in picks])
    claimed = np.array([pick.p_correct for pick in picks])
    assert (claimed - results(rows, picks))[kept].sum() < 0.25 * kept.sum() + 1
    assert abs(claimed.mean() - results(rows, picks).mean()) < (0.3 if size < 100 else 0.06)


def test_a_pick_explains_itself(light_selector):
    def texts(*said):
        names = ["ant", "bee", "cat"]
        return row_of(
            *({"text": text, "lineage": name} for name, text in zip(names, said, strict=True)),
            prompt="What is 120 + 13?",
        )

    sure, unsure = (
        "Adding the two gives the total. The answer is {}.",
        "Perhaps, but I guess at this. The answer is {}.",
    )
    rows = [
        texts(sure.format(131), sure.format(133), sure.format(133)),
        texts(unsure.format(131), sure.format(133), unsure.format(135)),
    ]
    outvoted, hedged = tiebreak.select(rows, light_selector, explain=True)
    assert outvoted.why[0].startswith("For it, beside the answer of ant: other replies that give the same answer (+")
    assert (hedged.lineage, len(hedged.why)) == ("bee", 3)
    assert not any("same answer" in line for line in hedged.why)
    assert next(iter(tiebreak.select(rows, explain=True))).why[0] == "2 of 3 replies give this answer."
    assert "why" not in next(iter(tiebreak.select(rows, light_selector)))


def generated(size, seed, weights, **strengths):
    made = {"lineages": {"ant": {"fingerprint": "same"}, "bee": {"fingerprint": weights}}}
    return [row | {"generation": made} for row in make_board(size, seed=seed, strengths=strengths, tell=0.5)]


def test_a_changed_lineage_loses_its_record_unless_the_user_vouches_for_it():
    selector, rows = (
        tiebreak.fit(generated(300, 0, "old", ant=0.5, bee=0.95)),
        generated(300, 1, "new", ant=0.5, bee=0.1),
    )
    run = tiebreak.select(rows, selector)
    changed, vouched = list(run), list(tiebreak.select(rows, selector, rename={"bee": "bee"}))
    assert "questions: lineage bee has changed since training" in str(run.summary)
    assert np.mean([pick.p_correct for pick in changed]) < np.mean([pick.p_correct for pick in vouched]) - 0.1
    assert results(rows, changed).sum() > results(rows, vouched).sum()


def test_a_renamed_lineage(light_selector):
    rows = make_board(40, seed=3)
    expected = [(pick.index, pick.p_correct) for pick in tiebreak.select(rows, light_selector)]
    for row in rows:
        row["candidates"][0]["lineage"] = "ant-v2"
    picks = list(tiebreak.select(rows, light_selector, rename={"ant-v2": "ant"}, default="ant-v2"))
    assert [(pick.index, pick.p_correct) for pick in picks] == expected
    assert "ant-v2" in {pick.lineage for pick in picks}
    assert "ant-v2" in tiebreak.load(light_selector, rename={"ant-v2": "ant"}).plan_for(["ant-v2", "bee", "cat"])


def test_the_summary_says_when_traffic_has_moved(light_selector):
    usual, moved = make_board(200, seed=4), make_board(200, seed=4)
    for row in moved:
        row["prompt"] = f"Read this report with care. {'It goes on. ' * 200}{row['prompt']}"
    summaries = [str(tiebreak.select(rows, light_selector).write("/dev/null")) for rows in (usual, moved)]
    assert ["not like the training rows" in summary for summary in summaries] == [False, True]
