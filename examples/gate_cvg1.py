"""CVG1 at small scale: two models of like strength that fail on different questions. Needs bubblewrap.

usage: python examples/gate_cvg1.py [FOLDER]
"""

import math

from gate_common import GRANITE, answered, generated, run_protocol, sealed, start

import tiebreak

MODELS = {"base": "HuggingFaceTB/SmolLM2-1.7B-Instruct", "expert": GRANITE}
PARTS = {"train": 40, "holdout": 15, "development": 20, "confirmation": 25}
TASKS = [
    ("returns x plus {n}", lambda x, n: x + n),
    ("returns the larger of x and {n}", max),
    ("returns the remainder when x is divided by {n}", lambda x, n: x % n),
    ("returns the smallest multiple of {n} that is at least x", lambda x, n: -(-x // n) * n),
    ("returns how far x is from {n}", lambda x, n: abs(x - n)),
    ("returns the sum of the {n} integers that follow x", lambda x, n: sum(range(x + 1, x + n + 1))),
]


def code_questions():
    for form, (task, function) in enumerate(TASKS):
        for n in range(2, 8):
            yield {
                "id": f"code-{form}-{n}",
                "source": f"code-{form}",
                "domain": "code",
                "prompt": f"Write a Python function f(x) that {task.format(n=n)}. Reply with one code block.",
                "tests": [f"assert f({x}) == {function(x, n)}" for x in (0, 7, 100)],
            }


def main():
    folder = start("cvg1")
    programs = tiebreak.grade(generated(folder / "code.jsonl", list(code_questions()), MODELS))
    rows = [*answered({"smollm2-1.7b": "base", "granite-1b-a400m": "expert"}), *programs]
    board = sealed(folder, rows, PARTS, "base")
    # The counts keep the original shares.
    code = sum(row.domain == "code" for row in board)
    changes = {
        "at_least = 30, of = 40": f"at_least = {math.ceil(code * 30 / 40)}, of = {code}",
        "at_least = 15, of = 538": f"at_least = {math.ceil(len(board) * 15 / 538)}, of = {len(board)}",
        "at_least = 539": f"at_least = {len(board) + 1}",
    }
    run_protocol(folder, "cvg1", changes)


if __name__ == "__main__":
    main()
