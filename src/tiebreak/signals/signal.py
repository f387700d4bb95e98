"""What a kind of evidence declares and computes."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Literal

from tiebreak.answers.question import Question, Reply
from tiebreak.errors import InputError
from tiebreak.models.cache import Cache
from tiebreak.models.protocol import Failure, Model
from tiebreak.models.spec import needs_trust
from tiebreak.records.digest import digest
from tiebreak.usage import Usage

Block = Any
"""One question's values, as an array or nested lists, with NaN for unknown. Its shape follows the signal's level:
(candidates, columns), (candidates, candidates, columns), or for terms an array of hashes for each candidate."""
Level = Literal["candidate", "pair", "terms"]
Cost = Literal["free", "model", "paid"]


class Signal(ABC):
    """A kind of evidence about candidates. Used alone, the highest value in its first column wins."""

    name: str
    version: int = 1
    """Raise it when a column comes to mean something else, so that a selector fitted on the old meaning is refused."""
    columns: tuple[str, ...] = ("score",)
    level: Level = "candidate"
    cost: Cost = "free"
    """Results that are not free are cached, and computed only for the questions that need them."""

    meanings: Mapping[str, str] = MappingProxyType({})
    """Columns in plain words, for explaining a pick."""
    weight_scale: float | Sequence[float] = 0.7
    """How many logits one standard deviation of each column might plausibly be worth. It sets the penalty in `fit`."""
    is_verifier: bool = True
    """Its first column is meant to be higher for better answers, so it can be used with no labels."""
    margin: float = 0.0
    """Used alone, how far a challenger's score must exceed the default's."""
    pass_agreed: bool = True
    """Used alone, it is not asked about a question whose candidates all give one final answer."""
    is_coarse: bool = False
    """Its scores often tie. Used alone, one of the challengers that tie above the default is then taken."""
    default_first: bool = False
    """Each question is handed over with its default candidate first, and the rest in an order of their own."""
    model: Model | None = None
    """The model that it asks, if any."""
    origin: str | None = None
    """Set if a saved selector may not build it unasked, as it runs the user's code or sends their key: the option
    that names it again."""
    variant: str | None = None
    """Which of its ways of working it has settled on. A fitted selector sets it again, and it may then use no other."""

    @abstractmethod
    def compute(self, questions: Sequence[Question]) -> Sequence[Block | Failure]:
        """A block for each question, or why there is none."""

    def settings(self) -> dict[str, Any]:
        """The arguments that build it again, as JSON values."""
        return {}

    def files(self) -> list[bytes]:
        """Trained weights to store beside a selector. They come back as the argument `files`."""
        return []

    @property
    def fingerprint(self) -> str:
        """Changes whenever its results could."""
        return digest(self.name, self.version, self.settings(), self.model and self.model.fingerprint)

    def warm_up(self) -> None:
        """Load models now, so that a fault shows at the start."""

    def remarks(self, question: Question, block: Block) -> Sequence[str]:
        """What a pick should say about these values, such as that one was missing."""
        return ()

    def most_calls(self, question: Question) -> int:
        """The most model calls that this question can take."""
        return 0 if self.cost == "free" else 1


class CachingSignal(Signal):
    """It caches parts of a question's work, where any other costly signal is cached a whole question at a time."""

    cost: Cost = "model"

    @abstractmethod
    def cached(self, questions: Sequence[Question], cache: Cache) -> Sequence[Block | Failure]: ...

    def compute(self, questions: Sequence[Question]) -> Sequence[Block | Failure]:
        return self.cached(questions, Cache(False))


class ItemSignal(CachingSignal):
    """A model reads each candidate without sight of the others, so equal items are computed and cached once."""

    calls_an_item = 1

    @abstractmethod
    def item(self, question: Question, reply: Reply) -> Any:
        """All that the model reads of one candidate, as JSON values."""

    @abstractmethod
    def score(self, items: list[Any]) -> Sequence[Any | Failure]:
        """A value for each column, for each item."""

    def cached(self, questions: Sequence[Question], cache: Cache) -> list[Block | Failure]:
        return by_question(questions, cache.vectors(self.fingerprint, self.items(questions), self.score, self.model))

    def items(self, questions: Sequence[Question]) -> list[Any]:
        return [self.item(question, reply) for question in questions for reply in question.replies]

    def most_calls(self, question: Question) -> int:
        return self.calls_an_item * len({reply.content for reply in question.replies})


def usage_of(signals: Sequence[Signal]) -> Usage:
    used = [signal.model.usage for signal in signals if signal.model]
    return Usage(sum(usage.calls for usage in used), sum(usage.tokens for usage in used))


def model_origin(option: str, model: object) -> str | None:
    """The `origin` of a signal that asks this model."""
    if not isinstance(model, str):
        return f"--{option} MODEL"
    return f"--{option} {model}" if needs_trust(model) or "hub_kernels" in model else None


def check_weights(model: Model, fingerprint: str | None) -> None:
    """`fingerprint` is what a local model had when a selector was fitted with it."""
    if fingerprint is not None and fingerprint != model.fingerprint:
        raise InputError(f"the weights of {model.name} have changed since this selector was fitted; fit it again")


def uses_local_model(signals: Iterable[Signal]) -> bool:
    return any(signal.model and signal.model.is_local for signal in signals)


def by_question(questions: Sequence[Question], rows: Sequence[Any | Failure]) -> list[Block | Failure]:
    """A question is scored whole or not at all: one candidate's failure would leave an unfair contest."""
    remaining = iter(rows)
    blocks = [[next(remaining) for _ in question.replies] for question in questions]
    return [next((row for row in block if isinstance(row, Failure)), block) for block in blocks]
