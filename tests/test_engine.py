"""Every shortcut against stock transformers, one sequence at a time."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SMOL, make_board
from support.plain import CANDIDATES, CHATS, PROMPT, askings, odds, scores, stock
from transformers import AutoModelForCausalLM

from tiebreak.engine import delta_net, onednn
from tiebreak.engine import engine as engine_module
from tiebreak.engine.engine import Engine
from tiebreak.engine.tree import SHORTEST_FORK, Request, choose_forks, pack_trees
from tiebreak.errors import ModelError
from tiebreak.models import open_model
from tiebreak.models.local.encoder import Encoder
from tiebreak.models.protocol import Decoding

TREES = ("llama", "qwen3", "sliding", "mixed-windows", "experts", "scaled-logits", "learned-positions")
DELTA_NETS = ("delta-net", "delta-net-experts", "delta-net-next")
FORKS = ("soft-capped", "sinks", "short-convolutions")
# Runs of one token, so that sequences share beginnings of many lengths.
SEQUENCES = st.lists(
    st.lists(st.tuples(st.integers(0, 1), st.sampled_from([1, 2, 9, 17, 70])), min_size=1, max_size=4).map(
        lambda runs: np.concatenate([np.full(length, token) for token, length in runs])
    ),
    min_size=1,
    max_size=7,
)


def exactly(tiny, family):
    return open_model(f"{tiny(family)},precision=float32")


def refuse(*_, **__):
    raise AttributeError("renamed")


@pytest.mark.parametrize(
    ("family", "sharing"),
    [*((name, "tree") for name in TREES + DELTA_NETS), *((name, "fork") for name in FORKS), ("mamba", None)],
)
def test_each_family_agrees_with_plain_passes(tiny, family, sharing):
    model, chats = exactly(tiny, family), CHATS[:6] if family == "mamba" else CHATS
    expected = stock(tiny(family), chats)
    assert odds(model, chats) == pytest.approx(expected, abs=2e-4)
    assert sharing in (None, model.engine().sharing)
    assert scores(odds(open_model(tiny(family)), chats)) == pytest.approx(scores(expected), abs=0.05)
    if sharing:
        share, most_passes = {"tree": (0.5, 2), "fork": (0.65, 8)}[sharing]
        assert model.usage.tokens < share * sum(map(len, model.encoder.prompts(chats)))
        assert model.usage.calls <= most_passes


@pytest.mark.parametrize("sharing", ["tree", "fork"])
def test_a_hybrid_on_any_branching(tiny, sharing):
    engine = exactly(tiny, "delta-net").engine()

    @settings(max_examples=20)
    @given(SEQUENCES)
    def agrees(sequences):
        requests = [Request(tokens, np.array([[0, 1]])) for tokens in sequences]
        results = []
        for engine.sharing in (sharing, "plain"):
            results.append(torch.cat([output.scores for output in engine.run(requests)]))
        torch.testing.assert_close(*results, atol=2e-4, rtol=0)

    agrees()


def test_a_configuration_that_hides_recurrence_is_caught_at_load(tiny, monkeypatch):
    """Even by a check too loose to see the error, as on a GPU it may be."""
    monkeypatch.setattr(Engine, "_layer_kinds", ["full_attention"] * 2)
    monkeypatch.setattr("tiebreak.engine.selfcheck.EXACT_TOLERANCE", np.inf)
    model = exactly(tiny, "delta-net")
    assert odds(model) == pytest.approx(stock(tiny("delta-net")), abs=2e-4)
    assert model.engine().sharing == "fork"


@pytest.mark.parametrize(
    ("owner", "name", "family", "sharing", "is_packed"),
    [
        (torch.ops.mkldnn, "_reorder_linear_weight", "llama", "tree", False),
        (torch.ops.mkldnn, "_linear_pointwise", "llama", "tree", False),
        (onednn, "_is_plain_experts", "experts", "tree", False),
        (delta_net, "_delta_rule", "delta-net-experts", "fork", True),
        (engine_module, "following_tree", "delta-net", "fork", True),
    ],
)
def test_a_renamed_operation_costs_only_speed(tiny, monkeypatch, owner, name, family, sharing, is_packed):
    expected = stock(tiny(family))
    monkeypatch.setattr(owner, name, refuse, raising=False)
    model = exactly(tiny, family)
    assert odds(model) == pytest.approx(expected, abs=2e-4)
    assert (model.engine().sharing, model.engine().is_packed) == (sharing, is_packed and onednn.has_onednn())


@pytest.mark.parametrize("family", ["llama", "scaled-logits", "soft-capped", "delta-net", "short-convolutions"])
def test_loss_is_the_stock_models(tiny, family):
    model, chat = exactly(tiny, family), [{"role": "user", "content": PROMPT}]
    network, prompt = AutoModelForCausalLM.from_pretrained(tiny(family)), model.encoder.prompts([chat])[0].tolist()
    for text, loss in zip(CANDIDATES, model.loss([(chat, text) for text in CANDIDATES]), strict=True):
        reply = model.encoder.text(text).tolist()
        expected = network(torch.tensor([prompt + reply]), labels=torch.tensor([[-100] * len(prompt) + reply])).loss
        assert loss == pytest.approx(expected.item(), abs=1e-4)


def test_smollm_default_precision(smol):
    chats = [chat for row in make_board(3) for c in row["candidates"] for chat in askings(row["prompt"], c["text"])]
    assert scores(odds(smol, chats)) == pytest.approx(scores(stock(SMOL, chats)), abs=0.05)


@pytest.mark.parametrize("family", ["llama", "delta-net", "soft-capped"])
def test_a_row_alone_and_beside_a_long_one(tiny, family):
    model, long = exactly(tiny, family), askings(PROMPT * 20, "x")
    assert odds(model, CHATS[:2] + long)[:2] == pytest.approx(odds(model, CHATS[:2]), abs=1e-4)


@pytest.mark.parametrize("missing", ["has_fast_bfloat16", "has_onednn"])
def test_other_processors_use_float32(tiny, monkeypatch, missing):
    """Without oneDNN the engine takes the same attention path as on Apple's GPU."""
    monkeypatch.setattr(onednn, missing, lambda: False)
    model = open_model(tiny("sliding"))
    assert odds(model) == pytest.approx(stock(tiny("sliding")), abs=2e-4)
    assert model.engine().sharing == "tree"


