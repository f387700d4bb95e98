"""What a selector knows of its training: the data, the lineages, and how the fit went."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class KnownLineage:
    calls: int
    """How many candidates it usually has in a row."""
    fingerprint: str | None = None
    """Of its weights, if `generate` recorded one."""


@dataclass(frozen=True)
class Findings:
    """How the fit went, for the report to put in words."""

    questions: int = 0
    labelled: int = 0
    """Questions with at least one label."""
    left_out: Mapping[str, int] = field(default_factory=dict)
    tuned_on: int = 0
    """Labelled questions where answers differ."""
    tuning_scores: Mapping[str, float] = field(default_factory=dict)
    """The mean label of each rule's picks on those questions. They chose the rule, so they are no test."""
    kept: Mapping[str, bool] = field(default_factory=dict)
    """For each signal that costs something, whether it helped enough to be kept."""
    failures: Mapping[str, int] = field(default_factory=dict)
    """Questions on which each signal failed."""
    notes: tuple[str, ...] = ()
    """What reading the files had to interpret."""


@dataclass(frozen=True)
class Provenance:
    lineages: Mapping[str, KnownLineage]
    """Strongest first."""
    findings: Findings = Findings()
    package_version: str = ""
    decoding: Mapping[str, Any] | None = None
    sources: tuple[str, ...] = ()
    """Hashes of the training rows' sources, and "" if some had none."""
    shares: Mapping[str, float] = field(default_factory=dict)
    """Of the training questions, for each measure of drift."""
