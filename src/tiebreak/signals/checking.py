"""`check_signal`: tests the rules on a signal."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tiebreak.answers.question import Question
from tiebreak.errors import InputError
from tiebreak.models.cache import Cache
from tiebreak.models.protocol import Failure
from tiebreak.records.io.reading import Data, as_dataset
from tiebreak.signals.computing import compute
from tiebreak.signals.signal import Signal
from tiebreak.signals.user import UserSignal

_EXAMPLES = {
    "What is 6 × 3?": ["6 + 3 = 9. The answer is 9.", "6 × 3 = 18, so \\boxed{18}", "I think it is eighteen.\n#### 18"],
    "Which is a fruit?\nA. Oak\nB. Pear": ["The answer is (B).", "A", "A", "I don't know."],
    "Give Ann, 30, as JSON.": ['{"name": "Ann", "age": 30}', '```json\n{"name": "Ann"}\n```'],
    "Write add(a, b).": ["```python\ndef add(a, b):\n    return a + b\n```", "def add(a, b): return a -"],
    "天空为什么是蓝色的？": ["", "因为空气散射蓝光。", " "],
    "Say anything.": ["Only one reply."],
}


def check_signal(signal: Any, data: Data | None = None) -> None:
    """Raise `InputError`, naming the rule, unless a signal gives steady values of the shape that it declares.

    Args:
        signal: Anything that `signal=` takes.
        data: The rows to try it on; a few awkward ones of several kinds unless told.
    """
    checked = UserSignal(signal)
    rows = [{"prompt": prompt, "candidates": texts} for prompt, texts in _EXAMPLES.items()]
    questions = [Question.of(record) for record in as_dataset(rows if data is None else data)]
    first = _values(checked, questions)
    backwards = [replace(question, replies=question.replies[::-1]) for question in questions]
    turned = _values(checked, backwards, [len(question.replies) - 1 for question in questions])
    others = {
        "are not the same when it is run again": _values(checked, questions),
        "depend on the other questions in the batch": [_values(checked, [question])[0] for question in questions],
        "depend on the order of the candidates": [
            block[::-1, ::-1] if checked.level == "pair" else block[::-1] for block in turned
        ],
    }
    for fault, blocks in others.items():
        for question, one, other in zip(questions, first, blocks, strict=True):
            if not np.allclose(one, other, rtol=1e-3, atol=1e-3 if checked.cost == "free" else 0.05, equal_nan=True):
                raise InputError(f"the values of the signal {checked.name} {fault}, as on {question.text[:60]!r}")


def _values(signal: Signal, questions: Sequence[Question], defaults: Sequence[int] | None = None) -> list[Any]:
    blocks = compute(signal, questions, Cache(False), defaults)
    for question, block in zip(questions, blocks, strict=True):
        if isinstance(block, Failure):
            raise InputError(f"{block.detail}, on {question.text[:60]!r}")
    return blocks
