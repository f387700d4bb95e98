import json
import random
import sys

import numpy as np
import pytest
from fastapi.testclient import TestClient
from support import lines, make_board, row_of, save
from support.scripted import judging

import tiebreak
from tiebreak import InputError

PAIR = {"ant": 0.6, "bee": 0.5}
MODULE = """
import re

def checks_out(prompt, texts):
    total = sum(map(int, re.findall(r"\\d+", prompt)))
    return [float(text.endswith(f" {total}.")) for text in texts]

def last_word(text):
    return text.split()[-1]
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    (tmp_path / "my_signals.py").write_text(MODULE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield "my_signals:checks_out"
    sys.modules.pop("my_signals", None)


def solved(rows, picks):
    return sum(row["candidates"][pick["index"]]["correct"] for row, pick in zip(rows, picks, strict=True))


def ceiling(rows):
    return sum(any(candidate["correct"] for candidate in row["candidates"]) for row in rows)


def test_a_function_works_in_every_command(mine, cli, tmp_path):
    train, test = (make_board(120, seed=seed, strengths=PAIR, tell=0.5) for seed in (0, 1))
    save(tmp_path / "train.jsonl", train), save(tmp_path / "test.jsonl", test)
    assert cli("select", "test.jsonl", "--signal", mine, "-o", "alone.jsonl").code == 0
    assert solved(test, lines(tmp_path / "alone.jsonl")) == ceiling(test)
    assert cli("score", "test.jsonl", "--signal", mine, "-o", "scored.jsonl").code == 0
    assert all(
        c["scores"]["checks_out"] == c["correct"] for r in lines(tmp_path / "scored.jsonl") for c in r["candidates"]
    )
    for method in ([], ["--method", "light"]):
        assert (
            json.loads(cli("evaluate", "test.jsonl", "--signal", mine, "--json", *method).out)["verdict"] == "selector"
        )

    assert f"--signal {mine}" in cli("fit", "train.jsonl", "--signal", mine, "-o", "s").err
    assert cli("select", "test.jsonl", "--selector", "s", "--signal", mine, "-o", "fitted.jsonl").code == 0
    picks = lines(tmp_path / "fitted.jsonl")
    assert solved(test, picks) >= ceiling(test) - 2
    client = TestClient(tiebreak.create_app(selector="s", signal=mine))
    assert [client.post("/v1/select", json=row).json() for row in test[:5]] == picks[:5]


def test_a_gate_takes_a_saved_selector_with_the_users_functions(mine, tmp_path):
    key, lineages = "my_signals:last_word", {"base": 0.6, "expert": 0.5}
    tiebreak.fit(make_board(120, strengths=lineages, tell=0.5), "s", signal=mine, key=key)
    tiebreak.gate.seal(make_board(300, seed=1, strengths=lineages, tell=0.5), "data", parts={"test": 1})
    fitted = 'train = "data/train.jsonl"\nrecipe = { method = "light" }'
    protocol = tiebreak.gate.template("ship").replace(fitted, f'path = "s"\nsignal = "{mine}"\nkey = "{key}"')
    (tmp_path / "protocol.toml").write_text(protocol)
    tiebreak.gate.freeze("protocol.toml")
    tiebreak.gate.run("protocol.toml")
    assert tiebreak.gate.status("protocol.toml").stages == {"test": "passed"}


def test_a_saved_selector_imports_nothing_until_it_is_named_again(mine, tmp_path):
    tiebreak.fit(make_board(40), "s", signal=mine, key="my_signals:last_word")
    del sys.modules["my_signals"]
    with pytest.raises(InputError, match="--key my_signals:last_word"):
        tiebreak.load("s")
    with pytest.raises(InputError, match=f"name it again, as --signal {mine}"):
        tiebreak.load("s", key=str.strip)
    manifest = json.loads((tmp_path / "s/selector.json").read_text())
    for model in ("python:my_signals:checks_out", "http://127.0.0.1:9/v1,key_env=SECRET"):
        forged = {"key": None, "signals": [{"name": "judge", "version": 1, "settings": {"model": model}}]}
        (tmp_path / "s/selector.json").write_text(json.dumps(manifest | forged))
        with pytest.raises(InputError, match="name it again, as --judge"):
            tiebreak.load("s")
    assert "my_signals" not in sys.modules


class Hedges(tiebreak.Signal):
    name, columns, cost = "hedges", ("plain", "length"), "model"
    asked = 0

    def compute(self, questions):
        type(self).asked += len(questions)
        return [[["guess" not in reply.text, len(reply.text)] for reply in q.replies] for q in questions]


def test_a_costly_class_is_deduplicated_and_cached():
    rows, Hedges.asked = [row_of("I guess #### 1", "#### 2")] * 3 + [row_of("#### 1", "So #### 1")], 0
    assert [pick.lineage for pick in tiebreak.select(rows, signal=Hedges)] == ["b", "b", "b", "a"]
    run = tiebreak.select(rows, signal=Hedges())
    assert [pick.scores for pick in run] == [[0, 1]] * 3 + [[None, None]]
    assert (Hedges.asked, "1 score came from the cache" in str(run.summary)) == (1, True)


def test_weights_follow_columns_by_name_and_refuse_a_new_version(tmp_path):
    class Plain:
        name, version, columns, level, cost = "mine", 1, ("plain", "length"), "candidate", "free"
        compute = Hedges.compute
        asked = 0

    class Wider(Plain):
        columns = ("new", "length", "plain")

        def compute(self, questions):
            return [[[7, *row[::-1]] for row in block] for block in super().compute(questions)]

    class Changed(Plain):
        version = 2

    rows = make_board(60)
    expected = list(tiebreak.select(rows, tiebreak.fit(rows, tmp_path / "s", signal=Plain)))
    assert list(tiebreak.select(rows, tmp_path / "s", signal=Wider)) == expected
    with pytest.raises(InputError, match="version 1 of the signal mine"):
        tiebreak.load(tmp_path / "s", signal=Changed)


def test_an_exception_fails_its_own_row():
    def brittle(prompt, texts):
        return [1 / int(text[-1]) for text in texts]

    run = tiebreak.select([row_of("#### 2", "#### 0"), row_of("#### 2", "#### 1")], signal=brittle)
    failed, fine = run
    assert (failed.lineage, failed.reason, fine.lineage) == ("a", "error", "b")
    assert "ZeroDivisionError" in failed.detail
    with pytest.raises(InputError, match=r"shape \(2, 1\)"):
        list(tiebreak.select([row_of("#### 2", "#### 0")], signal=lambda prompt, texts: [1]))


class Batchy(tiebreak.Signal):
    name = "batchy"

    def compute(self, questions):
        return [[len(questions)] * len(question.replies) for question in questions]


@pytest.mark.parametrize(
    ("signal", "fault"),
    [
        (lambda prompt, texts: range(len(texts)), "order of the candidates"),
        (lambda prompt, texts: [random.random() for _ in texts], "run again"),
        (lambda prompt, texts: [1 / len(text) for text in texts], "ZeroDivisionError"),
        (lambda prompt, texts: np.zeros(3), "shape"),
        (Batchy, "other questions"),
    ],
)
def test_check_signal_names_the_broken_rule(signal, fault):
    with pytest.raises(InputError, match=fault):
        tiebreak.check_signal(signal)
    tiebreak.check_signal(Hedges)


def test_a_selector_computes_its_own_judge_and_can_be_given_one_for_a_column(upstream, tmp_path):
    def verdict(prompt, candidate):
        return (
            2.0
            if candidate.endswith(f" {sum(int(word) for word in prompt.strip('?').split() if word.isdigit())}.")
            else -2.0
        )

    judge = upstream(judging(verdict)).url
    train, test = (make_board(80, seed=seed, strengths=PAIR, tell=0.5) for seed in (0, 1))
    tiebreak.fit(train, tmp_path / "own", judge=judge)
    tiebreak.fit(list(tiebreak.score(train, judge)), tmp_path / "column", scores=["judge"])
    for app in (
        tiebreak.create_app(selector=tmp_path / "own"),
        tiebreak.create_app(selector=tmp_path / "column", judge=judge),
    ):
        with TestClient(app) as client:
            assert solved(test, [client.post("/v1/select", json=row).json() for row in test]) >= ceiling(test) - 3


def test_field_is_kept_in_the_selector_and_picks_keep_the_users_columns(tmp_path):
    def reply(label, why):
        return json.dumps({"why": why, "label": label})

    row = row_of(reply("no", "a"), reply("yes", "b"), {"text": reply("yes", "c"), "cost": 3}, customer="x")
    (pick,) = tiebreak.select([row], field="label", default="c", keep=["customer", "cost"])
    assert (pick.answer, pick.to_dict()["customer"], pick.to_dict()["cost"]) == ("yes", "x", 3)
    tiebreak.fit(make_board(20), tmp_path / "s", field="label")
    assert next(iter(tiebreak.select([row], tmp_path / "s"))).answer in ("yes", "no")
    with pytest.raises(InputError, match="as it did in training"):
        tiebreak.select([row], tmp_path / "s", field="why")
    with pytest.raises(InputError, match="--keep custmer"):
        list(tiebreak.select([row], keep=["custmer"]))
