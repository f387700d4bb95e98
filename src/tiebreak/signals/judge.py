"""The zero-shot judge: a frozen model's one-letter verdict, asked with the letters both ways round."""

import math
import re
from pathlib import Path
from typing import Any

from tiebreak.answers.question import Question, Reply
from tiebreak.errors import InputError, ModelError
from tiebreak.models import ModelLike, open_model
from tiebreak.models.protocol import Chat, Failure, LogOdds, Model
from tiebreak.records.digest import digest
from tiebreak.signals.signal import Block, ItemSignal, model_origin

DEFAULT_MARGIN = 1.0
"""In log-odds. The scores of a judge that knows nothing seldom differ by this much."""
LEAST_LABEL_MASS = 0.02

# The letters come last, so that all but the final few tokens are shared by the two askings.
_ENDING = (
    "Answer:\n{candidate}\n\nIs the answer correct? Reply with a single letter.\nCorrect: {right}\nIncorrect: {wrong}"
)
TEMPLATE = "Check whether the answer to this question is correct.\n\nQuestion:\n{prompt}\n\n" + _ENDING
DRAFT_TEMPLATE = TEMPLATE.replace(_ENDING, "An earlier draft, which may be wrong:\n{draft}\n\n" + _ENDING)
_PLACE = re.compile(r"\{(prompt|draft|candidate|right|wrong)\}")


def read_template(path: str | Path) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None


def judge_chats(template: str | None, prompt: str, draft: str | None, candidate: str) -> list[Chat]:
    """With A meaning right, then with A meaning wrong. Braces in the texts are never read as places."""
    pieces = _PLACE.split(template or (DRAFT_TEMPLATE if draft else TEMPLATE))
    chats = []
    for right, wrong in ("AB", "BA"):
        values = {"prompt": prompt, "draft": draft or "", "candidate": candidate, "right": right, "wrong": wrong}
        text = "".join(values[piece] if place % 2 else piece for place, piece in enumerate(pieces))
        chats.append([{"role": "user", "content": text}])
    return chats


class Judge(ItemSignal):
    name, margin, calls_an_item = "judge", DEFAULT_MARGIN, 2
    columns = ("score", "bounded")
    meanings = {"score": "the judge's verdict", "bounded": "whether the judge's score is only a bound"}
    model: Model

    def __init__(self, model: ModelLike, template: str | None = None) -> None:
        needed = {"prompt", "candidate", "right", "wrong"}
        if template is not None and (missing := needed - set(_PLACE.findall(template))):
            raise InputError(f"the judge's template has no {{{min(missing)}}}; add that place to it")
        self.model, self.template = open_model(model), template
        self.cost = "model" if self.model.is_local else "paid"
        self.origin, self._named, self._is_checked = model_origin(self.name, model), model, False

    def settings(self) -> dict[str, Any]:
        return {"model": self._named, "template": self.template}

    @property
    def fingerprint(self) -> str:
        return digest(self.name, self.version, self.model.fingerprint, self.template or DRAFT_TEMPLATE)

    def item(self, question: Question, reply: Reply) -> tuple[str, str | None, str]:
        return question.text, question.draft, reply.content

    def remarks(self, question: Question, block: Block) -> list[str]:
        return ["scores are bounds: a label was below the server's list"] if block[:, 1].any() else []

    def score(self, items: list[tuple[str, str | None, str]]) -> list[list[float] | Failure]:
        """Half the difference between the two askings, so a fixed liking for a letter cancels."""
        self.warm_up()
        odds = self.model.log_odds([chat for item in items for chat in judge_chats(self.template, *item)])
        results: list[list[float] | Failure] = []
        for one, other in zip(odds[::2], odds[1::2], strict=True):
            if isinstance(one, Failure) or isinstance(other, Failure):
                results.append(next(asking for asking in (one, other) if isinstance(asking, Failure)))
            elif not math.isfinite(one.value - other.value):
                results.append(Failure("error", "the model gave a probability that is not a number"))
            else:
                results.append([(one.value - other.value) / 2, one.bounded or other.bounded])
        return results

    def warm_up(self) -> None:
        """Refuse a model that does not answer with a letter: its log-odds would be noise."""
        if self._is_checked:
            return
        odds = self.model.log_odds(judge_chats(self.template, "What is 2 + 2?", None, "4"))
        masses = [asking.mass for asking in odds if isinstance(asking, LogOdds)]
        failures = [asking for asking in odds if isinstance(asking, Failure) and asking.reason == "error"]
        if failures and not masses:
            raise ModelError(f"{self.model.name} cannot judge: {failures[0].detail}")
        if masses and max(masses) < LEAST_LABEL_MASS:
            raise ModelError(
                f"{self.model.name} gives the letters A and B only {max(masses):.2%} of its next token, so it cannot "
                "judge; use an instruction-tuned model that answers without thinking first, or another --template"
            )
        self._is_checked = True
