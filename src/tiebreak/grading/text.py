"""The `text` assessor: a reply is right if it gives the gold answer, alone or in a sentence."""

from typing import Any

from tiebreak.answers import Answer, Context
from tiebreak.answers.markup import plain
from tiebreak.answers.phrases import gives
from tiebreak.answers.values import is_same
from tiebreak.grading.gold import as_text, gold_answer
from tiebreak.grading.verdict import Verdict

LONGEST_READ = 20_000


def assess_text(gold: Any, answer: Answer, body: str, context: Context) -> Verdict:
    expected = gold_answer(gold, context)
    if (
        is_same(expected, answer)
        or plain(as_text(gold)[:LONGEST_READ]).casefold() == plain(body[:LONGEST_READ]).casefold()
    ):
        return Verdict(True)
    if (
        answer.key is None
        or (answer.is_short and expected.key in ("yes", "no"))
        or answer.kind == expected.kind == "options"
    ):
        return Verdict(False)
    text = (answer.text if answer.stated else body)[:LONGEST_READ]
    return Verdict(gives(text, expected.text, context.words(text + expected.text)))
