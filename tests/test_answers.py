import pytest
from hypothesis import given
from hypothesis import strategies as st

from tiebreak.answers import Context, read_answer
from tiebreak.answers.comparing import shared_keys
from tiebreak.answers.parts import visible
from tiebreak.answers.values import read_value

OPTIONS = Context.of("Which?\nA. red\nB. 12 kg\nC. blue")
CODE = Context.of("def f(x):\n    return x\nWhat is f('a')?")


def key(text, context=None):
    answer = read_answer(visible(text), context or Context("How many?"))
    return None if answer.kind in ("prose", "program") else answer.core or answer.key


def answer_key(text, context=None):
    return read_value(text, context or Context()).key


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"So we get \boxed{\frac{1}{2}}.", "1/2"),
        (r"First \boxed{3}. No, wait: \boxed{4}", "4"),
        (r"\boxed{12}. The answer is based on the sum above.", "12"),
        (r"The final answer is $\boxed{7}$. I hope it is correct.", "7"),
        ("The answer is 5. Actually, the answer is 6.", "6"),
        ("The answer is **42**.", "42"),
        ("the answer is 3.5 because half of 7 is that", "7/2"),
        ("The answer is not among the options.", None),
        ("The answer is x = 54 / 0.6 = 90.", "90"),
        ("The final answer is:\n\n\\[ 237 \\]", "237"),
        ("Work.\n#### 1,234", "1234"),
        ("Work.\n**Final Answer:** $18", "18"),
        ("Work.\nA: 9", "9"),
        ("### Answer\nParis", "paris"),
        ("Sure.\n<answer>\n15\n</answer>", "15"),
        ('{"reasoning": "the answer is 3?", "answer": "4"}', "4"),
        ('```json\n{"reasoning": "a "quoted" word\nand \\frac", "answer": 27\n```', "27"),
        ('{"answer": "\\frac{3}{4}"}', "3/4"),
        ("{'final_answer': [1, 2], 'note': 1}", "[1,2]"),
        ('{"answer": "4"}\nFormat: {"answer": "___"}', "4"),
        ("17</think>18", "18"),
        ("<think>The answer is 17.</think>The answer is 18.", "18"),
        ("<think>The answer is 17.", None),
        ("First add. Therefore, she earns $18 every day.", "18"),
        ("Dev has 22 pencils now.", "22"),
        ("We go on with the long division in step 4", None),
        ("Yes, because it rains a great deal there.", "yes"),
        ("After much thought, the correct option is (C).", "C"),
        ("```python\ndef f():\n    # the answer is 5\n    return 5\n```", None),
        ("", None),
    ],
)
def test_finds_the_final_answer(text, expected):
    assert key(text) == expected


@pytest.mark.parametrize(
    "spellings",
    [
        ["0.5", r"\frac{1}{2}", "1/2", r"$\dfrac12$", ".50", "5e-1", "½"],
        [
            "1,000",
            "1000.0",
            r"\$1{,}000",
            "1 thousand",
            r"1 \times 10^{3}",
            "1000 dollars",
            "x = 1000",
        ],
        ["-3", "−3", "-$3", "**-3**"],
        ["1.5", "1 1/2", r"1\frac{1}{2}"],
        [r"2\sqrt{3}", "2√3", "2*sqrt(3)", r"2 \sqrt 3"],
        ["Paris", "paris.", '"Paris"', r"\text{Paris}"],
        ["Yes", "true", "TRUE."],
        ["{'a': 1, 'b': [2]}", '{"b":[2.0],"a":1}'],
        ["B", "(b)", "B.", "Option B", "(B) blue"],
    ],
)
def test_equivalent_answers_share_a_key(spellings):
    assert len(set(shared_keys([read_value(spelling, Context()) for spelling in spellings]))) == 1


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("0.0000001", "0.0000002"), ("5", "5 million"), ("2", "2 pi"), ("2", "2x"), ("5", "5 or 6"), ("3 am", "3 pm"),
        ("2", "1+1"), ("[1, 2]", "(1, 2)"), ("[1, 2]", "[2, 1]"), ("1,2", "12"), ("B", "(B) or (C)"), ("102", "10²"),
        (r"\frac{1}{x+1}", "1/x+1"), ("12345678901234567890", "12345678901234567891"),
    ],
)  # fmt: skip
def test_different_answers_do_not(one, other):
    assert answer_key(one) != answer_key(other)


def test_an_option_is_its_letter():
    assert {key(f"The answer is {said}.", OPTIONS) for said in ("(B)", "B", "12 kg", "12", "B, 12 kg")} == {"B"}


def test_case_and_spacing_count_when_the_question_shows_code():
    assert answer_key("'Ab c'", CODE) == answer_key("Ab c", CODE)
    assert len({answer_key(text, CODE) for text in ("'Ab c'", "'ab c'", "'Ab  c'")}) == 3


PIECES = st.sampled_from(
    [
        '"answer":',
        "answer is",
        "Answer:",
        "\\boxed",
        "\\frac",
        "</think>",
        "<answer>",
        "```",
        "####",
        "\\u",
        "d800",
        "İ",
        "٣",
        "²",
        *list("{}[]()\"'\\$*.,\n /=-e^019A"),
    ]
)


@given(st.lists(PIECES | st.text(max_size=3), max_size=25).map("".join))
def test_any_text_gives_a_key_or_none(text):
    for context in (None, OPTIONS, CODE):
        assert isinstance(key(text, context), str | None)
        assert isinstance(answer_key(text, context), str)


@pytest.mark.parametrize(
    "unit", ["\\boxed{", '"answer": "', "answer is ", "[", "1", "1,", " ", "*", "```", "a", "a ", "So ", "$", "\n"]
)
def test_long_repeats_end(unit):
    for opening in ("", "The answer is ", "```", "<answer>", '"answer": ', "\\boxed{"):
        assert read_answer(opening + unit * 50_000, Context()).kind


def test_a_deeply_nested_literal_is_just_text():
    assert key("[" * 900 + "]" * 900) == "[" * 900 + "]" * 900
