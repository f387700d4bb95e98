"""An evaluation's verdict, findings and terms, in words."""

from collections.abc import Iterator, Sequence

from tiebreak.evaluation.judge_curve import ALWAYS, AS_FITTED, NEVER
from tiebreak.evaluation.results import Change, Cost, Evaluation, Remark, Spending, Tested
from tiebreak.report.units import Units, p_value, percent
from tiebreak.wording import counted

IN_HEADLINE = ("lacking", "unreadable", "strong_score")
REASONS = {
    "unanimous": "all texts were the same",
    "agreed": "all final answers were the same",
    "chosen": "the highest score won",
    "fallback": "the evidence was too thin to choose",
    "too_long": "the question was too long to score",
    "error": "scoring failed",
}


def headline(result: Evaluation) -> str:
    return " ".join([_verdict(result, Units.of(result)), *warnings(result)])


def warnings(result: Evaluation) -> list[str]:
    """Whatever could make the verdict mislead."""
    found = in_headline(result.remarks)
    if result.gain_vanishes and (held_out := result.held_out_sources):
        fate = "vanishes" if held_out.gain < result.method("selector").against_best.gain / 4 else "is halved"
        lead = Units.of(result).lead(held_out)
        found.insert(0, f"But the gain {fate} on a held-out source, at {lead}, so trust it only on these sources.")
    return found


def _verdict(result: Evaluation, units: Units) -> str:
    selector, best = result.method("selector"), result.best_lineage
    over_best, over_vote = units.lead(selector.against_best), units.lead(selector.against_vote)
    match result.verdict:
        case "selector":
            return f"Use the selector: it beats {best} by {over_best} and majority vote by {over_vote}."
        case "vote":
            lead = units.lead(result.method("vote").against_best)
            return f"Just vote: it beats {best} by {lead}, and the selector is not shown to beat the vote."
        case "lineage":
            least = f"{float(f'{units.factor * result.worthwhile:.2g}'):g} {units.mean_gain_name}"
            return f"Just use {best}: neither the selector nor a vote gains as much as {least}."
        case "unsure":
            found = f"the selector differs from {best} by {over_best} and from majority vote by {over_vote}"
            weaker = max(selector.against_best, selector.against_vote, key=lambda comparison: comparison.p_value)
            if weaker.has_interval and min(selector.against_best.low, selector.against_vote.low) > 0:
                found += f", but the paired test gives p {p_value(weaker)}"  # Else the intervals seem to prove it.
            return f"There is too little data to tell: {found}."


def _worded(remark: Remark) -> str:
    names, count, out_of = ", ".join(remark.names), f"{remark.count:,.0f}", f"{remark.out_of:,}"
    share = percent(remark.count / (remark.out_of or 1), 0)
    match remark.kind:
        case "lacking":
            return (
                f"Beware: {names} has no labelled answer to {count} of the {out_of} questions, which are left out. "
                "If it failed on them, these figures flatter it."
            )
        case "unreadable":
            return (
                f"Beware: no final answer could be read from {share} of the replies of {names}, so a vote cannot "
                "count them. If they hold one, give --field or --key."
            )
        case "strong_score":
            return (
                f"Beware: scores.{names} alone puts {share} of pairs of answers in their labels' order. Check that "
                "it is known before grading."
            )
        case "failed_generations":
            return f"{names} failed to answer {count} of {out_of} questions. Each failure gets the worst label."
        case "failed_picks":
            return f"On {count} questions {names} failed and kept the default, such as: {remark.detail}"
        case "model_labelled":
            return f"{count} of the {out_of} answers are model-labelled, by {names}; the figures share its mistakes."
        case "changed":
            return (
                f"On {count} questions {names} is not the model that the selector was fitted on, so no lineage's "
                "record counts there. Fit it again."
            )
        case "skipped":
            return f"{count} drawn questions were skipped in labelling, and are taken to be like the labelled ones."
        case "plain_folds":
            return f"In {count} of {out_of} folds learning added nothing, so a vote or one lineage stood in."


