"""The judge's speed beside the usual ways to get the same scores, in turn, on the same token sequences.

Our time includes rendering, tokenising, and building trees and masks; the rivals are handed token ids. No cache is
used and no agreed row is skipped.

usage: python benchmarks/scoring.py BOARD [--model NAME] [--shape three] [--questions 8] [--rounds 3] [--llama-cpp 1]
"""

import argparse
import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import transformers

import tiebreak
from tiebreak.answers.question import Question
from tiebreak.engine import onednn as kernels
from tiebreak.engine.tree import pack_trees, shared_length
from tiebreak.models import open_model
from tiebreak.models.local.loading import choose_device
from tiebreak.selection.commit import Policy, settle
from tiebreak.selection.judge import judge_chats

SHAPES = {"two": 2, "three": 3, "sixteen": 16, "long": 3}
SEED = 5
LLAMA_CPP_HELP = "race this many of its settings, up to 3; needs llama-cpp-python built with -DGGML_NATIVE=ON"
HYBRID = {
    "layer_types": ["linear_attention"] * 3 + ["full_attention"],
    "linear_num_key_heads": 8,
    "linear_num_value_heads": 8,
}
RANDOM_MODELS = {
    "random-hybrid": ("qwen3_5_text", 576, 1536, 16, 8, 2, HYBRID),
    "random-4b": ("qwen3", 2560, 9728, 36, 32, 8, {"head_dim": 128}),
    "random-hybrid-moe": (
        "qwen3_5_moe_text",
        2048,
        512,
        24,
        16,
        2,
        HYBRID | {"num_experts": 64, "num_experts_per_tok": 8},
    ),
}


