"""The `text` assessor: a reply is right if it gives the gold answer, alone or in a sentence."""

import re
from typing import Any

from tiebreak.answers import Answer, Context
from tiebreak.answers.dates import CANONICAL
from tiebreak.answers.markup import plain
from tiebreak.answers.phrases import first_sentence, gives, sentences, terms
from tiebreak.answers.statements import statements
from tiebreak.answers.values import is_same, read_value
from tiebreak.grading.gold import as_text, gold_answer
from tiebreak.grading.verdict import UNREAD, Verdict
from tiebreak.grading.wording import content, gives_loosely

LONGEST_READ = 20_000
NEEDS_A_JUDGE = Verdict(None, "words alone cannot tell; use --assessor judge:MODEL")


def assess_text(gold: Any, answer: Answer, body: str, context: Context) -> Verdict:
    if context.verbatim and not context.options and answer.is_short:  # This assessor is blind to case.
        context = Context(spoken=context.language)
        answer = read_value(answer.text, context).placed(answer.marker or "bare", answer.start, answer.stated)
    expected, body = gold_answer(gold, context), body[:LONGEST_READ]
    if is_same(expected, answer) or plain(as_text(gold)[:LONGEST_READ]).casefold() == plain(body).casefold():
        return Verdict(True)
    if answer.marker == "refusal" and context.words(body).pattern("<undecided>|<unknowns>").search(expected.text):
        return Verdict(True)  # The question has no answer, and the reply says so.
    if answer.key is None or answer.kind == expected.kind == "options":
        return Verdict(False)
    if expected.is_verdict:
        said = _yes_or_no(answer, context)
        return UNREAD if said is None else Verdict(said == expected.key)
    if answer.stated and answer.kind == expected.kind == "quantity":
        return Verdict(False)
    if all(CANONICAL.fullmatch(one.key or "") for one in (answer, expected)):
        gold_parts, parts = (set(str(one.key).split()) for one in (expected, answer))
        return NEEDS_A_JUDGE if parts < gold_parts else Verdict(gold_parts <= parts)
    text = answer.text[:LONGEST_READ] if answer.stated else body
    words = context.words(text + expected.text)
    wanted = re.sub(r"(?<=\w) \([^()]*\)", "", plain(expected.text[:LONGEST_READ]))
    if not terms(wanted, words) or (context.asks("order") and len(terms(wanted, words)) > 2 and answer.stated):
        return Verdict(bool(terms(wanted, words)) and terms(wanted, words) == terms(text, words))
    if gives(text, wanted, words):
        return _unless_hedged(text, wanted, answer, context)
    is_given = gives_loosely(text, wanted, context)
    return NEEDS_A_JUDGE if is_given is None else Verdict(is_given)


def _yes_or_no(answer: Answer, context: Context) -> str | None:
    """Saying the question's own words back answers it: "Is it safe?" "It is not safe"."""
    if answer.is_verdict or (answer.stated and answer.kind in ("quantity", "options")):
        return answer.key
    stated = next(statements(answer.text), None)
    text = stated.text if stated else answer.text if answer.marker else first_sentence(answer.text[:LONGEST_READ])
    words = context.words(text)
    if words.pattern("<undecided>").search(text):
        return "undecided"
    if verdict := words.pattern(r"\W*(?:(<affirms>)|<denies>)(?:[,.!]|$)").match(text):
        return "yes" if verdict[1] else "no"
    asked = next((one for one in reversed(sentences(context.stem[-2000:])) if one.endswith(("?", "？"))), "")
    negation = words.pattern("<negations>")
    said = set(content(negation.sub(" ", text), words)) - words.words("auxiliaries")
    if (
        not said
        or not said <= set(content(asked, words))
        or negation.search(asked)
        or words.pattern("<or>").search(asked)
    ):
        return None
    return "no" if len(negation.findall(text)) % 2 else "yes"


def _unless_hedged(text: str, wanted: str, answer: Answer, context: Context) -> Verdict:
    """Naming the gold answer beside a rival is not giving it."""
    words = context.words(text + wanted)
    either = words.pattern(" <or> ")
    if answer.is_short and either.search(text) and not either.search(wanted) and len(terms(text, words)) < 8:
        sides = [terms(side, words) for side in either.split(text)]
        if all(sides) and "(" not in text:
            return Verdict(False)
    giving = [sentence for sentence in sentences(text) if gives(sentence, wanted, words)]
    if giving and all(_is_doubted(sentence, wanted, context) for sentence in giving):
        return NEEDS_A_JUDGE
    if not (rivals := _rivals(wanted, context)):
        return Verdict(True)
    # The first sentence to take a side settles it.
    for sentence in sentences(text):
        is_gold, is_rival = gives(sentence, wanted, words), any(gives(sentence, rival, words) for rival in rivals)
        if is_gold or is_rival:
            return NEEDS_A_JUDGE if is_rival else Verdict(True)
    return Verdict(True)


def _is_doubted(sentence: str, wanted: str, context: Context) -> bool:
    """It asks about the gold answer, reports it as a belief or a possibility, or says what it did not do."""
    words = context.words(sentence + wanted)
    if words.pattern("<doubts>").search(sentence) and words.pattern(", (?:but|however)| <or> ").search(sentence):
        return True
    after = f" {' '.join(terms(sentence, words))} ".partition(f" {' '.join(terms(wanted, words))} ")[2]
    is_negated = words.pattern("(?:<auxiliaries>|<copulas>) <negations>").match(after)
    is_asked = sentence.endswith("?") and not wanted.endswith("?")
    return is_asked or bool(is_negated and not words.pattern("<negations>").search(context.stem[-2000:]))


def _rivals(wanted: str, context: Context) -> list[str]:
    """The other side of a question such as "Is it red or blue?"."""
    words = context.words(context.stem + wanted)
    asked, gold = terms(context.stem[-1000:], words), terms(wanted, words)
    rivals: list[str] = []
    for place, word in enumerate(asked):
        if word in words.words("or") and asked[place + 1 : place + 1 + len(gold)] == gold:
            rivals += asked[max(0, place - 1) : place]
        elif word in words.words("or") and asked[max(0, place - len(gold)) : place] == gold:
            rivals += asked[place + 1 : place + 2]
    return [rival for rival in rivals if rival not in gold]
