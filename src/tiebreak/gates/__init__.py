"""Protocols that are fixed in advance and run once: `seal`, `freeze`, `run` and `status`."""

from tiebreak.gates.freezing import freeze, status
from tiebreak.gates.protocol import template
from tiebreak.gates.running import run
from tiebreak.gates.sealing import seal

__all__ = ["freeze", "run", "seal", "status", "template"]
