"""One question with its candidate answers, and the pick made from them."""

import contextlib
import json
import math
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictFloat,
    StrictInt,
    ValidationError,
    field_validator,
    model_validator,
)

from tiebreak.errors import InputError
from tiebreak.records.digest import digest

MOST_CANDIDATES = 1024
TRUE_WORDS = {"true", "t", "yes", "y", "1", "1.0", "1,0", "correct", "pass", "passed"}
FALSE_WORDS = {"false", "f", "no", "n", "0", "0.0", "0,0", "incorrect", "wrong", "fail", "failed"}
MISSING_WORDS = {"", "null", "none", "nan", "na", "n/a"}
_OPTIONAL = {"tool_calls", "detail", "needs_review", "why"}

Prompt = str | list[dict[str, Any]]
Reason = Literal["unanimous", "agreed", "chosen", "fallback", "too_long", "error"]
SETTLED: tuple[Reason, ...] = ("unanimous", "agreed")
"""The reasons of a pick that needed no scores."""
FAILED: tuple[Reason, ...] = ("too_long", "error")


def parse_label(value: Any) -> bool | None:
    if value is None or isinstance(value, bool):
        return value
    word = str(value).strip().lower()
    if word not in TRUE_WORDS and word not in FALSE_WORDS and word not in MISSING_WORDS:
        raise ValueError(f"{str(value)[:40]!r} is not clearly true or false; use true, false, or null for not graded")
    return None if word in MISSING_WORDS else word in TRUE_WORDS


def _name(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


Name = Annotated[str | Annotated[str, BeforeValidator(_name)], Field(union_mode="left_to_right")]


class _Stored(BaseModel):
    """Unknown fields are kept, and written back out."""

    model_config = ConfigDict(extra="allow")
    open_fields: ClassVar[tuple[str, ...]]
    """Version 1 lets these hold anything. A value of another type reads as None, and is kept as an unknown field."""

    @model_validator(mode="wrap")
    @classmethod
    def _keep_misfits(cls, data: Any, validate: Any) -> Self:
        try:
            return validate(data)
        except ValidationError as error:
            failed = {problem["loc"][0] for problem in error.errors() if problem["loc"]}
            if not (misfits := {name: data[name] for name in cls.open_fields if name in failed}):
                raise
        model = validate({name: value for name, value in data.items() if name not in misfits})
        model.model_extra.update(misfits)
        if isinstance(text := misfits.get("quality"), str) and re.fullmatch(r"-?\d{1,18}(\.\d+)?", text):
            model.__dict__["quality"] = float(text)  # It counts as a number, and is still written back as text.
        return model


class Candidate(_Stored):
    open_fields = ("quality", "reasoning")

    lineage: Name | None = None
    text: str
    correct: Annotated[bool | None, BeforeValidator(parse_label)] = None
    """None means not graded, which is not the same as wrong."""
    quality: StrictInt | Annotated[StrictFloat, Field(allow_inf_nan=False)] | None = None
    """A label that is a number, higher being better: a rating, a metric, or 1, 0 and 0.5 for a preference."""
    scores: dict[str, float | None] = Field(default_factory=dict)
    finish_reason: str | None = None
    tool_calls: list[dict[str, Any]] | None = None
    reasoning: str | None = None

    @property
    def has_label(self) -> bool:
        return self.correct is not None or self.quality is not None

    @field_validator("scores", mode="wrap")
    @classmethod
    def _missing_scores(cls, value: Any, validate: Any) -> dict[str, float | None]:
        scores = validate({} if value is None else value)
        return {name: score if score is not None and math.isfinite(score) else None for name, score in scores.items()}


class Record(_Stored):
    open_fields = ("tools", "response_format")

    tiebreak_format: Literal[1] = 1
    """The version of this format. A row that does not say is version 1."""
    id: str | int | None = None
    prompt: Prompt
    draft: str | None = None
    tools: list[dict[str, Any]] | None = None
    response_format: dict[str, Any] | None = None
    source: Name | None = None
    domain: Name | None = None
    assessor: str | None = None
    gold: Annotated[Any, BeforeValidator(lambda gold: None if gold != gold else gold)] = None
    """NaN, which pandas writes for a gap, is none."""
    preamble: str | None = None
    tests: str | list[str] | None = None
    candidates: list[Candidate] = Field(default_factory=list, max_length=MOST_CANDIDATES)
    generation_errors: list[dict[str, Any]] = Field(default_factory=list)
    """The lineage, reason and detail of each answer that could not be generated."""

    @field_validator("prompt", mode="before")
    @classmethod
    def _text_or_messages(cls, value: Any) -> Any:
        is_chat = isinstance(value, list) and value and all(isinstance(m, dict) and "role" in m for m in value)
        if not is_chat and not isinstance(value, str):
            raise ValueError("give a string, or a list of chat messages that each have a role")
        return value

    @classmethod
    def parse(cls, data: Any, where: str) -> "Record":
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise InputError(f"{where}: {explain(error)}") from None

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)

    def lineages(self) -> list[str]:
        """Each candidate's lineage. Those with no name count as samples of one."""
        return [candidate.lineage or "unnamed" for candidate in self.candidates]

    def failed_lineages(self) -> list[str]:
        """A lineage for each answer that could not be generated."""
        return [str(error["lineage"]) for error in self.generation_errors if error.get("lineage")]

    def numbered(self, number: int) -> "Record":
        """A row with no id goes by its number."""
        return self.model_copy(update={"id": number}) if self.id is None else self

    def question_key(self) -> str:
        """The same for copies of a prompt that differ only in case or spacing. With no prompt, the id stands in."""
        text = unicodedata.normalize("NFKC", prompt_text(self.prompt)).casefold()
        return digest("".join(text.split()) or [str(self.id)])[:16]

    def source_key(self) -> str:
        return digest(self.source)[:16] if self.source else ""

    def only(self, lineages: Collection[str] | None) -> "Record":
        if lineages is None:
            return self
        named = zip(self.lineages(), self.candidates, strict=True)
        return self.with_candidates([candidate for name, candidate in named if name in lineages])

    def extra(self, name: str) -> Any:
        return (self.model_extra or {}).get(name)

    def with_candidates(self, candidates: list[Candidate]) -> "Record":
        return self.model_copy(update={"candidates": candidates})


