"""What a model has been made to do."""

from dataclasses import dataclass


@dataclass
class Usage:
    """Work actually done; cached results cost nothing."""

    calls: int = 0
    tokens: int = 0
