"""Runs token sequences through a causal model, sharing prefixes by a tree, by a forked cache, or not at all."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from tiebreak.engine.attention import TREE_ATTENTION
from tiebreak.engine.batching import PASS_TOKENS, Batch, TokenBudget, like_lengths, padded, positions_of
from tiebreak.engine.delta_net import following_tree
from tiebreak.engine.layout import TreeLayout
from tiebreak.engine.onednn import PackedGatedLayer, Rounding
from tiebreak.engine.patching import replaced
from tiebreak.engine.tree import Fork, Request, Tokens, Tree, choose_forks, pack_trees
from tiebreak.usage import Usage

Sharing = Literal["tree", "fork", "plain"]
CPU_LOGIT_ROWS, GPU_LOGIT_ROWS = 64, 512
"""Positions projected onto the vocabulary at once."""
VOCABULARY_ROWS = 16384
"""Rows of the head that are held in float32 at once."""


@dataclass(frozen=True)
class Output:
    scores: Tensor
    """(positions, k): the log-probability of each target, or a classifier's logit for it."""
    states: Tensor | None
    """(positions, width), from the layer that was asked for."""


def layer_stacks(modules: Iterable[nn.Module], depth: int) -> list[nn.ModuleList]:
    return [module for module in modules if isinstance(module, nn.ModuleList) and len(module) == depth]


