"""How the answers to one question stand to each other."""

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import lru_cache
from itertools import pairwise

from tiebreak.answers.answer import Answer
from tiebreak.answers.code import dice, program_similarity
from tiebreak.answers.context import Context
from tiebreak.answers.languages import vocabulary
from tiebreak.answers.options import mentioned_option
from tiebreak.answers.phrases import gives, sentences, terms
from tiebreak.answers.structured import calls_similarity, json_similarity
from tiebreak.answers.values import is_same, spelt

LONGEST_COMPARED = 6000
"""How many characters of a text are compared."""
_UNEQUAL = 0.99


def shared_keys(answers: Sequence[Answer]) -> tuple[str | None, ...]:
    """Each answer's key in this company. "18" and "18 dollars" share one, unless another says "18 cents"."""
    if not any(answer.core for answer in answers):
        return tuple(answer.key for answer in answers)
    kin: dict[str, dict[str | None, Answer]] = {}
    for answer in answers:
        kin.setdefault(answer.core or answer.key or "", {})[answer.key] = answer
    keys: dict[str | None, str | None] = {}
    for core, group in kin.items():
        has_names = len({answer.name for answer in group.values()} - {""}) > 1
        units = {answer.unit for answer in group.values()}
        fullest = [unit for unit in units if not any(unit < other for other in units)]
        for key, answer in group.items():
            fuller = [unit for unit in fullest if answer.unit <= unit]
            unit = frozenset() if len(fullest) == 1 else fuller[0] if len(fuller) == 1 else answer.unit
            keys[key] = key and spelt(core, answer.name if has_names else "", unit)
    # "2 hours" and "120 minutes" go by the first of their keys.
    measured = {a.key: measure for a in answers if a.kind == "quantity" and (measure := a.value.measure())}
    first: dict[object, str] = {}
    for key, measure in measured.items():
        first[measure] = min(first.get(measure, "~"), keys[key] or "")
    renamed = {keys[key]: first[measure] for key, measure in measured.items()}
    return tuple(renamed.get(keys[answer.key], keys[answer.key]) for answer in answers)


def says(prose: Answer, answer: Answer, context: Context) -> bool:
    """Prose gives a short answer: it has that answer's words, and not only because the question does."""
    if prose.kind != "prose" or not answer.is_short or answer.is_verdict:
        return False
    text = prose.text[:LONGEST_COMPARED]
    words = context.words(text + answer.text)
    if answer.kind != "phrase":  # Working passes through many values on its way.
        parts = sentences(text)
        if answer.kind == "options":
            return bool(context.options) and answer.key == mentioned_option(parts[-1], context)
        text = "\n".join(dict.fromkeys(parts[:1] + parts[-1:]))
    asked = context.stem[-LONGEST_COMPARED:]
    is_echo = gives(asked, answer.text, words) and not words.pattern("<or>").search(asked)
    return not is_echo and gives(text, answer.text, words)


def similarity(a: Answer, b: Answer) -> float:
    """1 for equal answers, 0 for those with nothing in common or where one is none."""
    if a.key is None or b.key is None:
        return 0.0
    return 1.0 if is_same(a, b) else min(_UNEQUAL, _likeness(a, b))


def _likeness(a: Answer, b: Answer) -> float:
    if a.kind != b.kind:
        return 0.0 if "options" in (a.kind, b.kind) else dice(_grams(a.text), _grams(b.text))
    match a.kind:
        case "quantity" if a.number is not None and b.number is not None:
            scale = max(abs(a.number), abs(b.number)) or 1
            return 0.5 * max(0.0, 1 - abs(a.number - b.number) / scale) ** 4
        case "options":
            return dice(Counter(a.value), Counter(b.value))
        case "json":
            return json_similarity(a.value, b.value)
        case "calls":
            return calls_similarity(a.value, b.value)
        case "program":
            return program_similarity(a.text, b.text)
        case "formula" | "phrase":
            return dice(_spelling(a.key or ""), _spelling(b.key or ""))
    return dice(_grams(a.text), _grams(b.text))


@lru_cache(maxsize=256)
def _grams(text: str) -> Counter[Hashable]:
    """Its words and pairs of words."""
    words = terms(text[:LONGEST_COMPARED], vocabulary()) or (text,)
    return Counter((*words, *pairwise(words)))


def _spelling(key: str) -> Counter[Hashable]:
    padded = f"^{key[:LONGEST_COMPARED]}$"
    return Counter(padded[start : start + 3] for start in range(len(padded) - 2))
