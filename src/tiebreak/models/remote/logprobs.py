"""A verdict through a server: keeping the prompt's text plain, and reading A and B from a list of tokens."""

import math
import re
from typing import Any

from tiebreak.models.protocol import LABEL_SPELLINGS, LogOdds
from tiebreak.models.remote.errors import RequestFailed

_CONTROL = re.compile(
    r"<(?=[|｜]|/?s>|(?:bos|eos|(?:start|end)_of_\w+)>|/?think>|\w+\|>)|\[(?=/?(?:INST|SYSTEM_PROMPT|TOOL_\w+)\])"
)


class NoLabels(RequestFailed):
    """The model answered, but gave no probability for either letter."""


def defused(text: str) -> str:
    """A server would read a control token's spelling as the token itself. A zero-width space keeps it text."""
    return _CONTROL.sub("\\g<0>\u200b", text)


def is_real(logprob: Any) -> bool:
    return isinstance(logprob, int | float) and -9000 < logprob <= 1e-3


def read_labels(alternatives: list[dict[str, Any]]) -> LogOdds:
    """A label that is not listed lies below the last entry. That bound is used, and recorded as one."""
    listed = {entry["token"]: entry["logprob"] for entry in reversed(alternatives) if is_real(entry.get("logprob"))}

    def mass(spelling: tuple[str, str]) -> float:
        return sum(math.exp(listed[label]) for label in spelling if label in listed)

    a, b = spelling = max((*LABEL_SPELLINGS, ("ĠA", "ĠB"), ("▁A", "▁B")), key=mass)
    floor = min(listed.values(), default=0)
    if a not in listed and b not in listed:
        raise NoLabels("neither A nor B is among the likeliest next tokens; the model may be thinking first")
    if not (a in listed and b in listed) and listed.get(a, listed.get(b)) == floor:
        raise RequestFailed("only one label is listed, with nothing below it to bound the other")
    return LogOdds(listed.get(a, floor) - listed.get(b, floor), mass(spelling), a not in listed or b not in listed)
