"""One spelling for a formula. Nothing is computed: `1+1` and `2` differ, and so do `R` and `r`."""

import re

from tiebreak.answers.languages import UNSPACED

_NAME = re.compile(
    r"\\(?:begin|end)\{\w+\*?\}|\\[A-Za-z]+"
    r"|(?<![A-Za-z])(?:sqrt|(?:arc)?(?:sin|cos|tan)h?|cot|sec|csc|log|ln|exp|pi|mod|inf(?:inity)?|and|or)(?![a-z])"
)
_WORDS = re.compile(rf"[^\W\d_]{{4}}|(?<![\d^}}])[^\W\d_]{{3}}(?![\^_(])|[^\W\d_]{{2}} [^\W\d_]{{2}}|[{UNSPACED}]")
_SIGNS = re.compile(r"[\d\\^=<>+*/√π∞±≤≥]|\b[a-zA-Z] ?- ?[a-zA-Z]\b|^-|^infinity$")
_ATOM = r"(?:[\d.]+|[^\W\d]|√\([^()]*\))(?:\^\w)?"
_FRACTION = re.compile(r"\\frac\{([^{}]*)\}\{([^{}]*)\}")
_SYMBOLS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\\?(?<![a-z])pi(?![a-z])", "π"),
        (r"\\infty|\binf(?:inity)?\b", "∞"),
        (r"\\(?:cdot|times)|[×·]", "*"),
        (r"\*\*", "^"),
        (r"\\leq?(?![a-z])|<=", "≤"),
        (r"\\geq?(?![a-z])|>=", "≥"),
        (r"\\lt(?![a-z])", "<"),
        (r"\\gt(?![a-z])", ">"),
        (r"\\pm", "±"),
        (r"\\cup", "∪"),
        (r",? and ", ","),
        (r"\\(?=[{}]|(?:sin|cos|tan|log|ln|exp)\b)|\$", ""),
        (r"(?<=[\d.])\s+(?=[\d.])", "\0"),
        (r"\s+", ""),
        ("\0", " "),
        (r"(?<=[\^_])\{(\w)\}(?!\d)|(?<=[\^_])[{(](-?\d+)[})](?!\d)", r"\1\2"),
        (r"(?<=[\^_])\{([^{}]*)\}", r"(\1)"),
        (r"√(\d+|[a-z])", r"√(\1)"),
        (r"\\?sqrt\(([^()]*)\)", r"√(\1)"),
    ]
]


def is_formula(text: str) -> bool:
    return bool(_SIGNS.search(text)) and not _WORDS.search(_NAME.sub("+", text))


def formula_key(text: str) -> str:
    for pattern, replacement in _SYMBOLS:
        text = pattern.sub(replacement, text)
    for _ in range(4):  # From the inside out.
        if "\\" not in text:
            break
        text = _FRACTION.sub(_slashed, re.sub(r"\\sqrt\{([^{}]*)\}", r"√(\1)", text))
    return (
        re.sub(r"(?<!\*)\*(?=[√π(a-zA-Z])", "", text)
        if "/" not in text
        else re.sub(r"(?<![/\d])(\d+)\*(?=[√π(a-zA-Z])", r"\1", text)
    )


def _slashed(fraction: re.Match[str]) -> str:
    top, bottom = fraction.groups()
    top = top if re.fullmatch(r"-?[^+-]*", re.sub(r"\([^()]*\)", "", top)) else f"({top})"
    bottom = bottom if re.fullmatch(_ATOM, bottom) else f"({bottom})"
    before, after = fraction.string[: fraction.start()][-1:], fraction.string[fraction.end() :][:1]
    is_alone = (
        before in "([{,=<>≤≥+-±&\\"
        and after in ")]},=<>≤≥+-±&\\"
        and not fraction.string.startswith(("\\frac", "\\sqrt"), fraction.end())
    )
    return f"{top}/{bottom}" if is_alone else f"({top}/{bottom})"
