"""The zero-shot judge: a frozen model's one-letter verdict, asked with the letters both ways round.

The verdict is read from the letters' probabilities, or else from what the model writes.
"""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tiebreak.answers.question import Question, Reply
from tiebreak.errors import InputError, ModelError
from tiebreak.models import ModelLike
from tiebreak.models.cache import Cache
from tiebreak.models.protocol import Chat, Failure, LogOdds, NoLogOdds
from tiebreak.progress import log
from tiebreak.records.digest import digest
from tiebreak.signals.asking import ModelSignal
from tiebreak.signals.signal import Block, ItemSignal, by_question
from tiebreak.signals.verdicts import MEANS_CORRECT, Request, Writer, closing_word, last_letter

Item = tuple[str, str | None, str]
"""A prompt, its draft and one candidate."""
LOG_ODDS, WRITTEN = "log-odds", "written"
DEFAULT_MARGIN = 1.0
"""In log-odds. The scores of a judge that knows nothing seldom differ by this much."""
WRITTEN_ODDS = 2.0
"""What a written letter counts as. Two askings that agree then clear the margin over two that do not."""
LEAST_LABEL_MASS = 0.02
_EASY_ITEM = ("What is 2 + 2?", None, "4")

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


def _read(reply: str, request: Request) -> str | None:
    """A judge that was asked for a letter may say the word instead."""
    if (is_correct := MEANS_CORRECT.get(closing_word(reply) or "")) is None:
        return last_letter(reply)
    return request.right if is_correct else "AB".replace(request.right, "")


class Judge(ModelSignal, ItemSignal):
    name, margin, calls_an_item = "judge", DEFAULT_MARGIN, 2
    columns = ("score", "bounded")
    meanings = {"score": "the judge's verdict", "bounded": "whether the judge's score is only a bound"}

    def __init__(self, model: ModelLike, template: str | None = None, weights: str | None = None) -> None:
        needed = {"prompt", "candidate", "right", "wrong"}
        if template is not None and (missing := needed - set(_PLACE.findall(template))):
            raise InputError(f"the judge's template has no {{{min(missing)}}}; add that place to it")
        super().__init__(model, weights)
        self.template, self._writer, self._gives_odds = template, Writer(self.model, _read), False

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"template": self.template}

    @property
    def fingerprint(self) -> str:
        return digest(self.name, self.version, self.model.fingerprint, self.template or DRAFT_TEMPLATE)

    def item(self, question: Question, reply: Reply) -> Item:
        return question.text, question.draft, reply.content

    def remarks(self, question: Question, block: Block) -> list[str]:
        return ["scores are bounds: a label was below the server's list"] if block[:, 1].any() else []

    def cached(self, questions: Sequence[Question], cache: Cache) -> list[Block | Failure]:
        if self.variant is None:
            # A local model's kind is stored with its scores, so that a run from the cache loads no weights.
            store = Cache(self.model.is_local and (cache.folder or False))
            (kind,) = store.remember(self.fingerprint, ["kind"], lambda _: [self._settled().encode()])
            self.variant = WRITTEN if kind == WRITTEN.encode() else LOG_ODDS
        if self.variant == LOG_ODDS:
            return super().cached(questions, cache)
        self.is_coarse = True
        requests = [request for item in self.items(questions) for request in self._requests(item)]
        letters = self._writer.letters(digest(self.fingerprint, WRITTEN), requests, cache)
        odds = [x if isinstance(x, Failure) else LogOdds(WRITTEN_ODDS * (1 if x == "A" else -1), 1) for x in letters]
        return by_question(questions, _scores(odds))

    def score(self, items: list[Item]) -> list[list[float] | Failure]:
        self.warm_up()
        return _scores(self.model.log_odds([chat for item in items for chat in judge_chats(self.template, *item)]))

    def _requests(self, item: Item) -> list[Request]:
        chats = judge_chats(self.template, *item)
        return [Request(chat[0]["content"], (item[2],), right) for chat, right in zip(chats, "AB", strict=True)]

    def warm_up(self) -> None:
        self.variant = self._settled()

    def _settled(self) -> str:
        """The kind of verdict to use: log-odds where the model gives them, unless a fit has settled that."""
        if self.variant == WRITTEN:
            return WRITTEN
        try:
            if not self._gives_odds:
                self._check_odds()
        except NoLogOdds as cause:
            if self.variant == LOG_ODDS:
                raise ModelError(
                    f"{cause}. Its log-probabilities were used before, and a written verdict cannot stand in for "
                    "them; use a judge that gives them, or fit the selector again"
                ) from None
            if isinstance(cause, _NoLetter):
                self._check_writes(cause)
            log.info("%s. Its written verdicts are used instead.", cause)
            return WRITTEN
        return LOG_ODDS

    def _check_odds(self) -> None:
        odds = self.model.log_odds(judge_chats(self.template, *_EASY_ITEM))
        masses = [asking.mass for asking in odds if isinstance(asking, LogOdds)]
        failures = [asking for asking in odds if isinstance(asking, Failure) and asking.reason == "error"]
        if failures and not masses:
            raise ModelError(f"{self.model.name} cannot judge: {failures[0].detail}")
        if masses and max(masses) < LEAST_LABEL_MASS:
            raise _NoLetter(f"{self.model.name} gives the letters A and B only {max(masses):.2%} of its next token")
        self._gives_odds = True

    def _check_writes(self, cause: NoLogOdds) -> None:
        """Tells a model that thinks first from one that does not follow instructions at all."""
        if all(isinstance(letter, Failure) for letter in self._writer.ask(self._requests(_EASY_ITEM))):
            raise ModelError(
                f"{cause}, and writes no verdict either, so it cannot judge; use an instruction-tuned model, "
                "or another --template"
            ) from None


class _NoLetter(NoLogOdds):
    """Its next token is seldom a letter, so its log-odds would be noise."""


def _scores(odds: Sequence[LogOdds | Failure]) -> list[list[float] | Failure]:
    """Half the difference between each item's two askings, so a fixed liking for a letter cancels."""
    results: list[list[float] | Failure] = []
    for one, other in zip(odds[::2], odds[1::2], strict=True):
        if isinstance(one, Failure) or isinstance(other, Failure):
            results.append(next(asking for asking in (one, other) if isinstance(asking, Failure)))
        elif not math.isfinite(one.value - other.value):
            results.append(Failure("error", "the model gave a probability that is not a number"))
        else:
            results.append([(one.value - other.value) / 2, one.bounded or other.bounded])
    return results
