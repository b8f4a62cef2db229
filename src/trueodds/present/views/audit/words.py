"""An audit in plain sentences."""

from collections.abc import Sequence
from functools import partial

from trueodds.present import formats as fmt
from trueodds.present.document import Tone
from trueodds.present.reliability import parts, suits_log_odds
from trueodds.workflows.audit_result import Audit, Difference

short = partial(fmt.number, decimals=3)
signed = partial(fmt.number, sign=True)

CORP = (
    "Each score is miscalibration minus discrimination plus uncertainty. A calibrator can remove "
    "the first, only a better model raises the second, and the third belongs to the outcomes."
)
_PATTERNS = {
    "overconfident": "overconfident",
    "underconfident": "underconfident",
    "too high": "too high",
    "too low": "too low",
    "mixed": "off in both directions",
}


def title(audit: Audit) -> str:
    subject = f" of {fmt.name(audit.name)}" if getattr(audit, "name", "") else ""
    return f"Calibration audit{subject}: {rows(audit)}"


def rows(audit: Audit) -> str:
    """Which rows were judged, and against what."""
    text = fmt.count(audit.n_rows, "row")
    if audit.n_clusters:
        text += f" in {fmt.count(audit.n_clusters, 'cluster')}"
    if audit.n_missing:
        text += f" ({audit.n_missing:,} more left out for missing values)"
    if audit.kind == "top-label":
        return f"{text}, confidence in the predicted class"
    return f"{text}, positive class {fmt.name(audit.pos_label)}"


def tone(audits: Sequence[Audit]) -> Tone:
    verdicts = {audit.verdict for audit in audits}
    if "miscalibrated" in verdicts or any(map(_failed_parts, audits)):
        return "bad"
    return "good" if verdicts == {"calibrated"} else "neutral"


def headline(audit: Audit) -> str:
    """The verdict and its most telling fact."""
    verdict = audit.verdict.capitalize()
    failed = _failed_parts(audit)
    if audit.before:
        verdict += f" after calibration ({audit.before.verdict} before)"
    if audit.verdict == "miscalibrated":
        if sentence := direction(audit):
            return f"{verdict} and {sentence}."
        return f"{verdict}: off by {_points(audit.calibration_error.value)} on average."
    if failed:
        return f"{verdict} overall, but miscalibrated in {failed}."
    if audit.verdict == "calibrated":
        return f"{verdict}: off by at most {_points(audit.calibration_error.high)} on average."
    if audit.rows_needed:
        return f"{verdict}: it would take about {fmt.count(audit.rows_needed, 'more row')} to tell."
    return f"{verdict}: these rows cannot show which side of the tolerance the error is on."


def direction(audit: Audit) -> str:
    """Such as "underconfident: scores near 0.85 came true 98% of the time"; empty if unknown."""
    way = audit.direction
    if way.pattern == "none":
        return ""
    happened = "were right" if audit.kind == "top-label" else "came true"
    return (
        f"{_PATTERNS[way.pattern]}: scores near {fmt.probability(way.mean_predicted, 2)} "
        f"{happened} {fmt.percent(way.observed_rate, 0)} of the time"
    )


def evidence(audit: Audit) -> str:
    """The error against the tolerance, and the test of perfect calibration."""
    error = audit.calibration_error
    side = {"calibrated": "within", "miscalibrated": "above"}.get(
        audit.verdict, "so it may be either side of"
    )
    p_value = fmt.p_value(audit.p_value)
    p_value = f"p < {p_value[1:]}" if p_value.startswith("<") else f"p = {p_value}"
    test = f"Perfect calibration is not rejected ({p_value})."
    if sentence := direction(audit):
        test = f"Perfect calibration is rejected ({p_value})."
        if audit.verdict != "miscalibrated":
            test += f" The model is measurably {sentence}."
    return (
        f"The calibration error (the average gap between predicted and observed rates) is "
        f"{short(error.value)}, with a 95% interval of {fmt.interval(error, short)}, {side} "
        f"the tolerance of {short(audit.tolerance)}. {test}"
    )


def advice(audit: Audit) -> str:
    fit = "(trueodds fit, or Calibrator in Python)"
    if audit.verdict == "miscalibrated":
        if audit.before:
            return "This calibrator does not suit these rows. Refit it on recent rows like them."
        return (
            "Do not read these scores as probabilities yet. Fit a calibrator on rows that the "
            f"model was not trained on {fit}, then audit it on other rows."
        )
    if _failed_parts(audit):
        each = "with a map for each subgroup (by)" if audit.groups else "on all the classes' scores"
        return f"The overall figure hides errors. Fit a calibrator {each}, then audit it on other rows."
    if audit.verdict == "calibrated":
        return (
            "Use these probabilities as they are, on cases like these. Calibration drifts, so "
            "keep checking as outcomes arrive (trueodds monitor)."
        )
    more = "Audit more rows, or set a wider tolerance if a larger error would do no harm."
    if direction(audit) and not audit.before:
        return f"{more} Some error is certain, so a calibrator may help already {fit}."
    return more


def noise_floor(audit: Audit) -> str:
    return f"Perfect probabilities would show an ECE of about {fmt.number(audit.noise_floor)} on these rows."


def difference(change: Difference, subject: str) -> str:
    """What the paired difference in Brier score shows."""
    brier = change.brier
    effect = (
        "lowered" if brier.high < 0 else "raised" if brier.low > 0 else "made no clear change to"
    )
    return f"{subject} {effect} the Brier score: {fmt.estimate(brier, signed)}. Lower is better."


def caption(audits: Sequence[Audit]) -> str:
    points, curve = parts(audits[0], alone=len(audits) == 1)
    return " ".join(
        [
            "Perfect probabilities lie on the dashed line. Above it, the outcome happened more "
            "often than predicted; below it, less often.",
            f"Bars{' and band' if curve else ''} are 95% intervals.",
            *["A hollow point stands for 0% or 100%."] * suits_log_odds(audits),
            "The strip shows where the scores lie"
            + (", each outcome on its own scale." if len(audits) == 1 else "."),
        ]
    )


def method(audit: Audit) -> list[str]:
    return [
        "The verdict sets the 95% interval of the calibration error against the tolerance: wholly "
        "below is calibrated, wholly above is miscalibrated, and anything else is inconclusive. "
        "Unless it is set, the tolerance is a tenth of the rarer outcome's rate, at most 0.03.",
        f"The calibration error is the expected calibration error (ECE) on "
        f"{fmt.count(len(audit.verdict_bins.count), 'bin')} chosen to follow the scores, so that errors "
        "do not cancel inside one crowded bin. Any ECE includes sampling noise. Its interval "
        "allows for that, and so reaches further below the figure than above it.",
        "The smooth ECE follows Błasiok and Nakkiran (2023), and the decomposition of the scores "
        "is CORP (Dimitriadis, Gneiting and Jordan 2021).",
        f"The intervals treat {'clusters' if audit.n_clusters else 'rows'} as independent. The "
        "results hold for cases like these, and only if the model was not trained on them.",
    ]


def _points(error: float) -> str:
    return f"{fmt.number(100 * error, 1)} percentage points"


def _failed_parts(audit: Audit) -> str:
    """Such as "2 of 6 subgroups"; empty if none is miscalibrated."""
    found = [
        f"{failed:,} of {len(members):,} {noun}"
        for noun, members in [("subgroups", audit.groups), ("classes", audit.classes)]
        if (failed := sum(member.verdict == "miscalibrated" for member in members.values()))
    ]
    return " and ".join(found)
