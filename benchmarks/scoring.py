"""The judge's speed beside the usual ways to get the same scores.

Each round has new questions, and every way scores them in turn. A rival runs at the fastest precision that the machine
has, and is handed token ids; our time includes rendering, tokenising and building trees. No cache is used and no agreed
row is skipped. Errors are in the judge's score, against stock transformers in float32.

usage: python benchmarks/scoring.py BOARD [--model NAME] [--shape three] [--questions 8] [--rounds 3] [--llama-cpp 1]
       python benchmarks/scoring.py BOARD --gpu

--gpu races a dense 4B model and a hybrid mixture of experts on 200 questions a round. Their weights are random and
their tokenizer is trained on the board, so it downloads nothing. It needs 40 GB on the GPU and 10 GB of disk.
"""

import argparse
import gc
import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tokenizers
import torch
import transformers

import tiebreak
from tiebreak.answers.question import Question
from tiebreak.engine import onednn
from tiebreak.engine.batching import padded
from tiebreak.engine.tree import pack_trees, shared_length
from tiebreak.models import open_model
from tiebreak.models.local.loading import choose_device, fast_dtype
from tiebreak.ranker.opening import open_selector
from tiebreak.signals.judge import judge_chats

SHAPES = {"two": 2, "three": 3, "sixteen": 16, "long": 3}
SEED = 5
CHECKED_CANDIDATES = 200
VOCABULARY = 49152
LLAMA_CPP_HELP = "race this many of its settings, up to 3; needs llama-cpp-python built with -DGGML_NATIVE=ON"
CHAT_TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant\n"
)
HYBRID = {"linear_num_key_heads": 8, "linear_num_value_heads": 8}
EXPERTS = {"num_experts": 64, "num_experts_per_tok": 8}
RANDOM_MODELS = {
    "random-hybrid": ("qwen3_5_text", 576, 1536, 16, 8, 2, HYBRID),
    "random-4b": ("qwen3", 2560, 9728, 36, 32, 8, {"head_dim": 128}),
    "random-hybrid-moe": ("qwen3_5_moe_text", 2048, 512, 24, 16, 2, HYBRID | EXPERTS),
}


def random_model(name, questions, folder):
    """In the hybrids, three layers in four are gated delta nets."""
    words = tokenizers.ByteLevelBPETokenizer()
    texts = (text for question in questions for text in (question.text, *(x.content for x in question.replies)))
    marks = ["<|im_start|>", "<|im_end|>"]
    words.train_from_iterator(texts, vocab_size=VOCABULARY, special_tokens=marks, show_progress=False)
    core = tokenizers.Tokenizer.from_str(words.to_str())
    transformers.PreTrainedTokenizerFast(tokenizer_object=core, chat_template=CHAT_TEMPLATE).save_pretrained(folder)

    kind, *sizes, settings = RANDOM_MODELS[name]
    names = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "num_key_value_heads")
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=VOCABULARY, **dict(zip(names, sizes, strict=True)), **settings
    )
    torch.manual_seed(SEED)
    with choose_device():
        transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    return folder


def workloads(questions, shape, counts):
    """Chats for each count of questions, with no question in two.

    Sixteen candidates, and 4,000 tokens of question and draft, are put together from other rows' texts.
    """
    rng, texts = random.Random(SEED), [answer.content for question in questions for answer in question.replies]
    if sum(counts) > len(questions):
        sys.exit(f"new questions for each round take {sum(counts)}, and the board has {len(questions)}")
    unseen = iter(rng.sample(questions, sum(counts)))

    def chats(question):
        candidates = [answer.content for answer in question.replies] + rng.sample(texts, 16)
        padding = "\n\n".join(rng.sample(texts, 60))
        prompt, draft = (
            (f"{padding[:9000]}\n\n{question.text}", padding[-2000:]) if shape == "long" else (question.text, None)
        )
        return [chat for text in candidates[: SHAPES[shape]] for chat in judge_chats(None, prompt, draft, text)]

    return [[chat for _ in range(count) for chat in chats(next(unseen))] for count in counts]


