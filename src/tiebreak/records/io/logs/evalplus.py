"""The problems, samples and results of HumanEval and EvalPlus."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tiebreak.records.io.columns import USUAL_NAMES, named
from tiebreak.records.io.fragment import Fragment
from tiebreak.records.io.rows import Row

_STAGES = re.compile(
    r"(.*?)(\.raw)?(-sanitized(?:-calibrated)?)?([._]eval_results|\.jsonl_results)?(?:\.jsonl?)?(?:\.gz)?"
)


def stage(path: str) -> tuple[Path, tuple[bool, bool, bool]]:
    """The run that a file belongs to, and how far along it is. Each stage repeats the answers of the one before."""
    run, raw, sanitized, graded = _STAGES.fullmatch(Path(path).name).groups()  # type: ignore[union-attr]
    return Path(path).parent / run, (bool(graded), bool(sanitized), not raw)


def is_problem(data: dict[str, Any]) -> bool:
    has_tests = {"task_id", "prompt", "entry_point"} <= data.keys() and ("test" in data or "assertion" in data)
    return has_tests and not named(data, USUAL_NAMES["text"])


def is_sample(data: dict[str, Any]) -> bool:
    is_table = named(data, [*USUAL_NAMES["prompt"], *USUAL_NAMES["lineage"], *USUAL_NAMES["gold"], "response"])
    return "task_id" in data and ("completion" in data or "solution" in data) and not is_table


def problems(rows: Iterable[Row], path: Path, remarks: list[str]) -> Iterator[Fragment]:
    for where, data, _ in rows:
        question = {"id": str(data["task_id"]), "prompt": str(data["prompt"])}
        if "test" in data:
            question |= {"preamble": question["prompt"], "tests": f"{data['test']}\n\ncheck({data['entry_point']})\n"}
        yield Fragment(where, {"tests": data.get("assertion")} | question)


def samples(rows: Iterable[Row], path: Path, remarks: list[str]) -> Iterator[Fragment]:
    run = stage(str(path))[0].name
    for where, data, _ in rows:
        statuses = {key: data[key] for key in ("base_status", "plus_status") if data.get(key)}
        grade = set(statuses.values()) == {"pass"} if statuses else data.get("passed", data.get("correct"))
        text = data["solution"] if "solution" in data else data["completion"]
        lineage = run if run != path.name.split(".json")[0] else None
        candidate = {"lineage": lineage, "text": text, "correct": grade, **statuses}
        yield Fragment(where, {"id": data["task_id"]}, [candidate], "samples")


def results(rows: Iterable[Row], path: Path, remarks: list[str]) -> Iterator[Fragment]:
    for where, data, _ in rows:
        graded = (Row(f"{where} {task}", {"task_id": task, **s}) for task, part in data["eval"].items() for s in part)
        yield from samples(graded, path, remarks)