class Pick(BaseModel, Mapping[str, Any]):
    """Also a mapping, so that a list of picks makes a table. Unknown fields are the user's own columns."""

    model_config = ConfigDict(extra="allow")

    id: str | int | None
    lineage: str | None
    """None only when the row had no candidate to pick."""
    text: str | None
    answer: str | None = None
    """The final answer that was read from the text."""
    reason: Reason
    p_correct: float | None = None
    risk: float | None = None
    index: int | None = None
    """The pick's place among the row's candidates, from 0."""
    scores: list[float | None] = Field(default_factory=list)
    """Each candidate's score, in the row's order."""
    tool_calls: list[dict[str, Any]] | None = None
    detail: str | None = None
    """Why the default was kept, what failed, or what was missing."""
    remarks: list[str] = Field(default=[], exclude=True)
    """The gaps that `detail` names, for the summary to count."""
    needs_review: bool | None = None
    """Whether `--min-accuracy` sets the pick aside."""
    why: list[str] | None = None
    """The evidence that weighed most."""

    def to_dict(self) -> dict[str, Any]:
        fields = {name: value for name, value in self.__dict__.items() if value is not None or name not in _OPTIONAL}
        del fields["remarks"]
        return fields | (self.model_extra or {})

    def __getitem__(self, name: str) -> Any:
        return self.to_dict()[name]

    def __iter__(self) -> Iterator[str]:  # type: ignore[override]
        return iter(self.to_dict())

    def __len__(self) -> int:
        return len(self.to_dict())


def explain(error: ValidationError) -> str:
    problem = error.errors()[0]
    parts = [part for part in problem["loc"] if part != "str"]
    field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts).lstrip(".")
    if problem["type"] == "missing":
        return f"field {field} is missing; add it"
    if problem["type"] == "value_error":
        return f"field {field}: {problem['ctx']['error']}" if field else str(problem["ctx"]["error"])
    if problem["type"] == "too_long":
        return f"field {field}: {problem['msg']}; split the row"
    return f"field {field or '(the row)'}: {problem['msg'].lower()}, not {str(problem['input'])[:40]!r}; correct it"


def content_text(content: Any) -> str:
    """A message's content, which may be a list of parts, as text."""
    if isinstance(content, list):
        parts = (part.get("text") if isinstance(part, dict) else part for part in content)
        return "\n".join(part for part in parts if isinstance(part, str))
    return "" if content is None else str(content)


def calls_text(tool_calls: Any) -> str:
    """Tool calls as text. Call ids are random, and key order and spacing mean nothing, so they are left out."""
    lines = []
    for call in tool_calls or ():
        function = call.get("function") if isinstance(call, dict) else None
        if not isinstance(function, dict):
            function = {"arguments": {k: v for k, v in call.items() if k != "id"} if isinstance(call, dict) else call}
        arguments = function.get("arguments")
        with contextlib.suppress(ValueError, RecursionError):
            arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
        lines.append(
            f"{function.get('name', '')}({json.dumps(arguments, sort_keys=True, ensure_ascii=False, default=str)})"
        )
    return "\n".join(lines)


def prompt_text(prompt: Prompt) -> str:
    if isinstance(prompt, str):
        return prompt
    texts = [content_text(message.get("content")) + calls_text(message.get("tool_calls")) for message in prompt]
    if len(prompt) == 1:
        return texts[0]
    return "\n\n".join(f"{message['role']}: {text}" for message, text in zip(prompt, texts, strict=True))


def prompt_messages(prompt: Prompt) -> list[dict[str, Any]]:
    return [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
