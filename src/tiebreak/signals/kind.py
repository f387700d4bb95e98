"""The type of each reply's answer, and the kind of work that those show the question to be."""

from collections import Counter

from tiebreak.answers.question import Question
from tiebreak.signals.text import ReplySignal, Values
from tiebreak.signals.tokens import TokenisedQuestion

WORK = ("options", "number", "short", "text", "program", "structured")
_WORK_OF = {
    "options": "options",
    "quantity": "number",
    "formula": "number",
    "phrase": "short",
    "json": "short",
    "prose": "text",
    "program": "program",
    "calls": "structured",
}


class Kind(ReplySignal):
    name = "kind"
    meanings = {
        "stated": "whether it states its answer outright",
        "is_prose": "whether it is prose with no short answer",
        "is_usual": "whether its answer is of the same type as the others",
        "is_bare": "whether it gives an answer with no working",
        **{f"work_{work}": "the kind of question" for work in WORK},
    }

    def read(self, asked: TokenisedQuestion) -> list[Values]:
        work = kind_of_work(asked.question)
        shared = {f"work_{name}": name == work for name in WORK}
        return [
            shared
            | {
                "stated": reply.answer.stated,
                "is_prose": reply.answer.kind == "prose",
                "is_usual": _WORK_OF.get(reply.answer.kind) == work,
                "is_bare": reply.is_short and len(reply.reply.body) < len(reply.answer.text) + 40,
            }
            for reply in asked.distinct
        ]


def kind_of_work(question: Question) -> str:
    """It leans on the prompt where it can, so that it seldom changes with the candidates."""
    if question.tools:
        return "structured"
    if question.context.options:
        return "options"
    counts = Counter(_WORK_OF[answer.kind] for answer in question.answers if answer.kind != "none")
    if question.context.verbatim and counts["program"] + counts["text"] < counts.total() / 2:
        return "short"
    return max(WORK[::-1], key=lambda work: counts[work] + 0.5 * (work == "text")) if counts else "text"
