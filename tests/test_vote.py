import json
import os
import random

import pytest
from support import row_of

import tiebreak

ESSAY = "Air scatters blue light more strongly than red light, and that is what we see overhead."
RIGHT, WRONG = (f"Here it is:\n```python\ndef add(a, b):\n    return a {sign} b\n```" for sign in "+-")
REFUSALS = ["I don't know.", "I'm sorry, but I can't help with that.", "Error: rate limit exceeded", "", "<think>So"]
LOOPS = [
    "total = 0\nfor x in xs:\n    total += x\nreturn total",
    "s = 0\nfor v in xs:\n    if v > 0:\n        s += v\nreturn s",
    "return 0",
    "t = 0\nfor n in xs:\n    if n > 0:\n        t += n\nreturn abs(t)",
]


def pick(row, **options):
    return next(iter(tiebreak.select([row], **options)))


def call(identifier="1", **arguments):
    function = {"name": "f", "arguments": json.dumps(arguments)}
    return {"text": "", "tool_calls": [{"id": identifier, "function": function}]}


def samples(texts):
    return row_of(*({"lineage": "a", "text": text} for text in texts))


@pytest.mark.parametrize(
    ("texts", "lineage", "reason"),
    [
        (["same", "same"], "a", "unanimous"),
        (["#### 0.5", "\\boxed{1/2}"], "a", "agreed"),
        (["I don't know.", "#### 0.5", "\\boxed{1/2}"], "b", "agreed"),
        ([RIGHT, "def add(a,b): return a+b  # sum"], "a", "agreed"),
        (["Revenue rose 5% in the quarter.", "Revenue fell 5% in the quarter."], "a", "fallback"),
        (["#### 1", "#### 2", "The answer is 2."], "b", "chosen"),
        (["#### 1", "#### 2"], "a", "fallback"),
        (["#### 1", "#### 1", "#### 2", "#### 2"], "a", "fallback"),
        (["#### 1", "#### 2", "#### 2", "#### 3", "#### 3"], "a", "fallback"),
        (["#### 1", *[{"text": "#### 2", "finish_reason": "length"}] * 2], "a", "fallback"),
        (["#### 1", "I don't know.", "I don't know."], "a", "fallback"),
        ([ESSAY, "Magic"], "a", "fallback"),
        (["", ESSAY], "b", "fallback"),
        (["", "#### 1", "#### 2", "#### 2", "#### 3", "#### 3"], "c", "fallback"),
        (["Error: rate limit exceeded", ESSAY], "b", "fallback"),
        ([RIGHT, f"{WRONG}\nHope this helps!"], "a", "fallback"),
        ([WRONG, RIGHT, RIGHT], "b", "chosen"),
        (['{"a": 1}', '{"a": 2, "b": 3}', '```json\n{"b": 3.0, "a": 2}\n```'], "c", "chosen"),
        ([call(x=9), call("2", x=1, y=2), call("3", y=2, x=1)], "b", "chosen"),
        ([call(x=9), "A poem needs no tool, so here is one.", ESSAY], "b", "chosen"),
    ],
)
def test_vote(texts, lineage, reason):
    chosen = pick(row_of(*texts))
    assert (chosen.lineage, chosen.reason, chosen.p_correct) == (lineage, reason, None)


def test_prose_backs_a_short_answer_that_it_gives():
    prose = "Many people guess wrongly here. Canberra has been the seat of government since 1927, as it still is."
    prompt = "What is the capital of Australia?"
    assert pick(row_of("Perth", "Canberra", prose, prompt=prompt)).lineage in "bc"
    assert pick(row_of(prose, "Canberra", "Canberra", prompt=prompt)).lineage == "a"


def test_only_one_models_samples_are_chosen_among_by_likeness():
    assert "> 0" in pick(samples(LOOPS)).text
    assert pick(row_of(*LOOPS)).index == 0
    assert pick(samples([*LOOPS, *["return 0"] * 3])).text == "return 0"
    assert pick(samples(["#### 1", "#### 50", "#### 51", "#### 52"])).index == 0


def test_a_named_default_among_many_lineages_yields_only_to_all_the_others():
    split, united = (row_of("#### 1", *["#### 2"] * n, *["#### 3"] * (6 - n)) for n in (5, 6))
    assert (pick(split).lineage, pick(united, default="a").lineage) == ("b", "b")
    kept = pick(split, default="a")
    assert kept.lineage == "a" and "must lead by 5" in kept.detail
    cut_off = [{"text": "First we add", "finish_reason": "length"}] * 4
    assert pick(row_of("#### 1", "#### 2", "#### 2", *cut_off), default="a").lineage == "a"


def test_neither_refusals_nor_order_change_a_pick():
    rng = random.Random(0)
    pools = [["#### 1", "The answer is 2.", "2", "3", ESSAY], [*LOOPS, RIGHT, WRONG], [call(x=1), call(x=2), ESSAY]]
    for _ in range(300):
        pool, names = rng.choice(pools), rng.choice(["a", "abc", "abcdefghij"])
        first, *rest = row_of(*rng.choices(pool, k=rng.randint(1, 9)))["candidates"]
        rest = [candidate | {"lineage": rng.choice(names)} for candidate in rest]
        refusals = [{"lineage": rng.choice("abz"), "text": text} for text in rng.choices(REFUSALS, k=3)]
        mixed, options = rng.sample(rest + refusals, len(rest) + 3), rng.choice([{}, {"default": "a"}])
        before, after = (pick({"prompt": "?", "candidates": [first, *more]}, **options) for more in (rest, mixed))
        assert (after.lineage, after.text, after.tool_calls) == (before.lineage, before.text, before.tool_calls)


def test_default_and_lineages_options():
    row = row_of("#### 1", "#### 2", "#### 1")
    assert pick(row, default="c").lineage == "c"
    assert pick(row, default="b", lineages=["a", "b"]).lineage == "b"
    with pytest.raises(tiebreak.InputError, match="no row has the lineage 'z'"):
        list(tiebreak.select([row], default="z"))


def test_a_field_that_no_reply_has_is_reported():
    row = {"prompt": "Classify it.", "candidates": ['{"label": "ham"}', '{"label": "spam"}']}
    notes = {field: tiebreak.select([row], field=field).write(os.devnull).notes for field in ("label", "lable")}
    assert notes == {"label": [], "lable": ["No pick has an answer in the field lable; check --field."]}
