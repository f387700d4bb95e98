"""`evaluate` as users call it: the findings, with their wording."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, Self

from tiebreak.evaluation import evaluating
from tiebreak.evaluation.results import Evaluation
from tiebreak.evaluation.survey import Survey
from tiebreak.report import sentences, survey, terminal

Options = ParamSpec("Options")


class WordedEvaluation(Evaluation):
    """Its `notes` include the remarks, in words."""

    sentence: str
    selector: str
    """What was tested, and how."""

    @classmethod
    def of(cls, result: Evaluation) -> Self:
        wording = {
            "sentence": sentences.headline(result),
            "selector": sentences.tested(result.tested),
            "notes": [*result.notes, *sentences.in_notes(result.remarks)],
        }
        return cls.model_validate(dict(result) | wording)

    def __str__(self) -> str:
        return terminal.as_text(self)


class WordedSurvey(Survey):
    sentence: str

    @classmethod
    def of(cls, found: Survey) -> Self:
        wording = {"sentence": survey.headline(found), "notes": [*found.notes, *sentences.in_notes(found.remarks)]}
        return cls.model_validate(dict(found) | wording)

    def __str__(self) -> str:
        return survey.as_text(self)


def _worded(verb: Callable[Options, Evaluation | Survey]) -> Callable[Options, WordedEvaluation | WordedSurvey]:
    @wraps(verb)
    def run(*args: Options.args, **options: Options.kwargs) -> WordedEvaluation | WordedSurvey:
        result = verb(*args, **options)
        return WordedSurvey.of(result) if isinstance(result, Survey) else WordedEvaluation.of(result)

    return run


evaluate = _worded(evaluating.evaluate)
