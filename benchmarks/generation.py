"""`generate` beside a loop of one prompt at a time in transformers.

usage: python benchmarks/generation.py [MODEL] [PROMPTS]
"""

import sys
import time
from itertools import islice
from pathlib import Path

from transformers import AutoModelForCausalLM, AutoTokenizer

import tiebreak
from tiebreak.models import open_model
from tiebreak.models.local.loading import fast_dtype

name, count, *_ = *sys.argv[1:], *["HuggingFaceTB/SmolLM2-135M-Instruct", 48][len(sys.argv) - 1 :]
prompts = [
    {"prompt": row.prompt}
    for row in islice(tiebreak.read(Path(__file__).parents[1] / "examples/test.jsonl"), int(count))
]
model, tokenizer = open_model(name), AutoTokenizer.from_pretrained(name)
device = model.engine().device
stock = AutoModelForCausalLM.from_pretrained(name, dtype=fast_dtype(device), device_map=device, use_kernels=False)


def batched():
    return sum(
        row.candidates[0].completion_tokens
        for row in tiebreak.generate(prompts, {"m": model}, decoding=tiebreak.Decoding(max_tokens=64))
    )


def looped():
    total = 0
    for row in prompts:
        chat = [{"role": "user", "content": row["prompt"]}]
        inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt").to(stock.device)
        total += stock.generate(**inputs, max_new_tokens=64, do_sample=False).shape[1] - inputs.input_ids.shape[1]
    return total


for way in (batched, looped):
    start = time.perf_counter()
    tokens = way()
    print(f"{way.__name__}: {tokens:,} new tokens in {time.perf_counter() - start:.1f} s")
