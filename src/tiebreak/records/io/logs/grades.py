"""What the logs of evaluation tools have in common: grades, targets, and the settings of a run."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from tiebreak.records.digest import digest
from tiebreak.records.io.cells import mostly, words
from tiebreak.records.io.fragment import Fragment

_GRADES = {"C": 1, "P": 0.5, "I": 0, "N": 0, "yes": 1, "true": 1, "no": 0, "false": 0}


def grade_number(value: Any) -> float | None:
    try:
        grade = float(_GRADES.get(value, _GRADES.get(value.lower(), value)) if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        return None
    return grade if math.isfinite(grade) else None


def keep_gold_if_borne_out(fragments: list[Fragment], remarks: list[str], *, may_be_gold: bool) -> None:
    """A target may be a rubric, a test or a placeholder. It is an answer only if the replies graded right give it."""

    def gives(text: str, gold: Any) -> bool:
        answers = [str(answer).rpartition("####")[2] for answer in (gold if isinstance(gold, list) else [gold])]
        reply = text.casefold().replace(",", "")
        return any("\\boxed" in answer or all(word in reply for word in words(answer)) for answer in answers)

    graded = [(f.question["gold"], c) for f in fragments if f.question["gold"] for c in f.candidates]
    right = [gives(candidate["text"], gold) for gold, candidate in graded if candidate["quality"] == 1]
    if may_be_gold and (not right or mostly(right, 0.4)):
        remarks.append("target as gold")
        return
    remarks.append("target not used, since it is no gold answer")
    for fragment in fragments:
        fragment.question["gold"] = None


def settle_grades(fragments: Iterable[Fragment]) -> None:
    """A task's grades are verdicts if every model's are 0 or 1. Otherwise they stay as `quality`."""
    tasks: dict[str | None, list[dict[str, Any]]] = defaultdict(list)
    for fragment in fragments:
        tasks[fragment.question.get("source")] += [c for c in fragment.candidates if "quality" in c]
    for candidates in tasks.values():
        if all(candidate["quality"] in (0, 1) for candidate in candidates):
            for candidate in candidates:
                candidate["correct"] = bool(candidate.pop("quality"))


def flattened(settings: dict[str, Any]) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, value in settings.items():
        if isinstance(value, dict):
            found |= flattened(value)
        elif value is not None:  # It may become part of a name, so a long one, such as a prompt, is abbreviated.
            found[name] = str(value) if re.fullmatch(r"[\w.+/-]{1,30}", str(value)) else digest(value)[:6]
    return found


def tell_runs_apart(fragments: list[Fragment]) -> None:
    """A model that answered the same question under different settings is a lineage for each of them."""
    first: dict[tuple[str, str], dict[str, str]] = {}
    differing = defaultdict[tuple[Any, str], set[str]](set)
    answers = [(fragment, answer) for fragment in fragments for answer in _answers(fragment)]
    for fragment, answer in answers:
        known = first.setdefault((str(fragment.question.get("id")), answer["lineage"]), fragment.settings)
        if known is not fragment.settings:
            changed = known.items() ^ fragment.settings.items()
            differing[fragment.question.get("source"), answer["lineage"]] |= {name for name, _ in changed}
    for fragment, answer in answers:
        if names := sorted(differing[fragment.question.get("source"), answer["lineage"]]):
            settings = " ".join(f"{name}={fragment.settings.get(name, 'default')}" for name in names)
            answer["lineage"] += f" ({settings})"


def _answers(fragment: Fragment) -> list[dict[str, Any]]:
    return [*fragment.candidates, *(e for e in fragment.question.get("generation_errors", ()) if "lineage" in e)]
