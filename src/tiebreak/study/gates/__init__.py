"""Protocols that are fixed in advance and run once: `seal`, `freeze`, `run` and `status`."""

from tiebreak.study.gates.freezing import freeze, status
from tiebreak.study.gates.protocol import template
from tiebreak.study.gates.running import run
from tiebreak.study.gates.sealing import seal

__all__ = ["freeze", "run", "seal", "status", "template"]