def in_headline(remarks: Sequence[Remark]) -> list[str]:
    return [_worded(remark) for remark in remarks if remark.kind in IN_HEADLINE]


def in_notes(remarks: Sequence[Remark]) -> list[str]:
    return [_worded(remark) for remark in remarks if remark.kind not in IN_HEADLINE]


def tested(what: Tested) -> str:
    match what.kind:
        case "method" if what.folds == 1:
            return f"the {what.name} method, fitted without the labels, as there is only one question"
        case "method":
            unit = "source" if what.by_source else "prompt"
            return f"the {what.name} method, cross-validated in {what.folds} folds by {unit}"
        case "saved":
            return f"a saved {what.name} selector"
        case "signal":
            return f"the {what.name} signal alone"
        case "given":
            return f"the given {what.name}"
        case "frozen":
            return f"{what.name}, as it was frozen"


def left_out(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in counts.items()) or "none"


def overview(result: Evaluation) -> str:
    text = (
        f"{counted(result.questions, 'question')} (left out: {left_out(result.left_out)}); the candidates' labels "
        f"differ on {result.outcomes_differ:,}. The selector is {tested(result.tested)}."
    )
    if result.covered != result.questions or result.agreed_unlabelled:
        text += (
            f" They are a sample, weighted to stand for {result.covered:,.0f}. On {result.agreed_unlabelled:,} more "
            f"all answers agree, so gains hold for the whole file, but {Units.of(result).measure} leaves those out."
        )
    return text


def terms(result: Evaluation) -> dict[str, str]:
    """What the columns of the table of methods mean."""
    units = Units.of(result)
    own = {"win rate": "how often its answer is the preferred one, a tie counting half"}
    return (own if units.kind == "preference" else {}) | {
        "macro": f"the mean over domains of {units.measure}",
        "differing": f"{units.measure} where the candidates' labels differ",
        ", ".join(units.sides): "questions where it does better, and worse, than the best lineage",
        "recovery": "the share that it wins of the gap between the best lineage and the oracle, which reads the labels",
        "vs best, vs vote": f"its gain {units.in_gain}, with a 95% interval",
        "p": "the chance of a difference this large if the two were equally good",
    }


def cost_terms(result: Evaluation) -> dict[str, str]:
    return {"without it": f"the change, {Units.of(result).in_gain}, if that lineage were never asked"}


def findings(result: Evaluation) -> list[str]:
    units = Units.of(result)
    reasons = ", ".join(f"on {count:,} {REASONS[reason]} ({reason})" for reason, count in result.reasons.items())
    picks = (
        f"Picks: {reasons}. The selector overrides the default ({result.default}) on "
        f"{percent(result.left_default, 0)} of questions."
    )
    lines = [
        picks,
        *_confidence(result, units),
        *_controls(result, units),
        *_calls(result, units),
        *_judging(result, units),
    ]
    return [*lines, *(_cost(result.cost, units) if result.cost else ())]


def _confidence(result: Evaluation, units: Units) -> Iterator[str]:
    if calibration := result.calibration:
        yield (
            f"p_correct, the stated chance that a pick is right, is off by {100 * calibration.error:.1f} points on "
            f"average (calibration error {calibration.error:.3f}, Brier score {calibration.brier:.3f})."
        )
    if len(result.coverage) > 1:
        nearest = (min(result.coverage, key=lambda point: abs(point.share - share)) for share in (0.25, 0.5, 0.75, 1))
        points = dict.fromkeys(
            f"{units.level(point.accuracy)} on {percent(point.share, 0)} (p_correct from {point.threshold:.2f})"
            for point in nearest
        )
        yield f"Keeping only the surest picks, {units.measure} is {', '.join(points)}."
    if accepted := result.accepted:
        promise = f" {result.tested.min_accuracy:g}" if result.tested.min_accuracy else ""
        reached = "" if accepted.accuracy is None else f", whose {units.measure} is {units.level(accepted.accuracy)}"
        yield f"--min-accuracy{promise} accepts {percent(accepted.share, 0)} of picks{reached}. The rest need review."
    if risk := result.risk:
        yield (
            f"Risk is the selector's doubt about its own lead. Where labels differ, {units.measure} is "
            f"{units.level(risk.flagged_accuracy)} on the riskiest quarter and {units.level(risk.others_accuracy)} "
            "on the rest."
        )


