"""Says what a selector may cost, before it runs."""

from collections.abc import Iterable

from tiebreak.answers.question import Question
from tiebreak.selection.commit import settle
from tiebreak.selection.selector import Selector
from tiebreak.signals.asking import announce_calls


def announce(selector: Selector, questions: Iterable[Question] | None) -> None:
    """The questions are read only if it has a paid signal. None stands for some that cannot be read ahead."""
    read = (selector.as_read([question])[0] for question in questions or () if question.replies)
    contested = (question for question in read if settle(question, selector.policy) is None)
    announce_calls(getattr(selector, "all_signals", ()), None if questions is None else contested)
