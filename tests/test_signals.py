"""Saved selectors hold weights on these values. To change one, raise its signal's version, and keep the old meaning
working for the selectors that name the old version."""

from functools import cache
from math import nan

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import row_of

import tiebreak
from tiebreak.models.cache import Cache
from tiebreak.ranker.presets import EVERYTHING
from tiebreak.signals.computing import compute
from tiebreak.signals.registry import build

WEATHER = {
    "type": "function",
    "function": {
        "name": "weather",
        "description": "The weather in a city",
        "parameters": {
            "type": "object",
            "properties": {"city": {"type": "string"}, "days": {"type": "integer"}},
            "required": ["city"],
        },
    },
}


def call(name, arguments):
    return {"text": "", "tool_calls": [{"type": "function", "function": {"name": name, "arguments": arguments}}]}


ROWS = {
    "sum": row_of(
        {"text": "She has 4 * 9 = 36 pens, and 36 - 6 = 30 are left, so \\boxed{30}.", "scores": {"rm": 2}},
        {"text": '{"reasoning": "However, I guess about 4 * 9 = 36.25, or 77?", "answer": "36"}', "logprobs": [-1, -3]},
        {"text": "Solving, we check that 36 - 6 = 30.\nThe answer is 30 pens.", "scores": {"rm": 1}},
        prompt="Ann has 4 boxes of 9 pens and gives away 6. How many are left?",
        draft="She has 36 pens.",
    ),
    "choice": row_of(
        "Half of 25 kg is 12.5, not option C, so about 12 kg. The answer is (B).",
        "It is heavy. Answer: C",
        prompt="What is half of 25 kg?\nA. 5 kg\nB. 12 kg\nC. 50 kg or more",
    ),
    "fact": row_of(
        "Canberra",
        "The capital of Australia is Canberra, which was founded in 1913. It lies inland.",
        "Most people take Sydney for the capital of Australia. It lies on the coast.",
        prompt="What is the capital of Australia?",
    ),
    "code": row_of(
        "```python\ndef add(a, b):\n    if a:\n        return a + b\n    return b\n```",
        "```python\ndef plus(a, c):\n    for i in range(a:\n        pass\n```",
        prompt="Finish this.\ndef add(a, b):\n",
    ),
    "tools": row_of(
        call("weather", '{"city": "Paris", "days": 3}'),
        call("weather", '{"days": "3", "unit": "C"}'),
        "It is sunny there.",
        prompt="What is the weather in Paris?",
        tools=[WEATHER],
    ),
}
SETTINGS = {"lineage": {"lineages": ["b", "a"]}, "scores": {"columns": ["rm"]}}


def values(name, row):
    signal = build(name, **SETTINGS.get(name, {}))
    (block,) = compute(signal, [tiebreak.Question.of(tiebreak.Record(**row))], Cache(False))
    return signal, block


