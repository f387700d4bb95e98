"""`selector.json`: all that a selector is, apart from its weights."""

from typing import Any

from pydantic import BaseModel

from tiebreak.ranker.calibration import Calibration
from tiebreak.ranker.provenance import Provenance
from tiebreak.ranker.ranking import Rule
from tiebreak.ranker.recipe import Recipe
from tiebreak.selection.commit import Policy

FORMAT_VERSION = 2
MANIFEST = "selector.json"
SEEN = "seen.bin"
STOPPING = "stopping.txt"


class StoredSignal(BaseModel):
    name: str
    version: int
    settings: dict[str, Any] | None
    """None for one that the user must name again: their own code, or a model that is sent one of their keys."""
    origin: str | None = None
    """How such a one was named."""
    columns: list[str] | None = None
    files: int = 0
    variant: str | None = None


class StoredPlan(BaseModel):
    order: tuple[str, ...]
    prices: tuple[float, ...]
    threshold: float


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    recipe: Recipe
    policy: Policy
    field: str | None = None
    key: str | None = None
    """The name of the user's function from a reply to its answer."""
    min_accuracy: float | None = None
    kinds: dict[str, Any] | None = None
    """The kinds of work that it was fitted on."""
    signals: list[StoredSignal]
    rule: Rule
    calibration: Calibration
    plan: StoredPlan | None
    provenance: Provenance
    ranker: dict[str, Any] | None
    files: dict[str, str] = {}
    """The SHA-256 of each other file."""