def _controls(result: Evaluation, units: Units) -> Iterator[str]:
    if held_out := result.held_out_sources:
        yield (
            f"On sources that it was not fitted on, the selector gains {units.lead(held_out)} over "
            f"{result.best_lineage} (p {p_value(held_out)})."
        )
    if control := result.causality:
        share = "" if control.surviving is None else f", so {percent(control.surviving, 0)} of the gain needs no prompt"
        yield f"With prompts and drafts shuffled, it gains {units.lead(control.shuffled)}{share}."


def _calls(result: Evaluation, units: Units) -> Iterator[str]:
    if not result.calls:
        return
    frugal = next((point for point in result.calls.curve if point.name == "--frugal"), None)
    if frugal and len(result.calls.order) > 1:
        every = result.calls.curve[-1]
        kept = "" if frugal.gain_kept is None else f", and keeps {percent(frugal.gain_kept, 0)} of the gain"
        yield (
            f"--frugal stops asking lineages once it is sure. It makes {frugal.calls:.1f} calls a question instead of "
            f"{every.calls:.1f}, at a price of {frugal.price:.3g} instead of {every.price:.3g}, for "
            f"{units.measure} {units.level(frugal.solved / result.covered)}{kept}."
        )
    if spare := result.calls.not_worth_asking:
        yield f"Adding too little for the price, so any one of these could go: {', '.join(spare)}."


def _judging(result: Evaluation, units: Units) -> Iterator[str]:
    if not (judging := result.judging):
        return
    names = " and ".join(f"--{name}" for name in judging.signals)
    if not judging.folds_kept:
        yield f"In no fold did {names} add to the free evidence, so it is not worth paying for."
        return
    never, fitted, always = map(judging.point, (NEVER, AS_FITTED, ALWAYS))
    without, now, most = (units.level(point.solved / result.covered) for point in (never, fitted, always))
    yield (
        f"As fitted, {names} is asked about {fitted.questions:,} of {always.questions:,} questions, the closest first: "
        f"{fitted.calls:,} calls instead of {always.calls:,}, for {units.measure} {now} instead of {most}, and "
        f"{without} without it."
    )


def _cost(cost: Cost, units: Units) -> Iterator[str]:
    def spent(parts: list[Spending], unit: str) -> str:
        tokens, seconds = [part.tokens for part in parts], [part.seconds for part in parts]
        words = [f"{sum(part.calls for part in parts):,} {unit}"]
        words += [] if None in tokens else [f"{sum(filter(None, tokens)):,} tokens"]
        return ", ".join(words + ([] if None in seconds else [f"{sum(filter(None, seconds)):,.1f} s"]))

    yield (
        f"Cost: generation {spent(list(cost.generation.values()), 'calls')}; selection "
        f"{spent([cost.selection], 'uncached model passes')}."
    )
    if same := cost.same_budget:
        yield (
            f"For the same {same.calls} calls, the selector differs from a vote among samples of {same.lineage} by "
            f"{units.interval(same.comparison, same.questions)} {units.mean_gain_name}, on {same.questions:,.0f} "
            "questions."
        )


def why_picked(change: Change) -> str:
    picked, default = change.candidates[change.picked], change.candidates[change.default]
    text = f"Picked {picked.lineage}, because {REASONS[change.reason]}"
    if change.picked == change.default:
        text += "; it is the default"
    elif picked.score is not None and default.score is not None:
        text += f": {picked.score:.3g} against {default.score:.3g} for the default, {default.lineage}"
    text += f" ({change.detail})." if change.detail else "."
    return text if change.p_correct is None else f"{text} Its p_correct was {change.p_correct:.2f}."
