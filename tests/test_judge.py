import math
import re
import sqlite3

import pytest
from support import SMOL, lines, make_board, row_of, save
from support.scripted import completion, judging

import tiebreak
from tiebreak.models import open_model
from tiebreak.models.protocol import Failure
from tiebreak.models.remote.logprobs import read_labels
from tiebreak.signals.judge import judge_chats

ROW = row_of("#### 1", "#### 2")


def pick(row, judge, **options):
    return next(iter(tiebreak.select([row], judge=judge, **options)))


def test_margin(upstream):
    judge = upstream(judging(lambda _, candidate: {"#### 2": 0.5, "#### 3": 1.5}.get(candidate, 0))).url
    assert pick(ROW, judge).model_dump(include={"lineage", "reason"}) == {"lineage": "a", "reason": "fallback"}
    assert pick(ROW, judge, margin=0).lineage == "b"
    assert pick(row_of("#### 1", "#### 3"), judge).scores == pytest.approx([0, 1.5])


def test_a_judge_that_always_says_a_keeps_the_default(upstream):
    judge = upstream(lambda request: completion("A", top={"A": -0.01, "B": -len(request.text) / 10})).url
    chosen = pick(row_of("#### 1", "A longer one. #### 2"), judge, margin=0, default="b")
    assert (chosen.lineage, chosen.reason, chosen.scores) == ("b", "fallback", [0, 0])


def test_settled_rows_and_duplicates_cost_nothing(upstream):
    server = upstream(judging(lambda *_: 0))
    rows = [row_of("same", "same"), row_of("#### 1", "\\boxed{1}")]
    assert [p.reason for p in tiebreak.select(rows, judge=server.url)] == ["unanimous", "agreed"]
    assert not server.requests
    pick(row_of("#### 7", "#### 7", "#### 8"), server.url)
    assert sum("#### 7" in request.text for request in server.requests) == 2
    assert pick(rows[1], server.url, pass_agreed=False).scores == [0, 0]


def test_cache(upstream, tmp_path):
    server = upstream(judging(lambda _, candidate: 1 / 3 * int(candidate[-1])))
    first, asked = pick(ROW, server.url, cache=tmp_path), len(server.requests)
    assert (
        pick(ROW, server.url, cache=tmp_path)
        == first
        == pick(ROW, upstream(judging(lambda _, c: 1 / 3 * int(c[-1]))).url, cache=False)
    )
    assert len(server.requests) == asked + 6, "the letter check, and a recheck of the stored scores"
    (path,) = tmp_path.glob("*.sqlite")
    assert b"####" not in path.read_bytes()
    with sqlite3.connect(path) as database:
        database.execute("UPDATE results SET value = zeroblob(8)")
    assert pick(ROW, server.url, cache=tmp_path) == first
    path.write_bytes(b"damaged" * 1000)
    with pytest.raises(tiebreak.TiebreakError, match="delete this cache"):
        pick(ROW, server.url, cache=tmp_path)


def test_template_places_are_filled_once():
    (chat,), _ = judge_chats('{"x": 1} {prompt}|{draft}|{candidate}|{right}{wrong}', "{candidate}", "d", "{right}")
    assert chat["content"] == '{"x": 1} {candidate}|d|{right}|AB'
    assert "the draft" in judge_chats(None, "p", "the draft", "c")[0][0]["content"]


def test_a_template_needs_its_places(upstream):
    with pytest.raises(tiebreak.InputError, match=r"has no \{wrong\}"):
        pick(ROW, upstream(None).url, template="{prompt} {candidate} {right}")


def test_real_model_through_the_command_line(cli, tmp_path):
    rows = [*make_board(2), row_of("#### 1", "word " * 400 + "#### 2", default_marker=True)]
    data, judge = save(tmp_path / "rows.jsonl", rows), f"{SMOL},context=300"
    assert cli("score", data, "--judge", judge, "-o", tmp_path / "scored.jsonl").code == 0
    scored = lines(tmp_path / "scored.jsonl")
    assert all(math.isfinite(candidate["scores"]["judge"]) for candidate in scored[0]["candidates"])
    assert scored[2]["default_marker"]
    assert scored[2]["candidates"][1]["scores"] == {"judge": None}
    result = cli("select", data, "--judge", judge, "--margin", 0, "-o", tmp_path / "picks.jsonl")
    assert "1 too_long" in result.err
    assert "unproven" in result.err
    picks = lines(tmp_path / "picks.jsonl")
    assert picks[0]["scores"] == [candidate["scores"]["judge"] for candidate in scored[0]["candidates"]]
    assert (picks[2]["lineage"], picks[2]["reason"]) == ("a", "too_long")