@pytest.mark.parametrize(
    ("family", "error"),
    [
        ("llama", torch.OutOfMemoryError()),
        ("delta-net", RuntimeError("MPS backend out of memory (MPS allocated: 9.00 GiB)")),
        ("short-convolutions", torch.OutOfMemoryError()),
    ],
)
def test_running_out_of_memory_shrinks_the_pass(tiny, family, error):
    model, room = exactly(tiny, family), 500
    expected, engine = odds(model), model.engine()

    def check_room(_, arguments):
        if arguments[0].numel() > room:
            raise error

    engine.network.get_input_embeddings().register_forward_pre_hook(check_room)
    assert odds(model) == pytest.approx(expected, abs=1e-4)
    shrunk, room = engine.budget.tokens, 100
    assert 0 < shrunk < 1000
    with pytest.raises(ModelError, match="does not fit in memory"):
        odds(model)
    assert engine.budget.tokens == shrunk


def test_encoders_and_generation_recover_from_running_out_of_memory_too(tiny):
    def one_row_at_most(_, arguments):
        if len(arguments[0]) > 1:
            raise torch.OutOfMemoryError

    model, encoder = exactly(tiny, "llama"), Encoder(exactly(tiny, "encoder"))
    pairs, decoding = [("?", text) for text in CANDIDATES], Decoding(temperature=1, max_tokens=3)
    vectors, replies = encoder.encode(pairs), model.generate(CHATS[:3], decoding, [1, 2, 3])
    for network in (model.engine().network, encoder.network):
        network.get_input_embeddings().register_forward_pre_hook(one_row_at_most)
    assert encoder.encode(pairs) == pytest.approx(vectors, abs=1e-4)
    assert [x.text for x in model.generate(CHATS[:3], decoding, [1, 2, 3])] == [x.text for x in replies]


@given(st.lists(st.lists(st.integers(0, 2), min_size=1, max_size=9), min_size=1, max_size=9), st.integers(1, 30))
def test_a_tree_shows_each_token_exactly_its_own_past(sequences, budget):
    found = {}
    for tree in pack_trees([np.array(tokens) for tokens in sequences], budget, budget):
        assert len(tree.tokens) <= max(budget, *(len(path) for path in tree.paths.values()))
        for index, path in tree.paths.items():
            found[index] = tree.tokens[path].tolist()
            for depth, place in enumerate(path):
                assert [key for key in range(place + 1) if place < tree.ends[key]] == path[: depth + 1].tolist()
                assert tree.positions[place] == depth
    assert found == dict(enumerate(sequences))


@given(SEQUENCES)
def test_forks_hold_each_sequence_once_under_a_stem_that_it_has(sequences):
    forks = choose_forks(sequences)
    assert sorted(index for fork in forks for index in fork.members) == list(range(len(sequences)))
    for fork in forks:
        assert len(fork.stem) >= SHORTEST_FORK if len(fork.members) > 1 else len(fork.stem) == 0
        assert all(np.array_equal(sequences[index][: len(fork.stem)], fork.stem) for index in fork.members)


@pytest.mark.parametrize(("question", "stems"), [(20, [120, 120, 120]), (1000, [1000])])
def test_a_fork_is_put_where_it_saves_most(question, stems):
    sequences = [np.repeat([0, answer, letter], [question, 100, 5]) for answer in (1, 2, 3) for letter in (4, 5)]
    assert [len(fork.stem) for fork in choose_forks(sequences)] == stems
