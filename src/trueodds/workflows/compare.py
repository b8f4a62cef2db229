"""`compare`: raw scores and each method, on the same held-out folds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, ClassVar

import numpy as np

from trueodds.base.errors import InputError, check_choice
from trueodds.base.result import LEVEL, Z_LEVEL, Estimate, Result
from trueodds.base.types import Column, Floats
from trueodds.fits import binary, multiclass
from trueodds.inputs.matrix import ClassRows
from trueodds.stats.bins import bin_of_cells, calibration_error, starts_of
from trueodds.stats.ranking import auc
from trueodds.tallies.tally import Tally, combine
from trueodds.workflows.calibrator import Calibrator
from trueodds.workflows.held_out import RAW, Scored, Split, Trial, mean_loss, paired_gain
from trueodds.workflows.notices import check_both_classes
from trueodds.workflows.sources import read_source
from trueodds.workflows.splits import make_parts

_UNDEFINED = Estimate(np.nan, np.nan, np.nan)
_N_BINS = 10


@dataclass(frozen=True, eq=False)
class MethodResult:
    """One line of a comparison. Gains are over the raw scores; higher is better."""

    brier: float
    log_loss: float
    ece: float  # 10 equal-width bins; top-label if multiclass
    auc_change: float  # within folds; NaN if multiclass
    distinct_outputs: int
    brier_gain: Estimate
    log_loss_gain: Estimate
    mean_predicted: Floats  # the held-out reliability curve, on 10 quantile bins
    observed_rate: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Result):
    """What `compare` found.

    Attributes
    ----------
    best : str
        The method chosen.
    gain : Estimate
        The fall in `metric` to expect from that choice. The choice is made afresh inside each
        fold, so picking the winner does not inflate it.
    methods : dict of MethodResult
        By name, with "raw" first unless the scores are margins.
    tied : tuple of str
        The other methods that cannot be told apart from the best.
    raw_is_as_good : bool
        Whether leaving the scores alone is as good, as far as these rows can tell.
    sigmoid_follows, logistic_follows : bool or None
        Whether no method beats that two-parameter curve beyond noise. None if multiclass.
    """

    view: ClassVar[str] = "compare"
    best: str
    gain: Estimate
    metric: str
    methods: dict[str, MethodResult]
    tied: tuple[str, ...]
    raw_is_as_good: bool
    sigmoid_follows: bool | None
    logistic_follows: bool | None
    n_rows: int
    n_missing: int
    n_folds: int
    folds: str
    pos_label: str | None
    n_groups: int
    changed_classes: int | None
    from_grid: bool
    _calibrator: Calibrator

    @property
    def calibrator(self) -> Calibrator:
        """The best method, fitted on all the rows."""
        return self._calibrator


def compare(
    y_true: Column,
    scores: Column = None,
    methods: Sequence[str] | None = None,
    cv: Any = 5,
    groups: Column = None,
    *,
    time: Column = None,
    metric: str = "brier",
    sample_weight: Column = None,
    counts: Column = None,
    pos_label: object = None,
    classes: Column = None,
    scale: str = "probability",
    by: Column = None,
    on_fit: Callable[[], object] = lambda: None,
) -> Comparison:
    """Cross-validate calibration methods against leaving the scores alone.

    Parameters
    ----------
    y_true, scores : arrays, or a Tally alone
        As for `Calibrator.fit`, as are the weights, `pos_label`, `classes` and `scale`.
    methods : sequence of str, optional
        The one with the lowest held-out loss wins. By default all are tried, and "auto" is kept
        unless another beats it beyond noise, because picking a winner adds noise of its own.
    cv : int, "groups", "time" or a scikit-learn splitter
        The number of folds. "time" takes rows, or a tally's groups, in order, and always fits
        on the past. "groups" holds out a tally's groups whole.
    groups, time : arrays, optional
        Keep each group's rows in one fold, or order the folds by time.
    metric : {"brier", "log_loss"}
        The proper score that picks the winner.
    by : array, optional
        Fit the returned calibrator per group. Methods are compared on their pooled maps.
    on_fit : callable, optional
        Called after each fit, to show progress.
    """
    check_choice("metric", metric, ("brier", "log_loss"))
    options = {"sample_weight": sample_weight, "counts": counts, "classes": classes}
    source = read_source(y_true, scores, pos_label=pos_label, scale=scale, **options)
    is_binary = not isinstance(source, ClassRows)
    names = _method_names(methods, list(binary.METHODS if is_binary else multiclass.METHODS))
    parts = make_parts(source, cv, groups, time)
    whole = parts.take(tuple(range(parts.n_parts)))
    if isinstance(whole, Tally):
        check_both_classes(whole)
    judge = _Judge(Trial(parts, on_fit), names, metric, keep_auto=methods is None)
    best = judge.choose(judge.trial.splits)
    if isinstance(source, Tally) and parts.scheme != "stratified":
        source = replace(source, groups={})  # its groups were folds, not subgroups
    calibrator = Calibrator(best, source.scale).fit_checked(source, by)
    has_raw = source.scale != "margin"
    gain = judge.gain_of_choosing(best) if has_raw else _UNDEFINED
    return Comparison(
        best=best,
        gain=gain,
        metric=metric,
        methods={name: _summarise(judge.trial, name, whole) for name in [RAW] * has_raw + names},
        tied=tuple(name for name in names if name != best and not judge.differ(name, best)),
        raw_is_as_good=has_raw and not (gain.low > 0 or gain.value == np.inf),
        sigmoid_follows=judge.is_unbeaten("sigmoid") if is_binary else None,
        logistic_follows=judge.is_unbeaten("logistic") if is_binary else None,
        n_rows=whole.n_rows,
        n_missing=getattr(source, "n_missing", 0),
        n_folds=len(judge.trial.splits),
        folds=parts.scheme,
        pos_label=calibrator.fitted.pos_label,
        n_groups=len(getattr(calibrator.fitted.map, "names", ())) if is_binary else 0,
        changed_classes=calibrator.fitted.changed_classes,
        from_grid=isinstance(whole, Tally) and not whole.is_exact,
        _calibrator=calibrator,
    )


def _method_names(methods: Sequence[str] | None, known: list[str]) -> list[str]:
    if methods is None:
        return known
    names = [
        m for m in dict.fromkeys([methods] if isinstance(methods, str) else methods) if m != RAW
    ]
    if not names:
        raise InputError("methods must name a method besides 'raw', which is always compared.")
    for name in names:
        check_choice("For these scores, each method", name, known)
    return names


@dataclass(frozen=True)
class _Judge:
    """Decides between methods on one proper score."""

    trial: Trial
    names: list[str]
    metric: str
    keep_auto: bool

    def _gain(self, before: Sequence[Scored], after: Sequence[Scored]) -> Estimate:
        return paired_gain(before, after, self.metric, self.trial.parts.scheme)

    def _beats(self, rival: str, holder: str, splits: Sequence[Split], n_rivals: int) -> bool:
        """Beyond noise, allowing for `rival` being the best of several."""
        gain = self._gain(self.trial.score(holder, splits), self.trial.score(rival, splits))
        stretch = NormalDist().inv_cdf(1 - (1 - LEVEL) / 2 / max(n_rivals, 1)) / Z_LEVEL
        return gain.value > stretch * (gain.value - gain.low) + 1e-15

    def choose(self, splits: Sequence[Split]) -> str:
        if not splits:
            return self.names[0]
        best = min(self.names, key=lambda m: mean_loss(self.trial.score(m, splits), self.metric))
        if self.keep_auto and not self._beats(best, "auto", splits, len(self.names) - 1):
            return "auto"
        return best

    def gain_of_choosing(self, best: str) -> Estimate:
        """Nested cross-validation, unless `best` was settled before any row was seen."""
        trial = self.trial
        settled = len(self.names) == 1 or (self.keep_auto and best == "auto")
        chosen = []
        for train, test in trial.splits:
            method = best if settled else self.choose(trial.usable_splits(among=train))
            chosen += trial.score(method, [(train, test)])
        return self._gain(trial.score(RAW, trial.splits), chosen)

    def differ(self, one: str, other: str) -> bool:
        splits = self.trial.splits
        return self._beats(one, other, splits, 1) or self._beats(other, one, splits, 1)

    def is_unbeaten(self, method: str) -> bool:
        rivals = {*self.names, "auto"} - {method}
        return not any(self._beats(r, method, self.trial.splits, len(rivals)) for r in rivals)


def _summarise(trial: Trial, method: str, whole: Tally | ClassRows) -> MethodResult:
    folds, scheme = trial.score(method, trial.splits), trial.parts.scheme
    raw = None if whole.scale == "margin" else trial.score(RAW, trial.splits)
    outputs = combine([fold.outputs for fold in folds])
    curve = outputs.merged(starts_of(bin_of_cells(outputs, _N_BINS, "quantile")), keep=("score",))
    auc_change, distinct = np.nan, len(outputs)
    if isinstance(whole, Tally):
        tests = [trial.parts.take(test) for _, test in trial.splits]
        changes = [auc(f.outputs) - auc(t) for f, t in zip(folds, tests) if isinstance(t, Tally)]
        changes = [change for change in changes if not np.isnan(change)]
        auc_change = float(np.mean(changes)) if changes else np.nan
        last = None if method == RAW else trial.fit(method, trial.splits[-1][0])
        distinct = len(whole if last is None else whole.mapped(last.predict))
    return MethodResult(
        brier=mean_loss(folds, "brier"),
        log_loss=mean_loss(folds, "log_loss"),
        ece=calibration_error(outputs, _N_BINS),
        auc_change=auc_change,
        distinct_outputs=distinct,
        brier_gain=paired_gain(raw, folds, "brier", scheme) if raw else _UNDEFINED,
        log_loss_gain=paired_gain(raw, folds, "log_loss", scheme) if raw else _UNDEFINED,
        mean_predicted=curve.score,
        observed_rate=curve.sides()[1] / curve.weight,
    )