def stock_model(name, dtype):
    return transformers.AutoModelForCausalLM.from_pretrained(
        name, dtype=dtype, device_map=choose_device(), use_kernels=False
    )


@torch.inference_mode()
def in_batches(network, sequences, labels, batches):
    """The log-probabilities of the labels, (sequences, labels)."""
    results = np.zeros((len(sequences), len(labels)), dtype=np.float32)
    for batch in batches:
        # Padding on the right needs no mask, which lets attention use its fastest causal kernel.
        tokens, mask = (x.to(network.device) for x in padded([sequences[index] for index in batch]))
        logits = network(tokens, use_cache=False, logits_to_keep=mask.sum(1, keepdim=True) - 1).logits
        results[batch] = logits[:, 0].float().log_softmax(-1)[:, labels].cpu().numpy()
    return results


def by_length(sequences, budget):
    batches = [[]]
    for index in sorted(range(len(sequences)), key=lambda index: len(sequences[index])):
        if batches[-1] and len(sequences[index]) * (len(batches[-1]) + 1) > budget:
            batches.append([])
        batches[-1].append(index)
    return batches


def llama_cpp_rivals(name, longest, labels, folder, count):
    import llama_cpp

    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from support.gguf_export import export

    def rival(path, flash):
        threads = {"n_threads": os.cpu_count(), "n_threads_batch": os.cpu_count()}
        model = llama_cpp.Llama(path, n_ctx=longest + 8, n_batch=2048, flash_attn=flash, verbose=False, **threads)

        def run(sequences):
            results, previous = [], sequences[0][:0]
            for sequence in sequences:
                model.n_tokens = min(shared_length(previous, sequence), len(sequence) - 1)
                model.eval(sequence[model.n_tokens :].tolist())
                logits, previous = llama_cpp.llama_get_logits_ith(model.ctx, -1), sequence
                results.append([logits[label] for label in labels])
            return np.array(results)

        return run

    # Without bfloat16 instructions there is no knowing which of its other types is faster, so both are raced.
    wide = [("BF16", True), ("BF16", False)] if onednn.has_fast_bfloat16() else [("F16", True), ("F32", True)]
    settings = [*wide, ("Q8_0", True)][:count]
    paths = {kind: export(name, f"{folder}/{kind}.gguf", kind) for kind in dict(settings)}
    return {
        f"llama.cpp {kind}{', flash attention' if flash else ''}": rival(paths[kind], flash) for kind, flash in settings
    }


def timed(work, *arguments):
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result


def peak_rate(device):
    """Operations a second in a large product, at the machine's fastest precision."""
    size = 2048 if device.type == "cpu" else 8192
    x, weight = (torch.randn(size, size, dtype=fast_dtype(device), device=device) for _ in range(2))
    if device.type == "cpu" and onednn.has_onednn():
        packed = onednn.PackedLinear(weight, None, onednn.Rounding(x.dtype)).packed
        return max(2 * size**3 / timed(onednn.linear, x, packed)[0] for _ in range(10))
    return max(20 * size**3 / timed(lambda: [x @ weight.T for _ in range(10)][-1].sum().item())[0] for _ in range(5))


def weights_a_token(network):
    config = network.config
    used = getattr(config, "num_experts_per_tok", 0) / (
        getattr(config, "num_local_experts", 0) or getattr(config, "num_experts", 1)
    )
    layers = [(name, weight) for name, weight in network.named_parameters() if ".layers." in name and weight.dim() > 1]
    return sum(weight.numel() * (used if ".experts." in name else 1) for name, weight in layers)


