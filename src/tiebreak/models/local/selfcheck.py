"""Chooses how an engine shares prefixes and rounds, by trying each shortcut against the stock model.

A wrong shortcut raises nothing and gives wrong numbers, and a model's configuration does not prove one right.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tiebreak.engine import kernels
from tiebreak.engine.engine import EXACT_ENDING, SHORTEST_FORK, Engine, Read, Sharing
from tiebreak.errors import first_line
from tiebreak.models.local.chat import ChatEncoder
from tiebreak.models.protocol import Failure
from tiebreak.progress import log

STORY = "Anna has three apples and buys four more at the market, then gives two to her brother. How many are left?"
REPLIES = ("3 + 4 - 2 = 5, so five.", "She has 9.", "Seven apples", "x = 12 / 4\nx = 3", "I cannot tell.", "\\boxed{5}")
EXACT_TOLERANCE = 2e-3
ROUNDED_TOLERANCE = 0.2
"""Error in log-probability, in nats. Rounding stays under this; a misread layer does not."""
VERDICT_TOLERANCE = 0.017
"""Root-mean-square error in a judge's score. At this, 99% of scores are within 0.05."""


class Check(NamedTuple):
    measure: Callable[[], Tensor]
    reference: Tensor

    def passes(self, tolerance: float) -> bool:
        try:
            error = float((self.measure() - self.reference).square().mean().sqrt())
        except Exception as failure:  # An architecture can refuse a shortcut in any way at all.
            log.debug("shortcut refused: %s", first_line(failure))
            return False
        log.debug("shortcut's error: %.2g, allowed %.2g", error, tolerance)
        return error <= tolerance


def tune(engine: Engine, encoder: ChatEncoder, *, bfloat16: bool, judging: bool) -> str:
    """Make the engine as fast as it can be while it agrees with the stock model. Returns the precision in use."""
    network = engine.network
    packable = engine.device.type == "cpu" and kernels.has_onednn() and not getattr(network, "is_quantized", False)
    if packable:
        kernels.widen(network)
    branches = _branch_check(engine, encoder)
    exact = packable or network.dtype == torch.float32
    engine.sharing = _best_sharing(engine, branches, EXACT_TOLERANCE if exact else ROUNDED_TOLERANCE)
    if not packable:
        return str(network.dtype).removeprefix("torch.")

    # Rounding flips a mixture of experts' routing now and then, which a short check can miss.
    mixed = bfloat16 and kernels.has_fast_bfloat16() and not (judging and kernels.has_experts(network))
    if mixed:
        verdicts = [(_verdict_check(engine, encoder), VERDICT_TOLERANCE)] if judging else []
        mixed = _pack(engine, torch.bfloat16, [(branches, ROUNDED_TOLERANCE), *verdicts])
    if not mixed:
        _pack(engine, torch.float32, [(branches, EXACT_TOLERANCE)])
    kernels.settle(network)
    # Once glibc has freed a block this large, it reuses smaller ones instead of faulting in new pages for each.
    torch.empty(31 << 20, dtype=torch.uint8)
    return "mixed" if mixed else "float32"


def _branch_check(engine: Engine, encoder: ChatEncoder) -> Check:
    """One stem with two branches, so that either branch seeing the other shows."""
    tokens = np.resize(encoder.text(STORY), SHORTEST_FORK + 12)
    stem, *branches = np.split(tokens, [SHORTEST_FORK, SHORTEST_FORK + 6])
    reads = [Read(np.append(stem, branch), len(stem), exact=3) for branch in branches]

    def measure() -> Tensor:
        outputs = engine.run(
            reads, lambda read: torch.from_numpy(read.tokens).expand(len(read.tokens) - read.start, -1)
        )
        return torch.cat([output.log_probs for output in outputs])

    return Check(measure, measure())


def _verdict_check(engine: Engine, encoder: ChatEncoder) -> Check:
    texts = [
        f"Question: {STORY}\nAnswer: {reply}\nCorrect: {right}\nIncorrect: {wrong}"
        for reply in REPLIES
        for right, wrong in ("AB", "BA")
    ]
    prompts = encoder.prompts([[{"role": "user", "content": text}] for text in texts])
    reads = [Read(prompt, len(prompt) - 1, EXACT_ENDING) for prompt in prompts if not isinstance(prompt, Failure)]
    labels = torch.tensor(encoder.label_ids[:1])

    def measure() -> Tensor:
        odds = torch.cat([output.log_probs for output in engine.run(reads, lambda _: labels)]).diff()
        return odds.view(-1, 2).diff() / 2

    return Check(measure, measure())


def _best_sharing(engine: Engine, check: Check, tolerance: float) -> Sharing:
    ways: list[Sharing] = ["tree", "fork"] if engine.windows() is not None else ["fork"]
    for engine.sharing in ways:
        if check.passes(tolerance):
            return engine.sharing
    return "plain"


def _pack(engine: Engine, dtype: torch.dtype, checks: list[tuple[Check, float]]) -> bool:
    engine.rounding, engine.is_packed = kernels.Rounding(dtype), True
    stand_ins = kernels.packed_modules(engine.network, engine.rounding)
    stock = {name: engine.network.get_submodule(name) for name in stand_ins}
    for name, module in stand_ins.items():
        engine.network.set_submodule(name, module)
    if all(check.passes(tolerance) for check, tolerance in checks):
        return True
    for name, module in stock.items():
        engine.network.set_submodule(name, module)
    engine.rounding, engine.is_packed = kernels.Rounding(torch.float32), False
    return False
