"""Choosing by scores and by a reward model, and weighing verifiers with no labels."""

import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import COMMAND, lines, make_board, row_of, save

import tiebreak
from tiebreak.learning.verifier_weights import verifier_weights


def scored(*scores):
    return row_of(*({"text": f"#### {number}", "scores": each} for number, each in enumerate(scores)))


def pick(row, **options):
    return next(iter(tiebreak.select([row], **options)))


def test_one_score(cli, tmp_path):
    data = save(tmp_path / "rows.jsonl", [scored({"rm": -5, "loss": 1}, {"rm": 9, "loss": 2}, {"loss": 0.5})])
    for arguments, lineage in ((["--by", "rm"], "b"), (["--by=-loss"], "c"), (["--by", "rm", "--margin", 20], "a")):
        assert cli("select", data, *arguments, "-o", tmp_path / "picks.jsonl").code == 0
        assert lines(tmp_path / "picks.jsonl")[0]["lineage"] == lineage
    chosen = pick(lines(data)[0], by="rm")
    assert (chosen.scores, chosen.detail) == ([-5, 9, None], "missing score rm")


@pytest.mark.parametrize("command", ["select", "score"])
def test_a_misspelt_score_is_refused(cli, tmp_path, command):
    data = save(tmp_path / "rows.jsonl", [scored({"rm": 1}, {"rm": 2})])
    result = cli(command, data, "--by", "rm,mr", "-o", tmp_path / "out.jsonl")
    assert (result.code, "--by mr: no candidate has that score; the scores are rm" in result.err) == (2, True)
    assert not (tmp_path / "out.jsonl").exists()


@pytest.mark.parametrize(
    ("values", "lineage", "reason"),
    [((7, 7, 1), "a", "fallback"), ((1, 7, 7), "b", "chosen"), ((7, 1, 1), "a", "chosen")],
)
def test_a_tie_keeps_the_default_unless_the_default_is_beaten(values, lineage, reason):
    chosen = pick(scored(*({"rating": value} for value in values)), by="rating")
    assert (chosen.lineage, chosen.reason) == (lineage, reason)
    assert ("tie" in (chosen.detail or "")) == (values.count(7) > 1)


@pytest.mark.parametrize(
    "row", [scored({}, {}), scored({"x": 0.1}, {"x": 0.1}, {"x": 0.1}), scored({"x": 0, "y": 900}, {"x": 1, "y": 2})]
)
def test_scores_that_say_nothing_keep_the_default(row):
    assert (pick(row, by="all").lineage, pick(row, by="all").reason) == ("a", "fallback")


@given(st.lists(st.lists(st.none() | st.integers(-9, 9), min_size=3, max_size=3), min_size=2, max_size=6), st.randoms())
def test_combining_ignores_scale_and_order(table, rng):
    row = scored(*(dict(zip("xyz", values, strict=True)) for values in table))
    before = pick(row, by="all")
    for candidate in row["candidates"]:
        if candidate["scores"]["y"] is not None:
            candidate["scores"]["y"] = 1024 * candidate["scores"]["y"] - 7
    assert pick(row, by="z,y,x").scores == pytest.approx(before.scores)
    rng.shuffle(row["candidates"])
    assert pick(row, by="all", default="a").lineage == before.lineage


def verifier_scores(questions=300, size=8):
    """The last candidate is right. Three verifiers are good, four share a taste for style, and three are noise."""
    rng = np.random.default_rng(0)
    values, style = rng.normal(size=(questions, size, 10)), rng.normal(size=(questions, size, 1))
    values[:, -1] += [2, 2, 2, 0.7, 0.7, 0.7, 0.7, 0, 0, 0]
    values[..., 3:7] += 0.7 * style
    return values


def test_combining_beats_the_mean():
    values = verifier_scores()
    rows = [scored(*(dict(zip("klmnopqrst", each.tolist(), strict=True)) for each in table)) for table in values]
    solved = sum(chosen.index == 7 for chosen in tiebreak.select(rows, by="all"))
    assert solved > (values.mean(2).argmax(1) == 7).sum()


