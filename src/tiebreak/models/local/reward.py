"""Sequence classifiers as reward models: those that read a conversation, and cross-encoders that read a pair."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from tiebreak.engine.batching import PASS_TOKENS, TokenBudget, padded
from tiebreak.engine.engine import Engine
from tiebreak.engine.selfcheck import EXACT_TOLERANCE, ROUNDED_TOLERANCE, SAMPLE_TEXT, Check, tune
from tiebreak.engine.tree import Request, Tokens
from tiebreak.errors import ModelError
from tiebreak.models.local import loading
from tiebreak.models.local.chat import ChatEncoder
from tiebreak.models.local.spec import Context, LocalSpec, Weights
from tiebreak.models.protocol import Exchange, Failure
from tiebreak.records.record import prompt_text
from tiebreak.usage import Usage


class Text(NamedTuple):
    tokens: Tokens
    types: Tokens | None = None
    """Which of a cross-encoder's two texts each token belongs to."""


class RewardModel:
    """A decoder runs on the engine, so a prompt is read once for all its replies. Others run in padded batches."""

    def __init__(self, weights: Weights, adapter: Weights | None, encoder: ChatEncoder, spec: LocalSpec) -> None:
        self.encoder, self.tokenizer, config = encoder, encoder.tokenizer, loading.load_config(weights)
        self.is_chat = bool(self.tokenizer.chat_template)
        text_config = config.get_text_config()
        self.padding: int | None = getattr(text_config, "pad_token_id", None)
        self.context = Context.of(spec, text_config, 0 if self.is_chat else self.tokenizer.model_max_length)
        # bfloat16 moves a reward with its batch, so it is kept for what needs it: large models on a GPU.
        if not self.is_chat or loading.choose_device(spec.device).type == "cpu":
            spec = spec.model_copy(update={"precision": "float32"})
        builder = transformers.AutoModelForSequenceClassification
        self.network, missing = loading.load_network(builder, weights, config, spec, as_stored=False)
        if missing:
            raise ModelError(
                f"{weights.name} is not a reward model that transformers can run: it has no {min(missing)}; if it "
                "needs its own code, give its URL on vLLM or SGLang"
            )
        self.label = _label(config, spec)
        if adapter:
            from tiebreak.models.local.adapters import add_adapters

            add_adapters(self.network, adapter, set())
        self.budget = TokenBudget(min(spec.token_budget, PASS_TOKENS[self.network.device.type]))
        self.engine: Engine | None = None
        self._choose_batching(spec)

    @torch.inference_mode()
    def _choose_batching(self, spec: LocalSpec) -> None:
        """Classifiers pool their tokens in many ways, so each way to batch is tried against texts read alone."""
        exchanges = [([{"role": "user", "content": "How many?"}], reply) for reply in ("Five, I say.", "Just five")]
        texts = [text for text in self._texts(exchanges) if isinstance(text, Text)]
        if len({text.tokens.tobytes() for text in texts}) < len(exchanges):
            raise ModelError(
                f"{spec.location} is not a reward model: its template drops or refuses an assistant's reply"
            )
        alone = torch.stack([self._run_batch([text])[0] for text in texts])
        tolerance = EXACT_TOLERANCE if self.network.dtype == torch.float32 else ROUNDED_TOLERANCE
        if self.is_chat and isinstance(getattr(self.network, "score", None), nn.Module):
            self.engine = Engine(_TokenScores(self.network), spec.token_budget, is_classifier=True)
            if Check(lambda: torch.stack(self._logits(texts, Usage())), alone).passes(tolerance):
                tune(self.engine, self.encoder.text(SAMPLE_TEXT), bfloat16=False)
                return
        self.engine = None
        if not Check(lambda: torch.stack(self._run_batch(texts)), alone).passes(tolerance):
            self.budget.tokens = 0

    @torch.inference_mode()
    def score(self, exchanges: Sequence[Exchange], usage: Usage) -> list[float | Failure]:
        texts = [
            x if isinstance(x, Failure) else self.context.refusal(len(x.tokens)) or x for x in self._texts(exchanges)
        ]
        logits = iter(self._logits([text for text in texts if isinstance(text, Text)], usage))
        return [text if isinstance(text, Failure) else self._reward(next(logits)) for text in texts]

    def _reward(self, logits: Tensor) -> float | Failure:
        """The logit, or with several classes the log-odds of one against the rest."""
        others = torch.cat([logits[: self.label], logits[self.label + 1 :]])
        reward = logits[self.label] - (others.logsumexp(0) if len(others) else 0)
        return float(reward) if reward.isfinite() else Failure("error", "the model gave a score that is not a number")

    def _texts(self, exchanges: Sequence[Exchange]) -> list[Text | Failure]:
        if self.is_chat:
            chats = [[*chat, {"role": "assistant", "content": reply}] for chat, reply in exchanges]
            return [x if isinstance(x, Failure) else Text(x) for x in self.encoder.transcripts(chats)]
        return self._pairs([(prompt_text(chat), reply) for chat, reply in exchanges])

    def _pairs(self, pairs: list[tuple[str, str]]) -> list[Text | Failure]:
        options = {"split_special_tokens": True, "truncation": False, "verbose": False}
        try:
            encoded = self.tokenizer(*map(list, zip(("a", "a"), *pairs, strict=True)), **options)
        except TypeError:
            if len(pairs) == 1:
                return [Failure("error", "the text is not valid Unicode")]
            return [self._pairs([pair])[0] for pair in pairs]
        # Some vocabularies spell their control tokens from plain text, whatever they are told.
        control = list(set(self.tokenizer.all_special_ids) - {self.tokenizer.unk_token_id})
        rows = [np.array(row, dtype=np.int64) for row in encoded["input_ids"]]
        types = [row and np.array(row) for row in encoded.get("token_type_ids") or [None] * len(rows)]
        usual = np.isin(rows[0], control).sum()
        refusal = Failure("error", "the text spells a control token, which this model's tokenizer cannot keep as text")
        texts = [Text(*row) for row in zip(rows[1:], types[1:], strict=True)]
        return [text if np.isin(text.tokens, control).sum() == usual else refusal for text in texts]

    def _logits(self, texts: list[Text], usage: Usage) -> list[Tensor]:
        if self.engine:
            self.engine.usage, labels = usage, np.arange(self.network.config.num_labels)[None]
            # transformers reads the last token that is not padding, even where the template ends with that token.
            ends = [np.flatnonzero(text.tokens != self.padding)[-1] + 1 for text in texts]
            requests = [Request(text.tokens[:end], labels, exact=1) for text, end in zip(texts, ends, strict=True)]
            return [output.scores[0] for output in self.engine.run(requests)]

        def run(batch: list[Text]) -> list[Tensor]:
            usage.calls += 1
            usage.tokens += sum(len(text.tokens) for text in batch)
            return self._run_batch(batch)

        return self.budget.run_padded(texts, lambda text: len(text.tokens), run)

    def _run_batch(self, texts: list[Text]) -> list[Tensor]:
        tokens, mask = padded([text.tokens for text in texts], value=self.padding or 0)
        inputs = {"input_ids": tokens, "attention_mask": mask}
        if types := [text.types for text in texts if text.types is not None]:
            inputs["token_type_ids"] = padded(types)[0]
        return list(
            self.network(**{name: x.to(self.network.device) for name, x in inputs.items()}).logits.float().cpu()
        )


