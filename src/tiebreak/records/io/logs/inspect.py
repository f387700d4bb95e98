"""Inspect's evaluation logs."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tiebreak.records.io.cells import identifier, mostly
from tiebreak.records.io.columns import USUAL_NAMES, named
from tiebreak.records.io.fragment import Fragment, whole_prompt
from tiebreak.records.io.logs.grades import flattened, grade_number, keep_gold_if_borne_out
from tiebreak.records.io.rows import Row
from tiebreak.records.openai import tool_call
from tiebreak.records.record import content_text

_COMPARING_SCORERS = {"match", "exact", "choice", "answer", "pattern", "math", "f1"}
_JUDGING_SCORER = re.compile(r"model_graded|judge|grader|rubric")
_NO_EFFECT = re.compile(r"max_(connections|retries)|.*timeout|seed|cache.*|batch|.*key|.*token|.*url|device.*")
LONGEST_TARGET = 8
"""In words. A longer target of a scorer that is not Inspect's own is taken for a rubric."""


def samples(rows: Iterable[Row], path: Path, remarks: list[str]) -> list[Fragment]:
    fragments, invalidated, scorer, settings = [], 0, "", None
    for where, log, _ in rows:
        settings = _settings(log) if settings is None else settings
        for sample in log.get("samples") or ():
            scorer = scorer or next(iter(sample.get("scores") or ()), "")
            if sample.get("invalidation"):
                invalidated += 1
            else:
                fragments.append(_fragment(f"{where} sample {sample['id']}", log, sample, scorer))
                fragments[-1].settings = settings
    if any(candidate["quality"] is not None for fragment in fragments for candidate in fragment.candidates):
        remarks.append(f"scorer {scorer} as the label")
    scorer = (scorer or next((one["name"] for one in log["eval"].get("scorers") or ()), "")).rpartition("/")[2]
    golds = [gold for fragment in fragments if (gold := fragment.question["gold"])]
    is_short = mostly(len(str(g[0] if isinstance(g, list) else g).split()) <= LONGEST_TARGET for g in golds)
    may_be_gold = scorer in _COMPARING_SCORERS or (is_short and not _JUDGING_SCORER.search(scorer))
    keep_gold_if_borne_out(fragments, remarks, may_be_gold=may_be_gold)
    remarks += [f"{invalidated:,} invalidated samples left out"] * bool(invalidated)
    return fragments


def _settings(log: dict[str, Any]) -> dict[str, str]:
    about, steps = log["eval"], log["plan"].get("steps") or []
    settings = {name: about.get(name) for name in ("model_args", "task_args", "model_generate_config")}
    settings |= {"config": log["plan"].get("config"), "solver": "+".join(step["solver"] for step in steps)}
    settings |= {str(place): step.get("params") or {} for place, step in enumerate(steps)}
    return {name: value for name, value in flattened(settings).items() if not _NO_EFFECT.fullmatch(name)}


def _fragment(where: str, log: dict[str, Any], sample: dict[str, Any], scorer: str) -> Fragment:
    def text(content: Any) -> str:
        attachments = sample.get("attachments") or {}
        return re.sub(r"attachment://(\w+)", lambda link: attachments.get(link[1], link[0]), content_text(content))

    task, model, prompt = str(log["eval"]["task"]), log["eval"]["model"], sample["input"]
    if isinstance(prompt, list):
        prompt = [{"role": turn["role"], "content": text(turn["content"])} for turn in prompt]
    call: dict[str, Any] = next((event for event in sample.get("events") or () if event["event"] == "model"), {})
    tools = [
        {key: tool[key] for key in ("name", "description", "parameters") if key in tool}
        for tool in call.get("tools") or ()
    ]
    if schema := (call.get("config") or log["plan"].get("config") or {}).get("response_schema"):
        schema = {"schema" if key == "json_schema" else key: value for key, value in schema.items()}
    question = {
        "id": f"{task}/{identifier(sample['id'])}",
        "prompt": whole_prompt(prompt, {"options": sample.get("choices")}),
        "source": task,
        "gold": _gold(sample),
        "tools": [{"type": "function", "function": tool} for tool in tools] or None,
        "response_format": schema and {"type": "json_schema", "json_schema": schema},
    }
    value = ((sample.get("scores") or {}).get(scorer) or {}).get("value")
    labels = {"quality": _grade(value), "correct": value == "C" if value in ("C", "P", "I", "N") else None}
    candidates: list[dict[str, Any]] = []
    for choice in (sample.get("output") or {}).get("choices") or ():
        message = choice["message"]
        parts = message["content"] if isinstance(message["content"], list) else []
        thoughts = [p.get("summary" if p.get("redacted") else "reasoning") for p in parts if p["type"] == "reasoning"]
        calls = [tool_call(c["id"], c["function"], c["arguments"]) for c in message.get("tool_calls") or ()]
        reason = choice.get("stop_reason")
        candidates.append(
            {
                "lineage": model,
                "text": text(message["content"]),
                "reasoning": text(thoughts) or message.get("reasoning"),
                **(dict.fromkeys(labels) if candidates else labels),  # Only the first choice is scored.
                "finish_reason": "length" if reason == "model_length" else reason,
                "tool_calls": calls or None,
            }
        )
    if not candidates:
        detail = (sample.get("error") or {}).get("message") or "the log has no output"
        question["generation_errors"] = [{"lineage": model, "reason": "error", "detail": detail[:300]}]
    return Fragment(where, question, candidates, "samples")


def _gold(sample: dict[str, Any]) -> Any:
    target = sample.get("target") or None
    if not isinstance(target, list):
        return target
    # Of several options, all are needed. Of several texts, any will do.
    are_options = sample.get("choices") and all(re.fullmatch(r"[A-Z]", letter) for letter in target)
    return ", ".join(sorted(target)) if are_options or len(target) == 1 else target


def _grade(value: Any) -> float | None:
    if isinstance(value, dict):
        names = named(value, [*USUAL_NAMES["correct"], "accuracy", "acc", "score", *USUAL_NAMES["quality"]])
        names = names or [name for name in value if len(value) == 1 or re.search("correct|acc|strict", name)]
        value = value[names[0]] if names else None
    return grade_number(value)
