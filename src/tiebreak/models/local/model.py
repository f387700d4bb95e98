"""A transformers model in this process. Nothing heavy is imported or loaded until a result is needed."""

import threading
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from tiebreak.engine.tree import Request, Tokens
from tiebreak.errors import ModelError
from tiebreak.models.local.spec import Context, LocalSpec, Weights
from tiebreak.models.local.verdicts import read_verdicts, sample_verdicts, verdict_request
from tiebreak.models.protocol import Chat, Completion, Decoding, Exchange, Failure, Fields, LogOdds, Model, NoLogOdds
from tiebreak.progress import log
from tiebreak.records.digest import digest

if TYPE_CHECKING:
    from tiebreak.engine.engine import Engine, Output
    from tiebreak.models.local.chat import ChatEncoder
    from tiebreak.models.local.reward import RewardModel

LOSS_STATISTICS = 6
PROBE_DEPTH = 2 / 3
"""States about this far up say most about whether an answer is right."""
CHATS_AT_ONCE = 192
"""The next this many are tokenised while the device works on the last."""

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
        self._base = (self.weights, self.spec.model_copy(update={"adapter": None, "thinking": None}))
        self._engine: Engine | None = None
        self._reward_model: RewardModel | None = None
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
        spec, adapter = self.spec, self.adapter and self.adapter.fingerprint
        options = spec.model_dump(exclude_defaults=True, include={"hub_kernels", "thinking", "label"})
        options |= {"nf4": "all"} if spec.nf4 == "all" and self.weights.has_experts else {}
        return digest(self.weights.fingerprint, adapter, bool(spec.nf4), spec.precision, spec.context, *options.items())

    @cached_property
    def encoder(self) -> "ChatEncoder":
        from tiebreak.models.local.chat import ChatEncoder
        from tiebreak.models.local.loading import load_tokenizer

        return ChatEncoder(load_tokenizer(self.weights))

    def engine(self, *, judging: bool = False) -> "Engine":
        """The loaded base, with this model's adapter switched on. A judge's precision is held to a tighter bound."""
        if self._engine is None or (judging and not self._can_judge):
            from tiebreak.models.local.loading import on_best_device

            on_best_device(self.spec, partial(self._load, judging=judging))
        assert self._engine is not None
        if getattr(self._engine.network, "peft_config", None):
            from tiebreak.models.local.adapters import switch_adapter

            switch_adapter(self._engine.network, self.adapter)
        self._engine.usage = self.usage
        return self._engine

    def _load(self, spec: LocalSpec, *, judging: bool) -> None:
        """Load the base once for every open model that differs from this one only by its adapter."""
        from tiebreak.engine.engine import Engine
        from tiebreak.engine.selfcheck import SAMPLE_TEXT, tune
        from tiebreak.models.local.loading import load_causal

        log.info("Loading %s", self.name)
        family = {self} | {model for model in _OPEN if model._engine is None and model._base == self._base}
        network = load_causal(self.weights, spec)
        if adapters := {model.adapter for model in family if model.adapter}:
            from tiebreak.models.local.adapters import add_adapters

            served = add_adapters(network, self.adapter, adapters)
            family = {model for model in family if model.adapter in served}
        engine = Engine(network, spec.token_budget)
        verdicts = sample_verdicts(self.encoder, SAMPLE_TEXT) if judging else []
        precision = tune(engine, self.encoder.text(SAMPLE_TEXT), bfloat16=spec.precision == "auto", verdicts=verdicts)
        log.info("%s: %s precision on %s, prefix sharing: %s", self.name, precision, engine.device, engine.sharing)
        for model in family:
            model._engine, model._can_judge = engine, judging

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        _OPEN.add(self)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_engine": None, "_reward_model": None}

    def log_odds(self, chats: Sequence[Chat]) -> list[LogOdds | Failure]:
        if self.spec.thinking not in (None, "off"):
            raise NoLogOdds(f"{self.name} is set to think first, so its next token is no verdict")
        results: list[NDArray[np.float32] | Failure] = []
        parts = [chats[start : start + CHATS_AT_ONCE] for start in range(0, len(chats), CHATS_AT_ONCE)]
        with _ONE_AT_A_TIME, ThreadPoolExecutor(1) as tokeniser:
            engine, labels = self.engine(judging=True), self.encoder.label_ids
            context = Context.of(self.spec, engine.config)
            for encoded in tokeniser.map(self.encoder.prompts, parts):
                prompts = [context.fitting(prompt) for prompt in encoded]
                outputs = iter(engine.run([verdict_request(x, labels) for x in prompts if not isinstance(x, Failure)]))
                results += [x if isinstance(x, Failure) else next(outputs).scores.numpy() for x in prompts]
        return read_verdicts(chats, results)

    def reward(self, exchanges: Sequence[Exchange]) -> list[float | Failure]:
        from tiebreak.models.local.loading import on_best_device
        from tiebreak.models.local.reward import RewardModel

        with _ONE_AT_A_TIME:
            if self._reward_model is None:
                log.info("Loading %s", self.name)
                self._reward_model = on_best_device(
                    self.spec, partial(RewardModel, self.weights, self.adapter, self.encoder)
                )
            return self._reward_model.score(exchanges, self.usage)

    def loss(self, exchanges: Sequence[Exchange]) -> list[float | Failure]:
        with _ONE_AT_A_TIME:
            engine = self.engine()
            context = Context.of(self.spec, engine.config)
            replies = self._replies(exchanges, choose_channel=True)
            fitting = [x if isinstance(x, Failure) else context.refusal(len(x.tokens)) or x for x in replies]
            outputs = iter(engine.run([x for x in fitting if isinstance(x, Request)]))
        return [x if isinstance(x, Failure) else -float(next(outputs).scores[:-1].mean()) for x in fitting]

    def profile(self, exchanges: Sequence[Exchange], *, loss: bool = True) -> list[NDArray[np.float32] | Failure]:
        """How each reply reads to the model: `LOSS_STATISTICS` numbers, then pooled middle-layer states.

        Without `loss` those numbers are zero, and the pass stops at that layer. A long reply is read in windows.
        """
        with _ONE_AT_A_TIME:
            engine = self.engine()
            if engine.layers is None:
                raise ModelError(f"cannot find the layers of {self.name}, so it cannot be probed")
            replies, limit = self._replies(exchanges, choose_channel=False), Context.of(self.spec, engine.config).tokens
            windows = [[] if isinstance(reply, Failure) else _windows(reply, limit) for reply in replies]
            asked = [x if loss else replace(x, targets=x.targets[:, :0]) for parts in windows for x in parts]
            outputs = iter(engine.run(asked, layer=int(PROBE_DEPTH * (len(engine.layers) - 1))))
        return [
            reply if isinstance(reply, Failure) else _profile([next(outputs) for _ in parts])
            for reply, parts in zip(replies, windows, strict=True)
        ]

    def _replies(self, exchanges: Sequence[Exchange], *, choose_channel: bool) -> list[Request | Failure]:
        """From the prompt's last token to the reply's last, which predicts nothing."""
        prompts = self.encoder.prompts([chat for chat, _ in exchanges], choose_channel=choose_channel)
        return [
            prompt
            if isinstance(prompt, Failure)
            else _next_tokens(np.append(prompt, self.encoder.text(reply or "\n")), len(prompt) - 1)
            for prompt, (_, reply) in zip(prompts, exchanges, strict=True)
        ]

    def takes(self, names: Collection[str]) -> set[str]:
        return {"tools"} if "tools" in names and "tools" in self.encoder.tool_template else set()

    def generate(
        self, chats: Sequence[Chat], decoding: Decoding, seeds: Sequence[int], fields: Sequence[Fields] | None = None
    ) -> list[Completion | Failure]:
        from tiebreak.models.local.generating import generate

        tools = [entry.get("tools") for entry in fields] if fields else [None] * len(chats)
        decoding = replace(decoding, thinking=self.spec.thinking or decoding.thinking)
        with _ONE_AT_A_TIME:
            engine = self.engine()
            context = Context.of(self.spec, engine.config)
            return generate(engine, self.encoder, context, decoding, list(zip(chats, seeds, tools, strict=True)))


def _next_tokens(tokens: Tokens, start: int) -> Request:
    return Request(tokens, np.roll(tokens, -1)[start:, None])


def _windows(reply: Request, limit: int) -> list[Request]:
    """Laid from the end, so the conclusion has as much before it as fits."""
    spans = [(max(0, stop - limit), stop) for stop in range(len(reply.tokens), reply.start, -limit)]
    return [_next_tokens(reply.tokens[start:stop], max(0, reply.start - start)) for start, stop in spans[::-1]]


def _profile(outputs: "list[Output]") -> NDArray[np.float32]:
    losses = -np.concatenate([output.scores[:-1].numpy().ravel() for output in outputs])
    states = np.concatenate([output.states.numpy() for output in outputs if output.states is not None])
    states /= np.linalg.norm(states, axis=1, keepdims=True)
    statistics = np.zeros(LOSS_STATISTICS)
    if len(losses):
        ending, worst = losses[-16:], np.sort(losses)[-max(1, len(losses) // 10) :]
        statistics[:] = losses.mean(), np.log1p(losses.sum()), losses.std(), worst.mean(), ending.mean(), ending.max()
    return np.concatenate([statistics, states.mean(0), states[-16:].mean(0)]).astype(np.float32)
