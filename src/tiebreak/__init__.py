"""Pick one whole answer from several models, and learn whether that beats the best of them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tiebreak import gates as gate
    from tiebreak.answers.question import Question
    from tiebreak.errors import InputError, ModelError, TiebreakError
    from tiebreak.jobs.exporting import export
    from tiebreak.jobs.generating import generate
    from tiebreak.jobs.grading import grade
    from tiebreak.jobs.scoring import score
    from tiebreak.jobs.selecting import select
    from tiebreak.labelling.labelling import label
    from tiebreak.learning.fitting import fit
    from tiebreak.models.protocol import Decoding, Failure
    from tiebreak.ranker.saved import load
    from tiebreak.records.io.reading import read
    from tiebreak.records.io.writing import write
    from tiebreak.records.record import Candidate, Pick, Record
    from tiebreak.report.fitting import describe
    from tiebreak.report.page import write_report
    from tiebreak.report.verbs import evaluate
    from tiebreak.selection.selector import Selector
    from tiebreak.server.serving import create_app, serve
    from tiebreak.signals.checking import check_signal
    from tiebreak.signals.signal import Signal

__all__ = [
    "Candidate",
    "Decoding",
    "Failure",
    "InputError",
    "ModelError",
    "Pick",
    "Question",
    "Record",
    "Selector",
    "Signal",
    "TiebreakError",
    "check_signal",
    "create_app",
    "describe",
    "evaluate",
    "export",
    "fit",
    "gate",
    "generate",
    "grade",
    "label",
    "load",
    "read",
    "score",
    "select",
    "serve",
    "write",
    "write_report",
]

# Imported on first use, so that `--help` and a vote never wait for torch or SciPy.
_HOMES = {
    "errors": ("InputError", "ModelError", "TiebreakError"),
    "jobs.exporting": ("export",),
    "labelling.labelling": ("label",),
    "jobs.generating": ("generate",),
    "jobs.grading": ("grade",),
    "jobs.scoring": ("score",),
    "jobs.selecting": ("select",),
    "answers.question": ("Question",),
    "selection.selector": ("Selector",),
    "signals.signal": ("Signal",),
    "signals.checking": ("check_signal",),
    "report.fitting": ("describe",),
    "models.protocol": ("Decoding", "Failure"),
    "records.io.reading": ("read",),
    "records.record": ("Candidate", "Pick", "Record"),
    "records.io.writing": ("write",),
    "ranker.saved": ("load",),
    "server.serving": ("create_app", "serve"),
    "report.verbs": ("evaluate",),
    "learning.fitting": ("fit",),
    "report.page": ("write_report",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "gate":
            return import_module("tiebreak.gates")
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"tiebreak.{module}"), name)
        raise AttributeError(f"module 'tiebreak' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__all__)
