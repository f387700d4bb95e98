"""What a question says about how to read its answers."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from string import ascii_lowercase, ascii_uppercase
from typing import Any, NamedTuple

from tiebreak.answers.code import code_blocks, is_program
from tiebreak.answers.languages import Vocabulary, language_of, vocabulary
from tiebreak.answers.markup import standard

_ALPHABETS: list[list[str]] = [
    list(ascii_uppercase),
    list(ascii_lowercase),
    [str(number) for number in range(1, 27)],
    "i ii iii iv v vi vii viii ix x".split(),
    *map(list, ("АБВГДЕЖЗ", "абвгдежз", "ＡＢＣＤＥＦＧＨ", "①②③④⑤⑥⑦⑧", "أبجده", "アイウエオ")),
]
_FIRST = {alphabet[0]: alphabet for alphabet in _ALPHABETS}
_LABEL = re.compile(
    r"(?<![A-Za-z\dА-я'\\^_.()\[\]])(?P<open>[(\[（]?)(?P<label>[A-Za-zА-За-зＡ-Ｈأبجدهアイウエオ]|\d\d?|[ivx]{2,4}|[①-⑧])"
    r"(?:\*\*)?(?P<close>[)\]）．、：]|[.:](?=[\s*]|[^\x00-\x7f])|(?<=[A-Z])\.|(?<=[A-Z]) [-–](?= )|(?<=[①-⑧]))"
)
_LINE_LEAD = re.compile(r"[\s*_>•-]*(?:(?:option|choice) )?", re.I)
_LATEX_LABEL = re.compile(r"^(?:[\s}~]|\\[ ,])+|(?:\\q?quad|\\\\|\\text(?:bf)?\{|[\s$]){1,12}$")
_CODE = re.compile(r"^[ \t]*+(?:def|class|function) \w+ ?[(:{]|\bprint\(", re.M)
_ARITHMETIC = re.compile(r"\d ?[-+*/×÷x^] ?\d.{0,20}[=?]|\\frac|\\sqrt")


class Listed(NamedTuple):
    labels: list[str]
    texts: list[str]
    start: int
    end: int


@dataclass(frozen=True)
class Context:
    prompt: str = ""
    spoken: str | None = None
    """The language of the reply, where that is known not to be the prompt's."""
    numeric: bool = False
    """The answer is known to be a number, whatever the prompt says."""
    cache: dict[Any, Any] = field(default_factory=dict, compare=False, repr=False)

    @cached_property
    def language(self) -> str:
        return self.spoken or language_of(self.prompt)

    def words(self, text: str) -> Vocabulary:
        """The words by which to read this text."""
        return vocabulary(self.language, not text.isascii())

    def speaking(self, language: str) -> "Context":
        if language == "en" or language == self.language:
            return self
        if ("speaking", language) not in self.cache:
            self.cache["speaking", language] = replace(self, spoken=language, cache={})
        return self.cache["speaking", language]

    def asks(self, cue: str) -> bool:
        """The prompt has one of the words in the languages' list `asks_CUE`."""
        if ("asks", cue) not in self.cache:
            self.cache["asks", cue] = bool(self.words(self.prompt).pattern(f"<asks_{cue}>").search(self.prompt[-2000:]))
        return self.cache["asks", cue]

    @cached_property
    def wants_number(self) -> bool:
        return self.numeric or self.asks("number") or bool(_ARITHMETIC.search(self.prompt[-2000:]))

    @cached_property
    def wants_text(self) -> bool:
        """It asks for a piece of writing, in which a number or a "yes" is not the answer."""
        order = self.words(self.prompt).pattern(r"(?:^|[.:?\n] ?|please |you |请)<asks_text>")
        return not self.numeric and not self.options and bool(order.search(self.prompt[:400]))

    @cached_property
    def verbatim(self) -> bool:
        """The question shows code, so case and spacing in a string matter."""
        if any(sign in self.prompt for sign in ("def ", "class ", "function ", "print(")) and _CODE.search(self.prompt):
            return True
        return "```" in self.prompt and any(map(is_program, code_blocks(self.prompt)))

    @cached_property
    def options(self) -> dict[str, str]:
        """A multiple-choice question's texts, by "A", "B" and so on, however the prompt labels them."""
        return dict(zip(ascii_uppercase, self._listed.texts, strict=False)) if self._listed else {}

    @cached_property
    def labels(self) -> dict[str, str]:
        """The letter of each of the prompt's own labels."""
        return dict(zip(map(standard, self._listed.labels), ascii_uppercase, strict=False)) if self._listed else {}

    @cached_property
    def stem(self) -> str:
        """The prompt without its list of options."""
        listed = self._listed
        return (self.prompt[: listed.start] + self.prompt[listed.end :]).strip() if listed else self.prompt

    @cached_property
    def _listed(self) -> Listed | None:
        """Worked examples come first, and numbered statements before the options that cite them, so the last wins."""
        runs = [run for run in _runs(self.prompt) if len(run) > 1]
        runs.sort(key=lambda run: (run[0]["label"] == "A" and _starts_line(run[-1]), run[-1].start()), reverse=True)
        lists = ((run, _list(run)) for run in runs[:8])
        return next((listed for run, listed in lists if self._offers_choice(run, listed)), None)

    def _offers_choice(self, run: list[re.Match[str]], listed: Listed) -> bool:
        """Lists also number instructions, the parts of a problem, and the turns of a dialogue."""
        first, is_inline = run[0], not _starts_line(run[-1])
        if not _starts_line(first) and not is_inline and "\n" in listed.texts[0]:
            return False
        if not all(listed.texts) or self.prompt.count("```", 0, listed.start) % 2:
            return False
        if is_inline and ((len(run) == 2 and first["close"] in ".:") or max(map(len, listed.texts)) > 200):
            return False
        if first["label"] == "A" and (len(run) > 2 or first["close"] != ":"):
            return True
        if sum(text.endswith("?") for text in listed.texts) * 2 >= len(run):
            return False
        lead = self.prompt[max(0, listed.start - 300) : listed.start].rstrip("*( \n")
        request = self.words(lead).pattern("<asks_choice>").search(lead.rpartition("\n")[2])
        is_asked = request is not None or lead.endswith(("?", "？", "_"))
        if first["label"] in ("1", "i", "A"):
            return is_asked and len(self.prompt) - listed.end < 300
        return is_asked or len(run) > 3 or max(map(len, listed.texts)) < 12


