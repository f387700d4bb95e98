"""What one row of one file says about a question, before files are joined."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Fragment:
    where: str
    question: dict[str, Any]
    """Fields of the record. The id or the prompt may be missing."""
    candidates: list[dict[str, Any]] = field(default_factory=list)
    may_repeat: bool = False
    """The format says that another row for this question and lineage is another sample."""
    extras: dict[str, Any] = field(default_factory=dict)
    """Unknown columns, which may describe the question or the answer."""