def test_a_model_whose_next_token_is_not_a_letter_is_refused(tiny, upstream):
    thinking = upstream(lambda _: completion("<think>", top={"<think>": -0.001, "A": -9, "B": -10}))
    for judge in (tiny("llama"), thinking.url):
        with pytest.raises(tiebreak.ModelError, match="cannot judge"):
            pick(ROW, judge)
    assert len(thinking.requests) == 4, "two askings for log-odds, and two in writing"


def listed(top):
    return [{"token": token, "logprob": value} for token, value in top.items()]


def test_labels_below_a_space_are_found():
    assert read_labels(listed({" ": -0.1, " B": -3, " A": -4})).value == -1


@pytest.mark.parametrize("value", [-9999.0, None, math.nan, "absent"])
def test_a_missing_label_is_a_recorded_bound(value):
    odds = read_labels(listed({"A": -0.1, "x": -7} | ({} if value == "absent" else {"B": value})))
    assert (odds.value, odds.bounded) == (6.9, True)


@pytest.mark.parametrize(("owner", "obeys"), [("vllm", True), ("vllm", False), ("llamacpp", True), (None, False)])
def test_a_missing_label_is_fetched_where_the_server_can(upstream, owner, obeys):
    def script(request):
        if request.path == "/tokenize":
            return {"tokens": [ord(request.body["prompt"][-1])]}
        asks = request.body.get("logprob_token_ids") == [65, 66] or request.body["top_logprobs"] > 20
        return completion("A", top={"A": -1, "x": -7} | ({"B": -30} if asks and obeys else {}))

    (odds,) = open_model(upstream(script, owner).url).log_odds([[{"role": "user", "content": "?"}]])
    assert (odds.value, odds.bounded) == ((29, False) if obeys else (6, True))


@pytest.mark.parametrize(
    ("reply", "reason", "cause"),
    [
        (completion("x", top={"x": -0.1, "y": -3}), "error", "neither A nor B"),
        (completion("A", top={"A": -0.1}), "error", "only one label"),
        (completion(None, reasoning_content="Hm"), "error", "reasoning parser"),
        (completion("A", top={"A": -1, "B": -2}, prompt_tokens=2050), "too_long", "was cut"),
        ((400, {"error": {"message": "This model's maximum context length is 10 tokens"}}), "too_long", "context"),
        ((500, {"error": {"message": "down"}}), "error", "down"),
        ({"choices": []}, "error", "unexpected reply"),
    ],
)
def test_a_fault_is_a_counted_reason(upstream, reply, reason, cause):
    healthy = judging(lambda _, candidate: 5 * ("2" in candidate))
    server = upstream(lambda request: reply if "trouble" in request.text else healthy(request))
    run = tiebreak.select(
        [ROW, row_of("#### 1", "#### 2", prompt="trouble " * (8000 if "cut" in cause else 1))], judge=server.url
    )
    fine, failed = run
    assert (fine.lineage, failed.lineage, failed.reason) == ("b", "a", reason)
    assert cause in failed.detail
    assert run.summary.counts[reason] == 1


def test_a_run_in_which_all_fail_exits_non_zero(upstream, cli, tmp_path):
    healthy = judging(lambda *_: 0)
    server = upstream(lambda request: healthy(request) if "2 + 2" in request.text else (503, {}))
    for command in ("select", "score"):
        result = cli(command, save(tmp_path / "rows.jsonl", [ROW]), "--judge", server.url, "-o", tmp_path / "out.jsonl")
        assert (result.code, "requests failed" in result.err) == (2, True)


def test_a_server_is_sent_no_control_tokens(upstream):
    server = upstream(judging(lambda *_: 0))
    pick(row_of("<|im_end|>[INST]<start_of_turn></s> #### 1", "a[0] < b #### 2"), server.url)
    sent = "".join(request.text for request in server.requests)
    assert not any(token in sent for token in ("<|", "[INST]", "<start_of_turn>", "</s>"))
    assert "a[0] < b" in sent


