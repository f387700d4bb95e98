"""The `literal` assessor: Python or JSON values."""

from typing import Any

from tiebreak.answers import Answer, Context
from tiebreak.answers.literals import NOT_A_LITERAL, literal_key, parse_literal
from tiebreak.answers.markup import unwrap
from tiebreak.grading.gold import single_field
from tiebreak.grading.verdict import BROKEN_GOLD, NO_ANSWER, UNREAD, Verdict


def assess_literal(gold: Any, answer: Answer, context: Context) -> Verdict:
    expected = parse_literal(gold) if isinstance(gold, str) else gold
    if expected is NOT_A_LITERAL:
        return BROKEN_GOLD
    if not isinstance(expected, dict):
        answer = single_field(answer, context)
    if answer.key is None:
        return NO_ANSWER
    # A string may be given bare, since the reply's JSON or quotes already delimit it.
    if isinstance(expected, str) and expected in (answer.text, unwrap(answer.text) if "`" in answer.text else None):
        return Verdict(True)
    if answer.kind in ("prose", "program") and answer.marker is None:
        return UNREAD if repr(expected) in answer.text[-200:] else NO_ANSWER
    value = parse_literal(unwrap(answer.text).removesuffix("."))
    if isinstance(value, str) and not isinstance(expected, str) and answer.marker != "field":
        value = parse_literal(value)
    if value is NOT_A_LITERAL or literal_key(value) == literal_key(expected):
        return Verdict(value is not NOT_A_LITERAL)
    is_shuffled = isinstance(value, list) and isinstance(expected, list) and _unordered(value) == _unordered(expected)
    if is_shuffled and all(isinstance(item, str) for item in value) and not (context.verbatim or context.asks("order")):
        return Verdict(None, "the same items in another order; use multi-select if order does not matter")
    return Verdict(False)


def _unordered(items: list[Any]) -> list[str]:
    return sorted(map(literal_key, items))
