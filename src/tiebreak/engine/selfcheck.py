"""Chooses how an engine shares prefixes and rounds, by trying each shortcut against the stock model.

A wrong shortcut raises nothing and gives wrong numbers, and a model's configuration does not prove one right. Every
private name of torch or transformers that a pass uses is first used here, so one that has changed costs only speed.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from tiebreak.engine import onednn
from tiebreak.engine.attention import tree_attention
from tiebreak.engine.engine import Engine, Sharing
from tiebreak.engine.layout import TreeLayout
from tiebreak.engine.norms import float32_residual, fused_norms
from tiebreak.engine.tree import SHORTEST_FORK, Request, Tokens, pack_trees
from tiebreak.errors import first_line
from tiebreak.progress import log

SAMPLE_TEXT = (
    "Anna has three apples and buys four more at the market, then gives two to her brother. How many are left?"
)
EXACT_TOLERANCE = 2e-3
ROUNDED_TOLERANCE = 0.2
"""Error in log-probability, in nats. Rounding stays under this in most models; a misread layer does not."""
VERDICT_TOLERANCE = 0.017
"""Root-mean-square error in a judge's score. At this, 99% of scores are within 0.05."""
ATTENTION_TOLERANCE = 0.01
"""Error in attention's output, for values near 1. A key seen or missed wrongly gives ten times this."""


class Check(NamedTuple):
    measure: Callable[[], Tensor]
    reference: Tensor

    def error(self) -> float:
        return float((self.measure().float() - self.reference.float()).square().mean().sqrt())

    def passes(self, tolerance: float) -> bool:
        try:
            error = self.error()
        except Exception as failure:  # An architecture can refuse a shortcut in any way at all.
            log.debug("shortcut refused: %s", first_line(failure))
            return False
        log.debug("shortcut's error: %.2g, allowed %.2g", error, tolerance)
        return error <= tolerance


def can_pack(device: torch.device) -> bool:
    return device.type == "cpu" and onednn.has_onednn()


def tune(engine: Engine, text: Tokens, *, bfloat16: bool, verdicts: Sequence[Request] = ()) -> str:
    """Make the engine as fast as it can be while it agrees with the stock model. Returns the precision in use.

    `text` is `SAMPLE_TEXT` as tokens. `verdicts` are a judge's two askings of a few answers, if the model is to judge.
    """
    if can_pack(engine.device) and not getattr(engine.network, "is_quantized", False):
        return _tune_packed(engine, text, bfloat16, verdicts)
    dtype, check = engine.network.dtype, _branch_check(engine, text)
    tolerance = EXACT_TOLERANCE if dtype == torch.float32 else max(ROUNDED_TOLERANCE, 3 * _noise(engine, check))
    engine.varlen = _varlen_check(engine.device, dtype).passes(ATTENTION_TOLERANCE)
    if not (engine.varlen and _best_sharing(engine, check, tolerance) == "tree"):
        engine.varlen = False
        _best_sharing(engine, check, tolerance)
    if not can_pack(engine.device) and _swap_in(engine.network, fused_norms, [(check, tolerance)]) and engine.layers:
        hook = engine.layers[0].register_forward_pre_hook(float32_residual)
        if not check.passes(tolerance):
            hook.remove()
    return str(dtype).removeprefix("torch.")


def _tune_packed(engine: Engine, text: Tokens, bfloat16: bool, verdicts: Sequence[Request]) -> str:
    network = engine.network
    onednn.upcast_on_use(network)
    branches = _branch_check(engine, text)
    _best_sharing(engine, branches, EXACT_TOLERANCE)
    # Rounding flips a mixture of experts' routing now and then, which a short check can miss.
    mixed = bfloat16 and onednn.has_fast_bfloat16() and not (verdicts and onednn.has_experts(network))
    if mixed:
        checks = [(_verdict_check(engine, verdicts), VERDICT_TOLERANCE)] if verdicts else []
        mixed = _pack(engine, torch.bfloat16, [(branches, ROUNDED_TOLERANCE), *checks])
    if not mixed:
        _pack(engine, torch.float32, [(branches, EXACT_TOLERANCE)])
    onednn.store_as_float32(network)
    # Once glibc has freed a block this large, it reuses smaller ones instead of faulting in new pages for each.
    torch.empty(31 << 20, dtype=torch.uint8)
    return "mixed" if mixed else "float32"


