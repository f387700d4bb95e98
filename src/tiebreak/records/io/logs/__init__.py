"""Other tools' files. The grades that they carry become labels, never `scores`."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from tiebreak.records.io.fragment import Fragment
from tiebreak.records.io.logs import batch, evalplus, inspect, lm_eval
from tiebreak.records.io.rows import Row


class Format(NamedTuple):
    name: str
    matches: Callable[[dict[str, Any]], bool]
    """Given the first row."""
    read: Callable[[Iterable[Row], Path, list[str]], Iterable[Fragment]]
    """Given the rows, the file, and a list for remarks on how it was read."""


def _has(*keys: str) -> Callable[[dict[str, Any]], bool]:
    return lambda data: all(key in data for key in keys)


FORMATS = [
    Format("lm-evaluation-harness samples", _has("doc_id", "doc", "resps"), lm_eval.samples),
    Format("lm-evaluation-harness results", _has("results", "configs", "versions"), lambda *_: ()),
    Format("an Inspect log", _has("eval", "plan"), inspect.samples),
    Format("OpenAI Batch input", _has("custom_id", "body"), batch.requests),
    Format("OpenAI Batch output", batch.is_output, batch.responses),
    Format("EvalPlus results", _has("eval", "hash"), evalplus.results),
    Format("HumanEval problems", evalplus.is_problem, evalplus.problems),
    Format("EvalPlus samples", evalplus.is_sample, evalplus.samples),
]
