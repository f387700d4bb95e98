"""How a fit went, in words."""

from tiebreak.ranker.learned import Learned
from tiebreak.wording import counted


def describe(selector: Learned) -> str:
    """Say what a selector was fitted on, what it kept, and how it will choose.

    Args:
        selector: What `fit` or `load` returned.

    Returns:
        The text that `tiebreak fit` prints.
    """
    findings, default = selector.provenance.findings, selector.policy.strength[0]
    lines = list(findings.notes)
    if findings.left_out:
        lines.append(f"Left out: {', '.join(f'{count:,} {why}' for why, count in findings.left_out.items())}.")
    if findings.questions:
        lines.append(
            f"Fitted on {findings.questions:,} questions, {findings.labelled:,} of them labelled. "
            f"The default is {default}."
        )
    if selector.calibration.basis == "estimate":
        lines.append(
            f"With no labels, the lineages' order ({', '.join(selector.policy.strength)}) and p_correct are estimates."
        )
    if selector.ranker.prior and selector.ranker.prior.trust < 0.5:
        lines.append("The built-in weights were not fitted on work of this kind, so they count for little.")
    lines += [f"The {name} signal failed on {counted(count, 'question')}." for name, count in findings.failures.items()]
    lines += [
        f"The {name} signal {'is kept' if kept else 'added nothing, and is left out'}."
        for name, kept in findings.kept.items()
    ]
    if scores := findings.tuning_scores:
        style = ".1%" if selector.calibration.basis == "labels" else ".4g"
        lines.append(
            f"Tuning score on the {findings.tuned_on:,} labelled questions where answers differ: "
            f"{scores['learned']:{style}}, against {scores['vote']:{style}} for a vote and "
            f"{scores['lineage']:{style}} for {default}. It is no test: `tiebreak evaluate` gives one."
        )
    if selector.rule != "learned" and findings.questions:
        rule = "votes" if selector.rule == "vote" else f"takes {default}"
        lines.append(f"Learning added nothing, so this selector {rule}.")
    if selector.plan and len(set(selector.plan.order)) > 1 and findings.questions:
        lines.append(f"With --frugal it asks in this order: {', '.join(selector.plan.order)}.")
    return "\n".join(lines)