def _branching(text: Tokens) -> list[Tokens]:
    """Two stems of two branches, all of unlike lengths, so that padding or a branch seeing another shows."""
    parts = np.split(np.resize(text, 2 * SHORTEST_FORK + 14), np.cumsum([SHORTEST_FORK, SHORTEST_FORK + 3, 6]))
    return [np.append(stem, branch) for stem in parts[:2] for branch in parts[2:]]


def _branch_check(engine: Engine, text: Tokens) -> Check:
    ids = np.arange(engine.network.config.num_labels) if engine.is_classifier else text
    requests = [Request(tokens, np.tile(ids, (5, 1)), exact=3) for tokens in _branching(text)]

    def measure() -> Tensor:
        return torch.cat([output.scores for output in engine.run(requests)])

    return Check(measure, measure())


def _verdict_check(engine: Engine, verdicts: Sequence[Request]) -> Check:
    def measure() -> Tensor:
        odds = torch.cat([output.scores[:, :2] for output in engine.run(verdicts)]).diff()
        return odds.view(-1, 2).diff() / 2

    return Check(measure, measure())


def _varlen_check(device: torch.device, dtype: torch.dtype) -> Check:
    """Flash attention against masked blocks. The model's own check is too short to reach the edge of a window."""
    tree = next(pack_trees(_branching(np.arange(64)), 1024, 1024))
    random = torch.Generator().manual_seed(0)
    q, k, v = (torch.randn(1, heads, len(tree.tokens), 64, generator=random) for heads in (4, 2, 2))

    def attend(varlen: bool, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        layouts = (TreeLayout(tree, [window], varlen) for window in (None, 4))
        return torch.cat([tree_attention(nn.Module(), q, k, v, None, tree_layout=each)[0] for each in layouts]).cpu()

    return Check(lambda: attend(True, *(x.to(device, dtype) for x in (q, k, v))), attend(False, q, k, v))


def _noise(engine: Engine, check: Check) -> float:
    """How far one rounding of the embeddings moves the stock model. Routers magnify it, by changing experts."""

    def jitter(_: nn.Module, __: object, x: Tensor) -> Tensor:
        return x * (1 + torch.finfo(x.dtype).eps * (torch.arange(x.shape[-1]) % 3 - 1)).to(x)

    with engine.network.get_input_embeddings().register_forward_hook(jitter):
        return check.error()


def _best_sharing(engine: Engine, check: Check, tolerance: float) -> Sharing:
    ways: tuple[Sharing, ...] = ("tree", "fork", "plain")
    for engine.sharing in ways:
        if engine.sharing != "plain" and check.passes(tolerance):
            break
    return engine.sharing


def _pack(engine: Engine, dtype: torch.dtype, checks: list[tuple[Check, float]]) -> bool:
    engine.rounding, engine.is_packed = onednn.Rounding(dtype), True
    if not _swap_in(engine.network, lambda network: onednn.packed_modules(network, engine.rounding), checks):
        engine.rounding, engine.is_packed = onednn.Rounding(torch.float32), False
    return engine.is_packed


def _swap_in(
    network: nn.Module, build: Callable[[nn.Module], dict[str, nn.Module]], checks: list[tuple[Check, float]]
) -> bool:
    """Replace modules with the stand-ins that `build` names, and put them back unless every check passes."""
    try:
        stand_ins = build(network)
    except Exception as failure:
        log.debug("stand-ins refused: %s", first_line(failure))
        return False
    stock = {name: network.get_submodule(name) for name in stand_ins}
    for name, module in stand_ins.items():
        network.set_submodule(name, module)
    if all(check.passes(tolerance) for check, tolerance in checks):
        return True
    for name, module in stock.items():
        network.set_submodule(name, module)
    return False
