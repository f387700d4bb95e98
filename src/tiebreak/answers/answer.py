"""A reply's final answer, with its type."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from tiebreak.errors import InputError
from tiebreak.importing import import_function

Kind = Literal["quantity", "formula", "options", "phrase", "json", "calls", "program", "prose", "none"]
Marker = Literal["field", "box", "tag", "label", "phrase", "conclusion", "bare", "refusal", "error"]
EXPLICIT: tuple[Marker, ...] = ("field", "box", "tag")
SHORT: tuple[Kind, ...] = ("quantity", "formula", "options", "phrase")


@dataclass(frozen=True, slots=True)
class Answer:
    kind: Kind
    key: str | None
    """Equal for equal answers. None for a refusal, an error or an empty reply."""
    text: str = ""
    """The answer as the reply wrote it."""
    stated: bool = False
    """The reply said that this is its answer, or is nothing else. Otherwise it was inferred."""
    marker: Marker | None = None
    """What marked it in the reply, if anything did, or why there is none."""
    start: int = 0
    """Where that marker begins in the reply's body."""
    number: float | None = None
    """A quantity's value."""
    value: Any = dataclasses.field(default=None, compare=False)
    """What it was parsed to: a `Quantity`, a formula without its unit, options' letters, a JSON value, or calls."""
    core: str | None = None
    """The key without the name and the unit, which an equal answer might leave unsaid. None if it has neither."""
    name: str = ""
    """The `x` of `x = 3`."""
    unit: frozenset[str] = frozenset()

    @property
    def is_short(self) -> bool:
        return self.kind in SHORT

    @property
    def is_verdict(self) -> bool:
        """Yes or no, in any words."""
        return self.kind == "phrase" and self.key in ("yes", "no")

    @property
    def shown(self) -> str | None:
        """What a pick displays as its answer."""
        if self.kind in ("prose", "none"):
            return None
        return self.key if self.kind == "options" else self.text

    def placed(self, marker: Marker, start: int, stated: bool) -> "Answer":
        parsed = self.number, self.value, self.core, self.name, self.unit
        return Answer(self.kind, self.key, self.text, stated, marker, start, *parsed)


NOTHING = Answer("none", None)
REFUSAL = Answer("none", None, marker="refusal")
ERROR = Answer("none", None, marker="error")


@dataclass(frozen=True)
class Extractor:
    """The user's own rule for what the answer is: a field of a JSON reply, or a function of its text."""

    field: str | None = None
    key: Callable[[str], Any] | None = None

    @classmethod
    def of(cls, field: str | None = None, key: str | Callable[[str], Any] | None = None) -> "Extractor | None":
        """From the options `--field` and `--key`. None if neither was given."""
        if field is not None and not field.strip("$. "):
            raise InputError("--field needs a field's name, as in label or items.0.id")
        if field is None and key is None:
            return None
        return cls(field, import_function(key.removeprefix("python:")) if isinstance(key, str) else key)
