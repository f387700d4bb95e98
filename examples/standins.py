"""Small functions that stand in for models, so that the tutorial and the guides run anywhere in seconds.

The judge, the reward model and the rater peek at the labels and add noise. Gains that rest on them mean nothing.
"""

import json
import random
from pathlib import Path

ROWS = [
    json.loads(line)
    for part in ("train.jsonl", "test.jsonl")
    for line in Path(__file__).with_name(part).read_text(encoding="utf-8").splitlines()
]
CANDIDATES = {row["prompt"]: row["candidates"] for row in ROWS}


def replaying(lineage):
    """A model that repeats what this lineage really answered to an example question."""

    def model(messages):
        return next(c["text"] for c in CANDIDATES[messages[-1]["content"]] if c["lineage"] == lineage)

    return model


small, granite, large = map(replaying, ("smollm2-360m", "granite-1b-a400m", "smollm2-1.7b"))


def sampler(messages, seed):
    """A model at a temperature above 0: each seed gives one of the recorded answers."""
    return random.Random(seed).choice(CANDIDATES[messages[-1]["content"]])["text"]


def merit(prompt, text, noise):
    """1 for a right answer and 0 for a wrong one, blurred by noise that is the same every time."""
    is_right = any(c["correct"] and c["text"] == text for c in CANDIDATES[prompt])
    return is_right + random.Random(prompt + text).gauss(0, noise)


def reward(prompt, texts):
    return [round(merit(prompt, text, noise=0.7), 3) for text in texts]


def rater(prompt, text):
    """Stars from 1 to 5."""
    return min(5, max(1, round(2 + 2 * merit(prompt, text, noise=0.4))))


def judge(messages):
    """A pairwise judge. It finds the question and the two answers that it is shown, and names the better one."""
    shown = messages[-1]["content"]
    prompt = next(prompt for prompt in CANDIDATES if prompt in shown)
    places = {c["text"]: shown.find(f">\n{c['text'].strip()}\n</") for c in CANDIDATES[prompt]}
    first, second = sorted((text for text in places if places[text] >= 0), key=places.get)
    return "A" if merit(prompt, first, noise=0.5) >= merit(prompt, second, noise=0.5) else "B"
