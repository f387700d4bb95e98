"""A judge's prompts, and what stock transformers makes of them one at a time."""

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


def askings(prompt, candidate):
    text = f"Check the answer.\n\nQuestion:\n{prompt}\n\nAnswer:\n{candidate}\n\nIs it correct? Reply with a letter.\n"
    return [[{"role": "user", "content": f"{text}Correct: {a}\nIncorrect: {b}"}] for a, b in ("AB", "BA")]


PROMPT = "A question that is longer than the sliding window of any tiny model here?"
CANDIDATES = ["One.", "One. And then a good deal more, " * 9, "Two"]
CHATS = [chat for prompt in (PROMPT, "Short?") for text in CANDIDATES for chat in askings(prompt, text)]


def stock(name, chats=CHATS, network=None):
    tokenizer = AutoTokenizer.from_pretrained(name)
    network = network or AutoModelForCausalLM.from_pretrained(name, dtype="float32")
    a, b = tokenizer.convert_tokens_to_ids(["A", "B"])
    with torch.inference_mode():
        inputs = (
            tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt") for chat in chats
        )
        logits = torch.stack([network(input_ids=tokens.input_ids).logits[0, -1] for tokens in inputs])
    return (logits[:, a] - logits[:, b]).numpy()


def odds(model, chats=CHATS):
    return np.array([result.value for result in model.log_odds(chats)])


def scores(values):
    return (values[::2] - values[1::2]) / 2
