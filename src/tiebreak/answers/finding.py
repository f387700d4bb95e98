"""Moved to `parts`."""

from tiebreak.answers.parts import visible

__all__ = ["visible"]