def race(options, model_name, questions, folder):
    name = random_model(model_name, questions, folder) if model_name in RANDOM_MODELS else model_name
    counts = [max(1, options.questions // 10), *[options.questions] * options.rounds]
    warm_up, *rounds = workloads(questions, options.shape, counts)
    device, model = choose_device(), open_model(name)
    load, engine = timed(lambda: model.engine(judging=True))
    # Every way reads one spelling of the letters, so that their scores can be compared.
    labels = list(model.encoder.label_ids[0])
    model.encoder.label_ids = [tuple(labels)]
    stock, budget = stock_model(name, fast_dtype(device)), 2048 if device.type == "cpu" else 32768
    precision = str(stock.dtype).removeprefix("torch.")

    step = 2 * SHAPES[options.shape] * open_selector(judge=model).batch_size  # As `select` asks a judge.

    def ours(chats):
        return [odds.value for start in range(0, len(chats), step) for odds in model.log_odds(chats[start:][:step])]

    rivals = {f"length-sorted batches, {precision}": lambda x: in_batches(stock, x, labels, by_length(x, budget))}
    if device.type == "cpu":
        rivals[f"one candidate at a time, {precision}"] = lambda x: in_batches(
            stock, x, labels, [[index, index + 1] for index in range(0, len(x), 2)]
        )
    sequences = [model.encoder.prompts(chats) for chats in (warm_up, *rounds)]
    if options.llama_cpp:
        longest = max(len(tokens) for part in sequences for tokens in part)
        rivals |= llama_cpp_rivals(name, longest, labels, folder, options.llama_cpp)
    _, *results = (
        {"tiebreak": timed(ours, chats)} | {way: timed(run, tokens) for way, run in rivals.items()}
        for chats, tokens in zip((warm_up, *rounds), sequences, strict=True)
    )
    checked = sequences[1][: 2 * CHECKED_CANDIDATES]
    exact = -np.diff(in_batches(stock_model(name, torch.float32), checked, labels, by_length(checked, budget // 2)))

    machine = torch.cuda.get_device_name() if device.type == "cuda" else device.type
    print(f"\n{model_name} on {machine}: {options.rounds} rounds of {options.questions} questions, {options.shape}")
    report(results, exact[:, 0])
    trees = [sum(len(tree.tokens) for tree in pack_trees(part, sys.maxsize, sys.maxsize)) for part in sequences[1:]]
    kept, whole = sum(trees), sum(len(tokens) for part in sequences[1:] for tokens in part)
    rate, peak = 2 * weights_a_token(stock) * kept / sum(ways["tiebreak"][0] for ways in results), peak_rate(device)
    print(f"Sharing: {engine.sharing}; variable-length attention: {engine.varlen}. Loading took {load:.1f} s.")
    print(
        f"A tree keeps {kept:,} of {whole:,} tokens. Its weight products run at {rate / peak:.0%} of the peak of",
        end=" ",
    )
    print(f"{peak / 1e9:,.0f} GFLOP/s in {precision}.", flush=True)


def report(rounds, exact):
    print(f"| | Seconds a round | Time against tiebreak (range) | Of {len(exact) // 2} scores, within 0.05 | Worst |")
    print("|---|---|---|---|---|")
    for way, (_, first) in rounds[0].items():
        odds = np.array(first) if way == "tiebreak" else first[:, 0] - first[:, 1]
        errors = np.abs(np.diff((odds[: len(exact)] - exact).reshape(-1, 2))) / 2
        ratios = [results[way][0] / results["tiebreak"][0] for results in rounds]
        seconds = statistics.median(results[way][0] for results in rounds)
        spread = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"| {way} | {seconds:.2f} | {spread} | {np.mean(errors <= 0.05):.1%} | {errors.max():.3f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("board")
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help=f"or one of {', '.join(RANDOM_MODELS)}"
    )
    parser.add_argument("--shape", choices=SHAPES, default="three")
    parser.add_argument("--questions", type=int, help="in each round; 8, or 200 with --gpu")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--llama-cpp", type=int, default=0, metavar="N", help=LLAMA_CPP_HELP)
    options = parser.parse_args()
    if options.gpu and choose_device().type == "cpu":
        parser.error("torch finds no GPU here")
    options.questions = options.questions or (200 if options.gpu else 8)
    questions = [Question.of(record) for record in tiebreak.read(options.board)]
    for name in ["random-4b", "random-hybrid-moe"] if options.gpu else [options.model]:
        with tempfile.TemporaryDirectory() as scratch:
            race(options, name, questions, scratch)
        gc.collect()


if __name__ == "__main__":
    main()
