"""Reading a gold answer, and the part of a reply's answer that it is compared with."""

import json
import re
from typing import Any

from tiebreak.answers import Answer, Context
from tiebreak.answers.stating import stated_answer
from tiebreak.answers.values import read_value


def as_text(gold: Any) -> str:
    return gold if isinstance(gold, str) else json.dumps(gold, ensure_ascii=False)


def gold_answer(gold: Any, context: Context) -> Answer:
    """A gold field may hold a worked solution, or a remnant of its marker."""
    text = as_text(gold)
    stated = stated_answer(text, context) if len(text) > 7 else None
    return stated if stated and stated.key else read_value(re.sub(r"^\s*#+\s+", "", text).strip(), context)


def single_field(answer: Answer, context: Context) -> Answer:
    """A JSON object stands for its `answer` field, or for its only one."""
    if answer.kind != "json" or not isinstance(answer.value, dict):
        return answer
    names = [name for name in answer.value if str(name).lower() in ("answer", "final_answer")] or list(answer.value)
    if len(names) != 1:
        return answer
    value = answer.value[names[0]]
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=repr)
    return read_value(text, context).placed("field", answer.start, True)
