import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import row_of

import tiebreak
from tiebreak.grading import sandbox as sandbox_module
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
        ({"tests": "assert (", "assessor": "code"}, "pass", None),
        ({"tests": "def check(f):\n    assert f()"}, "pass", None),
    ],
)
def test_assessors(grader, fields, text, expected):
    record = tiebreak.Record.model_validate(row_of(text, **fields))
    assert grader.grade(record, record.candidates[0]).correct is expected


def test_an_endless_answer_is_wrong_even_from_a_thread():
    with ThreadPoolExecutor() as pool:
        result = pool.submit(graded, "\\boxed{9^{9^{9^{9^9}}}}", "\\boxed{\\sqrt{8}}", gold="2\\sqrt{2}", timeout=3)
        assert result.result() == [False, True]


def test_own_function():
    def assessor(record, candidate):
        return record.gold / len(candidate.text) > 1

    assert graded("ab", "abcd", "", gold=3, assessor=assessor) == [True, False, None]


def test_nothing_to_grade_against():
    with pytest.raises(tiebreak.InputError, match="no row has a gold answer"):
        graded("1", "2")
    assert graded({"text": "1", "correct": True}) == [True]


TESTS = "assert double(2) == 4"
RIGHT = "def double(x):\n    return 2 * x\n"


def test_code(sandbox):
    fenced = (
        f"Install it:\n```bash\npip install x\n```\n```python\n{RIGHT}```\nUse:\n```python\nprint(double(input()))\n```"
    )
    demonstrated = RIGHT + "if __name__ == '__main__':\n    input()"
    assert graded(
        fenced,
        "    return x + x",
        demonstrated,
        "    return x",
        "",
        preamble="def double(x):\n    ''' '''\n",
        tests=TESTS,
    ) == [True, True, True, False, False]


@pytest.mark.parametrize(
    "tests",
    [
        "def test_it():\n    assert double(2) == 4",
        "if __name__ == '__main__':\n    assert double(2) == 4",
        "import unittest\nclass T(unittest.TestCase):\n    def test(self):\n        self.assertEqual(double(2), "
        "4)\nunittest.main()",
    ],
)
def test_tests_of_every_style_really_run(sandbox, tests):
    assert graded(RIGHT, RIGHT.replace("2 *", "3 *"), tests=tests) == [True, False]


def test_leaving_early_or_passing_a_limit_is_wrong(sandbox):
    endings = [
        "raise SystemExit(0)",
        "import os; os._exit(0)",
        "while True: print('x' * 999)",
        "b = bytearray(8 << 30)",
    ]
    endings += [
        "open('big', 'wb').write(bytes(99 << 20))",
        "import os, time\nfor _ in range(40):\n    os.fork() or time.sleep(9)",
    ]
    assert graded(*(RIGHT + ending for ending in endings), tests=TESTS, timeout=2) == [False] * 6


def test_code_sees_no_files_environment_or_network(sandbox, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_SECRET", "1")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        tests = f"""
import os, socket
assert not os.path.exists({str(tmp_path)!r}) and not os.path.exists({__file__!r})
assert "MY_SECRET" not in os.environ
assert socket.socket().connect_ex({listener.getsockname()!r}) != 0
assert not os.access("/usr/lib", os.W_OK) and not os.access("/dev", os.W_OK)
"""
        assert graded("pass", tests=tests) == [True]


def test_a_module_that_the_tests_lack_is_not_the_candidates_fault(sandbox):
    assert graded(RIGHT, tests=f"import no_such_module\n{TESTS}") == [None]


def test_without_a_sandbox_code_grading_stops(monkeypatch):
    monkeypatch.setenv("PATH", "")
    sandbox_module._sandbox.cache_clear()
    with pytest.raises(tiebreak.TiebreakError, match="install bubblewrap"):
        graded(RIGHT, tests=TESTS)
    assert graded("4", gold="4") == [True]