class _TokenScores(nn.Module):
    """A decoder's classifier in the shape of a language model: its head gives logits at every position."""

    def __init__(self, classifier: Any) -> None:
        super().__init__()
        self.classifier = classifier
        self.config, self.device, self.dtype = classifier.config, classifier.device, classifier.dtype
        self.is_quantized = getattr(classifier, "is_quantized", False)
        self.get_decoder, self.get_input_embeddings = classifier.get_decoder, classifier.get_input_embeddings

    def get_output_embeddings(self) -> nn.Module:
        return self.classifier.score

    def forward(self, logits_to_keep: int = 0, **inputs: Any) -> Any:
        output = self.classifier.base_model(**inputs)
        logits = self.classifier.score(output.last_hidden_state[:, -logits_to_keep:])
        return SimpleNamespace(logits=logits, cache=getattr(output, "cache", None))


def _label(config: Any, spec: LocalSpec) -> int:
    """Of two classes without names, the second is the good one. Named classes could be either way round."""
    names = [config.id2label[index] for index in range(config.num_labels)]
    if spec.label in names:
        return names.index(spec.label)
    if spec.label is None and (len(names) == 1 or names == ["LABEL_0", "LABEL_1"]):
        return len(names) - 1
    raise ModelError(f"say which class of {spec.location} is the good one, with ,label= one of {', '.join(names)}")
