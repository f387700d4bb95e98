"""Whether a text gives a gold answer in words that are not quite the gold answer's own."""

import re

from tiebreak.answers import Context
from tiebreak.answers.languages import Vocabulary
from tiebreak.answers.phrases import gives, is_denied, sentences, terms

LONGEST_GOLD = 8
"""The most content words in a gold answer whose absence shows that a reply is wrong."""


def gives_loosely(text: str, gold: str, context: Context) -> bool | None:
    """None if it has only some of the gold answer's words, or if that is so long that it could be put in others."""
    words = context.words(text + gold)
    if is_denied(text, " ".join(terms(gold, words)), words):
        return False
    if words.pattern("<negations>").match(gold) and not words.pattern("<negations>|<no>").search(text):
        return False
    wanted, said = content(gold, words), content(text, words)
    asked = set(content(context.stem[-2000:], words))
    telling = [word for word in wanted if word not in asked] or wanted
    found = [word for word in telling if word in said]
    if _gives_respaced(text, gold, words):
        return True
    if found and (_gives_items(text, gold, words) or _gives_name(text, gold, context)):
        return True
    names = set(content(" ".join(word for word in gold.split() if word[0].isupper() or word[0].isdigit()), words))
    # A shorter answer may leave out what the question said, or the common noun beside a name.
    if set(said) < set(wanted) and (found == telling or (names and names <= set(said) and gold != gold.capitalize())):
        return True
    for sentence in sentences(text) if len(wanted) > 1 and found == telling else ():
        given = content(sentence, words)
        # In a longer sentence the same words may be put another way. Numbers and bare rearrangements may not.
        is_reworded = 1 < len(telling) < len(given) - 3 and set(telling) <= set(given) and not re.search(r"\d|,", gold)
        if (is_reworded or _are_close(wanted, given)) and not is_denied(sentence, terms(gold, words)[-1], words):
            return not words.pattern("<negations>").search(sentence) or None
    if len(wanted) > LONGEST_GOLD:
        return None
    lacks_number = any(word[-1].isdigit() for word in set(telling) - set(said))
    has_other_number = any(word[-1].isdigit() for word in set(said) - asked - set(wanted))
    # As "Atlantic Ocean" does from "Indian Ocean".
    differs_in_a_word = len(said) == len(wanted) and sum(a != b for a, b in zip(said, wanted, strict=True)) == 1
    is_partial = 2 * len(found) >= len(telling) > 1 or (found and (set(said) < set(wanted) or _is_year(found[-1])))
    return None if is_partial and not (lacks_number and has_other_number) and not differs_in_a_word else False


def _is_year(word: str) -> bool:
    return len(word) == 4 and word.isdigit()


def _gives_respaced(text: str, gold: str, words: Vocabulary) -> bool:
    """As "beekeeper" gives "bee keeper", and "J.K. Rowling" gives "J. K. Rowling"."""
    wanted, said = "".join(terms(gold, words)), terms(text, words)
    if len(wanted) < 6 or not wanted.isalpha() or wanted not in "".join(said):
        return False
    runs = (said[start : start + count] for start in range(len(said)) for count in range(1, 6))
    return any("".join(run) == wanted and not is_denied(text, " ".join(run), words) for run in runs)


def content(text: str, words: Vocabulary) -> list[str]:
    """The words that carry its meaning, without their endings, and with doubled letters made single."""
    every = terms(text, words)
    kept = [word for word in every if word not in words.words("particles")] or every
    return [re.sub(r"(?<=\w{4})(?:ing|ed|e)$|([a-z])(?=\1)", "", word) if len(word) > 4 else word for word in kept]


def _gives_items(text: str, gold: str, words: Vocabulary) -> bool:
    """All of a list in any order, or one side of "this or that"."""
    sides = words.pattern(r",? <or> ").split(gold)
    if len(sides) > 1 and all(side[:1].isupper() for side in sides):
        return any(gives(text, side, words) for side in sides)
    items = words.pattern(r",? <and> |, ").split(gold)
    if len(items) < 2 or not words.pattern(" <and> ").search(gold):
        return False
    listed = words.pattern(r",? <and> |, ").split(text)
    has_more = len(listed) > len(items) and all(len(item.split()) < 4 for item in listed[1:])
    return not has_more and all(gives(text, item, words) for item in items)


def _gives_name(text: str, gold: str, context: Context) -> bool:
    """A name without its title or its middle names. For a person, the surname alone is enough."""
    words = context.words(text + gold)
    if not all(word.strip("\"'")[:1].isupper() for word in gold.split()) or "," in gold:
        return False
    titles, full = words.words("titles"), terms(gold, words)
    name = [word for word in full if word not in titles]
    if not name or len(name) > 4:
        return False
    forms = [name] if len(name) < len(full) else []
    if len(name) > 1 and context.asks("person") and name[-1].isalpha() and name[-1].strip("ivx"):
        forms += [[first, name[-1]] for first in name[:-1]] + [name[-1:]]
    for run in re.findall(r"[^\W\d_a-z][\w'’-]*(?:(?:(?<=\b\w)\.)?[ \xa0][^\W\d_a-z][\w'’-]*)*", text):
        said = [word for word in terms(run, words) if word not in words.words("particles")]
        own = [word for word in said if word not in titles]
        has_other_title = len(own) < len(said) and len(name) < len(full) and not set(said) - set(own) <= set(full)
        is_asked = set(own) <= set(terms(context.stem[-2000:], words))
        if own in forms and not (has_other_title or is_asked) and gives(text, run, words):
            return True
    return False


def _are_close(gold: list[str], given: list[str]) -> bool:
    """In the gold answer's order with few words between, or turned round, as in "structure of DNA"."""
    has_number = any(word[-1].isdigit() for word in gold)
    turns = len(gold) if len(gold) <= 3 and not has_number else 1
    for start in (place for place, word in enumerate(given) if word in gold):
        window = given[start : start + len(gold) + (1 if has_number else 3)]
        remaining = iter(window)
        is_turned = any(window[: len(gold)] == gold[turn:] + gold[:turn] for turn in range(turns))
        if is_turned or all(word in remaining for word in gold):
            return True
    return False
