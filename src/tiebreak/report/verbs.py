"""`evaluate` as users call it: the findings, with their wording."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

from tiebreak.evaluation import evaluating
from tiebreak.evaluation.results import Evaluation
from tiebreak.report import sentences
from tiebreak.report.terminal import as_text

Options = ParamSpec("Options")


class WordedEvaluation(Evaluation):
    """Its `notes` include the remarks, in words."""

    sentence: str

    @classmethod
    def of(cls, result: Evaluation) -> "WordedEvaluation":
        wording = {"sentence": sentences.headline(result), "notes": sentences.notes(result)}
        return cls.model_validate(dict(result) | wording)

    def __str__(self) -> str:
        return as_text(self, self.notes)


def _worded(verb: Callable[Options, Evaluation]) -> Callable[Options, WordedEvaluation]:
    @wraps(verb)
    def run(*args: Options.args, **options: Options.kwargs) -> WordedEvaluation:
        return WordedEvaluation.of(verb(*args, **options))

    return run


evaluate = _worded(evaluating.evaluate)
