"""A reward model: a sequence classifier's raw score for each reply, here or on vLLM or SGLang."""

from typing import Any

from tiebreak.answers.question import Question, Reply
from tiebreak.errors import ModelError
from tiebreak.models.protocol import Exchange, Failure
from tiebreak.records.record import prompt_messages
from tiebreak.signals.asking import ModelSignal, as_seen
from tiebreak.signals.signal import ItemSignal


class Reward(ModelSignal, ItemSignal):
    name, meanings = "reward", {"score": "the reward model's score"}

    def item(self, question: Question, reply: Reply) -> Exchange:
        return prompt_messages(question.prompt), as_seen(reply)

    def score(self, items: list[Exchange]) -> list[Any]:
        return [reward if isinstance(reward, Failure) else [reward] for reward in self.model.reward(items)]

    def warm_up(self) -> None:
        (reward,) = self.model.reward([(prompt_messages("What is 2 + 2?"), "4")])
        if isinstance(reward, Failure) and reward.reason == "error":
            raise ModelError(f"{self.model.name} gives no reward: {reward.detail}")
