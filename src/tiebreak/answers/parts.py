"""A reply's parts: its reasoning, its body, and whatever the model wrote after its turn had ended."""

import re
from typing import NamedTuple

_TAGS = "(?:seed:)?think|thinking|thought|reasoning"
_THINKING_START = re.compile(
    rf"\s*(?:<(?:{_TAGS})>|\[THINK\]|◁think▷|<\|begin_of_thought\|>|<\|channel>thought|<\|START_THINKING\|>"
    r"|(?:<\|start\|>assistant)?<\|channel\|>analysis(?:<\|message\|>)?|analysis(?=[A-Z][a-z]* ))"
)
_THINKING_END = re.compile(
    rf"</(?:{_TAGS})>|\[/THINK\]|◁/think▷|<\|end_of_thought\|>|<channel\|>|<\|END_THINKING\|>|assistantfinal"
    r"|<\|channel\|>final(?: ?<\|constrain\|>\w+)?<\|message\|>"
    r"|<\|end\|>(?=<\|start\|>assistant(?: to=|<\|channel\|>comm))"
)
_BODY_START = re.compile(r"\s*(?:<\|begin_of_solution\|>|<\|START_RESPONSE\|>|<\|im_start\|>assistant\n|<s>(?= ))")
_TURN_END = re.compile(
    r"<\|(?:im_end|im_start|endoftext|end_of_text|eot_id|eom_id|end|return|call|user|end_of_solution|END_RESPONSE"
    r"|END_OF_TURN_TOKEN)\|>|<｜end▁of▁sentence｜>|<end_of_turn>|<turn\|>|<(?:seed:)?eos>|</s>"
)
# With special tokens dropped, the next turn's role is left stuck to the last word.
_GLUED_ROLE = re.compile(r"(?<=[^\sa-z_/-])assistant(?:\n\n|$)|(?<=[a-z])assistant\n\n")


class Parts(NamedTuple):
    reasoning: str
    body: str
    start: int
    """Where the body begins in the text."""


def split_reply(text: str) -> Parts:
    if not ("<" in text or "THINK]" in text or "◁" in text or "assistant" in text or text.startswith("analysis")):
        return Parts("", text, 0)
    opening = _THINKING_START.match(text)
    first = opening.end() if opening else 0
    # A template may have opened the block, so only its end need be there.
    ends = [end for end in _THINKING_END.finditer(text) if not _is_quoted(text, end)]
    if not opening and ends and text.count("```", 0, ends[-1].start()) % 2:
        ends = []
    if opening and not ends:
        return Parts(text[first:], "", len(text))
    start = ends[-1].end() if ends else 0
    if lead := _BODY_START.match(text, start):
        start = lead.end()
    reasoning = text[first : ends[-1].start()].removesuffix("<|end|><|start|>assistant") if ends else ""
    return Parts(reasoning, _one_turn(text[start:]), start)


def visible(text: str) -> str:
    return split_reply(text).body


def _one_turn(text: str) -> str:
    fences, place, has_strike = 0, 0, "<s>" in text
    for end in _TURN_END.finditer(text):
        fences, place = fences + text.count("```", place, end.start()), end.start()
        is_last = len(text) - end.end() < 3 and not text[end.end() :].strip()
        if not (has_strike and end[0] == "</s>") and (is_last or not (fences % 2 or _is_quoted(text, end))):
            text = text[: end.start()]
            break
    role = _GLUED_ROLE.search(text) if "assistant" in text else None
    return text[: role.start()] if role and not text.count("```", 0, role.start()) % 2 else text


def _is_quoted(text: str, token: re.Match[str]) -> bool:
    """A reply may speak of a token, or hold it in a string."""
    before, after = text[token.start() - 1 : token.start()], text[token.end() : token.end() + 3]
    return before in ("`", '"', "'") and after[:1] == before and after != "```"
