"""Neural evidence: a model reads the prompt and one answer, and never any other candidate."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from tiebreak.answers.question import Question
from tiebreak.errors import InputError
from tiebreak.models.cache import Cache
from tiebreak.models.local.model import LOSS_STATISTICS, LocalModel
from tiebreak.models.protocol import Failure
from tiebreak.models.spec import is_endpoint
from tiebreak.options import CacheLike
from tiebreak.ranker.panel import Floats
from tiebreak.records.digest import bytes_digest, digest
from tiebreak.records.record import prompt_messages
from tiebreak.usage import Usage

if TYPE_CHECKING:
    from tiebreak.models.local.critic import CriticNetwork
    from tiebreak.models.local.encoder import Encoder

Tune = Literal["frozen", "lora", "whole"]
Reads = Literal["whole", "ending", "prompt"]
Pair = tuple[str, str]
PROMPT_ENDING, ANSWER_ENDING = 1500, 260
"""Characters. A probe on the two endings keeps most of the signal, at a quarter of the cost."""


class BackboneSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    model: str
    tune: Tune = "frozen"
    reads: Reads = "whole"
    loss: bool = True
    """Also take the answer's loss, if the model is causal."""
    fingerprint: str | None = None


class Backbone:
    def __init__(self, settings: BackboneSettings, cache: CacheLike = None, members: Sequence[bytes] = ()) -> None:
        """`members` are the safetensors files of a tuned backbone's trained copies."""
        if is_endpoint(settings.model):
            raise InputError("a backbone must be a hub name or a folder: an endpoint does not show its hidden states")
        self.base, self.members, self._cache_folder = LocalModel(settings.model), list(members), cache
        if settings.fingerprint not in (None, self.base.fingerprint):
            raise InputError(
                f"the weights of {self.base.name} have changed since this selector was fitted; fit it again"
            )
        self.settings = settings.model_copy(update={"model": self.base.pinned, "fingerprint": self.base.fingerprint})

    def variant(self, *, loss: bool | None = None, members: Sequence[bytes] = ()) -> "Backbone":
        settings = self.settings if loss is None else self.settings.model_copy(update={"loss": loss})
        other = Backbone(settings, self._cache_folder, members or self.members)
        other.base = self.base
        return other

    @property
    def usage(self) -> Usage:
        return self.base.usage

    def pair(self, question: Question, place: int) -> Pair:
        prompt, answer = question.text, question.replies[place].content
        if self.settings.reads == "ending":
            return prompt[-PROMPT_ENDING:], answer[-ANSWER_ENDING:]
        return prompt, "" if self.settings.reads == "prompt" else answer

    def read(self, questions: Sequence[Question]) -> list[dict[str, Floats] | Failure]:
        """For each question, a row for each candidate under each kind of evidence."""
        pairs = [self.pair(question, place) for question in questions for place in range(len(question.replies))]
        vectors = iter(self.vectors(pairs))
        results: list[dict[str, Floats] | Failure] = []
        for question in questions:
            rows = [next(vectors) for _ in question.replies]
            failure = next((row for row in rows if isinstance(row, Failure)), None)
            results.append(failure or self._by_kind(np.stack([row for row in rows if not isinstance(row, Failure)])))
        return results

    def vectors(self, pairs: Sequence[Pair]) -> list[Floats | Failure]:
        return Cache(self._cache_folder).vectors(self._scope, pairs, self._compute)

    def warm_up(self) -> None:
        self._compute([("?", ".")])

    @cached_property
    def _scope(self) -> str:
        return digest("backbone", self.base.fingerprint, self.settings.loss, [bytes_digest(m) for m in self.members])

    def _by_kind(self, rows: Floats) -> dict[str, Floats]:
        if self.members:
            return {"critic": rows.mean(1, keepdims=True)}
        if not self._is_causal:
            return {"probe": rows}
        return {"probe": rows[:, LOSS_STATISTICS:]} | (
            {"loss": rows[:, :LOSS_STATISTICS]} if self.settings.loss else {}
        )

    def _compute(self, pairs: list[Pair]) -> Sequence[Floats | Failure]:
        if self.members:
            return list(np.array([network.logits(pairs) for network in self._networks], dtype=np.float32).T)
        if self._is_causal:
            return self.base.profile(
                [(prompt_messages(prompt), text) for prompt, text in pairs], loss=self.settings.loss
            )
        return list(self._encoder.encode(pairs))

    @cached_property
    def _is_causal(self) -> bool:
        config = json.loads(self.base.weights.config.read_bytes())
        kinds = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")
        return any(name.endswith(kinds) for name in config.get("architectures") or ())

    @cached_property
    def _encoder(self) -> "Encoder":
        from tiebreak.models.local.encoder import Encoder

        return Encoder(self.base)

    @cached_property
    def _networks(self) -> "list[CriticNetwork]":
        from safetensors.torch import load

        from tiebreak.models.local.critic import CriticNetwork

        networks = [CriticNetwork(self.base, lora=self.settings.tune == "lora") for _ in self.members]
        for network, member in zip(networks, self.members, strict=True):
            network.restore(load(member))
        return networks
