"""Other tools' files. The grades they carry become `correct`, never `scores`."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tiebreak.records.io.columns import USUAL_NAMES, fold
from tiebreak.records.io.containers import Row, parse_json
from tiebreak.records.io.fragment import Fragment
from tiebreak.records.record import content_text

_LM_EVAL_FILE = re.compile(r"samples_(.+)_(\d{4}-\d\d-\d\dT[\d.-]*\d)")
_INSPECT_GRADES = {"C": True, "I": False, "N": False, "P": False}


def _with_options(question: Any, options: Any) -> Any:
    options = options.get("text") if isinstance(options, dict) else options
    if not isinstance(question, str) or not isinstance(options, list):
        return question
    return "\n".join([question, *(f"{chr(ord('A') + place)}. {text}" for place, text in enumerate(options))])


def _grade(value: Any) -> bool | None:
    """A continuous metric is no verdict, so only 0 and 1 count."""
    if isinstance(value, str):
        return _INSPECT_GRADES.get(value)
    return bool(value) if isinstance(value, int | float) and value in (0, 1) else None


def _lm_eval(rows: list[Row], path: Path) -> Iterator[Fragment]:
    name = _LM_EVAL_FILE.match(path.name)
    results = path.with_name(f"results_{name[2]}.json") if name else None
    model = parse_json(results.read_bytes(), str(results)).get("model_name") if results and results.exists() else None
    # A log repeats each question once per filter. The lenient one grades the answer rather than its format.
    filters = list(dict.fromkeys(row.data.get("filter") for row in rows))
    kept = next((name for name in filters if "flexible" in str(name)), filters[0])
    for where, data in rows:
        if data.get("filter") != kept:
            continue
        doc = {fold(key): value for key, value in data["doc"].items()}
        requests = data.get("arguments") or []
        requests = [list(request.values()) for request in requests.values()] if isinstance(requests, dict) else requests
        prompt = next((doc[key] for key in USUAL_NAMES["prompt"] if isinstance(doc.get(key), str)), None)
        prompt = _with_options(prompt, doc.get("options") or doc.get("choices")) or content_text(requests[0][0])
        texts, gold = data["resps"][0], data["target"]
        if not isinstance(texts[0], str):  # Options ranked by likelihood: the answer is the likeliest.
            options = [request[1].strip() for request in requests]
            likelihoods = [float(response[0][0]) for response in data["resps"]]
            texts = [options[likelihoods.index(max(likelihoods))]]
            gold = options[int(gold)] if str(gold).isdigit() and int(gold) < len(options) else gold
        metrics = data.get("metrics") or [key for key in ("exact_match", "acc") if key in data]
        grade = _grade(data.get(metrics[0])) if metrics and len(texts) == 1 else None
        question = {"id": f"{name[1]}/{data['doc_id']}" if name else data["doc_id"], "prompt": prompt, "gold": gold}
        candidates = [{"lineage": model, "text": text, "correct": grade} for text in texts]
        yield Fragment(where, {**question, "source": name and name[1]}, candidates)


def _inspect(rows: list[Row], path: Path) -> Iterator[Fragment]:
    for where, log in rows:
        task, model = log["eval"]["task"], log["eval"]["model"]
        for sample in log.get("samples") or ():
            prompt, gold = sample["input"], sample.get("target")
            if isinstance(prompt, list):
                prompt = [{"role": turn["role"], "content": _attached(turn["content"], sample)} for turn in prompt]
            question = {
                "id": f"{task}/{sample['id']}",
                "prompt": _with_options(prompt, sample.get("choices")),
                "source": task,
                "gold": (gold[0] if isinstance(gold, list) and len(gold) == 1 else gold) or None,
            }
            scores = list((sample.get("scores") or {}).values())
            candidates = [
                {
                    "lineage": model,
                    "text": _attached(choice["message"]["content"], sample),
                    "correct": _grade(scores[0].get("value")) if scores and not place else None,
                    "finish_reason": choice.get("stop_reason"),
                    "tool_calls": [
                        {
                            "id": c["id"],
                            "type": "function",
                            "function": {"name": c["function"], "arguments": c["arguments"]},
                        }
                        for c in choice["message"].get("tool_calls") or ()
                    ]
                    or None,
                }
                for place, choice in enumerate((sample.get("output") or {}).get("choices") or ())
            ]
            if not candidates:
                question["generation_errors"] = [
                    {"lineage": model, "reason": "error", "detail": "the log has no output"}
                ]
            yield Fragment(f"{where} sample {sample['id']}", question, candidates, may_repeat=True)


def _attached(content: Any, sample: dict[str, Any]) -> str:
    attachments = sample.get("attachments") or {}
    return re.sub(r"attachment://(\w+)", lambda link: attachments.get(link[1], link[0]), content_text(content))


def _batch_input(rows: list[Row], path: Path) -> Iterator[Fragment]:
    for where, data in rows:
        body = data["body"]
        yield Fragment(
            where, {"id": data["custom_id"], "prompt": body.get("messages") or body.get("input") or body["prompt"]}
        )


def _batch_output(rows: list[Row], path: Path) -> Iterator[Fragment]:
    for where, data in rows:
        body = (data.get("response") or {}).get("body") or {}
        candidates = [
            {
                "text": content_text(choice["message"].get("content") if "message" in choice else choice["text"]),
                "finish_reason": choice.get("finish_reason"),
                "tool_calls": choice.get("message", {}).get("tool_calls"),
            }
            for choice in body.get("choices") or ()
        ]
        if "output" in body:  # the Responses API
            parts = [part for item in body["output"] if item["type"] == "message" for part in item["content"]]
            candidates = [
                {"text": content_text(parts), "finish_reason": "length" if body.get("incomplete_details") else "stop"}
            ]
        question = {"id": data["custom_id"]}
        if not candidates:
            failure = data.get("error") or body.get("error") or {}
            question["generation_errors"] = [
                {"reason": "error", "detail": failure.get("message") or "the request failed"}
            ]
        yield Fragment(where, question, [{"lineage": body.get("model"), **candidate} for candidate in candidates])


def _evalplus_samples(rows: list[Row], path: Path) -> Iterator[Fragment]:
    for where, data in rows:
        statuses = [data[key] for key in ("base_status", "plus_status") if data.get(key)]
        grade = all(status == "pass" for status in statuses) if statuses else data.get("passed", data.get("correct"))
        candidate = {"text": data["solution"] if "solution" in data else data["completion"], "correct": grade}
        yield Fragment(where, {"id": data["task_id"]}, [candidate], may_repeat=True)


def _evalplus_results(rows: list[Row], path: Path) -> Iterator[Fragment]:
    for where, data in rows:
        samples = [Row(f"{where} {task}", {"task_id": task, **s}) for task, part in data["eval"].items() for s in part]
        yield from _evalplus_samples(samples, path)


def _code_problems(rows: list[Row], path: Path) -> Iterator[Fragment]:
    for where, data in rows:
        tests = f"{data['test']}\n\ncheck({data['entry_point']})\n"
        yield Fragment(
            where, {"id": data["task_id"], "prompt": data["prompt"], "preamble": data["prompt"], "tests": tests}
        )


class Format(NamedTuple):
    name: str
    matches: Callable[[set[str]], bool]
    read: Callable[[list[Row], Path], Iterator[Fragment]]


def _is_evalplus_sample(keys: set[str]) -> bool:
    return "task_id" in keys and bool(keys & {"completion", "solution"}) and not keys & {"prompt", "question", "model"}


FORMATS = [
    Format("lm-evaluation-harness samples", {"doc_id", "doc", "resps"}.issubset, _lm_eval),
    Format("lm-evaluation-harness results", {"results", "configs", "versions"}.issubset, lambda *_: iter(())),
    Format("an Inspect log", {"eval", "plan"}.issubset, _inspect),
    Format("OpenAI Batch input", {"custom_id", "body"}.issubset, _batch_input),
    Format("OpenAI Batch output", {"custom_id", "response", "error"}.issubset, _batch_output),
    Format("EvalPlus results", {"eval", "hash"}.issubset, _evalplus_results),
    Format(
        "HumanEval problems",
        lambda keys: {"task_id", "test", "entry_point"} <= keys and "completion" not in keys,
        _code_problems,
    ),
    Format("EvalPlus samples", _is_evalplus_sample, _evalplus_samples),
]