def random_model(name, folder):
    kind, width, inner, layers, heads, key_heads, settings = RANDOM_MODELS[name]
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    shape = {
        "hidden_size": width,
        "intermediate_size": inner,
        "num_attention_heads": heads,
        "num_key_value_heads": key_heads,
    }
    settings = settings | (
        {"layer_types": settings["layer_types"] * (layers // 4)} if "layer_types" in settings else {}
    )
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=len(tokenizer), num_hidden_layers=layers, **shape, **settings
    )
    transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def workload(questions, shape, count):
    """Sixteen candidates, and 4,000 tokens of question and draft, are put together from other rows' texts."""
    rng, chats = random.Random(SEED), []
    texts = [answer.content for question in questions for answer in question.replies]
    for question in rng.sample(questions, count):
        candidates = [answer.content for answer in question.replies] + rng.sample(texts, 16)
        padding = "\n\n".join(rng.sample(texts, 60))
        prompt, draft = (
            (f"{padding[:9000]}\n\n{question.text}", padding[-2000:]) if shape == "long" else (question.text, None)
        )
        chats += [chat for text in candidates[: SHAPES[shape]] for chat in judge_chats(None, prompt, draft, text)]
    return chats


@torch.inference_mode()
def in_batches(network, sequences, labels, batches):
    odds = np.zeros(len(sequences))
    for batch in batches:
        lengths = torch.tensor([len(sequences[index]) for index in batch])
        tokens = torch.nn.utils.rnn.pad_sequence(
            [torch.from_numpy(sequences[index]) for index in batch], batch_first=True
        )
        # Padding on the right needs no mask, which lets attention use its fastest causal kernel.
        logits = network(
            tokens.to(network.device), use_cache=False, logits_to_keep=(lengths[:, None] - 1).to(network.device)
        ).logits
        odds[batch] = (logits[:, 0, labels[0]].float() - logits[:, 0, labels[1]].float()).cpu().numpy()
    return odds


def by_length(sequences, budget):
    batches = [[]]
    for index in sorted(range(len(sequences)), key=lambda index: len(sequences[index])):
        if batches[-1] and len(sequences[index]) * (len(batches[-1]) + 1) > budget:
            batches.append([])
        batches[-1].append(index)
    return batches


def llama_cpp_rivals(name, sequences, labels, folder, count):
    import llama_cpp

    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from support.gguf_export import export

    def rival(path, flash):
        options = {
            "n_threads": os.cpu_count(),
            "n_threads_batch": os.cpu_count(),
            "flash_attn": flash,
            "verbose": False,
        }
        model = llama_cpp.Llama(path, n_ctx=max(map(len, sequences)) + 8, n_batch=2048, **options)

        def run():
            odds, previous = [], sequences[0][:0]
            for sequence in sequences:
                model.n_tokens = min(shared_length(previous, sequence), len(sequence) - 1)
                model.eval(sequence[model.n_tokens :].tolist())
                logits, previous = llama_cpp.llama_get_logits_ith(model.ctx, -1), sequence
                odds.append(logits[labels[0]] - logits[labels[1]])
            return np.array(odds)

        return run

    settings = [("BF16", True), ("BF16", False), ("Q8_0", True)][:count]
    paths = {kind: export(name, f"{folder}/{kind}.gguf", kind) for kind in dict(settings)}
    return {
        f"llama.cpp {kind}{', flash attention' if flash else ''}": rival(paths[kind], flash) for kind, flash in settings
    }


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def peak_rate(device):
    """Operations a second in a large bfloat16 product."""
    x, weight = (torch.randn(2048, 2048, dtype=torch.bfloat16, device=device) for _ in range(2))
    if device.type == "cpu" and kernels.has_fast_bfloat16():
        packed = torch.ops.mkldnn._reorder_linear_weight(weight, 2048)
        return max(2 * 2048**3 / timed(lambda: kernels.linear(x, packed))[0] for _ in range(30))
    return max(
        20 * 2 * 2048**3 / timed(lambda: [x @ weight.T for _ in range(20)][-1].sum().item())[0] for _ in range(5)
    )


def weights_a_token(network):
    config = network.config
    used = getattr(config, "num_experts_per_tok", 0) / (
        getattr(config, "num_local_experts", 0) or getattr(config, "num_experts", 1)
    )
    layers = [(name, weight) for name, weight in network.named_parameters() if ".layers." in name and weight.dim() > 1]
    return sum(weight.numel() * (used if ".experts." in name else 1) for name, weight in layers)


def race(options, folder):
    name = random_model(options.model, folder) if options.model in RANDOM_MODELS else options.model
    questions = [Question.of(record) for record in tiebreak.read(options.board)]
    chats, device, model = workload(questions, options.shape, options.questions), choose_device(), open_model(name)
    sequences, labels = model.encoder.prompts(chats), model.encoder.label_ids[0]
    stock = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16).to(device)
    pairs = [[index, index + 1] for index in range(0, len(sequences), 2)]
    ways = {
        "tiebreak": lambda: np.array([odds.value for odds in model.log_odds(chats)]),
        "one candidate at a time, bf16": lambda: in_batches(stock, sequences, labels, pairs),
        "length-sorted batches, bf16": lambda: in_batches(
            stock, sequences, labels, by_length(sequences, 2048 if device.type == "cpu" else 32768)
        ),
        **(llama_cpp_rivals(name, sequences, labels, folder, options.llama_cpp) if options.llama_cpp else {}),
    }
    load, _ = timed(lambda: model.log_odds(chats[:2]))
    in_batches(stock, sequences, labels, pairs[:1])
    exact = np.array([odds.value for odds in open_model(f"{name},precision=float32").log_odds(chats)])
    rounds = [{way: timed(run) for way, run in ways.items()} for _ in range(options.rounds)]

    tree = sum(len(part.tokens) for part in pack_trees(sequences, sys.maxsize, sys.maxsize))
    engine = model.engine()
    print(
        f"\n{options.model}, {options.questions} questions of shape {options.shape}, {engine.sharing}, "
        f"{engine.rounding.dtype}"
    )
    print("| | seconds | time against tiebreak (range) | score error: 99th percentile, most |\n|---|---|---|---|")
    for way in ways:
        ratios = [results[way][0] / results["tiebreak"][0] for results in rounds]
        errors = np.abs(np.diff((rounds[0][way][1] - exact).reshape(-1, 2))) / 2
        seconds = statistics.median(results[way][0] for results in rounds)
        spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"| {way} | {seconds:.2f} | {spread} | {np.quantile(errors, 0.99):.3f}, {errors.max():.3f} |")
    peak, ours = peak_rate(device), statistics.median(results["tiebreak"][0] for results in rounds)
    print(f"The tree keeps {tree:,} of {sum(map(len, sequences)):,} tokens. Loading took {load:.1f} s.")
    print(
        f"Its weight products run at {2 * weights_a_token(stock) * tree / ours / peak:.0%} of the peak of "
        f"{peak / 1e9:,.0f} GFLOP/s."
    )
    parts = [question.among(tuple(range(min(SHAPES[options.shape], len(question.replies))))) for question in questions]
    print(
        "Agreed rows, which are not scored: "
        f"{np.mean([settle(part, Policy()) is not None for part in parts]):.0%} of the board."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("board")
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help=f"or one of {', '.join(RANDOM_MODELS)}"
    )
    parser.add_argument("--shape", choices=SHAPES, default="three")
    parser.add_argument("--questions", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--llama-cpp", type=int, default=0, metavar="N", help=LLAMA_CPP_HELP)
    with tempfile.TemporaryDirectory() as scratch:
        race(parser.parse_args(), scratch)
