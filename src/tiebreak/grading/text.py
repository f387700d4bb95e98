"""The `text` assessor: a reply is right if it gives the gold answer, alone or in a sentence."""

import re
from typing import Any

from tiebreak.answers import Answer, Context
from tiebreak.answers.dates import CANONICAL
from tiebreak.answers.languages import Vocabulary
from tiebreak.answers.markup import plain
from tiebreak.answers.phrases import first_sentence, gives, is_denied, sentences, terms
from tiebreak.answers.values import is_same, read_value
from tiebreak.grading.gold import as_text, gold_answer
from tiebreak.grading.verdict import UNREAD, Verdict

LONGEST_READ = 20_000
LONGEST_GOLD = 8
"""The most content words in a gold answer whose absence shows that a reply is wrong."""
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
    if expected.key in ("yes", "no"):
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
    return _loosely(text, wanted, context)


def _yes_or_no(answer: Answer, context: Context) -> str | None:
    """Saying the question's own words back answers it: "Is it safe?" "It is not safe"."""
    if answer.key in ("yes", "no") or (answer.stated and answer.kind in ("quantity", "options")):
        return answer.key
    text = answer.text if answer.marker else first_sentence(answer.text[:LONGEST_READ])
    words = context.words(text)
    if words.pattern("<undecided>").search(text):
        return "undecided"
    if verdict := words.pattern(r"\W*(?:(<affirms>)|<denies>)(?:[,.!]|$)").match(text):
        return "yes" if verdict[1] else "no"
    asked = next((one for one in reversed(sentences(context.stem[-2000:])) if one.endswith(("?", "？"))), "")
    negation = words.pattern("<negations>")
    said = set(_content(negation.sub(" ", text), words)) - words.words("auxiliaries")
    if (
        not said
        or not said <= set(_content(asked, words))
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
    if any(gives(text, rival, words) for rival in _rivals(wanted, context)):
        return NEEDS_A_JUDGE
    return Verdict(True)


def _rivals(wanted: str, context: Context) -> list[str]:
    """The other side of a question such as "Is it red or blue?"."""
    words = context.words(context.stem + wanted)
    asked, gold = terms(context.stem[-1000:], words), terms(wanted, words)
    rivals = []
    for place, word in enumerate(asked):
        if word in words.words("or") and asked[place + 1 : place + 1 + len(gold)] == gold:
            rivals += asked[max(0, place - 1) : place]
        elif word in words.words("or") and asked[max(0, place - len(gold)) : place] == gold:
            rivals += asked[place + 1 : place + 2]
    return [rival for rival in rivals if rival not in gold]


def _loosely(text: str, wanted: str, context: Context) -> Verdict:
    """Right if one sentence has all the words that matter, close together. With only some of them, it is unsure."""
    words = context.words(text + wanted)
    gold, asked = _content(wanted, words), set(_content(context.stem[-2000:], words))
    is_name = wanted.istitle() and 3 <= len(gold) <= 4 and wanted.count(" ") == len(gold) - 1 and "," not in wanted
    telling = [word for word in gold if word not in asked] or gold
    said = set(_content(text, words))
    if " ".join(gold) in " ".join(_content(text, words)) and is_denied(text, " ".join(terms(wanted, words)), words):
        return Verdict(False)
    for sentence in sentences(text) if said.issuperset(telling) or is_name else ():
        given = _content(sentence, words)
        is_shortened = is_name and f" {gold[0]} {gold[-1]} " in f" {' '.join(given)} "
        is_whole = len(gold) > 1 and (_are_close(gold, given) or (set(telling) <= set(given) < set(gold)))
        if (is_shortened or is_whole) and not is_denied(sentence, terms(wanted, words)[-1], words):
            return Verdict(True)
    found = [word for word in telling if word in said]
    numbers = [word for word in telling if word[-1].isdigit()]
    has_other_number = any(number not in said for number in numbers) and any(
        w[-1].isdigit() for w in said - asked - set(gold)
    )
    is_partial = (
        2 * len(found) >= len(telling) > 1 and not has_other_number and not _differs_in_a_word(gold, text, words)
    )
    return NEEDS_A_JUDGE if is_partial or len(gold) > LONGEST_GOLD else Verdict(False)


def _content(text: str, words: Vocabulary) -> list[str]:
    """Names are often spelt with a letter doubled, or not."""
    every = terms(text, words)
    kept = [word for word in every if word not in words.words("particles")] or every
    return [re.sub(r"([a-z])\1", r"\1", word) if len(word) > 4 else word for word in kept]


def _are_close(gold: list[str], given: list[str]) -> bool:
    """In the gold answer's order with few words between, or turned round, as in "structure of DNA"."""
    width = len(gold) + 3
    has_number = any(word[-1].isdigit() for word in gold)
    turns = len(gold) if len(gold) <= 3 and not has_number else 1
    for start in (place for place, word in enumerate(given) if word in gold):
        window = given[start : start + (len(gold) + 1 if has_number else width)]
        if any(_is_subsequence(gold[turn:] + gold[:turn], window) for turn in range(turns)):
            return True
    return False


def _is_subsequence(wanted: list[str], given: list[str]) -> bool:
    remaining = iter(given)
    return all(word in remaining for word in wanted)


def _differs_in_a_word(gold: list[str], text: str, words: Vocabulary) -> bool:
    """A reply as short as the gold answer, with another word in place of one: "Atlantic Ocean" for "Indian Ocean"."""
    given = _content(text, words)
    return len(given) == len(gold) and sum(a != b for a, b in zip(given, gold, strict=True)) == 1