def test_weights_with_no_labels_find_the_good_verifiers():
    values = verifier_scores() + np.arange(300)[:, None, None] % 5
    weights = verifier_weights(values.reshape(-1, 10), np.repeat(np.arange(300), 8))
    assert weights[:3].min() > 2 * weights[3:].max()
    assert (values @ weights).std(1).mean() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("values", "index", "used"),
    [
        ([[1, 5, np.nan], [2, 5, np.nan]], [0, 0], [True, False, False]),
        ([[1], [2]], [0, 1], [False]),
        ([[1, 1], [2, 2], [7, 7], [np.nan, 3], [0, 0]], [0, 0, 3, 5, 5], [True, True]),
        ([[1, -1], [-1, 1]], [0, 0], [False, False]),
    ],
)
def test_weights_of_columns_that_say_nothing_are_zero(values, index, used):
    assert (verifier_weights(np.array(values, dtype=float), np.array(index)) > 0).tolist() == used


def length_reward(request):
    return {"data": [{"probs": [-len(request.text)]}], "usage": {"prompt_tokens": 7}}


def test_a_served_reward_model_reads_each_reply_once_without_its_reasoning(upstream):
    server = upstream(length_reward, "vllm")
    chosen = pick(row_of("Well, #### 1", "Well, #### 1", "<think>At length.</think>#### 2"), reward=server.url)
    assert (chosen.lineage, chosen.scores, len(server.requests)) == ("c", [-12, -12, -6], 2)


def test_input_that_cannot_be_read_twice_still_gets_a_price(upstream, tmp_path):
    data, url = save(tmp_path / "rows.jsonl", make_board(2)), upstream(length_reward, "vllm").url
    result = subprocess.run([*COMMAND, "score", "-", "--reward", url], input=data.read_bytes(), capture_output=True)
    assert result.stderr.startswith(b"The reward signal may make up to 2 calls for each question with two answers.")
    assert len(result.stdout.splitlines()) == 2


def test_a_local_reward_model_is_pinned_to_its_weights(tmp_path):
    from support.tiny import save_classifier

    from tiebreak.models import open_model
    from tiebreak.signals.registry import build

    name = save_classifier("llama", tmp_path / "model")
    (record,) = tiebreak.score([row_of("#### 1", "#### 2")], reward=name)
    exchanges = [([{"role": "user", "content": record.prompt}], each.text) for each in record.candidates]
    assert [each.scores["reward"] for each in record.candidates] == pytest.approx(open_model(name).reward(exchanges))
    settings = build("reward", model=name).settings()
    build("reward", **settings)
    (tmp_path / "model" / "notes.txt").write_text("retrained")
    with pytest.raises(tiebreak.InputError, match="have changed"):
        build("reward", **settings)


def test_a_function_of_ones_own_may_be_called_reward():
    def reward(prompt, texts):
        return [len(text) for text in texts]

    assert pick(row_of("#### 1", "#### 22"), signal=reward).lineage == "b"


def test_the_server_chooses_as_select_does(upstream):
    from fastapi.testclient import TestClient

    from tiebreak.server.serving import create_app

    row = scored({"rm": 1}, {"rm": 2})
    prefers_two = upstream(lambda request: "AB"[request.text.index("#### 1") > request.text.index("#### 0")]).url
    for options in ({"by": "rm"}, {"pairwise": prefers_two}):
        with TestClient(create_app(**options), base_url="http://localhost") as client:
            assert client.post("/v1/select", json=row).json()["lineage"] == "b"


def test_a_gate_freezes_and_runs_them(upstream, tmp_path):
    rows = [scored({"rm": 0}, {"rm": 1}) | {"id": n, "prompt": f"Question {n}?"} for n in range(30)]
    for row in rows:
        for place, candidate in enumerate(row["candidates"]):
            candidate["correct"] = place == (row["id"] < 25)
    tiebreak.gate.seal(save(tmp_path / "graded.jsonl", rows), tmp_path)
    always_a = upstream(lambda _: "A").url
    (tmp_path / "protocol.toml").write_text(f"""
        name = "verifiers"
        lineages = ["a", "b"]
        default = "a"
        selectors.highest.by = "rm"
        selectors.compared.pairwise = "{always_a}"
        [[stages]]
        name = "only"
        data = "board.jsonl"
        selector = "highest"
        rivals = ["compared"]
        conditions = [{{ measure = "gain", against = "compared", at_least = 20 }}]
    """)
    tiebreak.gate.freeze(tmp_path / "protocol.toml")
    assert tiebreak.gate.run(tmp_path / "protocol.toml").passed


def test_the_highest_is_taken_even_when_the_answers_agree():
    row = row_of({"text": "#### 1", "scores": {"rm": 0}}, {"text": "It is so. #### 1", "scores": {"rm": 1}})
    assert (pick(row, by="rm").lineage, pick(row, by="rm", pass_agreed=True).reason) == ("b", "agreed")
