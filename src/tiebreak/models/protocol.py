"""What every model offers, whether it runs in this process or behind an endpoint."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, get_args

from tiebreak.errors import InputError, ModelError
from tiebreak.usage import Usage

Chat = list[dict[str, Any]]
Exchange = tuple[Chat, str]
"""A conversation and one reply to it."""
Fields = dict[str, Any]
"""What goes with one conversation, named as in OpenAI's chat request: `tools`, `response_format` and the like."""
Thinking = Literal["off", "on", "auto", "low", "medium", "high"]
"""`auto` leaves it to the model. An effort means `on` to a model that has no levels."""

LABEL_SPELLINGS = (("A", "B"), (" A", " B"))


class NoLogOdds(ModelError):
    """The model works, but gives no probabilities for a one-letter reply. It may still write a verdict."""


def has_media(chat: Chat) -> bool:
    parts = (part for message in chat if isinstance(message.get("content"), list) for part in message["content"])
    return any(isinstance(part, dict) and not part.keys() & {"text", "refusal", "thinking"} for part in parts)


def with_system_role(chat: Chat) -> Chat:
    """Many chat templates skip a `developer` message in silence, and OpenAI reads `system` as that role."""
    return [{**message, "role": "system"} if message["role"] == "developer" else message for message in chat]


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
    """How every lineage samples its answers in `generate`.

    Args:
        temperature: 0 is greedy.
        top_p: Sample from the likeliest tokens that add up to this probability.
        max_tokens: The longest reply. None sets no limit at an endpoint, since thinking counts against one.
        seed: Seeds each sample.
        thinking: "off", "on", "low", "medium", "high", or "auto" to leave it to the model. A model's own `thinking`
            option comes before this.
        logprobs: Whether to keep the log-probability of each token of a reply.
    """

    temperature: float = 0.0
    top_p: float = 1.0
    max_tokens: int | None = None
    seed: int = 0
    thinking: Thinking = "off"
    logprobs: bool = False

    def __post_init__(self) -> None:
        if not (self.temperature >= 0 and 0 < self.top_p <= 1 and (self.max_tokens is None or self.max_tokens > 0)):
            raise InputError("decoding needs a temperature of 0 or more, top-p in (0, 1] and max tokens above 0")
        if self.thinking not in get_args(Thinking):
            raise InputError(f"thinking must be one of {', '.join(get_args(Thinking))}")

    @classmethod
    def recorded(cls, settings: Mapping[str, Any]) -> "Decoding":
        """From a row's `generation.decoding`."""
        try:
            return cls(**{name: value for name, value in settings.items() if name in cls.__annotations__})
        except (TypeError, AttributeError):
            raise InputError(f"generation.decoding is not as `generate` writes it: {str(settings)[:80]}") from None

    def fields(self) -> Fields:
        """The part of it that OpenAI's chat request has a name for."""
        optional = {"max_tokens": self.max_tokens, "logprobs": self.logprobs}
        return {"temperature": self.temperature, "top_p": self.top_p} | {k: v for k, v in optional.items() if v}

    def token_limit(self, *, thinks: bool) -> int:
        """For a model that must have a limit."""
        return self.max_tokens or (32768 if thinks else 1024)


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
    """What the model thought first. It is never part of `text`."""
    logprobs: list[float] | None = None
    sent: Fields | None = None
    """The settings that the model was really given, where those may differ from the decoding."""
    left_out: Sequence[str] = ()
    """The names of the settings that were asked for, and that it would not take."""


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

    @property
    def revision(self) -> str | None:
        """The name that an endpoint's last reply gave its model, which often holds a date."""
        return None

    def takes(self, names: Collection[str]) -> set[str]:
        """Those of these fields that `generate` can be given. `media` stands for images and other parts of messages."""
        return set()

    @abstractmethod
    def generate(
        self, chats: Sequence[Chat], decoding: Decoding, seeds: Sequence[int], fields: Sequence[Fields] | None = None
    ) -> list[Completion | Failure]:
        """`fields` has an entry for each chat, holding only what the model `takes`."""

    def log_odds(self, chats: Sequence[Chat]) -> list[LogOdds | Failure]:
        """Raises `NoLogOdds` if the model has none to give. A request that merely fails is a `Failure`."""
        raise NoLogOdds(f"{self.name} gives no token probabilities, so it cannot judge by them")

    def reward(self, exchanges: Sequence[Exchange]) -> list[float | Failure]:
        """A sequence classifier's raw score for each reply, higher being better. Too long a text fails, uncut."""
        raise ModelError(f"{self.name} is not a reward model; use a sequence classifier, here or on vLLM or SGLang")

    def loss(self, exchanges: Sequence[Exchange]) -> list[float | Failure]:
        """The mean teacher-forced loss of each reply, in nats a token."""
        raise ModelError(f"{self.name} cannot give a teacher-forced loss; use a local model, vLLM or SGLang")
