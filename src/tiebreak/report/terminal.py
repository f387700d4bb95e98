"""An evaluation as plain text."""

from collections.abc import Sequence

from tiebreak.evaluation.results import Evaluation
from tiebreak.report import sentences, tables
from tiebreak.report.units import Units

MOST_SLICES = 8


def printable(text: str) -> str:
    """Names come from the user's files, and a control character in one could redraw the terminal."""
    return "".join(filter(str.isprintable, text))


def table(rows: Sequence[Sequence[str]], *, ends_in_words: bool = False) -> str:
    """The first column is set left and the rest right, apart from a last one of words."""
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    if ends_in_words:
        widths[-1] = 0
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
    return "\n".join("  ".join(cells).rstrip() for cells in lines)


def paragraph(*lines: str) -> str:
    return "\n".join(printable(line) for line in lines if line)


def explained(rows: tables.Rows, terms: dict[str, str]) -> str:
    return "\n".join([table(rows), *(f"  {term}: {meaning}" for term, meaning in terms.items())])


def as_text(result: Evaluation) -> str:
    parts = [paragraph(sentences.overview(result)), explained(tables.methods(result), sentences.terms(result))]
    for field, slices in tables.breakdowns(result).items():
        shown = table(tables.slices(field, slices[:MOST_SLICES], Units.of(result)))
        more = len(slices) - MOST_SLICES
        parts.append(f"{shown}\n  and {more:,} smaller ones, in --html and --json" if more > 0 else shown)
    if result.cost and len(result.cost.prices) > 1:
        parts.append(explained(tables.lineages(result, result.cost), sentences.cost_terms(result)))
    if judging := tables.judging(result):
        parts.append(table(judging))
    ending = paragraph(sentences.headline(result), result.next_command and f"Next: {result.next_command}")
    return "\n\n".join([*parts, paragraph(*sentences.findings(result), *result.notes), ending])
