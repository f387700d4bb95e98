"""Whether a reply's program parses and looks finished. It is never run."""

import re
from math import log1p

from tiebreak.answers.code import defined_names, indentations, parse_python
from tiebreak.signals.text import ReplySignal, Values
from tiebreak.signals.tokens import TokenisedQuestion, share

_SIGNATURE = re.compile(r"(\w++) ?\(([^()\n]{0,300})\)[^\n(){}:]{0,80}[:{] *$", re.M)
_LOOKS_PYTHON = re.compile(r"^[ \t]*+(?:def|for|if|while|class) [^\n]*:[ \t]*$|^[ \t]*+return [^;\n]*$", re.M)
_PLACEHOLDER = re.compile(r"^[ \t]*+(?:pass|\.\.\.)[ \t]*$|TODO|NotImplemented|your code", re.M | re.I)
_NAME = re.compile(r"[A-Za-z_]\w*")
_BRANCH = frozenset("if elif else case catch except".split())
_LOOP = frozenset(["for", "while"])


class Syntax(ReplySignal):
    name = "syntax"
    meanings = {
        "parses": "whether its program parses",
        "unbalanced": "brackets that its program leaves open",
        "returns": "whether its program returns a value",
        "placeholder": "whether its program is left unfinished",
        "defines": "whether it defines the function that was asked for",
        "parameters_used": "how many of the function's parameters it uses",
        "size": "the size of its program",
        "branches": "the branches in its program",
        "loops": "the loops in its program",
        "repeated_lines": "lines that its program repeats",
    }

    def read(self, asked: TokenisedQuestion) -> list[Values]:
        programs = [reply.answer.text if reply.answer.kind == "program" else None for reply in asked.distinct]
        signatures = _SIGNATURE.findall(asked.question.text[-4000:]) if any(programs) else []
        return [
            _read(program, *(signatures[-1] if signatures else ("", ""))) if program else {} for program in programs
        ]


def _read(program: str, function: str, parameters: str) -> Values:
    names, lines = _NAME.findall(program), [line.strip() for line in program.splitlines() if len(line.strip()) > 8]
    unbalanced = sum(abs(program.count(one) - program.count(other)) for one, other in ("()", "[]"))
    # A completion may close the brace that its prompt opened.
    unbalanced += program.count("{") - program.count("}") not in (0, -1)
    is_python = _LOOKS_PYTHON.search(program) and program.count(";") < 2
    values = {
        "parses": any(map(parse_python, indentations(program))) if is_python else not unbalanced,
        "unbalanced": log1p(unbalanced),
        "returns": "return" in names or "yield" in names,
        "placeholder": bool(_PLACEHOLDER.search(program)),
        "size": log1p(len(names)),
        "branches": log1p(sum(name in _BRANCH for name in names)),
        "loops": log1p(sum(name in _LOOP for name in names)),
        "repeated_lines": 1 - len(set(lines)) / len(lines) if lines else 0,
    }
    if function:
        # The name is before a colon or an equals sign, or else last, after its type.
        declared = (_NAME.findall(re.split("[:=]", part)[0])[-1:] for part in parameters.split(","))
        values["parameters_used"] = share({name for found in declared for name in found}, set(names))
        if defined := defined_names(program):
            values["defines"] = function in defined
    return values
