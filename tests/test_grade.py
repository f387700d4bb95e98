from concurrent.futures import ThreadPoolExecutor

import pytest
from support import row_of

import tiebreak
from tiebreak.grading.assessors import Grader

CHOICES = "Which?\n(A) red\n(B) blue"
PROGRAM = "def f(x): ...\nWhat is f(1)?"


@pytest.fixture(scope="module")
def grader():
    return Grader(None, timeout=10)


def graded(*texts, timeout=10, assessor=None, **fields):
    (record,) = tiebreak.grade([row_of(*texts, **fields)], timeout=timeout, assessor=assessor)
    return [candidate.correct for candidate in record.candidates]


@pytest.mark.parametrize(
    ("fields", "text", "expected"),
    [
        ({"gold": "# 18"}, "The answer is $18.00.", True),
        ({"gold": "Add them.\n#### 1,018"}, "\\boxed{1018}", True),
        ({"gold": 18}, "17</think>18", True),
        ({"gold": "4"}, "and we carry on working with step 4", False),
        ({"gold": "4"}, "\\boxed{3}, no: \\boxed{4}", True),
        ({"gold": "0.0000001"}, "\\boxed{0.0000002}", False),
        ({"gold": "1/3"}, "\\boxed{0.333333}", True),
        ({"gold": "1/3"}, "\\boxed{0.33}", False),
        ({"gold": "53"}, '{"answer": "The game lasted 53 minutes."}', True),
        ({"gold": "2\\sqrt{3}"}, "\\boxed{2}", False),
        ({"gold": "2\\sqrt{3}"}, "\\boxed{\\sqrt{12}}", True),
        ({"gold": "x^2+2x+1"}, "\\boxed{(x+1)^2}", True),
        ({"gold": "\\frac{1", "assessor": "math"}, "\\boxed{1}", None),
        ({"gold": "B", "prompt": CHOICES}, "The answer is blue.", True),
        ({"gold": "blue", "prompt": CHOICES}, "(B)", True),
        ({"gold": "B", "prompt": CHOICES}, "The answer is (A) or (B).", False),
        ({"gold": "Z", "prompt": CHOICES}, "Z", None),
        ({"gold": "The Nile"}, "The answer is the nile.", True),
        ({"gold": ["Holland", "Netherlands"]}, "Netherlands", True),
        ({"gold": "a b\n", "assessor": "exact"}, "a b", False),
        ({"gold": "{'a': (1, 2)}"}, 'Answer: {"a": (1,2)}', True),
        ({"gold": "'Ab'", "prompt": PROGRAM}, '{"answer": "Ab"}', True),
        ({"gold": "'Ab'", "prompt": PROGRAM}, '{"answer": "ab"}', False),
        ({"gold": "''", "prompt": PROGRAM}, '{"answer": ""}', True),
        ({"gold": "[1", "assessor": "literal"}, "[1]", None),
    ],
)
def test_assessors(grader, fields, text, expected):
    record = tiebreak.Record.model_validate(row_of(text, **fields))
    assert grader.grade(record, record.candidates[0]).correct is expected


def test_an_endless_answer_is_given_up_on_even_from_a_thread():
    with ThreadPoolExecutor() as pool:
        result = pool.submit(graded, "\\boxed{9^{9^{9^{9^9}}}}", "\\boxed{\\sqrt{8}}", gold="2\\sqrt{2}", timeout=3)
        assert result.result() == [None, True]


def test_own_function():
    def assessor(record, candidate):
        return record.gold / len(candidate.text) > 1

    assert graded("ab", "abcd", "", gold=3, assessor=assessor) == [True, False, None]