def _runs(prompt: str) -> list[list[re.Match[str]]]:
    """Labels of one style that follow each other in order. Those that begin lines are kept apart from the rest."""
    runs: list[list[re.Match[str]]] = []
    growing: dict[tuple[str, str, bool], list[re.Match[str]]] = {}
    for match in _LABEL.finditer(prompt, max(0, len(prompt) - 50_000)):
        label, style, starts_line = match["label"], match["open"] + match["close"], _starts_line(match)
        if run := growing.pop((style, label, starts_line), None):
            if not starts_line and "\n" in prompt[run[-1].end() : match.start()]:
                continue
            if len(run) == 1:
                runs.append(run := [*run])
            elif _FIRST[run[0]["label"]].index(label) != len(run):
                continue
            run.append(match)
        elif label in _FIRST:
            run = [match]
        else:
            continue
        for following in _FIRST[run[0]["label"]][len(run) : len(run) + 1]:
            growing[style, following, True] = run
            if len(run) == 1 or not _starts_line(run[1]):  # An inline list may begin a line, and wrap.
                growing[style, following, False] = run
    return runs


def _starts_line(label: re.Match[str]) -> bool:
    lead = label.string[max(0, label.start() - 16) : label.start()]
    return ("\n" in lead or label.start() < 16) and bool(_LINE_LEAD.fullmatch(lead.rpartition("\n")[2]))


def _list(run: list[re.Match[str]]) -> Listed:
    prompt = run[0].string
    lead = prompt[run[-1].end() :].lstrip()
    line = lead.partition("\n")[0]
    if not _starts_line(run[-1]):  # Instructions may follow on the same line.
        line = re.split(r"(?<=[$.?]) (?=[A-Z][a-z]+ )", line, maxsplit=1)[0]
    end = len(prompt) - len(lead) + len(line)
    ends = [label.start() for label in run[1:]] + [end]
    texts = [prompt[label.end() : stop] for label, stop in zip(run, ends, strict=True)]
    if not _starts_line(run[-1]):
        texts = [re.sub(r",? or $", "", text) for text in texts[:-1]] + [texts[-1].rstrip("?.")]
    for place, label in enumerate(run[1:]):
        if _starts_line(label):
            texts[place] = texts[place].rpartition("\n")[0]
    if "\\text" in prompt[max(0, run[0].start() - 10) : run[0].start()]:  # As competitions set them.
        texts = [_LATEX_LABEL.sub("", text) for text in texts]
    texts = [text.strip().removeprefix("**").removesuffix("**").strip().rstrip(",;") for text in texts]
    return Listed([label["label"] for label in run], texts, run[0].start(), end)
