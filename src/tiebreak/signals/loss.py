"""Teacher-forced loss: how little a model is surprised by each candidate."""

from typing import Any

from tiebreak.answers.question import Question, Reply
from tiebreak.models import ModelLike, open_model
from tiebreak.models.protocol import Exchange, Failure, Model
from tiebreak.records.record import prompt_messages
from tiebreak.signals.signal import ItemSignal


class Loss(ItemSignal):
    name, columns, meanings = "loss", ("likelihood",), {"likelihood": "how likely a model finds it"}
    model: Model

    def __init__(self, model: ModelLike) -> None:
        self.model = open_model(model)

    def item(self, question: Question, reply: Reply) -> Exchange:
        return prompt_messages(question.prompt), reply.content

    def score(self, items: list[Exchange]) -> list[Any]:
        return [loss if isinstance(loss, Failure) else [-loss] for loss in self.model.loss(items)]
