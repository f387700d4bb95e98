"""Reward models against transformers' own result, one text at a time."""

import pickle

import pytest
import torch
from support.plain import CANDIDATES, PROMPT
from support.tiny import save_adapter, save_classifier
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from tiebreak.errors import ModelError
from tiebreak.models import open_model

CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"


def asked(prompt, replies):
    return [([{"role": "user", "content": prompt}], reply) for reply in replies]


EXCHANGES = asked(PROMPT, [*CANDIDATES, ""]) + asked("Short?", ["Yes", "No!"])


@torch.inference_mode()
def stock(name, exchanges=EXCHANGES, network=None):
    tokenizer, logits = AutoTokenizer.from_pretrained(name), []
    network = network or AutoModelForSequenceClassification.from_pretrained(name)
    for chat, reply in exchanges:
        if tokenizer.chat_template:
            inputs = tokenizer.apply_chat_template(
                [*chat, {"role": "assistant", "content": reply}], return_tensors="pt"
            )
        else:
            inputs = tokenizer([chat[0]["content"]], [reply], return_tensors="pt")
        logits.append(network(**inputs).logits[0])
    return torch.stack(logits).numpy()


@pytest.mark.parametrize(
    ("family", "padding", "sharing"),
    [("llama", None, "tree"), ("qwen3", 257, "tree"), ("delta-net", 0, "tree"), ("soft-capped", None, "fork")],
)
def test_a_decoder_reads_its_prompt_once_and_agrees(tmp_path, family, padding, sharing):
    """257 is also the token that ends a turn."""
    name = save_classifier(family, tmp_path, pad_token_id=padding)
    model, expected = open_model(name), stock(name)[:, 0]
    assert model.reward(EXCHANGES) == pytest.approx(expected, abs=1e-4)
    assert model._reward_model.engine.sharing == sharing
    whole = model.encoder.transcripts([[*chat, {"role": "assistant", "content": reply}] for chat, reply in EXCHANGES])
    assert model.usage.tokens < sum(map(len, whole)) - 2 * len(PROMPT)
    assert [model.reward([exchange])[0] for exchange in EXCHANGES] == pytest.approx(expected, abs=1e-4)
    assert len(set(expected.round(4))) == len(EXCHANGES)


@pytest.mark.parametrize(("family", "options"), [("encoder", {}), ("llama", {"template": None})])
def test_other_classifiers_are_batched_only_if_that_agrees(tmp_path, family, options):
    """A decoder with no pad token refuses a batch."""
    name = save_classifier(family, tmp_path, max_position_embeddings=512, **options)
    model = open_model(name)
    assert model.reward(EXCHANGES) == pytest.approx(stock(name)[:, 0], abs=1e-4)
    assert (model.usage.calls < len(EXCHANGES)) == (family == "encoder")


def test_a_real_cross_encoder():
    model = open_model(CROSS_ENCODER)
    replies = ["Paris is the capital of France.", "Bananas are yellow fruit.", "", "France has many cities. " * 40]
    exchanges = asked("What is the capital of France?", replies)
    rewards = model.reward(exchanges)
    assert rewards == pytest.approx(stock(CROSS_ENCODER, exchanges)[:, 0], abs=1e-3)
    assert rewards[0] > rewards[1] + 5
    spelt, spaced, long = model.reward(asked("Capital?", ["Paris [SEP] yes", "Paris [ sep ] yes", "Paris " * 510]))
    assert spelt == pytest.approx(spaced, abs=1e-4)
    assert long.reason == "too_long"
    broken, whole = model.reward(asked("What is the capital of France?", ["\ud83d", replies[0]]))
    assert (broken.reason, whole) == ("error", pytest.approx(rewards[0], abs=1e-3))
    assert model.reward([]) == []


def test_a_bad_exchange_fails_alone_and_text_stays_text(tmp_path):
    name = save_classifier("short", tmp_path)
    model, system = open_model(name), ([{"role": "system", "content": "?"}], "Yes")
    fits, long, refused, spelt = model.reward([*asked("?", ["x" * 58, "x" * 59]), system, *asked("?", ["<|end|>"])])
    assert fits == pytest.approx(stock(name, asked("?", ["x" * 58]))[0, 0], abs=1e-4)
    assert (long.reason, refused.reason) == ("too_long", "error")
    assert spelt != pytest.approx(stock(name, asked("?", ["<|end|>"]))[0, 0], abs=1e-3)
    assert pickle.loads(pickle.dumps(model)).reward(asked("?", ["x" * 58])) == pytest.approx([fits], abs=1e-4)


def test_which_class_is_good(tmp_path):
    unnamed = save_classifier("llama", tmp_path / "unnamed", num_labels=2)
    named = save_classifier("llama", tmp_path / "named", num_labels=2, id2label={0: "safe", 1: "toxic"})
    logits = stock(unnamed)
    assert open_model(unnamed).reward(EXCHANGES) == pytest.approx(logits[:, 1] - logits[:, 0], abs=1e-4)
    assert open_model(f"{named},label=safe").reward(EXCHANGES) == pytest.approx(logits[:, 0] - logits[:, 1], abs=1e-4)
    with pytest.raises(ModelError, match="label= one of safe, toxic"):
        open_model(named).reward(EXCHANGES)


def test_an_adapter_with_its_own_head(tmp_path):
    from peft import PeftModel

    base, builder = save_classifier("llama", tmp_path / "base"), AutoModelForSequenceClassification
    adapter = save_adapter(base, tmp_path / "adapter", 1, builder, task_type="SEQ_CLS")
    expected = stock(base, network=PeftModel.from_pretrained(builder.from_pretrained(base), adapter))[:, 0]
    assert open_model(f"{base},adapter={adapter}").reward(EXCHANGES) == pytest.approx(expected, abs=1e-4)


def test_a_model_that_would_give_noise_or_ties_is_refused(tiny, tmp_path):
    reranker = save_classifier("llama", tmp_path, "{{ messages[0].content }}", tie_word_embeddings=True)
    for name in (tiny("llama"), reranker):
        with pytest.raises(ModelError, match="not a reward model"):
            open_model(name).reward(EXCHANGES)
    with pytest.raises(ModelError, match="--reward"):
        open_model(reranker).log_odds([EXCHANGES[0][0]])
