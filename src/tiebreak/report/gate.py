"""A gate's conditions, in words and with their units."""

from collections.abc import Sequence

from tiebreak.evaluation.results import Finding
from tiebreak.learning.corpus import LabelKind
from tiebreak.report.tables import Rows

MOST_PLACES = 9


def condition_rows(findings: Sequence[Finding], kind: LabelKind) -> Rows:
    rows = [
        [
            finding.condition,
            f"at {'least' if finding.is_least else 'most'} {_number(finding.bound, MOST_PLACES)}",
            _got(finding),
            "pass" if finding.passed else "MISS",
            _unit(finding, kind),
        ]
        for finding in findings
    ]
    return [("condition", "needed", "got", "", "measured in"), *rows]


def _number(value: float, places: int) -> str:
    return f"{value:z,.{places}f}".rstrip("0").rstrip(".")


def _got(finding: Finding) -> str:
    """With as many places as it takes to tell it from the bound."""
    if finding.got is None:
        return "nothing to measure"
    apart = (places for places in range(3, MOST_PLACES) if abs(finding.got - finding.bound) >= 10**-places)
    return _number(finding.got, next(apart, MOST_PLACES))


def _unit(finding: Finding, kind: LabelKind) -> str:
    total, mean, points = {
        "correct": ("answers", "share right", "points of accuracy"),
        "preference": ("preferences won", "share preferred", "points of win rate"),
        "quality": ("summed quality", "mean quality", "mean quality"),
    }[kind]
    units = {
        "questions": "questions",
        "solved": total,
        "disagreements_solved": total,
        "accuracy": mean,
        "disagreement_accuracy": mean,
        "gain": total,
        "gain_low": f"{total}, at the low end of the 95% interval",
        "mean_gain": points,
        "mean_gain_low": f"{points}, at the low end of the 95% interval",
        "win_rate": "share of questions won, a tie counting half",
        "macro": f"{points}, averaged over domains",
        "macro_gain": f"{points}, averaged over domains",
        "domains_improved": "domains",
        "worst_domain_loss": points,
        "calibration_error": "mean gap between p_correct and the share right",
        "brier": "mean squared error of p_correct",
        "left_default": "share of picks that override the default",
        "too_long": "questions",
        "errors": "questions",
        "gain_surviving": "share of the gain",
    }
    return f"{units[finding.measure]} (n = {finding.questions:,})"
