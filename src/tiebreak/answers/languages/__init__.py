"""The words that replies are read by. Each language is one file beside this one; `en.toml` explains the lists."""

import re
import tomllib
from collections import Counter
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import Any

UNSPACED = "\u0e00-\u0e7f\u2e80-\u9fff\uac00-\ud7af"
"""Scripts in which a word need not end at a space."""
LETTER = rf"(?:[^\W\d_{UNSPACED}]|[\u0900-\u0963])"
_SPACED = re.compile(LETTER)
# Devanagari's vowel signs are not letters. Wide ranges are left out, as they are slow to compile.
_STARTS, _ENDS = r"(?<![^\W\d_])(?<![\u093a-\u094f])", r"(?![^\W\d_]|[\u093a-\u094f])"
_WORD = re.compile(rf"[a-z]++(?!\w)|{LETTER}+|[{UNSPACED}]")


class Vocabulary:
    """The lists of some languages, joined. The first of them settles the decimal sign."""

    def __init__(self, languages: list[dict[str, Any]]) -> None:
        self._languages = languages
        self.decimal: str = languages[0]["decimal"]
        self.is_verbless: bool = languages[0].get("verbless", False)
        self.words = cache(self._words)
        self.table = cache(self._table)
        self.pattern = cache(self._pattern)

    def _words(self, name: str) -> frozenset[str]:
        return frozenset(word for language in self._languages for word in _entries(language.get(name, "")))

    def _table(self, name: str) -> dict[str, str]:
        """What each spelling means."""
        return {
            word: meaning
            for language in reversed(self._languages)
            for meaning, words in language.get(name, {}).items()
            for word in _entries(words)
        }

    def _pattern(self, template: str) -> re.Pattern[str]:
        """A regular expression, blind to case, in which `<name>` stands for any entry of that list or table."""
        return re.compile(re.sub(r"(?<!\?P)<([a-z_]+)>", lambda name: self._any(name[1]), template), re.I | re.S)

    def _any(self, name: str) -> str:
        is_table = any(isinstance(language.get(name), dict) for language in self._languages)
        return any_of(self.table(name) if is_table else self.words(name))

    def meaning(self, name: str, word: str) -> str:
        """Of a word that the table's pattern matched, which it does more loosely than `lower` would: İ is i."""
        table = self.table(name)
        return table.get(word.lower()) or next(table[one] for one in table if re.fullmatch(any_of([one]), word, re.I))


def _entries(words: str) -> list[str]:
    return [word.strip() for word in words.split("|") if word.strip()]


def any_of(phrases: Iterable[str]) -> str:
    """A pattern for the longest of these that stands as whole words."""
    groups: dict[tuple[bool, bool], list[str]] = {}
    for phrase in sorted(phrases, key=lambda phrase: (-len(phrase), phrase)):
        edges = bool(_SPACED.match(phrase)), bool(_SPACED.match(phrase[-1]))
        groups.setdefault(edges, []).append(re.escape(phrase).replace("'", "['’]"))
    patterns = [
        f"{_STARTS * left}(?:{'|'.join(group)}){_ENDS * right}"
        for (left, right), group in sorted(groups.items(), reverse=True)
    ]
    return f"(?:{'|'.join(patterns) or '(?!)'})"


@cache
def languages() -> dict[str, dict[str, Any]]:
    paths = sorted(files(__name__).iterdir(), key=lambda path: (path.name != "en.toml", path.name))
    return {path.name[:-5]: tomllib.loads(path.read_text("utf-8")) for path in paths if path.name.endswith(".toml")}


@cache
def vocabulary(code: str = "en", foreign: bool = False) -> Vocabulary:
    """One language and English. `foreign` adds those in other scripts, whose words cannot be mistaken for theirs."""
    others = [name for name, language in languages().items() if foreign and not language.get("latin")]
    return Vocabulary([languages()[name] for name in dict.fromkeys([code, "en", *others])])


@cache
def every_language() -> Vocabulary:
    return Vocabulary(list(languages().values()))


@cache
def spellings(name: str, only_ascii: bool = False) -> dict[str, str]:
    """The language of each entry of a list, over all languages."""
    return {
        word: code
        for code, language in reversed(languages().items())
        for word in _entries(language.get(name, ""))
        if word.isascii() or not only_ascii
    }


@cache
def _speakers() -> dict[str, list[str]]:
    speakers: dict[str, list[str]] = {}
    for code, language in languages().items():
        for word in _entries(language["common"]):
            speakers.setdefault(word, []).append(code)
    return speakers


def language_of(text: str, otherwise: str = "en") -> str:
    """The language whose common words a text uses most. One short word is too little: it may be a variable."""
    speakers, scores = _speakers(), Counter[str]()
    for word in speakers.keys() & _WORD.findall(text[:300].lower()):
        for code in speakers[word]:
            scores[code] += 2 if len(word) > 4 or not word.isascii() else len(word) > 1
    best = max(scores, key=lambda code: (scores[code], code == otherwise, code == "en", code), default=otherwise)
    return best if scores[best] > 1 else otherwise
