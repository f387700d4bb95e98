"""The samples are selectors that release 0.1.0 saved, and its picks on rows that hold boxes, JSON and options."""

import shutil
from pathlib import Path

import pytest
from support import lines, make_board, row_of

import tiebreak

DATA = Path(__file__).parent / "data"


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    shutil.unpack_archive(DATA / "selectors-v1.tar.xz", folder)
    return folder / "selectors-v1"


@pytest.mark.parametrize("name", ["light", "full", "critic", "router", "vote"])
def test_a_version_1_selector_still_makes_its_picks(released, name):
    picks, stored = (
        list(tiebreak.select(released / "rows.jsonl", released / name)),
        lines(released / f"{name}.picks.jsonl"),
    )
    assert [(pick.index, pick.reason) for pick in picks] == [(pick["index"], pick["reason"]) for pick in stored]
    # A model's states move a little with the CPU's precision.
    tolerance = 0.001 if name in ("light", "vote") else 0.03
    assert [pick.p_correct for pick in picks] == pytest.approx([pick["p_correct"] for pick in stored], abs=tolerance)


def test_it_keeps_its_plan_its_summary_and_its_training_prompts(released):
    selector = tiebreak.load(released / "light")
    assert selector.plan_for(["ant", "bee", "cat"]) == ["bee", "ant", "cat"]
    assert "255 solved" in tiebreak.describe(selector)
    questions = [selector.question(record.only(["bee", "ant"])) for record in tiebreak.read(released / "rows.jsonl")]
    assert set(selector.has_enough(questions)) == {True, False}
    assert len(selector.seen.question_keys) > 300


def test_its_base_rate_is_not_claimed_for_another_default(released):
    row = row_of({"text": "#### 1", "lineage": "ant"}, {"text": "#### 2", "lineage": "cat"})
    (own,), (other,) = (tiebreak.select([row], released / "vote", default=name) for name in ("ant", "cat"))
    assert (own.p_correct is None, other.p_correct is None) == (False, True)


def test_fit_replaces_one(released, tmp_path):
    folder = shutil.copytree(released / "light", tmp_path / "selector")
    tiebreak.fit(make_board(20), folder)
    assert tiebreak.load(folder).provenance.findings.questions == 20


def test_version_1_records_still_open():
    stored = lines(DATA / "rows-v1.jsonl")
    assert [record.to_dict() for record in tiebreak.read(DATA / "rows-v1.jsonl")] == stored
