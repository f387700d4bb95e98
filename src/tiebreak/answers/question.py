"""All that a selector may see of a record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from tiebreak.answers.answer import Answer, Extractor
from tiebreak.answers.comparing import says, shared_keys
from tiebreak.answers.context import Context
from tiebreak.answers.parts import Parts, split_reply
from tiebreak.answers.reading import read_answer
from tiebreak.answers.structured import Tools
from tiebreak.records.record import Candidate, Prompt, Record, calls_text, prompt_text

CUT_OFF = {"length", "max_tokens", "max_output_tokens", "model_length", "content_filter", "abort", "error"}


class Reader:
    """Reads the replies to one question, each distinct one once."""

    def __init__(self, prompt: Prompt = "", tools: Tools = (), extractor: Extractor | None = None) -> None:
        self.asked = prompt, tools, extractor
        self.context = Context(prompt_text(prompt))
        self.answers: dict[tuple[str, str], Answer] = {}
        self.said: dict[tuple[Answer, Answer], bool] = {}

    def read(self, reply: "Reply") -> Answer:
        key = reply.body, reply.calls
        if key not in self.answers:
            self.answers[key] = read_answer(reply.body, self.context, reply.tool_calls, *self.asked[1:])
        return self.answers[key]

    def says(self, prose: Answer, answer: Answer) -> bool:
        if (prose, answer) not in self.said:
            self.said[prose, answer] = says(prose, answer, self.context)
        return self.said[prose, answer]


Reading = tuple[tuple[Answer, ...], dict[tuple[Answer, Answer], bool]]
"""What has been read of a question's replies, without their texts."""


@dataclass(frozen=True)
class Reply:
    lineage: str
    text: str
    calls: str = ""
    """Its tool calls, as text."""
    cut_off: bool = False
    scores: Mapping[str, float] = field(default_factory=dict)
    tool_calls: Sequence[Mapping[str, Any]] = ()
    given_reasoning: str = ""
    """The reasoning that came apart from the text."""
    logprobs: tuple[float, ...] = ()
    """Of its own tokens, if its record has them."""
    reader: Reader = field(default_factory=Reader, compare=False, repr=False)

    @classmethod
    def of(cls, lineage: str, candidate: Candidate, reader: Reader) -> "Reply":
        logprobs = (candidate.model_extra or {}).get("logprobs")
        return cls(
            lineage,
            candidate.text,
            calls_text(candidate.tool_calls) if candidate.tool_calls else "",
            (candidate.finish_reason or "").lower() in CUT_OFF,
            {name: score for name, score in candidate.scores.items() if score is not None},
            candidate.tool_calls or (),
            candidate.reasoning or "",
            _token_logprobs(logprobs) if logprobs else (),
            reader,
        )

    @property
    def content(self) -> str:
        """What makes two candidates the same, and what is scored."""
        return f"{self.text}\n\nTool calls:\n{self.calls}".lstrip() if self.calls else self.text

    @cached_property
    def parts(self) -> Parts:
        return split_reply(self.text)

    @property
    def body(self) -> str:
        """The text without its reasoning, or anything after the end of its turn."""
        return self.parts.body

    @property
    def reasoning(self) -> str:
        return self.given_reasoning or self.parts.reasoning

    @cached_property
    def answer(self) -> Answer:
        return self.reader.read(self)

    @cached_property
    def is_complete(self) -> bool:
        """It is not cut off, empty, a refusal or an error."""
        return not self.cut_off and self.answer.key is not None


def _token_logprobs(logprobs: Any) -> tuple[float, ...]:
    """From a list of numbers, or from OpenAI's chat or completion shape."""
    if isinstance(logprobs, dict):
        logprobs = logprobs.get("content") or logprobs.get("token_logprobs")
    tokens = logprobs if isinstance(logprobs, list) else []
    values = (token.get("logprob") if isinstance(token, dict) else token for token in tokens)
    return tuple(float(value) for value in values if isinstance(value, int | float) and -1e30 < value <= 1e-3)


@dataclass(frozen=True)
class Question:
    """It has no field for a label, a gold answer, tests, a source, a domain or an id."""

    prompt: Prompt
    draft: str | None
    replies: tuple[Reply, ...]
    tools: Tools = ()
    extractor: Extractor | None = None

    def __post_init__(self) -> None:
        asked = self.prompt, self.tools, self.extractor
        if any(reply.reader.asked != asked for reply in self.replies):
            reader = Reader(*asked)
            object.__setattr__(self, "replies", tuple(replace(reply, reader=reader) for reply in self.replies))

    @classmethod
    def of(cls, record: Record, extractor: Extractor | None = None) -> "Question":
        tools = record.tools or ()
        reader = Reader(record.prompt, tools, extractor)
        named = zip(record.lineages(), record.candidates, strict=True)
        return cls(record.prompt, record.draft, tuple(Reply.of(*one, reader) for one in named), tools, extractor)

    @property
    def text(self) -> str:
        return self.context.prompt

    @property
    def size(self) -> int:
        """In characters."""
        return len(self.text) + sum(len(reply.text) for reply in self.replies)

    @property
    def context(self) -> Context:
        return (self.replies[0].reader if self.replies else Reader(self.prompt)).context

    @cached_property
    def answers(self) -> tuple[Answer, ...]:
        """Each reply's final answer."""
        return tuple(reply.answer for reply in self.replies)

    @cached_property
    def keys(self) -> tuple[str | None, ...]:
        """Equal for equal answers; None for a candidate that gives none."""
        return shared_keys(self.answers)

    @cached_property
    def eligible(self) -> list[int]:
        """A candidate that is empty, cut off, a refusal or an error is considered only when all are."""
        return [place for place, reply in enumerate(self.replies) if reply.is_complete] or [*range(len(self.replies))]

    @cached_property
    def outcomes(self) -> tuple[str, ...]:
        """Each candidate's key, or its whole text if it gives no answer."""
        return tuple(f"\1{a.content}" if key is None else key for key, a in zip(self.keys, self.replies, strict=True))

    def backs(self, i: int, j: int) -> bool:
        """Candidate i gives candidate j's answer, as its own or within its prose."""
        if self.keys[i] == self.keys[j] or self.answers[i].kind != "prose":
            return self.keys[i] is not None and self.keys[i] == self.keys[j]
        return self.replies[i].reader.says(self.answers[i], self.answers[j])

    def reading(self) -> Reading:
        return self.answers, self.replies[0].reader.said

    def adopt(self, reading: Reading) -> None:
        """Take over what another process has read of this question."""
        for reply, answer in zip(self.replies, reading[0], strict=True):
            reply.reader.answers[reply.body, reply.calls] = answer
            reply.reader.said = reading[1]

    def among(self, places: tuple[int, ...]) -> "Question":
        """The same question with only some of its candidates."""
        return Question(self.prompt, self.draft, tuple([self.replies[i] for i in places]), self.tools, self.extractor)
