"""An evaluation's tables, as rows of text with the headings first."""

from collections.abc import Sequence

from tiebreak.evaluation.judge_curve import NEVER
from tiebreak.evaluation.results import Cost, Evaluation, MethodResult, Slice
from tiebreak.report.units import Units, p_value, percent

Rows = list[Sequence[str]]


def method_name(method: MethodResult, result: Evaluation) -> str:
    return f"{method.name} (best)" if method is result.methods[0] else method.name


def methods(result: Evaluation) -> Rows:
    units = Units.of(result)
    counts = units.kind == "correct"

    def cells(method: MethodResult) -> list[str]:
        gain = method.against_best
        against = [(gain, method is result.methods[0]), (method.against_vote, method.kind == "vote")]
        return [
            method_name(method, result),
            *([f"{method.solved:,}"] if counts else []),
            *map(units.level, (method.accuracy, method.macro, method.accuracy_where_outcomes_differ)),
            *(f"{count:,.0f}" for count in ((gain.fixed, gain.broken) if counts else (gain.wins, gain.losses))),
            percent(method.recovery, 0),
            *(
                cell
                for versus, is_itself in against
                for cell in (("", "") if is_itself else (units.interval(versus), p_value(versus)))
            ),
        ]

    headings = [
        "",
        *(["solved"] if counts else []),
        *(units.measure, "macro", "differing"),
        *units.sides,
        *("recovery", "vs best [95%]", "p", "vs vote [95%]", "p"),
    ]
    return [headings, *map(cells, result.methods)]


def breakdowns(result: Evaluation) -> dict[str, list[Slice]]:
    """Where sources are the domains over again, they are shown once."""
    shown = {"domain": result.by_domain, "source": result.by_source if result.by_source != result.by_domain else []}
    return {field: parts for field, parts in shown.items() if parts}


def slices(field: str, parts: Sequence[Slice], units: Units) -> Rows:
    rows = [
        [
            part.name,
            f"{part.questions:,.0f}",
            *map(units.level, (part.best, part.selector, part.oracle)),
            units.interval(part.against_best, part.questions),
        ]
        for part in parts
    ]
    gain = "gain" if units.kind == "quality" else "gain in points"
    return [[field, "questions", "best lineage", "selector", "oracle", f"{gain} [95%]"], *rows]


def domains(result: Evaluation, shown: Sequence[MethodResult]) -> Rows:
    units = Units.of(result)
    rows = [
        [part.name, *(units.level(method.domains[part.name] / part.questions) for method in shown)]
        for part in result.by_domain
        if part.name in result.domains
    ]
    return [["domain", *(method.name for method in shown)], *rows]


def lineages(result: Evaluation, cost: Cost) -> Rows:
    """What each lineage costs, and what would change if it were never asked."""
    units, lost = Units.of(result), result.calls.lost_without if result.calls else {}
    rows = [
        [
            method.name,
            f"{cost.prices[method.name]:g}",
            units.level(method.accuracy),
            *([units.gain(-lost[method.name]) if method.name in lost else "-"] if lost else []),
            units.gain(-result.sole_gain[method.name]),
        ]
        for method in result.methods
        if method.kind == "lineage"
    ]
    without = [f"{who} without it" for who in (("selector", "oracle") if lost else ("oracle",))]
    return [["lineage", "price", units.measure, *without], *rows]


def judging(result: Evaluation) -> Rows:
    """What a judge or a reward model gains for its calls. Empty if no fold would ask it."""
    if not result.judging or not result.judging.folds_kept:
        return []
    units, never = Units.of(result), result.judging.point(NEVER)
    rows = [
        [
            point.name,
            *("-" if count is None else f"{count:,}" for count in (point.questions, point.calls, point.tokens)),
            units.level(point.solved / result.covered),
            units.gain(point.solved - never.solved),
        ]
        for point in result.judging.curve
    ]
    asked = f"{' and '.join(result.judging.signals)} asked"
    return [[asked, "questions", "calls", "tokens, about", units.measure, "gain over never"], *rows]


def spending(cost: Cost) -> Rows:
    rows = [
        [name, *("not recorded" if n is None else f"{round(n, 1):,}" for n in (part.calls, part.tokens, part.seconds))]
        for name, part in [*cost.generation.items(), ("selection", cost.selection)]
    ]
    return [("", "model calls", "tokens", "seconds"), *rows]
