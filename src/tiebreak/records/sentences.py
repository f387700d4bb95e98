"""A prompt as sentences, in a form that ignores case, spacing and punctuation but keeps numbers and operators.

Selectors and ledgers store hashes of this form, so a change to it needs a new version of `duplicates.FORMAT`.
"""

import re
import sys
import unicodedata
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from tiebreak.records.digest import digest
from tiebreak.records.record import Prompt, calls_text, content_text, prompt_messages

_BOUNDARY = re.compile(
    r"\n|(?<=[.?!:]) |(?<=[.?!:][\"')*]) |(?<=:\*\*) |(?<=。)|(?<=[?!:])(?=[\u3040-\u9fff])"
    # An instruction is often added to a question that has no final stop.
    r"| (?=(?:Think|Let['’]?s|Please|Answer|Explain|Show|Be|Respond|Reply|Give|Put|Provide|Take) [a-z])"
)
_MARKUP = re.compile(
    r"(?=[#()*])(?:^#{1,6} (?=\w)|^\((?=[a-z][).])|(?<=^[a-z])\)|(?<=^\([a-z])\)|(?<![\w)])\*\*|\*\*(?![\w(]))"
)
_PUNCTUATION = re.compile(
    r"(?=\W)(?! [^.?!])(?:"  # Most places are ruled out at once.
    r"(?<=[\w)\]}$%\"'”’])(?:!\?(?<!\d!\?)|(?!(?<=\d)!\?)[.,;:?!]{1,6})(?=[\s\"'”’]|$)"  # Not in 3.5, != or 5!?
    r"|(?<=\w) ?[.?]{1,6}$|(?<=\w) !$|^[?!]$|[,;:](?!\d)|(?<!\d)[,;:]"
    r"|[\"“”„«»‘’`¿¡。、「」]|'(?!'?\()|(?<=[^\W\d]{2})[-–—](?=[^\W\d]{2}))"
)
_SPACE = re.compile(r"(?<!\d) | (?!\d)")
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\d\u3040-\u9fff]+|\d+|\S")
_CONTENT = re.compile(r"[\d=+*^]|\?$|^\(?[a-z][.)](?: |$)")

_CUES = frozenset(
    "think thinking step steps answer answers question problem q solve solution explain explanation reason "
    "reasoning respond response reply concise concisely brief briefly careful carefully thanks thank please work "
    "user task instruction input output help".split()
)
_FILLERS = frozenset(
    "a about accurate accurately after and are as at be before below best boxed breath by can check clear clearly "
    "correct correctly could deep detail detailed do double end final finish first following for give giving here i "
    "in inside is it its just keep let lets line me must need next no not nothing now of on only out possible "
    "provide put read right s sentence sentences short should show state sure take that the then this through to "
    "very we with within without write you your \\ { } ( ) < > / [ ]".split()
)
_PERSONAS = frozenset("assistant expert tutor ai chatbot".split())


@dataclass(frozen=True, eq=False, slots=True)
class Sentence:
    raw: str
    text: str
    """Equal for sentences that differ only in case, spacing and punctuation."""
    words: tuple[str, ...]
    is_instruction: bool
    """It says only how to answer, as "Think step by step." and "Question:" do."""
    is_content: bool
    """It asks something, holds a figure or starts an option, so adding it to a question makes another question."""


@lru_cache(maxsize=4096)
def _sentence(raw: str) -> Sentence:
    folded = " ".join(raw.casefold().split())
    bare = _PUNCTUATION.sub("", _MARKUP.sub("", folded).replace("step-by-step", "step by step"))
    words = tuple(map(sys.intern, _WORD.findall(bare)))
    is_content = bool(_CONTENT.search(folded.replace("**", ""))) or not any(map(str.isalpha, bare))
    others = set(words) - _FILLERS
    is_persona = words[:2] == ("you", "are") and not is_content and bool(others & _PERSONAS)
    is_instruction = is_persona or folded == "a:" or (bool(others) and others <= _CUES)
    return Sentence(raw, _SPACE.sub("", bare), words, is_instruction, is_content and not is_instruction)


def _message_text(message: dict[str, Any]) -> str:
    content = message.get("content")
    parts = content if isinstance(content, list) else []
    # One caption over two images is two questions.
    media = [f"media={digest(part)[:16]}" for part in parts if isinstance(part, dict) and "text" not in part]
    return "\n".join([*media, content_text(content), calls_text(message.get("tool_calls"))])


def split_prompt(prompt: Prompt) -> tuple[list[Sentence], list[Sentence]]:
    """The sentences of the system messages, and those of the conversation."""
    system: list[Sentence] = []
    conversation: list[Sentence] = []
    for message in prompt_messages(prompt):
        pieces = _BOUNDARY.split(unicodedata.normalize("NFKC", _message_text(message)))
        sentences = (_sentence(piece) for piece in pieces if piece)
        (system if message["role"] in ("system", "developer") else conversation).extend(s for s in sentences if s.text)
    return system, conversation
