"""What every model offers, whether it runs in this process or behind an endpoint."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from tiebreak.errors import InputError, ModelError
from tiebreak.usage import Usage

Chat = list[dict[str, Any]]
Exchange = tuple[Chat, str]
"""A conversation and one reply to it."""

LABEL_SPELLINGS = (("A", "B"), (" A", " B"))


@dataclass(frozen=True)
class Failure:
    reason: Literal["too_long", "error"]
    detail: str


@dataclass(frozen=True)
class LogOdds:
    """log P(A) − log P(B) for the next token."""

    value: float
    mass: float
    """P(A) + P(B)."""
    bounded: bool = False
    """One label was below the server's list, so the true value is at least this far from zero."""


@dataclass(frozen=True)
class Decoding:
    temperature: float = 0.0
    top_p: float = 1.0
    max_tokens: int = 1024
    seed: int = 0

    def __post_init__(self) -> None:
        if not (self.temperature >= 0 and 0 < self.top_p <= 1 and self.max_tokens > 0):
            raise InputError("decoding needs a temperature of 0 or more, top-p in (0, 1] and max tokens above 0")


@dataclass(frozen=True)
class Completion:
    text: str
    finish_reason: str | None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    seconds: float | None = None
    """The request's time; in a local batch, an equal share of the batch's."""
    tool_calls: list[dict[str, Any]] | None = None
    reasoning: str | None = None


@dataclass(eq=False)
class Model(ABC):
    """Every method returns one result for each input, in order. A bad input fails alone."""

    name: str
    usage: Usage = field(default_factory=Usage, init=False)
    is_local: ClassVar[bool] = False
    is_remote: ClassVar[bool] = False

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """Changes when the weights do, as far as can be known. Never holds a key."""

    @abstractmethod
    def generate(
        self, chats: Sequence[Chat], decoding: Decoding, seeds: Sequence[int]
    ) -> list[Completion | Failure]: ...

    def log_odds(self, chats: Sequence[Chat]) -> list[LogOdds | Failure]:
        raise ModelError(f"{self.name} gives no token probabilities, so it cannot judge")

    def loss(self, exchanges: Sequence[Exchange]) -> list[float | Failure]:
        """The mean teacher-forced loss of each reply, in nats a token."""
        raise ModelError(f"{self.name} cannot give a teacher-forced loss; use a local model, vLLM or SGLang")
