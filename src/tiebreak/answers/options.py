"""Which options an answer names, by their labels or by their texts."""

import re
from collections.abc import Iterator

from tiebreak.answers.context import Context
from tiebreak.answers.markup import plain
from tiebreak.answers.phrases import gives, terms

_LABEL = (
    r"(?P<word><option>:? ?)?(?P<open>[(\[{])? ?(?P<label>\d\d?|[ivx]{2,4}|[a-zа-зأبجدهアイウエオ])"
    r"(?![A-Za-z\dА-я]|'[a-z]|[.,]\d)(?P<close> ?[)\]}]\.?|[.:](?![a-z]\.))?"
)
_JOINT = r"[ ,;/+.]*(?:(?P<hedge><or>)|<and>)? ?"
_LOOKALIKES = str.maketrans("АВСЕ", "ABCE")
_BRACKETED = re.compile(r"(?<![A-Za-z\d])[(\[]([A-Za-z])[)\]]")


def named_options(text: str, context: Context) -> tuple[str, ...]:
    """The letters of a plain answer that begins with labels, as "A, C" or "(b) blue" does. None for "B or C"."""
    if text.isascii() and text.isalpha() and (len(text) == 1 or (text.isupper() and context.options)):
        letters = [_letter(label, context) for label in text]
        is_run = len(set(text)) in (1, len(text)) and all(letters)
        return tuple(sorted(set(filter(None, letters)))) if is_run else ()
    words = context.words(text)
    found, place, is_hedge, is_sure = list[str](), 0, False, False
    while (label := words.pattern(_LABEL).match(text, place)) and (letter := _letter(label["label"], context)):
        if found and label["label"].islower() and not text[:place].islower() and label["label"] not in context.labels:
            break
        end = _after_own_text(text, label.end(), letter, context)
        joint = words.pattern(_JOINT).match(text, end)
        assert joint
        is_label = end > label.end() or end == len(text) or _is_marked(label, context, bool(found))
        if not is_label and not (joint.end() > end and words.pattern(_LABEL).match(text, joint.end())):
            break
        if is_hedge:
            return ()
        found.append(letter)
        place, is_hedge, is_sure = joint.end(), bool(joint["hedge"]), is_label
        if place == end:
            break
    if len(found) == 1:
        return (found[0],) if is_sure and not _names_another(text, found[0], context) else ()
    return tuple(sorted(set(found))) if is_sure or context.options else ()


def _letter(label: str, context: Context) -> str | None:
    if not context.options:
        return label.upper() if label.isascii() and label.isalpha() and len(label) == 1 else None
    own = context.labels.get(label) or context.labels.get(label.swapcase())
    label = label.translate(_LOOKALIKES)
    return own or (label.upper() if label.upper() in context.options else None)


def _after_own_text(text: str, place: int, letter: str, context: Context) -> int:
    own = plain(context.options.get(letter, ""))
    if own and (start := text.lower().find(own.lower(), place, place + len(own) + 4)) >= 0:
        end = start + len(own)
        if not text[place:start].strip(" ,.:-—(\"'") and not re.match(r"[A-Za-z\d]", text[end : end + 1]):
            return end + (text[end : end + 1] in (")", '"', "'"))
    return place


def _is_marked(label: re.Match[str], context: Context, follows_another: bool) -> bool:
    """A letter with words after it is a label if it looks like one. "A dog" and "I think" do not."""
    name, rest = label["label"], label.string[label.end() :]
    if not context.options:
        return name.isupper() and bool(label["word"] or ")" in (label["close"] or "")) and rest[:1] in " ,"
    if follows_another:
        return not rest.startswith(" ") or bool(label["close"] and re.match(r" (?!is\b|are\b|would\b)", rest))
    if label["word"] or label["close"]:  # "(a)" before other words numbers a part of the working.
        return name in context.labels or name.isupper() or len(rest) < 20
    is_letter = name.isupper() and not re.match(r" ?[=+*/^_<>]|-\w|[(\[]\w[)\],]", rest)
    return is_letter and bool(name not in "AI" or re.match(r",| [-—(\"']| is\b|[^\x00-\x7f]", rest))


def _names_another(text: str, letter: str, context: Context) -> bool:
    """As in "(A) red or (C) green", where the words are not quite the option's own."""
    if plain(context.options.get(letter, "\0")).lower() in text.lower():
        return False
    others = context.words(text).pattern(r"(?:<or>|<and>) \(([a-z])\)(?! (?:is|are)\b)").findall(text)
    return any(_letter(other, context) not in (None, letter) for other in others)


def _labels(sentence: str, context: Context) -> set[str]:
    worded = context.words(sentence).pattern(r"<option> ?\**\(?((?-i:[A-Z]))(?![A-Za-z])").findall(sentence)
    worded += context.words(sentence).pattern(r"(?:<links>|<leaves>) \**((?-i:[A-Z]))\**[.!]?$").findall(sentence)
    bracketed = (label for label in _BRACKETED.findall(sentence) if label.isupper() or label in context.labels)
    return {letter for label in (*worded, *bracketed) if (letter := _letter(label, context))}


def labelled_option(sentence: str, context: Context) -> str | None:
    """The one option whose label a sentence has, unless it rules that option out."""
    if len(letters := _labels(sentence, context)) != 1:
        return None
    letter = letters.pop()
    denial = context.words(sentence).pattern("<negations>|<is_wrong>|<rules_out>").search(sentence)
    return None if denial and denial[0] not in context.options[letter] else letter


def mentioned_option(sentence: str, context: Context) -> str | None:
    """The one option that a sentence speaks of, by its label or by its text."""
    if _labels(sentence, context):
        return labelled_option(sentence, context)
    words = context.words(sentence)
    given = list(_given(sentence, context))
    # An option such as "red" is also found within "dark red".
    longest = max(given, key=lambda letter: len(context.options[letter]), default=None)
    is_one = longest and all(gives(context.options[longest], context.options[other], words) for other in given)
    return longest if is_one else None


def _given(sentence: str, context: Context) -> Iterator[str]:
    words = context.words(sentence)
    for letter, option in context.options.items():
        if len(option) <= len(sentence) + 5 and gives(sentence, option, words):
            is_asked = len(terms(option, words)) == 1 and option[:1].isdigit() and gives(context.stem, option, words)
            if not is_asked:
                yield letter
