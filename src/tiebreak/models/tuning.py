"""Chooses how an engine shares prefixes and rounds, by trying each shortcut against plain passes.

A wrong shortcut raises nothing and gives wrong numbers, and a model's configuration does not prove one right.
"""

import numpy as np
import torch
from torch import Tensor

from tiebreak.errors import first_line
from tiebreak.models import kernels
from tiebreak.models.engine import SHORTEST_FORK, Engine, Read, Sharing
from tiebreak.models.tree import Tokens
from tiebreak.progress import log

PROBE = (
    "Anna has three apples and buys four more at the market, so she has seven apples in all. "
    "The capital of France is Paris, and water boils at one hundred degrees."
)
EXACT_TOLERANCE = 2e-3
ROUNDED_TOLERANCE = 0.2
"""Mean error in log-probability, in nats. Rounding stays well under this; a misread layer does not."""


def tune(engine: Engine, probe: Tokens, *, bfloat16: bool) -> str:
    """Make the engine as fast as it can be while it agrees with the stock model. Returns the precision in use."""
    network = engine.network
    packable = engine.device.type == "cpu" and kernels.has_onednn() and not getattr(network, "is_quantized", False)
    if packable:
        kernels.widen(network)
    reads = _probe_reads(probe)
    reference = _log_probs(engine, reads)
    exact = packable or network.dtype == torch.float32
    engine.sharing = _best_sharing(engine, reads, reference, EXACT_TOLERANCE if exact else ROUNDED_TOLERANCE)
    if not packable:
        return str(network.dtype).removeprefix("torch.")

    precision = "float32"
    if bfloat16 and kernels.has_fast_bfloat16() and _pack(engine, torch.bfloat16, reads, reference):
        precision = "mixed"
    else:
        _pack(engine, torch.float32, reads, reference)
    kernels.settle(network)
    # Once glibc has freed a block this large, it reuses smaller ones instead of faulting in new pages for each.
    torch.empty(31 << 20, dtype=torch.uint8)
    return precision


def _probe_reads(probe: Tokens) -> list[Read]:
    """One stem with two branches, so that either branch seeing the other shows."""
    stem, first, second = np.split(np.resize(probe, SHORTEST_FORK + 12), [SHORTEST_FORK, SHORTEST_FORK + 6])
    return [Read(np.concatenate([stem, branch]), len(stem), exact=3) for branch in (first, second)]


def _log_probs(engine: Engine, reads: list[Read]) -> Tensor:
    outputs = engine.run(reads, lambda read: torch.from_numpy(read.tokens).expand(len(read.tokens) - read.start, -1))
    return torch.cat([output.log_probs for output in outputs])


def _agrees(engine: Engine, reads: list[Read], reference: Tensor, tolerance: float) -> bool:
    try:
        error = float((_log_probs(engine, reads) - reference).abs().mean())
    except Exception as failure:  # An architecture can refuse a shortcut in any way at all.
        log.debug("shortcut refused: %s", first_line(failure))
        return False
    log.debug("%s: mean error %.2g", engine.sharing, error)
    return error <= tolerance


def _best_sharing(engine: Engine, reads: list[Read], reference: Tensor, tolerance: float) -> Sharing:
    ways: list[Sharing] = ["tree", "fork"] if engine.windows() is not None else ["fork"]
    for engine.sharing in ways:
        if _agrees(engine, reads, reference, tolerance):
            return engine.sharing
    return "plain"


def _pack(engine: Engine, dtype: torch.dtype, reads: list[Read], reference: Tensor) -> bool:
    engine.rounding = kernels.Rounding(dtype)
    stand_ins = kernels.packed_modules(engine.network, engine.rounding)
    stock = {name: engine.network.get_submodule(name) for name in stand_ins}
    for name, module in stand_ins.items():
        engine.network.set_submodule(name, module)
    if _agrees(engine, reads, reference, ROUNDED_TOLERANCE if dtype == torch.bfloat16 else EXACT_TOLERANCE):
        return True
    for name, module in stock.items():
        engine.network.set_submodule(name, module)
    engine.rounding = kernels.Rounding(torch.float32)
    return False
