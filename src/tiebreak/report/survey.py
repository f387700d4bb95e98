"""What can be known without labels, in words."""

from tiebreak.evaluation.survey import Survey
from tiebreak.report import sentences
from tiebreak.report.tables import Rows
from tiebreak.report.terminal import explained, paragraph
from tiebreak.report.units import percent
from tiebreak.wording import counted

MOST_COLUMNS = 8
TERMS = {
    "order": "by strength, estimated from agreement and from the built-in weights; only labels can confirm it",
    "vs 1": "how often its final answer differs from that of lineage 1",
}


def overview(found: Survey) -> str:
    return (
        f"{counted(found.questions, 'question')} with no labels (left out: {sentences.left_out(found.left_out)}); "
        f"the final answers differ on {found.answers_differ:,} ({percent(found.answers_differ / found.questions, 0)})."
    )


def headline(found: Survey) -> str:
    if not found.answers_differ:
        verdict = "The lineages always give the same final answer, so there is nothing to choose."
    else:
        verdict = f"Without labels there is no verdict. {found.order[0]} looks the strongest. {_labels_needed(found)}"
    return " ".join([verdict, *sentences.in_headline(found.remarks)])


def _labels_needed(found: Survey) -> str:
    if not found.labels_needed:
        return "The answers differ so seldom that choosing is unlikely to gain 2 points of accuracy."
    (gain, labels), *others = ((f"{100 * need.gain:.0f} points", f"{need.labels:,}") for need in found.labels_needed)
    rest = "".join(f", {labels} for {gain}" for gain, labels in others)
    return (
        f"To show a gain of {gain} of accuracy, label about {labels} questions whose answers differ{rest}; this "
        f"file has {found.answers_differ:,}."
    )


def lineages(found: Survey) -> Rows:
    shown = found.order[:MOST_COLUMNS]
    rows = [
        [f"{rank}. {name}", *("" if other == name else percent(found.differ[name][other], 0) for other in shown)]
        for rank, name in enumerate(found.order, 1)
    ]
    return [["order", *(f"vs {rank}" for rank in range(1, len(shown) + 1))], *rows]


def as_text(found: Survey) -> str:
    ending = paragraph(headline(found), f"Next: {found.next_command}")
    parts = [paragraph(overview(found)), explained(lineages(found), TERMS), paragraph(*found.notes), ending]
    return "\n\n".join(filter(None, parts))
