import json
import socket

import pytest
from support import row_of

import tiebreak
from tiebreak.grading import sandbox as sandbox_module

TESTS = "assert double(2) == 4"
RIGHT = "def double(x):\n    return 2 * x\n"
WRONG = "def double(x):\n    return 3 * x\n"
SIGNATURE = "def double(x):\n    '''Twice x.'''\n"
CASE = "class T(unittest.TestCase):\n    def test(self):\n        self.assertEqual(double(2), 4)\n"


def candidates(*texts, timeout=10, **fields):
    (record,) = tiebreak.grade([row_of(*texts, **fields)], timeout=timeout)
    return record.candidates


def graded(*texts, **fields):
    return [candidate.correct for candidate in candidates(*texts, **fields)]


def fenced(*sources):
    return "\nAnd then:\n".join(f"```python\n{source}\n```" for source in sources)


@pytest.mark.parametrize(
    "tests",
    [
        "def test_it():\n    assert double(2) == 4",
        "def test_it():\n    return double(2) == 4",
        "async def test_it():\n    assert double(2) == 4",
        "assert double(0) == 0\ndef test_it():\n    assert double(2) == 4\ndef main():\n    test_it()",
        "if __name__ == '__main__':\n    assert double(2) == 4",
        "exit(0 if double(2) == 4 else 1)",
        "class TestIt:\n    def setup_method(self):\n        self.x = 2\n"
        "    def test_it(self):\n        assert double(self.x) == 4",
        f"import unittest\n{CASE}unittest.main()",
        f"import unittest\nfrom unittest import main\n{CASE}main()",
        f"import unittest\n{CASE}unittest.TextTestRunner().run(T('test'))",
        '"""Checks."""\ndef check(candidate):\n    assert candidate(2) == 4',
        "def check(value):\n    assert value == 4\ndef test_it():\n    check(double(2))",
        ">>> double(2)\n4",
        'def double(x):\n    """\n    >>> double(2)\n    4\n    """',
        "double(2) == 4",
        "from solution import double\nassert math.isclose(double(2), 4)",
        "['assert double(0) == 0', \"assert double('a') == 'aa'\"]",
        "['assert double(0) == 0'\n 'assert double(2) == 4']",
        '{"inputs": [[0], [2]], "outputs": [0, 4]}',
        '[{"input": "[1]", "output": "[1, 1]"}]',
    ],
)
def test_tests_of_every_style_really_run(sandbox, tests):
    assert graded(RIGHT, WRONG, tests=tests, entry_point="double") == [True, False]


def test_pytest_runs_the_tests_that_need_it_and_none_of_the_candidates(sandbox):
    tests = (
        "import pytest\n@pytest.fixture\ndef two():\n    return 2\n@pytest.mark.parametrize('x', [0, 1])\n"
        "async def test_it(x, two):\n    assert double(x) == pytest.approx(x * two)"
    )
    right, wrong = candidates(f"{RIGHT}def test_own():\n    assert False", WRONG, tests=tests)
    if right.correct is None and "lacks the module pytest" in right.grade_note:
        pytest.skip(right.grade_note)
    assert (right.correct, wrong.correct) == (True, False)


def test_cases_on_standard_input(sandbox):
    tests = json.dumps({"inputs": ["2 3\n", "1 1"], "outputs": ["2.5\n", "1.000000"]})
    mean = "a, b = map(int, open(0).read().split())\nif __name__ == '__main__':\n    print((a + b) / 2)"
    split = fenced(
        "n = input()\nprint(n)", "def mean(a, b):\n    return (a + b) / 2", "print(mean(*map(int, input().split())))"
    )
    assert graded(fenced(mean), split, "print(2.5)", f"{mean}\nexit(1)", tests=tests) == [True, True, False, False]


@pytest.mark.parametrize(
    ("tests", "cause"),
    [
        ("print(double(2) == 4)", "does nothing"),
        ("try:\n    assert double(2) == 4\nexcept AssertionError:\n    pass", "does nothing"),
        ("def verify():\n    assert double(2) == 4", "does nothing"),
        (f"{RIGHT}{TESTS}", "does nothing"),
        ("Solution().double(2)", "does nothing"),
        ("def check(f):\n    assert f(2) == 4", "entry_point"),
        ("assert (", "not valid Python"),
        (f"import no_such_module\n{TESTS}", "no_such_module"),
    ],
)
def test_tests_that_cannot_tell_grade_nothing(sandbox, tests, cause):
    for candidate in candidates(RIGHT, WRONG, "", tests=tests):
        assert candidate.correct is None and cause in candidate.grade_note


