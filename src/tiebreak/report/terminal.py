"""An evaluation as plain text."""

from collections.abc import Sequence

from tiebreak.evaluation.results import Cost, Evaluation, MethodResult, Spending
from tiebreak.evaluation.statistics import Comparison

HEADINGS = (
    "",
    "solved",
    "accuracy",
    "macro",
    "differing",
    "fixed",
    "broken",
    "recovery",
    "vs best [95%]",
    "p",
    "vs vote [95%]",
    "p",
)


def percent(share: float | None, places: int = 1) -> str:
    return "-" if share is None else f"{share:.{places}%}"


def interval(comparison: Comparison) -> str:
    return f"{comparison.gain:+z,.0f} [{comparison.low:+z,.0f}, {comparison.high:+z,.0f}]"


def p_value(comparison: Comparison) -> str:
    return "<.001" if comparison.p_value < 0.001 else f"{comparison.p_value:.3f}".removeprefix("0")


def table(rows: Sequence[Sequence[str]]) -> str:
    """The first column is set left, the rest right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
    return "\n".join("  ".join(cells).rstrip() for cells in lines)


def method_cells(method: MethodResult, best: str) -> list[str]:
    is_best = method.kind == "lineage" and method.name == best
    against = [(method.against_best, is_best), (method.against_vote, method.kind == "vote")]
    return [
        "".join(filter(str.isprintable, method.name)) + (" (best)" if is_best else ""),
        f"{method.solved:,}",
        *map(percent, (method.accuracy, method.macro, method.accuracy_where_outcomes_differ)),
        f"{method.against_best.fixed:,.0f}",
        f"{method.against_best.broken:,.0f}",
        percent(method.recovery, 0),
        *(
            cell
            for versus, is_itself in against
            for cell in (("", "") if is_itself else (interval(versus), p_value(versus)))
        ),
    ]


def overview(result: Evaluation) -> str:
    left_out = ", ".join(f"{count:,} {reason}" for reason, count in result.left_out.items()) or "none"
    return (
        f"{result.questions:,} questions (left out: {left_out}); the candidates' outcomes differ on "
        f"{result.outcomes_differ:,}. "
        f"The selector is {result.selector}."
    )


def findings(result: Evaluation) -> list[str]:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in result.reasons.items())
    lines = [
        f"Picks: {reasons}. The default ({result.default}) is left on {percent(result.left_default, 0)} of questions."
    ]
    if result.calibration:
        lines.append(
            f"p_correct: Brier score {result.calibration.brier:.3f}, calibration error {result.calibration.error:.3f}."
        )
    if risk := result.risk:
        lines.append(
            f"Risk: where outcomes differ, the riskiest quarter of picks is {percent(risk.flagged_accuracy, 0)} right, "
            f"the rest {percent(risk.others_accuracy, 0)}."
        )
    if held_out := result.held_out_sources:
        lines.append(
            f"With each source held out in turn: {interval(held_out)} against {result.best_lineage} (p "
            f"{p_value(held_out)})."
        )
    if control := result.causality:
        share = "" if control.surviving is None else f", so {percent(control.surviving, 0)} of the gain survives"
        lines.append(
            f"With prompts and drafts shuffled: {interval(control.shuffled)} against {result.best_lineage}{share}."
        )
    if result.calls and len(result.calls.order) > 1:
        points = {f"{point.calls:.1f}": point for point in result.calls.curve}
        curve = ", ".join(f"{calls}: {percent(point.solved / result.questions)}" for calls, point in points.items())
        frugal = next(point for point in result.calls.curve if point.name == "--frugal")
        kept = "" if frugal.gain_kept is None else f" and keeps {percent(frugal.gain_kept, 0)} of the gain"
        lines.append(f"Accuracy by calls a question: {curve}. --frugal makes {frugal.calls:.1f}{kept}.")
    if result.calls and result.calls.not_worth_asking:
        lines.append(f"Not worth its cost, each taken alone: {', '.join(result.calls.not_worth_asking)}.")
    return [*lines, *(_cost(result.cost) if result.cost else ()), *result.notes]


def _cost(cost: Cost) -> list[str]:
    def spent(parts: list[Spending], unit: str) -> str:
        tokens, seconds = [part.tokens for part in parts], [part.seconds for part in parts]
        words = [f"{sum(part.calls for part in parts):,} {unit}"]
        words += [] if None in tokens else [f"{sum(filter(None, tokens)):,} tokens"]
        return ", ".join(words + ([] if None in seconds else [f"{sum(filter(None, seconds)):,.1f} s"]))

    lines = [
        f"Cost: generation {spent(list(cost.generation.values()), 'calls')}; selection "
        f"{spent([cost.selection], 'uncached model passes')}."
    ]
    if same := cost.same_budget:
        lines.append(
            f"Against a vote among {same.calls} samples of {same.lineage}, on {same.questions:,} questions: "
            f"{interval(same.comparison)}."
        )
    return lines


def method_rows(result: Evaluation) -> list[Sequence[str]]:
    return [HEADINGS, *(method_cells(method, result.best_lineage) for method in result.methods)]


def domain_rows(result: Evaluation) -> list[Sequence[str]]:
    shown = [method for method in result.methods if method.kind in ("lineage", "vote", "selector", "oracle")]
    rows = [
        [name, f"{size:,}", *(percent(method.domains[name] / size) for method in shown)]
        for name, size in result.domains.items()
    ]
    return [["domain", "questions", *(method.name for method in shown)], *rows]


def cost_rows(cost: Cost) -> list[Sequence[str]]:
    parts = {f"generation: {name}": part for name, part in cost.generation.items()} | {"selection": cost.selection}
    rows = [
        [
            name,
            *(
                "not recorded" if value is None else f"{round(value, 1):,}"
                for value in (part.calls, part.tokens, part.seconds)
            ),
        ]
        for name, part in parts.items()
    ]
    return [("", "model calls", "tokens", "seconds"), *rows]


def as_text(result: Evaluation) -> str:
    ending = f"{result.sentence}\nNext: {result.next_command}" if result.next_command else result.sentence
    return "\n\n".join([overview(result), table(method_rows(result)), "\n".join(findings(result)), ending])
