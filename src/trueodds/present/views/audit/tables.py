"""An audit's figures as tables."""

from collections.abc import Callable, Mapping
from functools import partial

from trueodds.base.result import Estimate
from trueodds.present import formats as fmt
from trueodds.present.document import Table
from trueodds.stats.figures import Bins
from trueodds.workflows.audit_result import Audit

_HEADER = ["Measure", "Value", "95% interval"]
_ratio = partial(fmt.number, decimals=2)


def ece_name(audit: Audit) -> str:
    """An ECE means nothing without its bins, so its name always has them."""
    kind = "Top-label ECE" if audit.kind == "top-label" else "ECE"
    return f"{kind} ({fmt.count(audit.n_bins, f'{audit.strategy} bin')})"


def scores(audit: Audit) -> Table:
    top_label = audit.kind == "top-label"
    worst = audit.worst_bin
    rows = [
        _row(
            "Mean confidence" if top_label else "Mean predicted", audit.mean_predicted, fmt.percent
        ),
        _row("Accuracy" if top_label else "Observed rate", audit.base_rate, fmt.percent),
        _row(ece_name(audit), audit.ece),
        _row(f"Gap in the worst bin (near {fmt.probability(worst.mean_predicted, 2)})", worst.gap),
        _row("Brier score", audit.brier),
        _row("Log loss", audit.log_loss),
        _row("AUC of the confidence" if top_label else "AUC", audit.auc),
    ]
    if audit.classwise_ece:
        rows.insert(3, _row("Classwise ECE (same bins)", audit.classwise_ece))
    return Table(_HEADER, rows)


def validation(audit: Audit) -> Table:
    """The table that a clinical validation study reports."""
    test = audit.spiegelhalter
    rows = [
        [*_row("Observed / expected", audit.observed_expected, _ratio), "1"],
        [
            *_row(
                "Calibration-in-the-large (slope fixed at 1)",
                audit.calibration_in_the_large,
                _ratio,
            ),
            "0",
        ],
        [*_row("Intercept (fitted with the slope)", audit.intercept, _ratio), "0"],
        [*_row("Calibration slope", audit.slope, _ratio), "1"],
        [*_row("Integrated calibration index (ICI)", audit.ici), "0"],
        [*_row("Smooth ECE", audit.smooth_ece), "0"],
        ["Spiegelhalter's z", _ratio(test.z), fmt.p_value(test.p_value), "0"],
    ]
    return Table([*_HEADER, "Ideal"], rows)


def decomposition(audit: Audit) -> Table:
    both = [audit.decomposition.intervals, audit.log_loss_decomposition.intervals]
    rows = [[part.capitalize(), *(fmt.estimate(one[part]) for one in both)] for part in both[0]]
    return Table(["Part", "Brier score", "Log loss"], rows)


def reliability(bins: Bins) -> Table:
    rows = [
        [
            fmt.probability(least) if least == greatest else fmt.span(least, greatest, fmt.probability),
            fmt.count(count),
            fmt.percent(predicted),
            fmt.percent(observed),
            fmt.span(low, high, fmt.percent),
        ]
        for least, greatest, count, predicted, observed, low, high in zip(
            bins.least, bins.greatest, bins.count, bins.mean_predicted, bins.observed_rate,
            bins.low, bins.high,
        )
    ]  # fmt: skip
    return Table(["Scores", "Rows", "Predicted", "Observed", "95% interval"], rows)


def side_by_side(audits: Mapping[str, Audit], noun: str) -> Table:
    rows = [
        [fmt.name(name)]
        + [
            fmt.number(figure.value)
            for figure in (audit.ece, audit.brier, audit.log_loss, audit.auc)
        ]
        for name, audit in audits.items()
    ]
    ece = ece_name(next(iter(audits.values())))
    return Table([noun, ece, "Brier", "Log loss", "AUC"], rows)


def _row(name: str, figure: Estimate, form: Callable[[float], str] = fmt.number) -> list[str]:
    return [name, form(figure.value), fmt.interval(figure, form)]
