"""The record and the pick, as stored and as tables."""

import json

import pandas as pd
import pytest
from support import lines, row_of, save

import tiebreak
from tiebreak import Pick, Record


@pytest.mark.parametrize(
    ("row", "candidate"),
    [
        ({"tools": ["search"], "response_format": "json"}, {"quality": "high", "reasoning": {"effort": "low"}}),
        ({"tools": '[{"name": "f"}]', "response_format": [1]}, {"quality": "4 of 5", "reasoning": 3}),
        ({"tools": {"f": {}}}, {"quality": True, "reasoning": ["a"]}),
    ],
)
def test_a_version_1_record_may_hold_anything_under_the_newer_names(tmp_path, row, candidate):
    stored = {"prompt": "?", "gold": "4", **row, "candidates": [{"lineage": "a", "text": "4", **candidate}]}
    (record,) = tiebreak.read(save(tmp_path / "old.jsonl", [stored]))
    assert (record.tools, record.response_format) == (None, None)
    assert (record.candidates[0].quality, record.candidates[0].reasoning) == (None, None)
    tiebreak.grade([record]).write(tmp_path / "new.jsonl")
    stored["candidates"][0]["correct"] = True
    assert lines(tmp_path / "new.jsonl") == [stored]


def test_values_that_fit_are_typed_and_come_back_as_written():
    candidates = [{"text": "", "quality": 4, "reasoning": "Hm."}, {"text": "", "quality": "0.5"}]
    record = Record(prompt="?", tools=[{"type": "function"}], candidates=candidates)
    assert ([c.quality for c in record.candidates], record.tools) == ([4, 0.5], [{"type": "function"}])
    assert json.dumps(record.to_dict()["candidates"]) == json.dumps(candidates)
    assert Record(prompt="?", candidates=[{"text": "", "quality": float("nan")}]).candidates[0].quality is None


def test_picks_make_a_table_with_the_users_own_columns():
    (pick,) = tiebreak.select([row_of("x")])
    own = Pick(**pick, ticket="T-1", needs_review=False)
    table = pd.DataFrame([own])
    assert table.loc[0, ["text", "ticket", "needs_review"]].tolist() == ["x", "T-1", False]
    assert not {"needs_review", "why"} & set(pick.to_dict())
