"""All that a selector may see of a record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from tiebreak.answers import Context
from tiebreak.answers.answer import Answer, Extractor, read_answer
from tiebreak.answers.finding import visible
from tiebreak.records.record import Prompt, Record, calls_text, prompt_text

CUT_OFF = {"length", "max_tokens", "max_output_tokens", "model_length", "content_filter", "abort", "error"}


@dataclass(frozen=True)
class Reply:
    lineage: str
    text: str
    calls: str = ""
    """Its tool calls, as text."""
    cut_off: bool = False
    scores: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def content(self) -> str:
        """What makes two candidates the same, and what is scored."""
        return f"{self.text}\n\nTool calls:\n{self.calls}".lstrip() if self.calls else self.text

    @cached_property
    def is_complete(self) -> bool:
        return not self.cut_off and bool(self.calls or self.body.strip())

    @cached_property
    def body(self) -> str:
        """The text without its reasoning."""
        return visible(self.text)


@dataclass(frozen=True)
class Question:
    """It has no field for a label, a gold answer, tests, a source, a domain or an id."""

    prompt: Prompt
    draft: str | None
    replies: tuple[Reply, ...]
    tools: Sequence[Mapping[str, Any]] = ()
    extractor: Extractor | None = None

    @classmethod
    def of(cls, record: Record, extractor: Extractor | None = None) -> "Question":
        replies = (
            Reply(
                lineage,
                candidate.text,
                calls_text(candidate.tool_calls),
                (candidate.finish_reason or "").lower() in CUT_OFF,
                {name: score for name, score in candidate.scores.items() if score is not None},
            )
            for lineage, candidate in zip(record.lineages(), record.candidates, strict=True)
        )
        return cls(record.prompt, record.draft, tuple(replies), record.tools or (), extractor)

    @cached_property
    def text(self) -> str:
        return prompt_text(self.prompt)

    @cached_property
    def context(self) -> Context:
        return Context.of(self.text)

    @cached_property
    def answers(self) -> tuple[Answer, ...]:
        """Each reply's final answer."""
        return tuple(read_answer(reply.body, reply.calls, self.context) for reply in self.replies)

    @cached_property
    def keys(self) -> tuple[str | None, ...]:
        """Equal for equivalent final answers; None for a candidate that gives none."""
        return tuple(answer.key for answer in self.answers)

    @cached_property
    def outcomes(self) -> tuple[str, ...]:
        """Each candidate's final answer, or its whole text if it gives none."""
        return tuple(f"\1{a.content}" if key is None else key for key, a in zip(self.keys, self.replies, strict=True))

    def among(self, places: tuple[int, ...]) -> "Question":
        """The same question with only some of its candidates."""
        part = replace(self, replies=tuple(self.replies[place] for place in places))
        part.__dict__.update(
            text=self.text, context=self.context, answers=tuple(self.answers[place] for place in places)
        )
        return part
