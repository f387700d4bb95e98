"""Comparing words: the key of a phrase, the sentences of a text, and whether a text gives a phrase."""

import re
import unicodedata
from functools import cache, lru_cache
from itertools import pairwise

from tiebreak.answers.dates import with_standard_dates
from tiebreak.answers.languages import LETTER, UNSPACED, Vocabulary
from tiebreak.answers.markup import standard

_SENTENCE_END = re.compile(
    r"[.!?。！？।\n](?:(?<=[。！？।\n])\s*|(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St|Mt|Jr|Sr|vs)\.)"
    r"(?<!\b(?:Mrs|e\.g|i\.e|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\.)"
    r"[\"'”*)]{0,3}(?:\s*\n\s*|\s++(?![a-z])))"
)
_TOKEN = re.compile(
    rf"(?:[a-z]{{1,2}}\d{{1,3}}(?!\d))+[a-z]{{0,2}}(?![a-z])|(?:(?<![\w.)])-)?\d+(?:[.,:/]\d+)*|[{UNSPACED}]|{LETTER}+(?:\+\+|#)?|%"
)
_ACCENT = re.compile("[\u0300-\u036f]")
_NEAR = 3
"""How many words before a phrase a negation may stand and still deny it."""


def phrase_key(text: str, words: Vocabulary) -> str:
    """`text` is plain."""
    key = with_standard_dates(text, words).casefold()
    if article := words.pattern(r"<articles> (?=[^\W\d]{2})").match(key):
        key = key[article.end() :]
    return re.sub(r" (?=\W)|(?<=\W) ", "", key)


def prose_key(text: str) -> str:
    return " ".join(text.replace("**", "").casefold().split()).rstrip(".。")


def sentences(text: str) -> list[str]:
    found, start = [], 0
    for end in _SENTENCE_END.finditer(text):
        found.append(text[start : end.end()].strip())
        start = end.end()
    return [sentence for sentence in (*found, text[start:].strip()) if sentence]


def first_sentence(text: str) -> str:
    """A label's full stop, as in "B. Nitrogen" or "2. blue", does not end one."""
    end = _SENTENCE_END.search(text)
    if end and "\n" not in end[0] and re.fullmatch(r"\W{0,3}\w", text[: end.start()]) and not text[0].isdigit():
        end = _SENTENCE_END.search(text, end.end())
    return text[: end.end()].rstrip() if end else text


def length(text: str) -> float:
    """In words. Where words are not parted by spaces, two characters count as one."""
    return len(text.split()) + (0 if text.isascii() else len(re.findall("[\u0e00-\u0e7f\u2e80-\u9fff]", text)) / 2)


def is_sentence(text: str, words: Vocabulary, longest: int) -> bool:
    """A title may hold a verb too, but with a capital."""
    if length(text) > longest:
        return True
    verb = words.pattern(r"(?<=.)<copulas>").search(text)
    return verb is not None and not verb[0].istitle()


@lru_cache(maxsize=256)
def terms(text: str, words: Vocabulary) -> tuple[str, ...]:
    """Its words, without case, accents, articles or plural endings, and with numbers and dates in one spelling."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFD", standard(text))))
    text = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", text)
    text = re.sub(r"(?<=\w )A\b(?! [A-Z])", "ɑ", text)  # The A of "vitamin A" is no article.
    text = with_standard_dates(text, words).casefold().replace("n't", " not")
    text = re.sub(
        r"(?<=\d)(?:st|nd|rd|th)\b|(?<=\d),(?=\d{3}\b)|(?<=\b[a-z])\.(?=[a-z]\b)|'s\b|(?<=\w)'(?=\w)", "", text
    )
    spelt, articles = _spelt(words), words.words("articles")
    tokens = _TOKEN.findall(text.replace("&", " and "))
    kept = [token for token in tokens if token not in articles] or tokens
    return tuple(spelt.get(token) or _singular(token) for token in kept)


@cache
def _spelt(words: Vocabulary) -> dict[str, str]:
    units = {word: unit for word, unit in words.table("units").items() if " " not in unit and unit[0] != "^"}
    return units | words.table("numbers") | words.table("ordinals")


def _singular(word: str) -> str:
    if len(word) < 4 or word.endswith("ss"):
        return word
    return word[:-3] + "y" if word.endswith("ies") else word.removesuffix("s")


def gives(text: str, phrase: str, words: Vocabulary) -> bool:
    """The phrase stands in the text, word for word, and is not denied there."""
    wanted = " ".join(terms(phrase, words))
    if not wanted or f" {wanted} " not in f" {' '.join(terms(text, words))} ":
        return False
    return not is_denied(text, wanted, words)


def is_denied(text: str, wanted: str, words: Vocabulary) -> bool:
    """Wherever the text has these terms it denies them, or makes them part of another name, as "West Virginia" does."""
    negation, denied = words.pattern("<negations>"), False
    for clause in words.pattern(r"[,;:.!?]\s|[，。\n]| <turns> ").split(text):
        pieces = f" {' '.join(terms(clause, words))} ".split(f" {wanted} ")
        for before, after in pairwise(pieces):
            near = before.split()[-_NEAR:]
            is_negated = any(negation.search(joint.join(near)) for joint in (" ", "")) and "only" not in near
            is_other = near and near[-1] in words.words("modifiers")
            if not (
                is_negated or is_other or words.pattern("<is_wrong> (?:<articles> )?(?:$|<verdicts>)").match(after)
            ):
                return False
            denied = True
    return denied
