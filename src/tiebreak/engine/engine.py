"""Runs token sequences through a causal model, sharing prefixes by a tree, by a forked cache, or not at all."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from tiebreak.engine.attention import TREE_ATTENTION, TreeLayout
from tiebreak.engine.kernels import PackedGatedLayer, Rounding
from tiebreak.engine.tree import Tokens, Tree, plant, shared_length
from tiebreak.usage import Usage

Sharing = Literal["tree", "fork", "plain"]
CPU_PASS, GPU_PASS = 1536, 16384
"""Tokens a pass: a CPU is fastest while activations fit its cache."""
LOGIT_ROWS = 64
"""Positions projected onto the vocabulary at once."""
EXACT_ENDING = 16
"""Tokens before a verdict that are computed without rounding: the letters, and the chat template's closing."""
SHORTEST_FORK = 16
"""A shorter shared run saves less than its own pass costs."""


@dataclass(frozen=True)
class Read:
    """A sequence, of which the positions from `start` on are wanted."""

    tokens: Tokens
    start: int
    exact: int = 0
    """How many of its last tokens to compute without rounding."""


@dataclass(frozen=True)
class Output:
    log_probs: Tensor
    """(positions, k): the log-probability of each token that was asked for."""
    states: Tensor | None
    """(positions, width), from the layer that was asked for."""


Targets = Callable[[Read], Tensor]
"""Gives the (positions, k) token ids to look up for a sequence."""