EXPECTED = {
    ("prompt", 1, "sum choice code"): {
        "length": [4.14, 4.04, 3.37],
        "numbers": [1.39, 0.693, 0],
        "options": [0, 3, 0],
        "is_code": [0, 0, 1],
    },
    ("surface", 1, "sum"): {
        "length": [4.19, 4.36, 4.08],
        "lines": [0, 0, 0.693],
        "cut_off": [0, 0, 0],
        "has_answer": [1, 1, 1],
        "is_explicit": [1, 1, 0],
        "after_answer": [2.3, 2.56, 2.48],
        "ends_cleanly": [1, 1, 1],
        "compression": [0.59, 0.658, 0.602],
        "variety": [0.8, 0.708, 0.923],
        "numbers": [1.95, 1.61, 1.39],
        "equals": [1.1, 0.693, 0.693],
        "number_variety": [0.833, 1, 1],
        "doubt": [0, 0.693, 0],
        "guess": [0, 0.693, 0],
        "rough": [0, 0.693, 0],
        "negation": [0, 0, 0],
        "late_doubt": [0, 2, 0],
        "given_used": [1, 0.667, 0.333],
        "given_unused": [0, 0.693, 1.1],
        "words_used": [0.455, 0, 0],
        "question_marks": [0, 0.693, 0],
        "draft_overlap": [1, 0, 0],
    },
    ("answer", 1, "sum fact"): {
        "is_number": [1, 1, 1, 0, 0, 0],
        "is_whole": [1, 1, 1, nan, nan, nan],
        "is_negative": [0, 0, 0, nan, nan, nan],
        "is_zero": [0, 0, 0, nan, nan, nan],
        "magnitude": [3.43, 3.61, 3.43, nan, nan, nan],
        "roundness": [2, 0.5, 2, nan, nan, nan],
        "digits": [1, 2, 1, nan, nan, nan],
        "length": [1.1, 1.1, 2.08, 2.2, 0, 0],
        "words": [0, 0, 0.693, 0, 0, 0],
        "in_question": [0, 0, 0, 0, 0, 0],
        "from_question": [0, 0, 0.5, 0, nan, nan],
        "mentions": [0.693, 0, 0.693, 0.693, 0, 0],
        "first_mention": [0.833, nan, 0.667, 0, nan, nan],
        "is_last": [1, 0, 1, 1, 0, 0],
        "from_last": [0, nan, 0, nan, nan, nan],
        "is_result": [2, 0, 2, nan, nan, nan],
        "miss_by": [-1.79, -4.84, -1.79, nan, nan, nan],
        "scale": [1.13, 1.31, 1.13, nan, nan, nan],
        "last_is_whole": [1, 0, 1, nan, nan, nan],
        "ragged": [0, 0.693, 0, 0, 0, 0],
    },
    ("options", 1, "choice"): {
        "place": [0.333, 0.667],
        "length": [0.333, 0.833],
        "typical": [0.667, 0.167],
        "size": [0, 0.333],
        "in_ending": [1, 0],
        "ending_lead": [1, 0],
        "in_working": [1, 0],
        "working_lead": [1, 0],
        "nearest": [-6.91, nan],
        "reached": [1, 0],
    },
    ("working", 1, "sum choice"): {
        "unexplained": [0, 0.693, 0.693, 0, 0],
        "dangling": [0, 0.693, 0, 0.693, 0],
        "steps": [1.1, 0.693, 0.693, 0.693, 0],
        "operators": [1.1, 0.693, 0.693, 0, 0],
        "answer_unexplained": [0, 1, 0, 1, 1],
        "leaps": [0, 0, 0.693, 0, 0],
        "checks": [0, 0, 0.693, 0, 0],
        "loops": [0, 0, 0, 0, 0],
        "new_words": [0.167, 1, 1, 0.8, 1],
        "answers_given": [0, 0, 0, 0, 0],
        "answer_is_small": [0, 0, 0, 0, 0],
        "answer_copied": [0, 0, 0.667, nan, nan],
        "answer_beside_question": [-3.04, -3.04, -2.06, nan, nan],
        "option_in_question": [nan, nan, nan, 0, 0],
        "option_is_closest": [nan, nan, nan, 1, nan],
        "option_named": [nan, nan, nan, 0, 0],
        "others_named": [nan, nan, nan, 0.333, 0],
    },
    ("kind", 1, "sum choice fact code tools"): {
        "stated": [1, 1, 0, 1, 1],
        "is_prose": [0, 0, 1, 0, 0],
        "is_usual": [1, 1, 1, 1, 1],
        "is_bare": [0, 1, 0, 0, 0],
        "work_options": [0, 1, 0, 0, 0],
        "work_number": [1, 0, 0, 0, 0],
        "work_short": [0, 0, 0, 0, 0],
        "work_text": [0, 0, 1, 0, 0],
        "work_program": [0, 0, 0, 1, 0],
        "work_structured": [0, 0, 0, 0, 1],
    },
    ("syntax", 1, "code"): {
        "parses": [1, 0],
        "unbalanced": [0, 0.693],
        "returns": [1, 0],
        "placeholder": [0, 1],
        "defines": [1, 0],
        "parameters_used": [1, 0.5],
        "size": [2.48, 2.4],
        "branches": [0.693, 0],
        "loops": [0, 0.693],
        "repeated_lines": [0, 0],
    },
    ("schema", 1, "tools"): {
        "calls": [0.693, 0.693, 0],
        "makes_call": [1, 1, 0],
        "fits": [1, 0, nan],
        "unknown_tools": [0, 0, nan],
        "faults": [0, 1.39, nan],
        "optional": [0.693, 1.1, nan],
        "repeats": [0, 0, nan],
        "grounded": [0.5, 0, nan],
        "relevance": [0.667, 0.667, nan],
        "best_relevance": [nan, nan, 0.667],
    },
    ("agreement", 1, "sum"): {
        "same_answer": [0, 1, 0, 0, 1, 0],
        "same_words": [0, 0, 0, 0, 0, 0],
        "same_numbers": [0, 0.667, 0, 0, 0.667, 0],
        "numbers_confirmed": [0, 0.667, 0, 0, 0.667, 0],
        "like_spelling": [0, 0, 0, 0, 0, 0],
        "near_value": [0.264, 0, 0.264, 0.264, 0, 0.264],
        "reached_by": [0, 0, 1, 1, 0, 0],
        "reaches": [1, 0, 0, 0, 0, 1],
    },
    ("similarity", 1, "sum fact code tools"): {
        "answers": [0.241, 1, 0.241, 0.241, 1, 0.241, 0, 0, 0, 0, 0, 0, 0, 0, 0.4, 0, 0.4, 0, 0, 0],
        "programs": [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0.406, 0.406, 0, 0, 0, 0, 0, 0],
        "program_coverage": [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0.417, 0.396, 0, 0, 0, 0, 0, 0],
        "text_coverage": [0, 0, 0, 0, 0, 0, 0.0759, 0, 0.857, 0.408, 0, 0.367, 0, 0, 0, 0, 0, 0, 0, 0],
        "text_confirmed": [0, 0, 0, 0, 0, 0, 0.857, 0, 0.0759, 0.367, 0, 0.408, 0, 0, 0, 0, 0, 0, 0, 0],
    },
    ("containment", 1, "fact"): {
        "contained": [1, 0, 0, 0, 0, 0],
        "contains": [0, 0, 1, 0, 0, 0],
        "claims_confirmed": [1, 0, 0.143, 0.143, 0, 0.143],
        "claims_covered": [0.143, 0, 1, 0.143, 0, 0.143],
        "names_confirmed": [1, 0, 0.5, 0, 0, 0],
        "names_covered": [0.5, 0, 1, 0, 0, 0],
        "shares_a_name": [1, 0, 1, 0, 0, 0],
    },
    ("lineage", 1, "sum"): {
        "b": [0, 1, 0],
        "a": [1, 0, 0],
    },
    ("confidence", 1, "sum"): {
        "mean": [nan, -2, nan],
        "ending": [nan, -2, nan],
        "weakest": [nan, -2, nan],
    },
    ("scores", 1, "sum"): {
        "rm": [2, 1.5, 1],
    },
}


