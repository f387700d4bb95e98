"""A transformers causal model in this process. Nothing heavy is imported or loaded until a result is needed."""

import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from tiebreak.engine.tree import Tokens
from tiebreak.errors import ModelError
from tiebreak.models.local.spec import LocalSpec, Weights
from tiebreak.models.protocol import Chat, Completion, Decoding, Exchange, Failure, LogOdds, Model
from tiebreak.progress import log
from tiebreak.records.digest import digest

if TYPE_CHECKING:
    from torch import Tensor

    from tiebreak.engine.engine import Engine, Output, Read
    from tiebreak.models.local.chat import ChatEncoder

LOSS_STATISTICS = 6
PROBE_DEPTH = 2 / 3
"""States about this far up say most about whether an answer is right."""

# Passes attach hooks and switch adapters on shared modules, and would only compete for the same cores.
_ONE_AT_A_TIME = threading.RLock()
_OPEN: "WeakSet[LocalModel]" = WeakSet()


class LocalModel(Model):
    is_local = True

    def __init__(self, text: str) -> None:
        self.spec = LocalSpec.parse(text)
        super().__init__(self.spec.location)
        self.weights = Weights.resolve(self.spec.location)
        self.adapter = Weights.resolve(self.spec.adapter, "adapter_config.json") if self.spec.adapter else None
        self._base = (self.weights, self.spec.model_copy(update={"adapter": None}))
        self._engine: Engine | None = None
        self._can_judge = False
        _OPEN.add(self)

    @property
    def pinned(self) -> str:
        """A MODEL argument that names these very weights."""
        options = self.spec.model_dump(exclude_defaults=True, exclude={"location", "device"})
        options |= {"adapter": self.adapter} if self.adapter else {}
        return ",".join([str(self.weights), *(f"{name}={value}" for name, value in options.items())])

    @cached_property
    def fingerprint(self) -> str:
        adapter = self.adapter and self.adapter.fingerprint
        return digest(self.weights.fingerprint, adapter, self.spec.nf4, self.spec.precision, self.spec.context)

    @cached_property
    def encoder(self) -> "ChatEncoder":
        from tiebreak.models.local.chat import ChatEncoder
        from tiebreak.models.local.loading import load_tokenizer

        return ChatEncoder(load_tokenizer(self.weights))

    def engine(self, *, judging: bool = False) -> "Engine":
        """The loaded base, with this model's adapter switched on. A judge's precision is held to a tighter bound."""
        if self._engine is None or (judging and not self._can_judge):
            self._load(judging)
        assert self._engine is not None
        network = self._engine.network
        if self.adapter:
            network.enable_adapters()
            network.set_adapter(digest(str(self.adapter)))
        elif getattr(network, "peft_config", None):
            network.disable_adapters()
        self._engine.usage = self.usage
        return self._engine

    def _load(self, judging: bool) -> None:
        """Load the base once for every open model that differs from this one only by its adapter."""
        from tiebreak.engine import kernels
        from tiebreak.engine.engine import Engine
        from tiebreak.models.local import loading, selfcheck

        log.info("Loading %s", self.name)
        family = {self} | {model for model in _OPEN if model._engine is None and model._base == self._base}
        device, exact = loading.choose_device(self.spec.device), self.spec.precision == "float32"
        as_stored = device.type == "cpu" and kernels.has_onednn() and not self.spec.nf4
        dtype = "auto" if as_stored else "float32" if exact else loading.fast_dtype(device)
        network = loading.load_causal(self.weights, self.spec, dtype)
        for adapter in {model.adapter for model in family if model.adapter}:
            loading.add_adapter(network, adapter, digest(str(adapter)))
        engine = Engine(network, self.spec.token_budget)
        precision = selfcheck.tune(engine, self.encoder, bfloat16=not exact, judging=judging)
        log.info("%s: %s precision on %s, prefix sharing: %s", self.name, precision, device, engine.sharing)
        for model in family:
            model._engine, model._can_judge = engine, judging

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        _OPEN.add(self)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_engine": None}

    def log_odds(self, chats: Sequence[Chat]) -> list[LogOdds | Failure]:
        import torch

        from tiebreak.engine.engine import EXACT_ENDING, Read

        with _ONE_AT_A_TIME:
            engine = self.engine(judging=True)
            prompts = [self._fitting(prompt, engine.config) for prompt in self.encoder.prompts(chats)]
            labels = torch.tensor(self.encoder.label_ids).view(1, -1)
            reads = [
                Read(prompt, len(prompt) - 1, EXACT_ENDING) for prompt in prompts if not isinstance(prompt, Failure)
            ]
            outputs = iter(engine.run(reads, lambda _: labels))
        return [prompt if isinstance(prompt, Failure) else _log_odds(next(outputs)) for prompt in prompts]

    def loss(self, exchanges: Sequence[Exchange]) -> list[float | Failure]:
        with _ONE_AT_A_TIME:
            engine = self.engine()
            reads = [self._fitting_read(read, engine.config) for read in self._replies(exchanges)]
            outputs = iter(engine.run([read for read in reads if not isinstance(read, Failure)], _next_tokens))
        return [read if isinstance(read, Failure) else -float(next(outputs).log_probs[:-1].mean()) for read in reads]

    def profile(self, exchanges: Sequence[Exchange], *, loss: bool = True) -> list[NDArray[np.float32] | Failure]:
        """How each reply reads to the model: `LOSS_STATISTICS` numbers, then pooled middle-layer states.

        Without `loss` those numbers are zero, and the pass stops at that layer. A long reply is read in windows.
        """
        with _ONE_AT_A_TIME:
            engine = self.engine()
            if engine.layers is None:
                raise ModelError(f"cannot find the layers of {self.name}, so it cannot be probed")
            reads, limit = self._replies(exchanges), self._limit(engine.config)
            windows = [[] if isinstance(read, Failure) else _windows(read, limit) for read in reads]
            targets = _next_tokens if loss else lambda read: _next_tokens(read)[:, :0]
            layer = int(PROBE_DEPTH * (len(engine.layers) - 1))
            outputs = iter(engine.run([window for parts in windows for window in parts], targets, layer))
        return [
            read if isinstance(read, Failure) else _profile([next(outputs) for _ in parts])
            for read, parts in zip(reads, windows, strict=True)
        ]

    def _replies(self, exchanges: Sequence[Exchange]) -> "list[Read | Failure]":
        """From the prompt's last token to the reply's last, which predicts nothing."""
        from tiebreak.engine.engine import Read

        prompts = self.encoder.prompts([chat for chat, _ in exchanges])
        return [
            prompt
            if isinstance(prompt, Failure)
            else Read(np.append(prompt, self.encoder.text(reply or "\n")), len(prompt) - 1)
            for prompt, (_, reply) in zip(prompts, exchanges, strict=True)
        ]

    def _fitting_read(self, read: "Read | Failure", config: Any) -> "Read | Failure":
        tokens = read if isinstance(read, Failure) else self._fitting(read.tokens, config)
        return tokens if isinstance(tokens, Failure) else read

    def _limit(self, config: Any) -> int:
        return min(self.spec.context or sys.maxsize, getattr(config, "max_position_embeddings", None) or sys.maxsize)

    def _fitting(self, tokens: Tokens | Failure, config: Any, room: int = 0) -> Tokens | Failure:
        limit = self._limit(config)
        if isinstance(tokens, Failure) or len(tokens) + room <= limit:
            return tokens
        return Failure("too_long", f"{len(tokens) + room:,} tokens do not fit the {limit:,} of {self.name}")

    def generate(self, chats: Sequence[Chat], decoding: Decoding, seeds: Sequence[int]) -> list[Completion | Failure]:
        from tiebreak.models.local.sampling import sample

        with _ONE_AT_A_TIME:
            engine, tokenizer = self.engine(), self.encoder.tokenizer
            network, engine.rounding.exact = engine.network, None
            ends = np.ravel(network.generation_config.eos_token_id).tolist()
            stops = {token for token in (*ends, tokenizer.eos_token_id) if token is not None}
            prompts = [
                self._fitting(prompt, engine.config, decoding.max_tokens) for prompt in self.encoder.prompts(chats)
            ]
            asked = {index: prompt for index, prompt in enumerate(prompts) if not isinstance(prompt, Failure)}
            seeds = [seeds[index] for index in asked]
            start = time.monotonic()
            new = iter(sample(network, list(asked.values()), seeds, decoding, stops, self.spec.token_budget))
            seconds = round((time.monotonic() - start) / max(1, len(asked)), 4)

        def reply(prompt: Tokens, tokens: list[int]) -> Completion:
            self.usage.calls += 1
            self.usage.tokens += len(prompt) + len(tokens)
            stopped = tokens[-1] in stops
            text = tokenizer.decode(
                tokens[:-1] if stopped else tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
            )
            return Completion(text, "stop" if stopped else "length", len(prompt), len(tokens), seconds)

        return [prompt if isinstance(prompt, Failure) else reply(prompt, next(new)) for prompt in prompts]