def test_a_module_that_the_sandbox_lacks_is_not_the_candidates_fault(sandbox):
    late = "def double(x):\n    import no_such_module"
    guarded = f"try:\n    import no_such_module\nexcept ImportError:\n    pass\n{WRONG}"
    tests = f"import unittest\n{CASE}"
    assert graded(f"import no_such_module\n{RIGHT}", late, guarded, tests=tests) == [None, None, False]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (fenced(WRONG, RIGHT), True),
        (fenced(RIGHT, WRONG), False),
        (fenced(RIGHT, "def double(x):\n    return (2 * x"), False),
        (f"{fenced(RIGHT)}\nOr:\n```python\ndef double(x):\n    return (2 *", True),
        (fenced(f"import no_such_module\n{WRONG}", RIGHT), True),
        (fenced("import operator", "TWO = 2", "def double(x):\n    return operator.mul(TWO, x)"), True),
        (fenced("def double(x):\n    return add(x, x)", "def add(a, b):\n    return a + b"), True),
        (fenced(RIGHT, SIGNATURE, "from mine import double\nn = int(input())\nprint(double(n))"), True),
        (f"```bash\npip install x\n```\n{fenced(RIGHT)}", True),
        (f"Here is the function:\n\n{RIGHT}\nIt multiplies by two.", True),
        (f"{RIGHT}assert double(2) == 5\nn = int(input())\nprint(n)", True),
        (f"from __future__ import annotations\n{RIGHT}if __name__ == '__main__':\n    input()", True),
        ("    return 2 * x\n```\nThis doubles x.", True),
        ("    return twice(x)\n\ndef twice(x):\n    return x + x\n\ndef other(", True),
        ("y = x\n    if y:\n        y += x\n    return y", True),
        (fenced("y = x + x\nreturn y"), True),
        ("    return x", False),
        ("I cannot write that.", False),
        ("", False),
    ],
)
def test_the_final_program_runs_with_its_helpers(sandbox, text, expected):
    assert graded(text, preamble=SIGNATURE, tests=TESTS) == [expected]


def test_a_preamble_may_end_on_a_signature(sandbox):
    preamble, tests = "class Solution:\n    def double(self, x):\n        ", "assert Solution().double(2) == 4"
    whole = "class Solution:\n    def double(self, x):\n        return 2 * x"
    assert graded("return 2 * x", whole, "return x", preamble=preamble, tests=tests) == [True, True, False]


def test_leaving_early_or_passing_a_limit_is_wrong(sandbox):
    endings = [
        "raise SystemExit(0)",
        "def double(x):\n    exit()",
        "import os; os._exit(0)",
        "while True: print('x' * 999)",
        "b = bytearray(8 << 30)",
        "open('big', 'wb').write(bytes(99 << 20))",
        "import os, time\nfor _ in range(40):\n    os.fork() or time.sleep(9)",
    ]
    assert graded(*(RIGHT + ending for ending in endings), tests=TESTS, timeout=2) == [False] * 7


def test_code_sees_no_files_environment_or_network(sandbox, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_SECRET", "1")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        tests = f"""
import os, socket
assert not os.path.exists({str(tmp_path)!r}) and not os.path.exists({__file__!r})
assert "MY_SECRET" not in os.environ
assert socket.socket().connect_ex({listener.getsockname()!r}) != 0
assert not os.access("/usr/lib", os.W_OK) and not os.access("/dev", os.W_OK)
{TESTS}"""
        assert graded(RIGHT, tests=tests) == [True]


def test_without_a_sandbox_code_grading_stops(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    sandbox_module._sandbox.cache_clear()
    with pytest.raises(tiebreak.TiebreakError, match="install bubblewrap"):
        graded(RIGHT, tests=TESTS)
    (tmp_path / "bwrap").symlink_to("/bin/false")
    with pytest.raises(tiebreak.TiebreakError, match=r"AppArmor.*Docker"):
        graded(RIGHT, tests=TESTS)
    assert graded("4", gold="4") == [True]
