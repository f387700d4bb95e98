"""The `choice` and `multi-select` assessors."""

import re
from itertools import takewhile
from typing import Any

from tiebreak.answers import Answer, Context
from tiebreak.answers.inference import closing_sentences
from tiebreak.answers.markup import plain
from tiebreak.answers.options import mentioned_option
from tiebreak.answers.values import read_value
from tiebreak.grading.gold import as_text, gold_answer
from tiebreak.grading.verdict import BROKEN_GOLD, NO_ANSWER, UNREAD, Verdict


def gold_options(gold: Any, context: Context) -> tuple[str, ...]:
    expected = gold_answer(gold, context)
    return expected.value if expected.kind == "options" else ()


def assess_choice(gold: Any, answer: Answer, context: Context) -> Verdict:
    if not (letters := gold_options(gold, context)):
        is_index = context.options and as_text(gold).isdecimal()
        return Verdict(None, "gold is a number that may count options from 0 or from 1") if is_index else BROKEN_GOLD
    if answer.kind == "options":
        return Verdict(answer.value == letters)
    if not context.options and re.search(rf"(?<=[a-z] ){letters[0]}[.!]?$", answer.text):
        return UNREAD  # With no options in sight, the letter may be a name, as C is a language's.
    if answer.kind != "prose":
        return Verdict(False)
    denial = context.words(answer.text).pattern("<negations>|<is_wrong>")
    ending = takewhile(lambda sentence: not denial.search(sentence), reversed(closing_sentences(answer.text, context)))
    pattern = rf"(?<![\w°]){letters[0]}(?![\w'(])" + (r"(?! [a-z])" if letters[0] in "AI" else "")
    is_named = (re.search(pattern, s) or (context.options and mentioned_option(s, context) in letters) for s in ending)
    return UNREAD if any(is_named) else NO_ANSWER


def assess_several(gold: Any, answer: Answer, context: Context) -> Verdict:
    """The same options or labels, in any order."""
    expected = _items(gold if isinstance(gold, list) else gold_answer(gold, context), context)
    if not expected:
        return BROKEN_GOLD
    if answer.kind == "prose" and (given := _items(answer, context)) != expected:
        return UNREAD if given & expected or context.options else Verdict(False)
    return Verdict(_items(answer, context) == expected)


def _items(listed: list[Any] | Answer, context: Context) -> set[str]:
    if isinstance(listed, Answer):
        if listed.kind == "options":
            return set(listed.value)
        if isinstance(listed.value, list | tuple | set) and listed.kind != "quantity":
            return _items(list(listed.value), context)
        lines = (re.sub(r"^\s*(?:[-*•]|\d+[.)]) ", "", line) for line in listed.text.splitlines())
        text = ",".join(plain(line) for line in lines if not line.rstrip().endswith(":"))
        listed = context.words(text).pattern(r"[,;] ?(?:<and> )?| <and> ").split(text.rpartition(": ")[2])
    answers = (read_value(as_text(item).strip(), context) for item in listed if item != "")
    return {key for answer in answers for key in (answer.value if answer.kind == "options" else [answer.key or ""])}