@pytest.mark.parametrize(("name", "version", "rows"), EXPECTED)
def test_values(name, version, rows):
    signals, blocks = zip(*(values(name, ROWS[row]) for row in rows.split()), strict=True)
    # One row of each block is enough where all are much the same. A pair signal's diagonal is zero.
    part = {"prompt": slice(1), "kind": slice(1, 2)}.get(name, slice(None))
    found = np.concatenate([b[~np.eye(len(b), dtype=bool)] if signals[0].level == "pair" else b[part] for b in blocks])
    assert signals[0].version == version
    assert dict(zip(signals[0].columns, found.T.tolist(), strict=True)) == {
        column: pytest.approx(expected, rel=0.01, nan_ok=True)
        for column, expected in EXPECTED[name, version, rows].items()
    }


def test_wording():
    signal, terms = values("wording", ROWS["sum"])
    assert (signal.version, [(len(row), row.sum()) for row in terms]) == (
        1,
        [(39, 21475767), (47, 21649620), (33, 20054915)],
    )


def test_every_free_signal_has_its_values():
    assert {name for name, _, _ in EXPECTED} | {"wording"} == set(EVERYTHING)


@pytest.mark.parametrize("name", [name for name in EVERYTHING if name != "wording"])
def test_every_free_signal_keeps_the_rules(name):
    signal = build(name, **SETTINGS.get(name, {}))
    tiebreak.check_signal(signal)
    tiebreak.check_signal(signal, list(ROWS.values()))


def test_a_row_of_many_replies_is_scored_alike_in_any_order(light_selector):
    texts = [f"Step {n} gives {n % 7}. The answer is {n % 3 and n % 5}." for n in range(80)]
    one, other = tiebreak.select(
        [row_of(*texts) | {"candidates": part} for part in (texts, texts[::-1])], light_selector, explain=True
    )
    assert one.scores == pytest.approx(other.scores[::-1], abs=1e-3)
    assert (one.answer, len(one.why)) == ("0", 3)


ODD = st.sampled_from(
    [*(c["text"] for row in ROWS.values() for c in row["candidates"]), "1e999", "9" * 400, "²", "{}", "\\boxed{"]
)


@given(
    st.lists(st.lists(ODD | st.text(max_size=4), max_size=3).map(" ".join), min_size=1, max_size=3),
    st.sampled_from(list(ROWS)),
)
def test_any_text_gets_a_pick_and_a_probability(light_selector, texts, kind):
    (pick,) = tiebreak.select([ROWS[kind] | {"candidates": texts}], loaded(light_selector))
    assert pick.text in texts
    assert 0 <= pick.p_correct <= 1


loaded = cache(tiebreak.load)
