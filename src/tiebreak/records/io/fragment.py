"""What one row of one file says about a question, before files are joined."""

from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import Any, Literal

from tiebreak.records.record import content_text, prompt_messages, prompt_text


@dataclass
class Fragment:
    where: str
    question: dict[str, Any]
    """Fields of the record. The id or the prompt may be missing."""
    candidates: list[dict[str, Any]] = field(default_factory=list)
    repeats: Literal["samples", "apart"] | None = None
    """What the format says of another row for this question: one more sample, or a comparison of its own."""
    extras: dict[str, Any] = field(default_factory=dict)
    """Unknown columns, which may describe the question or the answer."""
    parts: dict[str, Any] = field(default_factory=dict)
    """The system message, context, input and options. Each joins the prompt if every model was given the same."""
    settings: dict[str, Any] = field(default_factory=dict)
    """How a log's model was run."""


def comparable(value: Any) -> str:
    is_chat = isinstance(value, list) and all(isinstance(turn, dict) and "role" in turn for turn in value)
    return " ".join((prompt_text(value) if is_chat else str(value)).split())


def whole_prompt(prompt: Any, parts: dict[str, Any]) -> Any:
    """A part that the prompt already holds is not given twice."""
    if not isinstance(prompt, str) or not parts:
        return prompt
    texts = {role: content_text(value) for role, value in parts.items() if role != "options"}
    texts = {role: text for role, text in texts.items() if role == "input" or text not in prompt}
    options = parts.get("options")
    options = options.get("text", options) if isinstance(options, dict) else options
    options = dict(zip(ascii_uppercase, options, strict=False)) if isinstance(options, list) else options
    prompt = "\n\n".join(text for text in (texts.get("context"), prompt, texts.get("input")) if text)
    if isinstance(options, dict) and options:
        lines = [
            f"{letter}. {str(text).removeprefix(f'{letter}. ').removeprefix(f'{letter}) ')}"
            for letter, text in options.items()
        ]
        is_listed = "\n" in prompt and all(f" {text}" in prompt for text in options.values())
        prompt = prompt if is_listed else "\n".join([prompt, *lines])
    return [{"role": "system", "content": texts["system"]}, *prompt_messages(prompt)] if texts.get("system") else prompt
