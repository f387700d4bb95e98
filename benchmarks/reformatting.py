"""Writes a board's prompts and replies again in other layouts, so that no benchmark's layout is a cue."""

import json
import random
import re

from tiebreak.answers.question import Question
from tiebreak.answers.structured import find_json

INSTRUCTIONS = [
    "Think step by step.",
    "Put your final answer in \\boxed{}.",
    'Reply in JSON, with the keys "reasoning" and "answer".',
    "End with a line of the form 'Answer: ...'.",
]
OPTION_STYLES = ["{}. ", "({}) ", "{}) ", "{}: ", "**{}.** "]
LAYOUTS = [
    lambda working, answer: f"{working} The answer is {answer}.",
    lambda working, answer: f"{working}\n\nAnswer: {answer}",
    lambda working, answer: f"{working}\n\n**Final answer:** {answer}",
    lambda working, answer: f"{working}\n\nThe final answer is $\\boxed{{{answer}}}$.",
    lambda working, answer: f"{working}\n<answer>{answer}</answer>",
    lambda working, answer: f"{working}\n#### {answer}",
    lambda working, answer: json.dumps({"reasoning": working, "answer": answer}, indent=2, ensure_ascii=False),
]
UNCHANGED = 0.3


def reformatted(record, rng: random.Random):
    """Every reply keeps its working and its answer, so its label still holds."""
    record = record.model_copy(update={"prompt": _prompt(record.prompt, rng)})
    before = Question.of(record)
    texts = [_reply(reply, rng) for reply in before.replies]
    changed = [c.model_copy(update={"text": text}) for c, text in zip(record.candidates, texts, strict=True)]
    after = Question.of(record.with_candidates(changed))
    same = [old.key == new.key for old, new in zip(before.answers, after.answers, strict=True)]
    return record.with_candidates(
        [new if ok else old for old, new, ok in zip(record.candidates, changed, same, strict=True)]
    )


def _prompt(prompt, rng):
    if not isinstance(prompt, str):
        return prompt
    if "\nOptions:\nA. " in prompt:
        style, heading = rng.choice(OPTION_STYLES), rng.choice(["\nOptions:\n", "\n", "\n\n", "\nChoices:\n"])
        stem, _, options = prompt.rpartition("\nOptions:\n")
        prompt = stem + heading + re.sub(r"^([A-J])\. ", lambda label: style.format(label[1]), options, flags=re.M)
    return prompt if rng.random() < 0.5 else f"{prompt}\n\n{rng.choice(INSTRUCTIONS)}"


def _reply(reply, rng):
    answer, body = reply.answer, reply.body
    if not (answer.is_short and answer.stated) or reply.cut_off or rng.random() < UNCHANGED:
        return reply.text
    if answer.marker == "field":
        value = find_json(body)
        working = value.get("reasoning") if isinstance(value, dict) else None
    elif answer.marker in ("phrase", "tag") and len(body) - answer.start < len(answer.text) + 30:
        working = re.sub(r"(?:\bThe|\bthe|<)\s*$", "", body[: answer.start])
    else:
        return reply.text
    return rng.choice(LAYOUTS)(working.strip(), answer.text).strip() if isinstance(working, str) else reply.text
