"""CVG1 at small scale: a base model, a LoRA expert trained from it, and the `cvg1` template. Needs bubblewrap.

usage: python examples/gate_cvg1.py [FOLDER]
"""

import math
import random

import torch
from gate_common import by_wording, roll_out, run_protocol, start
from peft import LoraConfig, get_peft_model
from questions import questions
from transformers import AutoModelForCausalLM, AutoTokenizer

import tiebreak

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
PARTS = {"train": 50, "holdout": 14, "development": 20, "confirmation": 26}
TASKS = [
    ("returns x plus {n}", lambda x, n: x + n),
    ("returns x multiplied by {n}", lambda x, n: x * n),
    ("returns the larger of x and {n}", max),
    ("returns the remainder when x is divided by {n}", lambda x, n: x % n),
]


def code_questions():
    for form, ((task, function), size) in enumerate(zip(TASKS, PARTS.values(), strict=True)):
        for n in range(2, size + 2):
            yield {
                "id": f"code-{form}-{n}",
                "source": f"code-{form}",
                "domain": "code",
                "prompt": f"Write a Python function f(x) that {task.format(n=n)}. Reply with one code block.",
                "tests": [f"assert f({x}) == {function(x, n)}" for x in (0, 7, 100)],
            }


def train_expert(folder, taken):
    """The expert learns to answer at once, on questions that no board has."""
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(BASE)
    model = AutoModelForCausalLM.from_pretrained(BASE, dtype=torch.float32, attn_implementation="eager")
    model = get_peft_model(model, LoraConfig(r=8, lora_alpha=16, target_modules=["q_proj", "v_proj", "down_proj"]))
    optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], lr=5e-4)
    lessons = [row for row in questions(1200, seed=3) if row["prompt"] not in taken][:400]
    random.Random(0).shuffle(lessons)
    for step, row in enumerate(lessons, 1):
        chat = [{"role": "user", "content": row["prompt"]}]
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)
        reply = tokenizer.encode(f"The answer is {row['gold']}.{tokenizer.eos_token}")
        with torch.autocast("cpu", torch.bfloat16):
            logits = model(torch.tensor([prompt + reply[:-1]]), logits_to_keep=len(reply), use_cache=False).logits[0]
        torch.nn.functional.cross_entropy(logits.float(), torch.tensor(reply)).backward()
        if step % 4 == 0:
            optimizer.step()
            optimizer.zero_grad()
    model.save_pretrained(folder)


def main():
    folder = start("cvg1")
    prompts = [*by_wording(list(PARTS.values()), seed=1), *code_questions()]
    if not (folder / "expert").exists():
        train_expert(folder / "expert", {row["prompt"] for row in prompts})
    roll_out(folder, prompts, {"base": BASE, "expert": f"{BASE},adapter={folder / 'expert'}"}, PARTS, "base")
    # The counts keep the original shares. They come from the part without labels.
    board = list(tiebreak.read(folder / "data" / "development.jsonl"))
    code = sum(row.domain == "code" for row in board)
    changes = {
        "at_least = 30, of = 40": f"at_least = {math.ceil(code * 30 / 40)}, of = {code}",
        "at_least = 15, of = 538": f"at_least = {math.ceil(len(board) * 15 / 538)}, of = {len(board)}",
        "at_least = 539": f"at_least = {len(board) + 1}",
    }
    run_protocol(folder, "cvg1", changes)


if __name__ == "__main__":
    main()
