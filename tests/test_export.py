import json

import pytest
from support import lines, make_board, row_of, save

import tiebreak
from tiebreak import InputError


def right(text, **fields):
    return {"text": text, "correct": True, **fields}


def wrong(text, **fields):
    return {"text": text, "correct": False, **fields}


def rated(text, quality):
    return {"text": text, "quality": quality}


def said(rows, format, **options):
    """The answers of the example that the first row gives. The second row makes sure that there is some example."""
    filler = row_of(right("a", quality=9), wrong("b"), prompt="filler")
    *examples, _ = tiebreak.export([*rows, filler], format, **options)
    return [row[name][0]["content"] for row in examples for name in ("completion", "chosen", "rejected") if name in row]


@pytest.mark.parametrize(
    ("candidates", "options", "sft", "dpo"),
    [
        ([wrong("9"), right("18"), right("18.0")], {}, ["18"], ["18", "9"]),
        ([right("18"), right("18.0")], {"default": "b"}, ["18.0"], []),
        ([wrong("9"), wrong("8"), "7", "7"], {"min_confidence": 0}, [], []),
        ([right("18"), "not graded"], {}, ["18"], []),
        ([right("18"), wrong("18")], {}, ["18"], []),
        ([right("1", finish_reason="length"), right("18"), wrong(""), wrong("9")], {}, ["18"], ["18", "9"]),
        ([right("ok", quality=3), wrong("glib", quality=5), right("good", quality=4)], {}, ["good"], ["good", "glib"]),
        ([rated("fair", 3), rated("good", 4), rated("bad", 1)], {}, ["good"], ["good", "bad"]),
        ([rated("poor", 2), rated("bad", 1)], {"min_quality": 3}, [], []),
        ([rated("tie", 0.5), rated("also", 0.5)], {}, [], []),
        ([rated("alone", 5)], {"min_quality": 4}, ["alone"], []),
        (["#### 9", "#### 18", "#### 18"], {}, [], []),
        (["#### 9", "#### 18", "#### 18"], {"min_confidence": 0.6}, ["#### 18"], ["#### 18", "#### 9"]),
        (["#### 9", "#### 18", "#### 18"], {"min_confidence": 0.7}, [], []),
        (["#### 18"], {"min_confidence": 0.1}, [], []),
    ],
)
def test_which_answers_are_exported(candidates, options, sft, dpo):
    assert (said([row_of(*candidates)], "sft", **options), said([row_of(*candidates)], "dpo", **options)) == (sft, dpo)


def test_a_selectors_confident_picks_are_exported_and_mostly_right(light_selector):
    board = make_board(150, seed=5)
    bare = [row | {"candidates": [c | {"correct": None} for c in row["candidates"]]} for row in board]
    examples = list(tiebreak.export(bare, "dpo", light_selector, min_confidence=0.9, keep=["id", "gold"]))
    confident = {pick.id: pick.text for pick in tiebreak.select(bare, light_selector) if pick.p_correct >= 0.9}
    assert len(examples) > 20
    assert all(row["chosen"][0]["content"] == confident[row["id"]] for row in examples)
    assert sum(row["gold"] in row["chosen"][0]["content"] for row in examples) > 0.85 * len(examples)


def test_the_rejected_answer_differs_in_the_named_field():
    replies = [json.dumps({"label": label, "why": why}) for label, why in ("ax", "ay", "az", "bx")]
    (example,) = tiebreak.export([row_of(*replies[:3]), row_of(*replies)], "dpo", field="label", min_confidence=0.7)
    assert (example["chosen"][0]["content"], example["rejected"][0]["content"]) == (replies[0], replies[3])


def test_the_command_keeps_the_users_columns_and_counts_what_it_leaves_out(cli, tmp_path):
    rows = save(
        tmp_path / "rows.jsonl", [row_of(wrong("9"), right("18"), customer="x"), row_of("1"), row_of(wrong("2"))]
    )
    result = cli("export", rows, "--as", "sft", "--keep", "customer,lineage,id")
    assert json.loads(result.out) == {
        "prompt": [{"role": "user", "content": "What is it?"}],
        "completion": [{"role": "assistant", "content": "18"}],
        "customer": "x",
        "lineage": "b",
        "id": 1,
    }
    assert "3 questions: 1 exported from labels, 1 left out with no label" in result.err
    for arguments, message in [
        (["-o", rows], "would destroy"),
        (["-o", tmp_path / "train.csv"], "written as .jsonl"),
        (["--keep", "custmer"], "'custmer'"),
        (["--keep", "label"], "meaning of its own"),
        (["--min-confidence", 90], "from 0 to 1"),
        (["--lineages", "a"], "nothing to export"),
    ]:
        result = cli("export", rows, "--as", "sft", *arguments)
        assert (result.code, result.out, message in result.err) == (2, "", True)
    with pytest.raises(InputError, match="use sft or dpo"):
        tiebreak.export(rows, "kto")


def test_tools_calls_and_reasoning_load_unchanged_however_late_they_come(tmp_path):
    import datasets

    def call(**arguments):
        return {"id": "c1", "type": "function", "function": {"name": "book", "arguments": json.dumps(arguments)}}

    tools = [{"type": "function", "function": {"name": "book", "parameters": {"type": "object"}}}]
    chat = [
        {"role": "user", "content": [{"type": "text", "text": "Book it."}]},
        {"role": "assistant", "content": None, "tool_calls": [call()]},
        {"role": "tool", "tool_call_id": "c1", "content": "Which day?"},
    ]
    good = right("", tool_calls=[call(day="2030-01-01", seats=2)], reasoning="They want two.")
    rows = [row_of(right("a"), wrong("b"))] * 30 + [
        row_of(good, wrong("", tool_calls=[call(seats=1.5)]), prompt=chat, tools=tools)
    ]
    examples = tiebreak.export(rows, "dpo")
    examples.write(path := tmp_path / "train.jsonl")
    loaded = datasets.Dataset.from_json(str(path), cache_dir=tmp_path, chunksize=1000)
    assert list(loaded) == list(examples.to_dataset()) == lines(path)
    last = loaded[-1]
    assert json.loads(last["tools"]) == tools
    assert [message["content"] for message in last["prompt"]] == ["Book it.", "", "Which day?"]
    assert last["chosen"][0]["reasoning_content"] == "They want two."
    assert last["chosen"][0]["tool_calls"][0]["function"]["arguments"] == {"day": "2030-01-01", "seats": 2}
