"""The files that lm-evaluation-harness writes with `--log_samples`."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tiebreak.records.io.cells import identifier, messages, nested
from tiebreak.records.io.columns import USUAL_NAMES, Columns, fold, named
from tiebreak.records.io.containers import read_rows
from tiebreak.records.io.fragment import Fragment, whole_prompt
from tiebreak.records.io.logs.grades import flattened, grade_number, keep_gold_if_borne_out
from tiebreak.records.io.rows import Row
from tiebreak.records.record import content_text

SAMPLES = re.compile(r"samples_(.+)_(\d{4}-\d\d-\d\dT[\d.-]*\d)")
_COMPARING_METRICS = ["math_verify", "exact_match", "em", "acc"]
_OTHER_METRIC = re.compile(r"acc|match|pass|correct|contains|score|f1|rouge|bleu")


def results_file(samples: Path) -> Path | None:
    """It has the same time in its name, and is the only place that names the model."""
    name = SAMPLES.match(samples.name)
    found = sorted(samples.parent.glob(f"*_{name[2]}.json")) if name else []
    return next((path for path in found if not SAMPLES.match(path.name)), None)


def samples(rows: Iterable[Row], path: Path, remarks: list[str]) -> list[Fragment]:
    task = name[1] if (name := SAMPLES.match(path.name)) else None
    results = next((row.data for row in read_rows(str(file), Columns())), {}) if (file := results_file(path)) else {}
    model = results.get("model_name") or (path.parent.name.replace("__", "/") if "__" in path.parent.name else None)
    config = results.get("configs", {}).get(task, {})
    settings = {key: config.get(key) for key in ("num_fewshot", "generation_kwargs")}
    settings = flattened(settings | {key: results.get(key) for key in ("system_instruction", "chat_template_sha")})
    rows = list(rows)
    metric = next(filter(None, (_metric(row.data) for row in rows)), None)
    rows = _one_filter(rows, metric, remarks)
    is_ranked = not isinstance(rows[0].data["resps"][0][0], str) or len(rows[0].data["resps"]) > 1
    if is_ranked and len(rows[0].data["resps"]) == 1:
        remarks.append("left out, since the task scores a given text and the model gives no answer")
        return []
    fragments = []
    for where, data, _ in rows:
        requests = data.get("arguments") or []
        requests = [list(request.values()) for request in requests.values()] if isinstance(requests, dict) else requests
        grade = grade_number(data.get(metric or ""))
        texts, gold = _likeliest(data, requests, grade) if is_ranked else (data["resps"][0], _aliases(data["target"]))
        number = identifier(data["doc_id"])
        question = {"id": f"{task}/{number}" if task else number, "source": task, "gold": gold}
        candidates = [{"lineage": model, "text": t, "quality": grade if len(texts) == 1 else None} for t in texts]
        fragments.append(
            Fragment(where, question | {"prompt": _prompt(data["doc"], requests)}, candidates, settings=settings)
        )
    remarks += [f"{metric} as the label"] if metric else []
    targets = Counter(str(row.data["target"]) for row in rows)
    is_placeholder = len(rows) > 5 and len(targets) == 1 and not is_ranked
    is_compared = metric in (*_COMPARING_METRICS, "f1") or (
        metric is None and rows[0].data.get("metrics") in (None, [], ["bypass"])
    )
    keep_gold_if_borne_out(fragments, remarks, may_be_gold=(is_compared or is_ranked) and not is_placeholder)
    return fragments


def _metric(data: dict[str, Any]) -> str | None:
    """A metric that judges the answer comes before one that judges its format. A loss is no label."""
    names = [name for name in data.get("metrics") or data if grade_number(data.get(name)) is not None]
    others = [name for name in names if _OTHER_METRIC.search(name) and not re.search("brier|diff|hash", name)]
    return next(iter(named(names, _COMPARING_METRICS) or others), None)


def _one_filter(rows: list[Row], metric: str | None, remarks: list[str]) -> list[Row]:
    """A log repeats each question once for each filter. The lenient one grades the answer rather than its format."""
    seen, filters = Counter[str](), defaultdict[str, list[Row]](list)
    for row in rows:
        seen[doc := str(row.data["doc_id"])] += 1
        filters[row.data.get("filter") or f"number {seen[doc]}"].append(row)
    kept = next((name for name in filters if "flexible" in name), next(iter(filters)))
    if "filter" not in rows[0].data:  # Older logs do not name them.
        kept = max(filters, key=lambda name: sum(grade_number(r.data.get(metric or "")) or 0 for r in filters[name]))
    remarks += [f"filter {kept}"] if len(filters) > 1 else []
    return filters[kept]


def _prompt(doc: dict[str, Any], requests: list[list[Any]]) -> Any:
    """The document's own question, which has no examples and no model's template."""
    doc = {fold(key): value for key, value in doc.items()}
    names = [name for name in (*USUAL_NAMES["prompt"], "sentence") if name != "task"]
    if question := next((doc[name] for name in names if isinstance(doc.get(name), str)), None):
        return whole_prompt(question, {"options": doc.get("options") or doc.get("choices")})
    context = content_text(requests[0][0])
    return messages(nested(context)) or context


def _aliases(target: Any) -> Any:
    """The log holds `str(target)`, also of a list of accepted answers."""
    value = nested(target)
    is_list = isinstance(value, list) and value and all(isinstance(alias, str) for alias in value)
    return value if is_list else target if target not in ("", "None") else None


def _likeliest(data: dict[str, Any], requests: list[list[Any]], grade: float | None) -> tuple[list[str], str | None]:
    """Where options are ranked by likelihood, the answer is the likeliest."""
    options = [request[1].strip() for request in requests if request[0] or not requests[0][0]]
    target = str(data["target"]).strip()
    if len(set(options)) == 1:  # The options are in the contexts, and the target is the text that follows each.
        contexts = [request[0] for request in requests]
        shared = os.path.commonprefix(contexts).rfind(" ") + 1  # noqa: RUF071
        options, target = [context[shared:].strip() for context in contexts], ""
    likelihoods = [float(response[0][0]) for response in data["resps"][: len(options)]]
    text = options[likelihoods.index(max(likelihoods))]
    golds = [options[int(target)]] if target.isdecimal() and int(target) < len(options) else []
    golds += [target] if target in options else []
    return [text], next((gold for gold in golds if grade is None or grade == (gold == text)), None)
