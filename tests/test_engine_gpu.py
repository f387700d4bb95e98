"""What runs on a GPU, here on a CPU: torch's own `varlen_attn`, over a plain reference for its kernel."""

from itertools import pairwise

import pytest
import torch
from support.plain import CHATS, odds, scores, stock
from torch.nn.attention import varlen  # noqa: F401 (It registers the operation that is replaced below.)
from transformers import AutoModelForCausalLM

from tiebreak.engine import onednn
from tiebreak.engine.norms import FusedNorm, fused_norms
from tiebreak.models import open_model
from tiebreak.models.local import loading


def flash_reference(q, k, v, query_offsets, key_offsets, most_queries, most_keys, _, scale, window, *__):
    """As flash attention documents it: query i of m sees key j of n when j lies in its window round i + n - m."""
    assert query_offsets.dtype == key_offsets.dtype == torch.int32 and q.dtype == k.dtype == v.dtype
    assert (query_offsets[-1], key_offsets[-1]) == (len(q), len(k))
    assert (query_offsets.diff().max(), key_offsets.diff().max()) == (most_queries, most_keys)
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1).float() for x in (k, v))
    output = torch.empty_like(q)
    for (a, b), (c, d) in zip(pairwise(query_offsets.tolist()), pairwise(key_offsets.tolist()), strict=True):
        behind = torch.arange(b - a)[:, None] + (d - c) - (b - a) - torch.arange(d - c)
        hidden = (behind < -window[1]) | ((behind > window[0]) & (window[0] >= 0))
        weights = (torch.einsum("qhw,khw->hqk", q[a:b].float(), k[c:d]) * scale).masked_fill(hidden, -torch.inf)
        output[a:b] = torch.einsum("hqk,khw->qhw", weights.softmax(-1), v[c:d])
    return output, None, None


@pytest.fixture
def gpu(monkeypatch):
    monkeypatch.setattr(onednn, "has_onednn", lambda: False)
    monkeypatch.setattr(loading, "fast_dtype", lambda device: torch.bfloat16)
    monkeypatch.setattr(torch.ops.torch_attn, "_varlen_attn", flash_reference)


@pytest.mark.parametrize("family", ["qwen3", "mixed-windows", "delta-net-experts"])
def test_segments_and_fused_norms_agree_with_plain_passes(tiny, gpu, family):
    expected = stock(tiny(family))
    exact, rounded = (open_model(f"{tiny(family)},precision={precision}") for precision in ("float32", "auto"))
    assert odds(exact) == pytest.approx(expected, abs=2e-4)
    assert scores(odds(rounded)) == pytest.approx(scores(expected), abs=0.05)
    for model in (exact, rounded):
        engine = model.engine()
        assert (engine.sharing, engine.varlen) == ("tree", True)
        assert isinstance(engine.layers[0].input_layernorm, FusedNorm)
    assert rounded.engine().network.dtype == torch.bfloat16


def test_a_kernel_that_reads_its_window_otherwise_is_not_used(tiny, gpu, monkeypatch):
    def one_wider(*arguments):
        left, right = arguments[9]
        return flash_reference(*arguments[:9], (left + (left >= 0), right))

    monkeypatch.setattr(torch.ops.torch_attn, "_varlen_attn", one_wider)
    model = open_model(f"{tiny('sliding')},precision=float32")
    assert odds(model) == pytest.approx(stock(tiny("sliding")), abs=2e-4)
    assert (model.engine().sharing, model.engine().varlen) == ("tree", False)


@pytest.mark.parametrize("family", ["llama", "delta-net"])
def test_a_fused_norm_applies_trained_weights_in_the_models_own_way(tiny, family):
    network, x = AutoModelForCausalLM.from_pretrained(tiny(family)), torch.randn(2, 5, 64)
    torch.nn.init.normal_(network.model.norm.weight)
    torch.testing.assert_close(fused_norms(network)["model.norm"](x), network.model.norm(x))


def test_a_verdicts_logits_are_not_rounded(tiny, gpu):
    model = open_model(tiny("qwen3"))
    values = torch.tensor(odds(model))
    model.engine().network.lm_head.weight += 2 * model.engine().network.model.norm.weight.sign()
    assert torch.tensor(odds(model)).unique().numel() == values.unique().numel() == len(CHATS)


@pytest.mark.parametrize(
    ("cuda", "mps", "device"), [(True, False, "cuda"), (False, True, "mps"), (False, False, "cpu")]
)
def test_the_best_device_is_chosen_unasked(monkeypatch, cuda, mps, device):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: int(cuda))
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert (loading.choose_device().type, loading.choose_device("cpu").type) == (device, "cpu")
