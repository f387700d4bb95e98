"""One self-contained HTML page for an evaluation or a gate's stage."""

import secrets
from collections.abc import Sequence
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from tiebreak.evaluation.results import Change
from tiebreak.records.io.reading import PathLike
from tiebreak.records.io.writing import replacing
from tiebreak.report import charts, sentences, survey, tables
from tiebreak.report.units import Units
from tiebreak.report.verbs import WordedEvaluation, WordedSurvey

LABELS: dict[str, dict[float, str]] = {
    "correct": {1: "right", 0: "wrong"},
    "preference": {1: "preferred", 0.5: "tie", 0: "not preferred"},
    "quality": {},
}


class GatePanel(NamedTuple):
    passed: bool
    sentence: str
    provenance: str
    table: Sequence[Sequence[str]]
    ledger_head: str


def write_report(evaluation: WordedEvaluation | WordedSurvey, path: PathLike, gate: GatePanel | None = None) -> None:
    """Write findings as one self-contained HTML page, which includes model text.

    Args:
        evaluation: What `evaluate` returned.
        path: The file to write.
        gate: A stage's conditions, which `gate.run` adds to its own reports.
    """
    pages = Environment(loader=PackageLoader(__name__), autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    pages.globals.update(charts=charts, sentences=sentences, survey=survey, tables=tables, nonce=secrets.token_hex(16))
    pages.policies["json.dumps_kwargs"] = {"ensure_ascii": False}
    if isinstance(evaluation, WordedSurvey):
        page = pages.get_template("survey.html").render(result=evaluation)
    else:
        units = Units.of(evaluation)
        changes = [_shown(change, units) for change in evaluation.changes]
        page = pages.get_template("evaluation.html").render(result=evaluation, units=units, gate=gate, changes=changes)
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))


def _shown(change: Change, units: Units) -> dict[str, Any]:
    """A question as the page's script draws it. Every value is text, and is shown as text."""
    top = max(candidate.label for candidate in change.candidates)
    roles = {"picked": change.picked, "best lineage": change.best, "default": change.default}
    candidates = [
        {
            "lineage": candidate.lineage,
            "roles": ", ".join(role for role, holder in roles.items() if holder == place),
            "label": LABELS[units.kind].get(candidate.label, f"quality {candidate.label:g}"),
            "isTop": candidate.label == top,
            "answer": "generation failed" if candidate.failed else candidate.answer or "none could be read",
            "score": "none" if candidate.score is None else f"{candidate.score:.3g}",
            "text": candidate.text,
        }
        for place, candidate in enumerate(change.candidates)
    ]
    order = dict.fromkeys([change.picked, change.best, *range(len(candidates))])
    return {
        "side": units.sides[not change.fixed],
        "isGain": change.fixed,
        "where": " · ".join(
            dict.fromkeys(str(part) for part in (change.id, change.domain, change.source) if part is not None)
        ),
        "prompt": change.prompt,
        "draft": change.draft,
        "gold": change.gold,
        "why": sentences.why_picked(change),
        "candidates": [candidates[place] for place in order],
    }
