"""What runs on a GPU, here on a CPU: torch's own `varlen_attn`, over a plain reference for its kernel."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from support.plain import CHATS, odds, scores, stock
from torch.nn.attention import varlen  # noqa: F401 (It registers the operation that is replaced below.)
from transformers import AutoModelForCausalLM

from tiebreak.engine import onednn
from tiebreak.engine.attention import tree_attention
from tiebreak.engine.layout import TreeLayout
from tiebreak.engine.norms import FusedNorm, fused_norms
from tiebreak.engine.tree import pack_trees
from tiebreak.models import open_model
from tiebreak.models.local import loading
from tiebreak.models.protocol import Decoding


def flash_reference(q, k, v, query_offsets, key_offsets, most_queries, most_keys, _, scale, window, *__):
    """As flash attention documents it: query i of m sees key j of n when j lies in its window round i + n - m."""
    assert query_offsets.dtype == key_offsets.dtype == torch.int32 and q.dtype == k.dtype == v.dtype
    assert (query_offsets[-1], key_offsets[-1]) == (len(q), len(k))
    assert (query_offsets.diff().max(), key_offsets.diff().max()) == (most_queries, most_keys)
    assert q.stride(-1) == k.stride(-1) == v.stride(-1) == 1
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
    residuals = []
    rounded.engine().layers[-1].register_forward_hook(lambda _, __, output: residuals.append(output.dtype))
    assert rounded.generate(CHATS[:2], Decoding(max_tokens=2), [0, 0])[0].completion_tokens == 2
    assert (rounded.engine().network.dtype, set(residuals)) == (torch.bfloat16, {torch.float32})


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
    """Every logit is raised by 100, where bfloat16 steps by a half."""
    model = open_model(tiny("qwen3"))
    expected, head = odds(model), model.engine().network.lm_head
    head.bias = torch.nn.Parameter(torch.full_like(head.weight[:, 0], 100), requires_grad=False)
    assert odds(model) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("family", ["qwen3", "delta-net", "soft-capped"])
def test_a_model_that_accelerate_has_spread_out(tiny, gpu, monkeypatch, tmp_path, family):
    """The disk stands in for a second GPU: the same hooks carry each layer's inputs to it."""
    expected, load = stock(tiny(family)), AutoModelForCausalLM.from_pretrained
    places = dict.fromkeys(["model.embed_tokens", "model.rotary_emb", "model.layers.0", "model.norm", "lm_head"], "cpu")
    spread = {"device_map": places | {"model.layers.1": "disk"}, "offload_folder": tmp_path}
    monkeypatch.setattr(AutoModelForCausalLM, "from_pretrained", lambda **options: load(**options | spread))
    model = open_model(f"{tiny(family)},precision=float32")
    assert odds(model) == pytest.approx(expected, abs=2e-4)
    assert model.engine().sharing == ("fork" if family == "soft-capped" else "tree")
    assert next(model.engine().layers[1].parameters()).is_meta


@pytest.mark.parametrize("is_varlen", [False, True])
def test_each_layer_gets_indices_on_its_own_device(monkeypatch, is_varlen):
    def on_one_device(*arguments, **_):
        assert len({x.device for x in arguments if isinstance(x, torch.Tensor)}) == 1
        return (arguments[0], None, None) if is_varlen else arguments[0]

    monkeypatch.setattr(torch.ops.torch_attn, "_varlen_attn", on_one_device)
    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", on_one_device)
    layout = TreeLayout(next(pack_trees([np.array([1, 2, 3]), np.array([1, 2, 4])], 9, 9)), [None], is_varlen)
    for device in ("cpu", "meta"):
        x = torch.zeros(1, 2, 4, 8, device=device)
        assert tree_attention(torch.nn.Module(), x, x, x, None, tree_layout=layout)[0].device.type == device


@pytest.mark.parametrize(
    ("cuda", "mps", "device"), [(True, False, "cuda"), (False, True, "mps"), (False, False, "cpu")]
)
def test_the_best_device_is_chosen_unasked(monkeypatch, cuda, mps, device):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: int(cuda))
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert (loading.choose_device().type, loading.choose_device("cpu").type) == (device, "cpu")


def test_a_model_that_fails_on_apples_gpu_runs_on_the_cpu(tiny, monkeypatch):
    if torch.backends.mps.is_available():
        pytest.skip("it would not fail here")
    expected = stock(tiny("llama"))
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert odds(open_model(f"{tiny('llama')},precision=float32")) == pytest.approx(expected, abs=2e-4)
