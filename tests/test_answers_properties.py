import json

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from test_answers import CHOICE, CODE, COUNT, question

import tiebreak
from tiebreak.answers import similarity

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)

NUMBERS = st.integers(-(10**9), 10**9).map(str) | st.decimals(-999, 999, places=2).map(str)
VALUES = st.one_of(
    NUMBERS,
    st.builds("{} {}".format, st.integers(1, 999), st.sampled_from(["km", "hours", "kg", "apples"])),
    st.builds("{}/{}".format, st.integers(1, 99), st.integers(2, 99)),
    st.builds("{}x^{} + {}".format, st.integers(2, 99), st.integers(2, 9), st.integers(1, 99)),
    st.builds("{} {}".format, st.integers(1, 28), st.sampled_from(["March", "July 1969"])),
    st.sampled_from(["Lisbon", "New Delhi", "carbon dioxide", "Yes", "No", "B", "C"]),
)
STYLES = st.sampled_from(["{}", "**{}**", "*{}*", "`{}`", "${}$", '"{}"', "\\({}\\)", "\\boxed{{{}}}", "\\text{{{}}}"])
FRAMES = st.sampled_from(
    ["{}", "The answer is {}.", "Let me see.\n\n**Final answer:** {}", "<answer>{}</answer>", "答案：{}", "Ответ: {}"]
)
BEFORE = st.sampled_from(["", " ", "<think>The answer is 7.</think>\n\n", "<|channel>thought\nA?<channel|>"])
AFTER = st.sampled_from(["", "\n", "<|im_end|>", "\n\nHope this helps!", "\n\nQuestion: And 2 + 2?\nAnswer: 4"])
DECORATIONS = st.builds(
    lambda *parts: "{2}{0}{3}".format(parts[0].replace("{}", parts[1]), *parts[1:]), FRAMES, STYLES, BEFORE, AFTER
)
JSON = st.recursive(
    st.integers(-99, 99) | st.booleans() | st.none() | st.text("ab ", max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xyz"), inner, max_size=3),
    max_leaves=6,
).map(lambda value: {"name": "Ann", "data": value})
REFUSALS = st.sampled_from(["I don't know.", "Error: rate limit exceeded", "Sorry, I can't help with that.", "不知道"])


@seeded
@given(VALUES, DECORATIONS)
def test_decorating_an_answer_keeps_its_key(value, decoration):
    bare, decorated = question(COUNT, value, decoration.format(value)).answers
    assert bare.key == decorated.key is not None


@seeded
@given(VALUES, DECORATIONS, st.data())
def test_changing_a_digit_changes_the_key(value, decoration, data):
    places = [place for place, sign in enumerate(value) if sign.isdigit()]
    assume(places)
    place = data.draw(st.sampled_from(places))
    changed = f"{value[:place]}{int(value[place]) % 9 + 1}{value[place + 1 :]}"
    assert len(set(question(COUNT, decoration.format(value), decoration.format(changed)).keys)) == 2


@seeded
@given(st.integers(-(10**12), 10**12), st.sampled_from([COUNT, CODE, "```\nx\n```"]))
def test_reformatting_a_number_keeps_its_key(number, prompt):
    spellings = [f"{number:,}", f"{number}.0", f"{number:,}.00", f"{2 * number}/2", f"{number}e0"]
    assert set(question(prompt, *spellings).keys) == {str(number)}


@seeded
@given(JSON, JSON, st.sampled_from(["{}", "```json\n{}\n```", "Here it is:\n\n{}\n\nAnything else?"]))
def test_json_is_compared_by_value(value, other, frame):
    texts = json.dumps(value), frame.format(json.dumps(value, indent=2, sort_keys=True)), json.dumps(other)
    keys = question("Extract it.", *texts).keys
    assert keys[0] == keys[1]
    assert (keys[0] == keys[2]) == (json.dumps(value, sort_keys=True) == json.dumps(other, sort_keys=True))


@seeded
@given(
    st.lists(st.sampled_from(["4", "4 km", "5", "Paris", "It is far from Paris, I believe."]), min_size=1),
    st.lists(REFUSALS),
)
def test_adding_refusals_never_changes_a_pick(texts, refusals):
    rows = [
        {"prompt": COUNT, "candidates": [{"lineage": f"m{place}", "text": text} for place, text in enumerate(pool)]}
        for pool in (texts, texts + refusals)
    ]
    without, beside = tiebreak.select(rows)
    assert without.index == beside.index


PIECES = st.sampled_from(
    [
        '"answer":', "answer is", "Answer:", "\\boxed", "\\frac", "</think>", "<answer>", "</answer>", "```", "####",
        "\\u", "d800", "İ", "ſ", "٣", "²", "答案", "万", "So ", "I don't know", "\nQ:", "July", "million", " or ", "**",
        *"{}[]()\"'\\$*.,\n /=-e^019AB%",
    ]
)  # fmt: skip
NOISE = st.lists(PIECES | st.text(max_size=3), max_size=20).map("".join)


@settings(seeded, max_examples=400)
@given(NOISE, NOISE)
def test_any_text_is_read_and_agrees_with_itself(text, other):
    for prompt in (COUNT, CHOICE, CODE, other):
        asked = question(prompt, text, text, other)
        assert asked.keys[0] == asked.keys[1]
        assert asked.backs(0, 1) == (asked.answers[0].kind != "none")
        assert 0 <= similarity(*asked.answers[1:]) <= 1
        assert not asked.backs(0, 2) or asked.keys[2] is not None


@pytest.mark.parametrize(
    "unit",
    ["\\boxed{", '"answer": "', "answer is ", "[", "1", "1,", " ", "*", "```", "a", "a ", "So ", "$", "\n", "A) "],
)
def test_long_repeats_end(unit):
    for opening in ("", "The answer is ", "```", "<answer>", '"answer": ', "\\boxed{"):
        text = opening + unit * 20_000
        assert len(question(text, text, text + ".").keys) == 2