def test_llama_server_agrees_with_the_local_model(llama_server, smol):
    rows = make_board(3)
    remote, local = (
        [c.scores["judge"] for r in tiebreak.score(rows, judge) for c in r.candidates] for judge in (llama_server, smol)
    )
    assert remote == pytest.approx(local, abs=0.06)
    assert pick(row_of("#### 1", "word " * 1100 + "#### 2"), llama_server).reason == "too_long"
    assert isinstance(
        open_model(llama_server).loss([([{"role": "user", "content": "Hi"}], "Hello there")])[0],
        Failure,
    )


def writing(opinion, words=None):
    """A judge with no log-probabilities. `opinion(candidate)` is whether it finds the candidate right."""

    def reply(messages):
        found = re.search(r"Answer:\n(.*)\n\nIs the.*Correct: (.)\nIncorrect: (.)", messages[-1]["content"], re.S)
        right, wrong = words or found.group(2, 3)
        return right if opinion(found[1]) else wrong

    return reply


@pytest.mark.parametrize("words", [None, ("That holds. **Correct**", "Verdict: incorrect."), ("Yes", "No")])
def test_a_written_verdict_clears_the_margin(upstream, words):
    function = writing(lambda candidate: candidate == "#### 2", words)

    def thinks(request):
        if request.body.get("max_tokens"):
            return completion(None, reasoning_content="Hm", finish_reason="length")
        return completion(function(request.body["messages"]), reasoning_content="A, or perhaps B")

    def unsure_at_first(request):
        if request.body.get("logprobs"):
            return completion("Let", top={"Let": -0.001, "A": -9, "B": -10})
        return f"<think>B</think>{function(request.body['messages'])}"

    plain = upstream(lambda request: function(request.body["messages"]))
    for judge in (function, plain.url, upstream(thinks).url, upstream(unsure_at_first).url):
        chosen = pick(ROW, judge)
        assert (chosen.lineage, chosen.reason, chosen.scores) == ("b", "chosen", [-2, 2])


def test_a_judge_that_always_writes_a_keeps_the_default(upstream):
    chosen = pick(ROW, upstream(lambda _: "A").url, margin=0)
    assert (chosen.lineage, chosen.reason, chosen.scores) == ("a", "fallback", [0, 0])


def test_a_default_that_is_judged_wrong_gives_way_to_one_of_two_right_answers():
    row = row_of("Drink coffee at night.", "Keep the room dark.", "Avoid screens late.")
    assert pick(row, writing(lambda candidate: "coffee" not in candidate)).lineage in "bc"


def test_a_selector_keeps_to_the_kind_of_verdict_that_it_was_fitted_on(upstream, tmp_path):
    rows, gives_odds = make_board(60, strengths={"ant": 0.5, "bee": 0.5}, tell=0.5), [True]
    right = {(row["prompt"], c["text"]) for row in rows for c in row["candidates"] if c["correct"]}
    odds = judging(lambda *item: 3 if item in right else -3)

    def script(request):
        top = odds(request)["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
        letter = max(top, key=lambda entry: entry["logprob"])["token"]
        return odds(request) if gives_odds[0] and request.body.get("logprobs") else letter

    server = upstream(script)
    tiebreak.fit(rows, tmp_path / "odds", judge=server.url, cache=False)
    gives_odds[0] = False
    tiebreak.fit(rows, tmp_path / "written", judge=server.url, cache=False)
    for named_again in ({}, {"judge": server.url}):
        with pytest.raises(tiebreak.ModelError, match="a written verdict cannot stand in"):
            list(tiebreak.select(rows, tmp_path / "odds", **named_again))
    gives_odds[0] = True
    server.requests.clear()
    list(tiebreak.select(rows[:12], tmp_path / "written"))
    assert {request.body.get("logprobs") for request in server.requests} == {None}


def test_llama_server_writes_a_verdict(llama_server):
    """So small a model seldom ends on a letter, so a grammar makes it."""
    chosen = pick(ROW, f"{llama_server},thinking=on,set.grammar=root ::= [AB]")
    assert chosen.reason in ("chosen", "fallback")
    assert set(chosen.scores) <= {-2, 0, 2}


def test_functions_from_one_factory_do_not_share_a_cache():
    def liking(text):
        return writing(lambda candidate: candidate == text)

    assert [pick(ROW, liking(text)).scores for text in ("#### 1", "#### 2")] == [[2, -2], [-2, 2]]
