"""One key for all the ways to write an answer. Nothing is computed: `1+1` and `2` have different keys."""

import re
import unicodedata
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from tiebreak.answers.literals import NOT_A_LITERAL, literal_key, parse_literal
from tiebreak.answers.numbers import parse_number

_OPTION_LINE = re.compile(r"^[ \t]*(?:\(([A-Z])\)|([A-Z])[.):])[ \t]+(\S.*)$", re.M)
_CODE = re.compile(r"```|^[ \t]*(?:def|class|function) \w+|\bprint\(", re.M)
_LETTER = re.compile(
    r"(?i:(?:option|choice|letter)\s+)?(?:[(\[]([A-Za-z])[)\]](?:[\s.:,].*)?|([A-Z])(?:[.):]\s.*|[.)])?)", re.S
)
_LEADING_LETTER = re.compile(r"(?i:(?:option|choice)\s+)?([A-Z])(?:,\s|\s+[-–(\"'])")
_SECOND_LETTER = re.compile(r"\W?[A-Za-z]\W?(?:,| and| or|, and|, or) \(?[A-Z]\b(?![a-z '])")
_VERDICT = re.compile(r"(yes|no|true|false)(?:[,.:;!]\s.*)?", re.I | re.S)
_WRAPPED = re.compile(r"(\*\*|__|`+|\$\$|\$)(.+)\1|\\\((.+)\\\)|\\\[(.+)\\\]|\\boxed\{(.+)\}", re.S)
_LATEX_TEXT = re.compile(r"\\(?:text(?:bf|it|rm)?|math(?:rm|bf)|mbox|operatorname)\s*\{([^{}]*)\}")
_LATEX_NOISE = re.compile(r"\\(?:left|right|displaystyle)\b|\\[!,;]|\\[()]|\*\*|(?<=\d)\{(?=,\})|(?<=\d\{,)\}")
_ASSIGNMENT = re.compile(r"[A-Za-z]\w{0,2}\s*=\s*(?=[^=]+$)")
_WORKED_SUM = re.compile(r"(?:[a-z] ?=)?[\d\s$.,%()*/×÷+=-]+=[^=]+$")
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\\[dt]frac", r"\\frac"),
        (r"\\frac\s*(\d)\s*(\d)", r"\\frac{\1}{\2}"),
        (r"\\sqrt\s*(\d)", r"\\sqrt{\1}"),
        (r"\^\s*\{?\\circ\}?", "°"),
        (r"\\([$% ])", r"\1"),
    ]
]
_SYMBOLS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\\?sqrt[{(]([^{}()]*)[})]", r"√(\1)"),
        (r"√(\d+)", r"√(\1)"),
        (r"\\frac\{([^{}+-]*)\}\{([\w√()]*)\}", r"\1/\2"),
        (r"\\frac\{([^{}]*)\}\{([\w√()]*)\}", r"(\1)/\2"),
        (r"\^\{(\w+)\}", r"^\1"),
        (r"\\?(?<![a-z])pi\b", "π"),
        (r"\\infty", "∞"),
        (r"\\cdot|\\times|×", "*"),
        (r"\*(?=[√π(a-z])|\$", ""),
    ]
]


@dataclass(frozen=True)
class Context:
    """What a question says about how to read its answers."""

    options: dict[str, str] = field(default_factory=dict)
    """A multiple-choice question's texts, by letter."""
    verbatim: bool = False
    """The question shows code, so case and spacing in an answer matter."""

    @classmethod
    def of(cls, prompt: str) -> "Context":
        options: dict[str, str] = {}
        for bracketed, plain, text in _OPTION_LINE.findall(prompt):
            letter = bracketed or plain
            if letter == "A":  # Worked examples come first; the last list is the question's own.
                options = {}
            if ord(letter) == ord("A") + len(options):
                options[letter] = text.strip()
        return cls(options if len(options) > 1 else {}, bool(_CODE.search(prompt)))

    @cached_property
    def letters(self) -> dict[str, str]:
        """The letter of each option that no other option equals, by key."""
        keys = [_value_key(text, self.verbatim) for text in self.options.values()]
        return {key: letter for key, letter in zip(keys, self.options, strict=True) if keys.count(key) == 1}


def answer_key(answer: str, context: Context | None = None) -> str:
    context = context or Context()
    if (letter := option_letter(answer, context)) is not None:
        return letter
    key = _value_key(answer, context.verbatim)
    return context.letters.get(key, key) if context.options else key


def option_letter(answer: str, context: Context) -> str | None:
    if context.verbatim and not context.options:
        return None
    text = plain(answer)
    if _SECOND_LETTER.match(text):
        return None
    if len(text) == 1 and text.isalpha() and text.isascii():
        return text.upper()
    match = _LETTER.fullmatch(text) or (_LEADING_LETTER.match(text) if context.options else None)
    letter = match[match.lastindex or 0].upper() if match else None
    return letter if not context.options or letter in context.options else None


def unwrap(answer: str) -> str:
    """Without the Markdown or LaTeX delimiters around it."""
    text = answer.strip()
    for _ in range(6):
        match = _WRAPPED.fullmatch(text.removesuffix("."))
        if not match or (match[1] and match[1] in match[2]):
            break
        text = match[match.lastindex or 0].strip()
    return text


@lru_cache(maxsize=4096)
def plain(answer: str) -> str:
    """Without markup, quotes, a closing full stop, or a leading `x =`."""
    text = unwrap(answer)
    if not text.isascii():
        text = unicodedata.normalize("NFKC", re.sub("[⁰¹²³⁴-⁹⁻]+", r"^\g<0>", re.sub(r"(?<=\d)(?=[¼-¾])", " ", text)))
        text = text.translate({0x2212: "-", 0x2044: "/", 0x201C: '"', 0x201D: '"', 0x2019: "'"})
    if "\\" in text or "*" in text or "{" in text:
        text = _LATEX_NOISE.sub("", _LATEX_TEXT.sub(r" \1", text.replace("\\\\", "\\")))
        for pattern, replacement in _REWRITES:
            text = pattern.sub(replacement, text)
    text = " ".join(text.split()).rstrip(".!")
    if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
        text = text[1:-1].strip().rstrip(".")
    if money_or_maths := re.fullmatch(r"\$([^$]+)\$( [a-z ]+)", text):
        text = money_or_maths[1] + money_or_maths[2]
    return text[assignment.end() :] if (assignment := _ASSIGNMENT.match(text)) else text


@lru_cache(maxsize=4096)
def _value_key(answer: str, verbatim: bool) -> str:
    bare = unwrap(answer)
    literal = parse_literal(bare) if bare[:1] in ("[", "{", "(", "'", '"') else NOT_A_LITERAL
    if isinstance(literal, list | tuple | dict | set):
        return literal_key(literal)
    if verbatim:
        text = literal if isinstance(literal, str) else answer if bare == answer.strip() else bare
        return text.rstrip("0").rstrip(".") if re.fullmatch(r"-?\d+\.\d+", bare) else text
    text = plain(answer)
    # A worked sum stands for the result that it states.
    stated = text.rpartition("=")[2].strip() if _WORKED_SUM.match(text) else text
    if (number := parse_number(stated)) is not None:
        return str(number)
    if verdict := _VERDICT.fullmatch(text):
        return "yes" if verdict[1].lower() in ("yes", "true") else "no"
    for pattern, replacement in _SYMBOLS:
        text = pattern.sub(replacement, text)
    return re.sub(r"^(?:the|an?) (?=[^\W\d]{2})| (?=\W)|(?<=\W) | (?=π)", "", text.casefold())