def _log_odds(output: "Output") -> LogOdds | Failure:
    """Reads the spelling of the labels that the model prefers."""
    pairs = output.log_probs.view(-1, 2)
    if not pairs.isfinite().all():
        return Failure("error", "the model gave a probability that is not a number")
    masses = pairs.exp().sum(1)
    a, b = pairs[masses.argmax()].tolist()
    return LogOdds(a - b, float(masses.max()))


def _next_tokens(read: "Read") -> "Tensor":
    import torch

    return torch.from_numpy(np.roll(read.tokens, -1)[read.start :, None])


def _windows(read: "Read", limit: int) -> "list[Read]":
    """Laid from the end, so the conclusion has as much before it as fits."""
    spans = [(max(0, stop - limit), stop) for stop in range(len(read.tokens), read.start, -limit)]
    return [
        replace(read, tokens=read.tokens[start:stop], start=max(0, read.start - start)) for start, stop in spans[::-1]
    ]


def _profile(outputs: "list[Output]") -> NDArray[np.float32]:
    losses = -np.concatenate([output.log_probs[:-1].numpy().ravel() for output in outputs])
    states = np.concatenate([output.states.numpy() for output in outputs if output.states is not None])
    states /= np.linalg.norm(states, axis=1, keepdims=True)
    statistics = np.zeros(LOSS_STATISTICS)
    if len(losses):
        ending, worst = losses[-16:], np.sort(losses)[-max(1, len(losses) // 10) :]
        statistics[:] = losses.mean(), np.log1p(losses.sum()), losses.std(), worst.mean(), ending.mean(), ending.max()
    return np.concatenate([statistics, states.mean(0), states[-16:].mean(0)]).astype(np.float32)