class Engine:
    def __init__(self, network: Any, token_budget: int, *, is_classifier: bool = False) -> None:
        self.network, self.is_classifier = network, is_classifier
        self.config = network.config.get_text_config()
        self.device: torch.device = network.device
        self.budget, self.usage = TokenBudget(token_budget), Usage()
        self.sharing: Sharing = "plain"
        self.varlen = False
        self.rounding, self.is_packed = Rounding(torch.float32), False
        modules = chain(network.get_decoder().modules(), network.modules())  # A vision tower may be as deep.
        self.layers = next(iter(layer_stacks(modules, self.config.num_hidden_layers)), None)
        self._logit_rows = CPU_LOGIT_ROWS if self.device.type == "cpu" else GPU_LOGIT_ROWS

    @torch.inference_mode()
    def run(self, requests: Sequence[Request], layer: int | None = None) -> list[Output]:
        limit = self._sharing_limit()
        share = self._plan_trees if self.sharing == "tree" else self._plan_forks
        short = [request for request in requests if len(request.tokens) <= limit]
        long = [request for request in requests if len(request.tokens) > limit]
        shared = iter(self.budget.run(short, partial(share, layer=layer)))
        alone = iter(self.budget.run(long, partial(self._plan_alone, layer=layer)))
        return [next(shared if len(request.tokens) <= limit else alone) for request in requests]

    def _sharing_limit(self) -> float:
        """Some position encodings change with the longest sequence in a pass, so long ones must go alone."""
        if self.sharing == "plain":
            return 0
        rope = getattr(self.config, "rope_parameters", None) or {}
        if rope.get("rope_type") in ("dynamic", "longrope"):
            return rope.get("original_max_position_embeddings") or self.config.max_position_embeddings
        return np.inf

    @property
    def _pass_tokens(self) -> int:
        return min(PASS_TOKENS[self.device.type], self.budget.tokens)

    @property
    def _layer_kinds(self) -> list[str]:
        usual = "sliding_attention" if getattr(self.config, "sliding_window", None) else "full_attention"
        return getattr(self.config, "layer_types", None) or [usual] * self.config.num_hidden_layers

    def _plan_alone(self, requests: list[Request], layer: int | None) -> Iterator[Batch[Output]]:
        for index, request in enumerate(requests):
            yield Batch([index], len(request.tokens), partial(self._run_rows, [request], [0], layer, use_cache=False))

    def _plan_trees(self, requests: list[Request], layer: int | None) -> Iterator[Batch[Output]]:
        for tree in pack_trees([request.tokens for request in requests], self._pass_tokens, self.budget.tokens):
            members = list(tree.paths)
            yield Batch(members, len(tree.tokens), partial(self._run_tree, tree, [requests[i] for i in members], layer))

    def _run_tree(self, tree: Tree, requests: list[Request], layer: int | None) -> list[Output]:
        kinds, window = self._layer_kinds, getattr(self.config, "sliding_window", None)
        unknown = set(kinds) - {"full_attention", "sliding_attention", "linear_attention"}
        if unknown or getattr(self.config, "attention_chunk_size", None):
            raise NotImplementedError("a tree needs full or sliding attention, or gated delta nets")
        windows = [window if kind == "sliding_attention" else None for kind in kinds]
        layout = TreeLayout(tree, windows, self.varlen, self.rounding.dtype if self.is_packed else None)
        tokens, positions = torch.from_numpy(tree.tokens)[None], torch.from_numpy(tree.positions)[None]
        inputs = {"position_ids": positions, "tree_layout": layout, "use_cache": False}
        outputs = self._forward(tokens, requests, list(tree.paths.values()), layer, **inputs)
        if layer is None and layout.layers_seen < len(kinds):
            raise NotImplementedError("some layers do not follow a tree")
        return outputs

    def _plan_forks(self, requests: list[Request], layer: int | None) -> Iterator[Batch[Output]]:
        forks = choose_forks([request.tokens[: request.start] for request in requests])
        for group in ([fork for fork in forks if len(fork.stem)], [fork for fork in forks if not len(fork.stem)]):
            lengths = [len(fork.stem) or len(requests[fork.members[0]].tokens) for fork in group]
            for places in like_lengths(lengths, self._pass_tokens):
                batch = [group[place] for place in places]
                members = [index for fork in batch for index in fork.members]
                size = sum(len(requests[index].tokens) for index in members)
                yield Batch(members, size, partial(self._run_forks, batch, [requests[i] for i in members], layer))

    def _run_forks(self, forks: list[Fork], requests: list[Request], layer: int | None) -> list[Output]:
        """The stems go as one batch, then the branches in batches, each on a copy of its stem's cache.

        Padding is before a stem and after a branch. Between them it would change a recurrent state.
        """
        if not len(forks[0].stem):
            return self._run_rows(requests, [0] * len(requests), layer, use_cache=False)
        stems, mask = padded([fork.stem for fork in forks], left=True)
        positions = positions_of(mask)
        cache = self._call(stems, attention_mask=mask, position_ids=positions, use_cache=True, logits_to_keep=1).cache
        rows = [row for row, fork in enumerate(forks) for _ in fork.members]
        done = [len(forks[row].stem) for row in rows]
        lengths = [len(request.tokens) - skipped for request, skipped in zip(requests, done, strict=True)]
        most = max(1, 2 * self.budget.tokens // stems.shape[1])  # Each branch holds its own copy of the stem's keys.
        outputs: dict[int, Output] = {}
        for alike in like_lengths(lengths, self._pass_tokens):
            for batch in (alike[start : start + most] for start in range(0, len(alike), most)):
                chosen, forked = torch.tensor([rows[index] for index in batch]), copy.deepcopy(cache)
                forked.reorder_cache(chosen)
                branches, skipped = [requests[index] for index in batch], [done[index] for index in batch]
                results = self._run_rows(branches, skipped, layer, mask[chosen], cache=forked, use_cache=True)
                outputs.update(zip(batch, results, strict=True))
        return [outputs[index] for index in range(len(requests))]

    def _run_rows(
        self, requests: list[Request], done: list[int], layer: int | None, before: Tensor | None = None, **inputs: Any
    ) -> list[Output]:
        """A row for each request, less the `done` tokens that are in the cache, whose mask is `before`."""
        rests = [request.tokens[skipped:] for request, skipped in zip(requests, done, strict=True)]
        tokens, mask = padded(rests)
        if before is not None:
            mask = torch.cat([before, mask], 1)
            inputs |= {"attention_mask": mask, "position_ids": positions_of(mask)[:, before.shape[1] :]}
        paths = [row * tokens.shape[1] + np.arange(len(rest)) for row, rest in enumerate(rests)]
        return self._forward(tokens, requests, paths, layer, **inputs)

    def _forward(
        self, tokens: Tensor, requests: list[Request], paths: list[Tokens], layer: int | None, **inputs: Any
    ) -> list[Output]:
        """One pass. Each path says where a request's last tokens lie among the flattened `tokens`."""
        pairs = list(zip(requests, paths, strict=True))
        rows = torch.from_numpy(np.concatenate([path[-len(request.targets) :] for request, path in pairs]))
        exact = np.unique(np.concatenate([path[::-1][: request.exact] for request, path in pairs]))
        targets = torch.from_numpy(np.concatenate([request.targets for request in requests]))
        head, is_exact = self.network.get_output_embeddings(), len(exact) > 0
        seen: dict[str, Tensor] = {}

        def narrow_head(_: nn.Module, arguments: tuple[Tensor]) -> Tensor:
            seen["final"] = arguments[0].flatten(0, 1)[rows][None]
            return self._for_head(seen["final"][:, : self._logit_rows], is_exact)

        def keep_states(_: nn.Module, __: Any, output: Any) -> None:
            seen["states"] = (output[0] if isinstance(output, tuple) else output).flatten(0, 1)[rows].float().cpu()
            if not targets.shape[1]:
                raise _EnoughLayers

        with head.register_forward_hook(_float32_logits) if is_exact else ExitStack():
            with ExitStack() as hooks, suppress(_EnoughLayers):
                hooks.enter_context(head.register_forward_pre_hook(narrow_head))
                hooks.enter_context(head.register_forward_hook(lambda _, __, out: seen.update(raw=out[0, 0].clone())))
                if layer is not None and self.layers is not None:
                    hooks.enter_context(self.layers[layer].register_forward_hook(keep_states))
                last = getattr(self.layers[-1], "mlp", None) if self.layers else None
                if isinstance(last, PackedGatedLayer) and len(rows) <= CPU_LOGIT_ROWS:
                    hooks.enter_context(replaced(last, "only", rows))
                seen["logits"] = self._call(tokens, exact, **inputs).logits
            scores = self._scores(seen, targets, is_exact) if "logits" in seen else torch.empty(len(rows), 0)
        sizes = [len(request.targets) for request in requests]
        states = seen["states"].split(sizes) if "states" in seen else [None] * len(sizes)
        return [Output(*parts) for parts in zip(scores.split(sizes), states, strict=True)]

    def _scores(self, seen: dict[str, Tensor], targets: Tensor, is_exact: bool) -> Tensor:
        """The pass gave the first rows' logits. The rest come from its final states, a few rows at a time."""
        head, logits, scores = self.network.get_output_embeddings(), seen["logits"], []
        is_plain = torch.equal(seen["raw"].float().to(logits.device), logits[0, 0].float())
        for start in range(0, len(targets), self._logit_rows):
            part = slice(start, start + self._logit_rows)
            if start:
                states = seen["final"][:, part]
                logits = head(self._for_head(states, is_exact)) if is_plain else self._project(states, is_exact)
            values = logits[0].float() if self.is_classifier else logits[0].float().log_softmax(-1)
            scores.append(values.gather(1, targets[part].to(values.device)))
        return torch.cat(scores).cpu()

    def _for_head(self, states: Tensor, is_exact: bool) -> Tensor:
        self._compute_exactly(np.arange(states.shape[1]) if is_exact else None)
        return states

    def _project(self, states: Tensor, is_exact: bool) -> Tensor:
        """Logits for a model that scales or caps them. They ride a one-token pass, so it does that itself."""
        head = self.network.get_output_embeddings()
        with head.register_forward_pre_hook(lambda *_: self._for_head(states, is_exact)):
            return self._call(torch.zeros(1, 1, dtype=torch.int64), use_cache=False).logits

    def _compute_exactly(self, rows: Tokens | None) -> None:
        rounds = self.rounding.dtype == torch.bfloat16
        self.rounding.exact = torch.from_numpy(rows) if rounds and rows is not None and len(rows) else None

    def _call(self, tokens: Tensor, exact: Tokens | None = None, **inputs: Any) -> Any:
        self._compute_exactly(exact)
        self.usage.calls += 1
        self.usage.tokens += tokens.numel()
        inputs = {name: x.to(self.device) if isinstance(x, Tensor) else x for name, x in inputs.items()}
        with ExitStack() as patches:
            if "tree_layout" in inputs:
                patches.enter_context(replaced(self.config, "_attn_implementation", TREE_ATTENTION))
                if "linear_attention" in self._layer_kinds and self.layers:
                    patches.enter_context(following_tree(self.layers[self._layer_kinds.index("linear_attention")]))
            return self.network(input_ids=tokens.to(self.device), **inputs)


def _float32_logits(head: nn.Module, arguments: tuple[Tensor], logits: Tensor) -> Tensor:
    """A verdict's logits are near 20, where bfloat16 steps by 0.125."""
    if logits.dtype == torch.float32 or type(head) is not nn.Linear or head.weight.is_meta:
        return logits
    states = arguments[0].to(head.weight.device, torch.float32)
    exact = torch.cat([states @ rows.float().T for rows in head.weight.split(VOCABULARY_ROWS)], -1)
    return exact if head.bias is None else exact + head.bias


class _EnoughLayers(Exception):
    """Ends a pass at the layer whose states were asked for."""
