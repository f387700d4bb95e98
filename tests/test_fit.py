import shutil

import numpy as np
import pytest
from support import make_board

import tiebreak
from tiebreak import InputError
from tiebreak.learning.fitting import fit_with
from tiebreak.records.io.reading import as_dataset

PAIR = {"ant": 0.6, "bee": 0.5}


def accuracy(selector, rows):
    picks = tiebreak.select(rows, selector)
    return np.mean([row["candidates"][pick.index]["correct"] for row, pick in zip(rows, picks, strict=True)])


def with_scores(rows, **noise):
    rng = np.random.default_rng(len(rows))
    for candidate in (c for row in rows for c in row["candidates"]):
        candidate["scores"] = {name: candidate["correct"] + rng.normal(0, spread) for name, spread in noise.items()}
    return rows


def test_a_saved_selector_is_the_fitted_one_and_holds_no_text_or_code(tmp_path):
    fitted, rows = tiebreak.fit(make_board(200), tmp_path / "s", method="light"), make_board(50, seed=5)
    picks = list(tiebreak.select(rows, tmp_path / "s"))
    assert picks == list(tiebreak.select(rows, fitted))
    assert all(0 < pick.p_correct < 1 for pick in picks)
    assert {pick.reason for pick in picks} >= {"chosen"}
    assert {path.suffix for path in (tmp_path / "s").iterdir()} == {".json", ".txt", ".safetensors", ".bin"}
    assert not any(
        b"guess at" in path.read_bytes() or b"What is" in path.read_bytes() for path in (tmp_path / "s").iterdir()
    )
    assert tiebreak.fit(make_board(200), method="light").fingerprint == fitted.fingerprint


@pytest.mark.parametrize(
    ("strengths", "rule"), [(dict.fromkeys("abcde", 0.7), "vote"), ({"a": 0.9, "b": 0.2}, "lineage")]
)
def test_when_there_is_nothing_to_learn_it_does_as_well_as_the_plain_rule(tmp_path, strengths, rule):
    rows = make_board(200, strengths=strengths, tell=0.5)
    fitted = tiebreak.fit(rows, tmp_path / "s", method="light")
    plain = tiebreak.select(rows, default="a", lineages=["a"] if rule == "lineage" else None)
    solved = np.mean([row["candidates"][pick.index]["correct"] for row, pick in zip(rows, plain, strict=True)])
    assert accuracy(fitted, rows) >= solved - 0.01
    bare = fit_with(as_dataset(rows), None, None, {"without": ["builtin"]})
    assert bare.rule == rule
    assert "Learning added nothing" in tiebreak.describe(bare)
    assert all(pick.p_correct is not None for pick in tiebreak.select(rows, tmp_path / "s"))


def test_scores_count_by_their_merit():
    train, test = (
        with_scores(make_board(400, seed=seed, strengths=PAIR, tell=0.5), good=0.5, useless=99) for seed in (0, 1)
    )
    selector = tiebreak.fit(train, method="light")
    good_alone = np.mean([max(row["candidates"], key=lambda c: c["scores"]["good"])["correct"] for row in test])
    assert accuracy(selector, test) > good_alone - 0.02
    del test[0]["candidates"][0]["scores"]["good"]
    test[0]["candidates"][1] |= {"lineage": "new", "text": "#### 0"}
    run = tiebreak.select(test[:1], selector)
    assert next(iter(run)).detail.endswith("missing lineage bee; unknown lineage new; missing score good")
    assert "1 question: missing score good" in str(run.write("/dev/null"))


def test_prose_and_samples_of_one_model():
    def essays(seed):
        rows = make_board(200, seed=seed)
        for number, candidate in enumerate(c for row in rows for c in row["candidates"]):
            candidate |= {
                "lineage": "m",
                "text": candidate["text"].partition("The answer")[0] + f"An essay\nnumber {number} goes on",
            }
        return rows

    assert accuracy(tiebreak.fit(essays(0), method="light"), essays(1)) > 0.72


def test_only_a_selector_is_ever_replaced(tmp_path, light_selector):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="something other than a selector"):
        tiebreak.fit(make_board(9), tmp_path, method="light")
    tiebreak.fit(make_board(9), shutil.copytree(light_selector, tmp_path / "s"), method="light")
    assert not list((tmp_path / "s").glob("trees-*"))


@pytest.mark.parametrize("name", ["selector.json", "trees-3.txt", "linear.safetensors", "seen.bin"])
def test_a_damaged_selector(tmp_path, light_selector, name):
    path = shutil.copytree(light_selector, tmp_path / "s") / name
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="is damaged"):
        tiebreak.load(path.parent)


def test_a_selector_from_a_later_release(tmp_path):
    (tmp_path / "selector.json").write_text('{"format_version": 3}')
    with pytest.raises(InputError, match="newer tiebreak"):
        tiebreak.load(tmp_path)


def test_a_large_batch_gives_the_same_picks_as_small_ones(light_selector):
    rows = make_board(300, seed=5)
    small = [pick for start in range(0, 300, 50) for pick in tiebreak.select(rows[start : start + 50], light_selector)]
    assert list(tiebreak.select(rows, light_selector)) == small
