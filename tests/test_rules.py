"""The rules, as properties of every kind of selector."""

import dataclasses
import tracemalloc
from zlib import crc32

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import make_board, save

import tiebreak
from tiebreak.answers.question import Answer, Question
from tiebreak.selection.commit import Evidence, Policy
from tiebreak.selection.selector import Selector
from tiebreak.selection.vote import Vote

TEXTS = st.sampled_from(
    ["", " \n", "The answer is 1.", "So \\boxed{1}", "#### 2", "I guess the answer is 2.", "3", "<think>4"]
) | st.text(max_size=12)
CANDIDATES = st.fixed_dictionaries(
    {
        "lineage": st.sampled_from(["ant", "bee", "cat", "new"]),
        "text": TEXTS,
        "finish_reason": st.sampled_from(["stop", "stop", "length", None]),
    }
)
ROWS = st.lists(CANDIDATES, min_size=1, max_size=6).map(
    lambda candidates: {"prompt": "What is 1 + 1?", "candidates": candidates}
)


class Arbitrary(Selector):
    """Few distinct scores, so that ties are common."""

    def weigh(self, questions):
        return [Evidence([crc32(answer.content.encode()) % 3 for answer in question.replies]) for question in questions]


@pytest.fixture(scope="module", params=["vote", "scores", "light"])
def selector(request, light_selector):
    policy = Policy(("ant", "bee"))
    return {"vote": Vote(policy), "scores": Arbitrary(policy), "light": tiebreak.load(light_selector)}[request.param]


def pick(row, selector=None, **options):
    return next(iter(tiebreak.select([row], selector, **options)))


def is_complete(candidate):
    return (
        candidate["text"].strip()
        and candidate["finish_reason"] != "length"
        and not candidate["text"].startswith("<think>")
    )


@given(ROWS)
def test_whole(selector, row):
    chosen = pick(row, selector)
    candidate = row["candidates"][chosen.index]
    assert (chosen.text, chosen.lineage) == (candidate["text"], candidate["lineage"])


@given(ROWS, st.data())
def test_blind(selector, row, data):
    secrets = {name: data.draw(TEXTS) for name in ("gold", "tests", "source", "domain", "id")}
    labelled = row | secrets | {"candidates": [c | {"correct": data.draw(st.booleans())} for c in row["candidates"]]}
    assert pick(labelled, selector).model_dump(exclude={"id"}) == pick(row, selector).model_dump(exclude={"id"})


def test_a_selectors_input_has_no_place_for_a_label():
    fields = {field.name for kind in (Question, Answer) for field in dataclasses.fields(kind)}
    assert fields.isdisjoint({"gold", "correct", "tests", "source", "domain", "id"})


@given(ROWS)
def test_safe(selector, row):
    chosen, candidates = pick(row, selector), row["candidates"]
    default = min(range(len(candidates)), key=lambda place: selector.policy.rank(candidates[place]["lineage"]))
    assert is_complete(candidates[chosen.index]) or not any(map(is_complete, candidates))
    if chosen.reason != "chosen" and is_complete(candidates[default]):
        assert chosen.index == default
    assert chosen.reason != "fallback" or chosen.detail


@given(ROWS, st.lists(ROWS, max_size=3), st.randoms())
def test_steady(selector, row, neighbours, random):
    default, rest = {"lineage": "ant", "text": "The answer is 3.", "finish_reason": "stop"}, row["candidates"]
    alone = pick(row | {"candidates": [default, *rest]}, selector)
    *_, among = tiebreak.select(
        [*neighbours, row | {"candidates": [default, *random.sample(rest, len(rest))]}], selector
    )
    assert (among.text, among.lineage, among.reason) == (alone.text, alone.lineage, alone.reason)
    assert among.p_correct == pytest.approx(alone.p_correct, abs=0.01)


def test_memory_stays_flat(tmp_path):
    def peak(size):
        path = save(
            tmp_path / "rows.jsonl", ({**row, "id": n} for n, row in enumerate(make_board(100) * (size // 100)))
        )
        tracemalloc.start()
        assert tiebreak.select(path).write(tmp_path / "picks.jsonl").rows == size
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    peak(1000)
    assert peak(6000)[0] < 1.2 * peak(1000)[0]