class Engine:
    def __init__(self, network: Any, token_budget: int, usage: Usage | None = None) -> None:
        self.network = network
        self.config = network.config.get_text_config()
        self.device: torch.device = network.device
        self.token_budget = token_budget
        self.usage = usage or Usage()
        self.sharing: Sharing = "plain"
        self.rounding, self.is_packed = Rounding(torch.float32), False
        stacks = (module for module in network.modules() if isinstance(module, nn.ModuleList))
        self.layers = next((stack for stack in stacks if len(stack) == self.config.num_hidden_layers), None)

    @torch.inference_mode()
    def run(self, reads: Sequence[Read], targets: Targets, layer: int | None = None) -> list[Output]:
        outputs: dict[int, Output] = {}
        limit = self._sharing_limit()
        shared = [index for index, read in enumerate(reads) if len(read.tokens) <= limit]
        share = self._run_trees if self.sharing == "tree" else self._run_forks
        for place, output in share([reads[index] for index in shared], targets, layer):
            outputs[shared[place]] = output
        for index, read in enumerate(reads):
            if index not in outputs:
                outputs[index] = self._run_rest(read, 0, None, targets, layer)
        return [outputs[index] for index in range(len(reads))]

    def _sharing_limit(self) -> float:
        """Some position encodings change with the longest sequence in a pass, so long ones must go alone."""
        if self.sharing == "plain":
            return 0
        rope = getattr(self.config, "rope_parameters", None) or {}
        if rope.get("rope_type") in ("dynamic", "longrope"):
            return rope.get("original_max_position_embeddings") or self.config.max_position_embeddings
        return np.inf

    def windows(self) -> list[int | None] | None:
        """Each layer's sliding window, or None if some layer is not plain attention."""
        window = getattr(self.config, "sliding_window", None)
        usual = "sliding_attention" if window else "full_attention"
        kinds = getattr(self.config, "layer_types", None) or [usual] * self.config.num_hidden_layers
        if getattr(self.config, "attention_chunk_size", None) or set(kinds) - {"full_attention", "sliding_attention"}:
            return None
        return [window if kind == "sliding_attention" else None for kind in kinds]

    def _run_trees(self, reads: list[Read], targets: Targets, layer: int | None) -> Iterator[tuple[int, Output]]:
        target = min(CPU_PASS if self.device.type == "cpu" else GPU_PASS, self.token_budget)
        for tree in plant([read.tokens for read in reads], target, self.token_budget):
            members = list(tree.paths)
            outputs = None
            try:
                outputs = self._run_tree(tree, reads, targets, layer)
            except torch.OutOfMemoryError:
                if len(members) == 1:
                    raise
            if outputs is not None:
                yield from zip(members, outputs, strict=True)
                continue
            # Retried outside the handler, whose traceback keeps the failed pass's tensors alive.
            self.token_budget = len(tree.tokens) // 2
            for place, output in self._run_trees([reads[index] for index in members], targets, layer):
                yield members[place], output

    def _run_tree(self, tree: Tree, reads: list[Read], targets: Targets, layer: int | None) -> list[Output]:
        rows = [path[reads[index].start :] for index, path in tree.paths.items()]
        wanted = torch.cat([targets(reads[index]) for index in tree.paths])
        layout = TreeLayout(tree, self.windows() or [], self.device, self.rounding.dtype if self.is_packed else None)
        positions = torch.from_numpy(tree.positions)[None].to(self.device)
        exact = np.unique(np.concatenate([path[::-1][: reads[index].exact] for index, path in tree.paths.items()]))
        inputs = {"position_ids": positions, "tree_layout": layout, "use_cache": False, "exact": exact}
        output = self._forward(tree.tokens, np.concatenate(rows), wanted, layer, **inputs)
        sizes = [len(part) for part in rows]
        states = [None] * len(rows) if output.states is None else output.states.split(sizes)
        return [Output(*parts) for parts in zip(output.log_probs.split(sizes), states, strict=True)]

    def _run_forks(self, reads: list[Read], targets: Targets, layer: int | None) -> Iterator[tuple[int, Output]]:
        def descend(members: list[int], done: int, cache: Any) -> Iterator[tuple[int, Output]]:
            if len(members) == 1:
                yield members[0], self._run_rest(reads[members[0]], done, copy.deepcopy(cache), targets, layer)
                return
            first = reads[members[0]].tokens
            common = min(shared_length(first, reads[members[-1]].tokens), *(reads[index].start for index in members))
            if common - done >= SHORTEST_FORK:
                cache = self._call(
                    first[done:common], cache=copy.deepcopy(cache), use_cache=True, logits_to_keep=1
                ).cache
                done = common
            for _, branch in groupby(members, lambda i: reads[i].tokens[common] if reads[i].start > common else -1 - i):
                yield from descend(list(branch), done, cache)

        if reads:
            yield from descend(sorted(range(len(reads)), key=lambda index: reads[index].tokens.tobytes()), 0, None)

    def _run_rest(self, read: Read, done: int, cache: Any, targets: Targets, layer: int | None) -> Output:
        rows = np.arange(read.start - done, len(read.tokens) - done)
        exact = np.arange(len(read.tokens) - done)[::-1][: read.exact].copy()
        state = {"use_cache": False} if cache is None else {"cache": cache, "use_cache": True}
        return self._forward(read.tokens[done:], rows, targets(read), layer, exact=exact, **state)

    def _forward(self, tokens: Tokens, rows: Tokens, wanted: Tensor, layer: int | None, **inputs: Any) -> Output:
        keep, wanted = torch.from_numpy(rows).to(self.device), wanted.to(self.device)
        head = self.network.get_output_embeddings()
        is_exact = len(inputs["exact"]) > 0
        seen: dict[str, Tensor] = {}

        def narrow_head(_: nn.Module, arguments: tuple[Tensor]) -> Tensor:
            seen["final"] = arguments[0][:, keep]
            return self._for_head(seen["final"][:, :LOGIT_ROWS], is_exact)

        def keep_states(_: nn.Module, __: Any, output: Any) -> None:
            seen["states"] = (output[0] if isinstance(output, tuple) else output)[0, keep].float().cpu()
            if not wanted.shape[1]:
                raise _EnoughLayers

        with ExitStack() as hooks, suppress(_EnoughLayers):
            hooks.enter_context(head.register_forward_pre_hook(narrow_head))
            hooks.enter_context(head.register_forward_hook(lambda _, __, output: seen.update(raw=output[0, 0].clone())))
            if layer is not None and self.layers is not None:
                hooks.enter_context(self.layers[layer].register_forward_hook(keep_states))
            last = getattr(self.layers[-1], "mlp", None) if self.layers else None
            if isinstance(last, PackedGatedLayer) and len(keep) <= LOGIT_ROWS:
                last.only = keep
                hooks.callback(setattr, last, "only", None)
            seen["logits"] = self._call(tokens, **inputs).logits
        if "logits" not in seen:
            return Output(torch.empty(len(rows), 0), seen["states"])

        log_probs, logits = [], seen["logits"]
        is_plain = torch.equal(seen["raw"].float(), logits[0, 0].float())
        for start in range(0, len(rows), LOGIT_ROWS):
            part = slice(start, start + LOGIT_ROWS)
            if start:
                states = seen["final"][:, part]
                logits = head(self._for_head(states, is_exact)) if is_plain else self._project(states, is_exact)
            log_probs.append(logits[0].float().log_softmax(-1).gather(1, wanted[part]))
        return Output(torch.cat(log_probs).cpu(), seen.get("states"))

    def _for_head(self, states: Tensor, is_exact: bool) -> Tensor:
        """A verdict's logits are near 20, where bfloat16 steps by 0.125."""
        self._compute_exactly(np.arange(states.shape[1]) if is_exact else None)
        return states

    def _project(self, states: Tensor, is_exact: bool) -> Tensor:
        """Logits for a model that scales or caps them. They ride a one-token pass, so it does that itself."""
        head = self.network.get_output_embeddings()
        with head.register_forward_pre_hook(lambda *_: self._for_head(states, is_exact)):
            return self._call(np.zeros(1, dtype=np.int64), use_cache=False).logits

    def _compute_exactly(self, rows: Tokens | None) -> None:
        rounds = self.rounding.dtype == torch.bfloat16
        self.rounding.exact = torch.from_numpy(rows) if rounds and rows is not None and len(rows) else None

    def _call(self, tokens: Tokens, exact: Tokens | None = None, **inputs: Any) -> Any:
        self._compute_exactly(exact)
        self.usage.calls += 1
        self.usage.tokens += len(tokens)
        with self._tree_attention() if "tree_layout" in inputs else ExitStack():
            return self.network(input_ids=torch.from_numpy(tokens)[None].to(self.device), **inputs)

    @contextmanager
    def _tree_attention(self) -> Iterator[None]:
        stock, self.config._attn_implementation = self.config._attn_implementation, TREE_ATTENTION
        try:
            yield
        finally:
            self.config._attn_implementation = stock


class _EnoughLayers(Exception):
    """Ends a pass at the layer whose states were asked for."""
