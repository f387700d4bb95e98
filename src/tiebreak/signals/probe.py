"""A frozen model's hidden states on the prompt and one reply, and a causal model's loss on that reply."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from tiebreak.answers.question import Question, Reply
from tiebreak.errors import InputError
from tiebreak.models.local.model import LOSS_STATISTICS, LocalModel
from tiebreak.models.protocol import Failure
from tiebreak.models.spec import is_endpoint
from tiebreak.records.digest import digest
from tiebreak.records.record import prompt_messages
from tiebreak.signals.pooling import MATCH_COLUMNS, parts_of, pooled
from tiebreak.signals.signal import ItemSignal, check_weights

if TYPE_CHECKING:
    from tiebreak.models.local.encoder import Encoder

Part = Literal["whole", "ending", "prompt", "parts"]
"""`parts` is `whole` with the draft. A frozen encoder then reads as `signals.pooling` says."""
Texts = tuple[str, str]
"""A prompt and a reply."""
PROMPT_ENDING, REPLY_ENDING = 1500, 260
"""Characters. A probe on the two endings keeps most of the signal, at a quarter of the cost."""
PARTS_DEPTH = 1 / 3
"""A small encoder's low layers say more about an answer than its top one, which was trained to find the topic."""


class Backbone(ItemSignal):
    """A local model that reads the prompt and one reply, pinned to its weights."""

    model: LocalModel

    def __init__(self, model: str, reads: Part = "whole", fingerprint: str | None = None) -> None:
        if is_endpoint(model):
            raise InputError("a backbone must be a hub name or a folder: an endpoint does not show its hidden states")
        self.model, self.reads = LocalModel(model), reads
        check_weights(self.model, fingerprint)

    def settings(self) -> dict[str, Any]:
        return {"model": self.model.pinned, "reads": self.reads, "fingerprint": self.model.fingerprint}

    def item(self, question: Question, reply: Reply) -> Texts:
        if self.reads == "ending":
            return question.text[-PROMPT_ENDING:], reply.content[-REPLY_ENDING:]
        if self.reads == "parts" and question.draft:
            return f"{question.text}\n\nDraft:\n{question.draft}", reply.content
        return question.text, "" if self.reads == "prompt" else reply.content

    def warm_up(self) -> None:
        self.score(self._sample)

    @property
    def _sample(self) -> list[Any]:
        return self.items([Question("?", None, (Reply("", "."),))])


class Probe(Backbone):
    name, is_verifier = "probe", False

    def __init__(self, model: str, loss: bool = True, width: int | None = None, **settings: Any) -> None:
        """`loss` also takes the reply's loss, if the model is causal. `width` is the number of states."""
        super().__init__(model, **settings)
        self.loss, self._width = loss, width

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"loss": self.loss, "width": self._states}

    @property
    def fingerprint(self) -> str:
        return digest(self.name, self.version, self.model.fingerprint, self.loss, *["parts"] * self._by_part)

    @cached_property
    def columns(self) -> tuple[str, ...]:  # type: ignore[override]
        return self._matches + probe_columns(self._losses, self._states)

    @cached_property
    def weight_scale(self) -> list[float]:  # type: ignore[override]
        """The states share one budget, so that a wider model does not simply get more say."""
        if self._by_part:
            return [len(MATCH_COLUMNS) ** -0.5] * len(MATCH_COLUMNS) + [0.8 * self._states**-0.5] * self._states
        return [0.26] * self._losses + [(3 * self._states) ** -0.5] * self._states

    def items(self, questions: Sequence[Question]) -> list[Any]:
        if self._by_part:
            return [parts for question in questions for parts in parts_of(question)]
        return super().items(questions)

    def score(self, items: list[Any]) -> Sequence[Any]:
        if self._by_part:
            return [pooled(states) for states in self._encoder.token_states(items)]
        if not self._is_causal:
            return list(self._encoder.encode(items))
        rows = self.model.profile([(prompt_messages(prompt), text) for prompt, text in items], loss=self.loss)
        return [row if isinstance(row, Failure) else row[LOSS_STATISTICS - self._losses :] for row in rows]

    @property
    def _by_part(self) -> bool:
        return self.reads == "parts" and not self._is_causal

    @property
    def _matches(self) -> tuple[str, ...]:
        return MATCH_COLUMNS if self._by_part else ()

    @property
    def _losses(self) -> int:
        return LOSS_STATISTICS if self.loss and self._is_causal else 0

    @cached_property
    def _states(self) -> int:
        return self._width or len(self.score(self._sample)[0]) - self._losses - len(self._matches)

    @cached_property
    def _is_causal(self) -> bool:
        config = json.loads(self.model.weights.config.read_bytes())
        kinds = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")
        return any(name.endswith(kinds) for name in config.get("architectures") or ())

    @cached_property
    def _encoder(self) -> "Encoder":
        from tiebreak.models.local.encoder import Encoder

        return Encoder(self.model, PARTS_DEPTH if self._by_part else 1)


def probe_columns(losses: int, states: int) -> tuple[str, ...]:
    return (*(f"loss_{place}" for place in range(losses)), *(f"state_{place}" for place in range(states)))
