"""The assessors that need no sandbox. Each row is a gold answer, and replies that are right, wrong or unclear."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support import row_of

import tiebreak
from tiebreak.answers import Extractor
from tiebreak.grading.assessors import Grader

CHOICES = "Which?\n(A) red\n(B) blue\n(C) green"
PROGRAM = "def f(x): ...\nWhat is f(1)?"


@pytest.fixture(scope="module")
def grader():
    return Grader(None, timeout=10)


def check(grader, gold, right=(), wrong=(), unclear=(), **fields):
    expected = dict.fromkeys(right, True) | dict.fromkeys(wrong, False) | dict.fromkeys(unclear)
    record = tiebreak.Record.model_validate(row_of(*expected, gold=gold, **fields))
    assert {one.text: grader.grade(record, one).correct for one in record.candidates} == expected


def graded(*texts, timeout=10, assessor=None, **fields):
    (record,) = tiebreak.grade([row_of(*texts, **fields)], timeout=timeout, assessor=assessor)
    return [candidate.correct for candidate in record.candidates]


@pytest.mark.parametrize(
    ("gold", "right", "wrong"),
    [
        ("# 18", ["$18.00", "18 eggs", "x = 18", "eighteen"], ["18!", "18ab", "18 million", r"\le 18", "17 or 18"]),
        ("Add them.\n#### 1,018", ["1018", "1{,}018"], ["1.018"]),
        (7, ["7", "7.0", "14/2", "3+4", r"\sqrt{49}"], ["7.01", "-7"]),
        ("025", ["25", "025"], ["250"]),
        ("0.0000001", ["1e-7", "10^{-7}"], ["0.0000002", "0"]),
        (r"\frac{1}{3^{40}}", ["3^{-40}"], ["3^{-41}", "0"]),
        ("1/3", ["0.333333", r"\frac{2}{6}"], ["0.33"]),
        ("12.5%", ["12.5", "0.125", "1/8", "12.5 percent"], ["1250%", "0.125%"]),
        ("20", ["20%"], ["2000%"]),
        ("2 hours", ["2", "120 minutes", "2 h"], ["2 minutes", "120"]),
        ("8 km east", ["8 kilometres east"], ["8 km west"]),
        (r"2\sqrt{3}", [r"\sqrt{12}", "2*sqrt(3)", "2√3 cm", "3.464102"], ["2", "3.5"]),
        (r"4\pi", [r"4\pi \text{ m}^2", "4 pi", "4*pi"], ["4"]),
        ("x^2+2x+1", ["(x+1)^2", "x**2 + 2*x + 1", "f(x) = (x+1)^2"], ["(x-1)^2"]),
        ("3pq", ["3qp"], ["3", "3p"]),
        ("a + b", ["b + a"], ["a - b"]),
        ("M - m", ["-m + M"], ["m - M"]),
        ("y = 5", ["5", "y=5"], ["x = 5"]),
        ("y = 3x - 2", ["3x - 2", "3x - y = 2"], ["y = 3x + 2"]),
        ("x < 2", ["2 > x", r"(-\infty, 2)"], [r"x \le 2", "2"]),
        ("[1, 6]", [r"1 \le x \le 6", r"x \in [1,6]"], ["(1, 6)", "[6, 1]"]),
        ("{3, 8}", [r"\{8, 3\}"], [r"\{3\}"]),
        ("2, -5", ["-5, 2", r"x = 2 \text{ or } x = -5"], ["2", "2, 5"]),
        ("1,4", ["4, 1", "1, 4"], ["14"]),
        ("4!", ["24"], ["4"]),
        ("1-2i", ["-2i + 1"], ["1+2i"]),
        ("110_2", ["110_{2}"], ["110_3"]),
        (r"\begin{pmatrix}1\\-2\end{pmatrix}", [r"\begin{pmatrix} 2/2 \\ -2 \end{pmatrix}"], ["-1"]),
        ("1914-1918", ["1914–1918"], ["1915-1919"]),
        ("6:15", ["06:15"], ["2:5", "6:51"]),
    ],
)  # fmt: skip
def test_math(grader, gold, right, wrong):
    check(grader, gold, *([f"So it is \\boxed{{{one}}}." for one in ones] for ones in (right, wrong)))


def test_math_in_words(grader):
    check(
        grader,
        "53",
        right=["17</think>53", '{"answer": "The game lasted 53 minutes."}', "It lasted 53 minutes.", '{"minutes": 53}'],
        wrong=["and we carry on working with step 53", "So it is under 53.", "It is not 53.", "I don't know.", ""],
        unclear=["One half took 20 minutes and the other 33, for 53 minutes in 2 halves.", "The answer is 53!"],
    )
    check(grader, r"\frac{\sqrt{2}}{2}", right=[r"We simplify. The value is $\frac{1}{\sqrt{2}}$."])
    check(grader, "1250", right=["1.250", "1,250"], wrong=["1,25"], prompt="¿Cuántos son en total?")
    check(grader, "1250", right=["1,250"], wrong=["1.250"], prompt="y = 2e, y = ?")
    check(grader, "\\frac{1", unclear=["\\boxed{1}"], assessor="math")
    check(grader, "12", right=["B", "12"], wrong=["A"], prompt="Which?\nA. 10\nB. 12", assessor="math")


def test_choice(grader):
    for gold in ("B", "(B)", "b", "blue", "B. blue"):
        check(
            grader,
            gold,
            right=["The answer is blue.", "(B)", "It is blue, like the sky."],
            wrong=["The answer is (A) or (B).", "A, B", "red", "Let me think about", "I don't know."],
            unclear=["Both A and B have their merits, and B perhaps has more."],
            prompt=CHOICES,
        )
    check(grader, "Z", unclear=["Z"], prompt=CHOICES)
    check(grader, 1, unclear=["A", "B"], prompt=CHOICES)
    check(grader, 2, right=["2", "blue"], wrong=["1"], prompt="Which?\n1. red\n2. blue")
    check(grader, "B", right=["Answer: B", "(b)"], wrong=["Answer: C"])


def test_multi_select(grader):
    right, wrong = ["C, A", "Answer: A and C", "AC", "red and green", '["A", "C"]'], ["A", "A, B, C", "A or C"]
    for gold in ("A, C", "AC", ["A", "C"]):
        check(grader, gold, right, wrong, prompt=f"Select all that apply. {CHOICES}")
    right = ['["refund", "billing"]', "Billing, refund", "Tags: billing and refund", "- billing\n- refund"]
    check(grader, ["billing", "refund"], right, ["billing", '["billing", "refund", "spam"]'], prompt="Give its tags.")
    check(grader, ["A", "C"], right=["A", "C"], wrong=["B"], prompt=CHOICES)


@pytest.mark.parametrize(
    ("prompt", "gold", "right", "wrong", "unclear"),
    [
        ("Which river?", "The Nile", ["nile.", "It is the Nile, in Africa.", "It is not the Congo, but the Nile."],
         ["The Congo", "It is not the Nile.", "The Nile or the Congo", "Some say the Nile. The answer is the Congo.",
          "Juveniles swim there.", "<think>The Nile?</think>The Congo", "The Nile is not the answer."], []),
        ("Where?", ["Holland", "Netherlands"], ["Netherlands", "He was born in Holland."], ["Belgium"], []),
        ("Where?", "Virginia", ["In Virginia, USA."], ["West Virginia"], []),
        ("Where?", "São Paulo", ["It was held in Sao Paulo."], [], []),
        ("Which ocean?", "Indian Ocean", ["Indian", "The Indian Ocean."], ["Atlantic Ocean"], []),
        ("Who?", "Ada King Lovelace", ["It was Ada Lovelace.", "Lovelace, Ada King"], ["Mary Shelley"], []),
        ("Who?", "Marie Curie", ["Marie S. Curie won it.", "It was won by Curie."], ["Pierre Curie"], ["Marie"]),
        ("Which lake?", "Lake Victoria", ["It is Victoria, in Africa."], ["Queen Victoria"], []),
        ("Which force?", "Royal Air Force", [], ["US Air Force"], []),
        ("Which?", "Spain and Peru", ["Peru and Spain"], [], ["Peru", "Peru, Chile, Cuba and Spain"]),
        ("Who?", "Homer", [], [], ["Homer? No, Hesiod.", "Homer did not write it.", "Some say Homer, but no."]),
        ("Which?", "Vitamin A", ["It is vitamin A, in carrots."], ["Vitamin C"], []),
        ("Which?", "CO2", ["The gas is CO₂."], ["The gas is CO."], []),
        ("What was he?", "bee keeper", ["He was a beekeeper."], [], []),
        ("Who?", "Henry VII", [], ["Henry VIII"], []),
        ("When?", "9 May 1950", ["It was on May 9th, 1950."], ["9 March 1950", "May 19, 1950"], ["May 1950"]),
        ("When?", "1950", ["It was on May 9th, 1950.", "9 May 1950"], ["It was in 1951."], []),
        ("When?", "4 July", [], ["The answer is 4 March.", "14 July"], []),
        ("Which film?", "9 Songs", ["The film is 9 Songs."], ["The answer is 9 Lives."], []),
        ("Which plane?", "B-52", ["It was a B-52 bomber."], ["B-29"], []),
        ("Which is larger, Mars or Venus?", "Venus", ["Venus is larger than Mars."], ["Mars is larger than Venus."],
         ["Mars and Venus are both rocky planets."]),
        ("Is the bridge safe?", "No", ["No, it is old.", "False", "The bridge is not safe.", "Nope."],
         ["Yes", "The bridge is safe.", "It depends."], ["There is no doubt that it has seen better days."]),
        ("Is it?", True, ["Yes"], ["No"], []),
        ("Sort: c a b d", "ant bee cow", ["Ant, bee, cow"], ["bee ant cow", "ant bee cow dog"], []),
        ("What bit what?", "dog bites man", [], [], ["man bites dog"]),
        ("Classify it.", "positive", ['{"label": "Positive"}', "Positive\n\nNothing negative."], ["not positive"], []),
        ("Why?", "Warm air rises because it is less dense than the cold air that surrounds and displaces it", [], [],
         ["Heat makes a gas expand, so buoyancy lifts it."]),
        ("首都是？", "北京", ["中国的首都是北京。"], ["首都不是北京。", "上海"], []),
        ("What did he say?", "I don't know", ["I don't know."], ["Hello"], []),
    ],
)  # fmt: skip
def test_text(grader, prompt, gold, right, wrong, unclear):
    check(grader, gold, right, wrong, unclear, prompt=prompt)


def test_literal(grader):
    check(grader, "{'a': (1, 2)}", ['Answer: {"a": (1,2)}'], ["{'a': [1, 2]}"])
    check(grader, "'Ab'", ['{"answer": "Ab"}', "`'Ab'`"], ['{"answer": "ab"}'], prompt=PROGRAM)
    check(grader, "''", ['{"answer": ""}'], ["' '"], prompt=PROGRAM)
    check(grader, "True", ["Answer: True"], ["False"], prompt=PROGRAM)
    check(grader, "1000", ["It returns 1,000.", "1000"], ["100"], prompt=PROGRAM)
    check(grader, [1, 2, 3], ["[1, 2, 3.0]", "```json\n[1,2,3]\n```"], ["[3, 2, 1]", "1"])
    check(grader, ["a", "b"], ['["a", "b"]'], ["a"], ['["b", "a"]'])
    check(grader, {"a": 1}, ["{'a': 1}", 'Here:\n{"a": 1.0}'], ['{"a": 2}', "No."])
    check(grader, "[1", unclear=["[1]"], assessor="literal")


def test_exact(grader):
    check(grader, "a b\n", ["a b\n"], ["a b", "A b\n"], assessor="exact")


def test_field_and_key():
    replies = ['{"label": "spam", "id": 1}'], ['{"label": "ham", "note": "spam"}', "spam"]
    for gold in ("spam", {"label": "spam", "id": 2}):
        check(Grader(None, 10, Extractor.of("label")), gold, *replies)
    last_word = Extractor.of(key=lambda text: text.split()[-1].upper())
    for gold in ("RED", "It is red"):
        check(Grader(None, 10, last_word), gold, ["Not blue but red"], ["Not red but blue"])


def test_a_note_says_why_there_was_no_answer():
    (record,) = tiebreak.grade([row_of("I don't know.", "Error: timed out", "", gold="4")])
    notes = [candidate.model_extra["grade_note"] for candidate in record.candidates]
    assert notes == ["a refusal", "an error in place of a reply", "no final answer"]


def test_an_endless_answer_is_given_up_on_even_from_a_thread():
    with ThreadPoolExecutor() as pool:
        result = pool.submit(graded, "\\boxed{9^{9^{9^{9^9}}}}", "\\boxed{\\sqrt{8}}", gold="2\\sqrt{2}", timeout=3)
        assert result.result() in ([None, True], [False, True])


def test_own_function():
    def assessor(record, candidate):
        return record.gold / len(candidate.text) > 1

    assert graded("ab", "abcd", "", gold=3, assessor=assessor) == [True, False, None]
