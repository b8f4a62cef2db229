"""`decide`: the rule that costs least, and what calibration saves under it."""

from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np

from trueodds.base.errors import InputError
from trueodds.base.limits import MAX_COST, check_number
from trueodds.base.records import require
from trueodds.base.result import Estimate, Result
from trueodds.base.types import Column, Floats
from trueodds.inputs.matrix import ClassRows
from trueodds.inputs.rows import Rows
from trueodds.inputs.scores import DIVISOR, require_probabilities, to_probability
from trueodds.stats.costs import Costs, net_benefit, queue
from trueodds.tallies.tally import Tally
from trueodds.workflows.calibrator import Calibrator
from trueodds.workflows.decide_cases import Cases, held_out_cases, read_amounts
from trueodds.workflows.held_out import paired_gain
from trueodds.workflows.sources import read_source

_N_THRESHOLDS = 100


@dataclass(frozen=True)
class Policy:
    """Acting on one set of probabilities as if they were true. Costs are per row."""

    promised: float  # the cost that the probabilities expect
    incurred: Estimate  # the cost that the outcomes bring
    acted: float  # the share of rows
    caught: float  # the share of the positives, by amount


@dataclass(frozen=True)
class Rule:
    """When to act, with the calibrator fitted on all rows. NaN where amounts differ."""

    threshold: float  # on the calibrated probability
    score_threshold: float  # the least raw score acted on; also NaN if there is none
    least_gain: float  # the expected saving at the end of a full queue; 0 if there is room


@dataclass(frozen=True, eq=False)
class NetBenefit:
    """The decision curve, in true positives per row. It ignores costs, amounts and capacity."""

    thresholds: Floats
    raw: Floats
    calibrated: Floats
    act_on_all: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Decision(Result):
    """What `decide` found. Costs are per row, in the unit of the costs given.

    Attributes
    ----------
    rule : Rule
    raw, calibrated : Policy
        Each calibrated probability comes from a fit that did not see its row.
    saving : Estimate
        The raw policy's incurred cost less the calibrated one's, paired by row.
    changed : float
        The share of rows whose decision calibration changes.
    top_k : bool
        Whether both policies just fill the queue by rank, so that calibration cannot help.
    """

    view: ClassVar[str] = "decide"
    rule: Rule
    raw: Policy
    calibrated: Policy
    saving: Estimate
    changed: float
    top_k: bool
    act_on_none: float
    act_on_all: float
    net_benefit: NetBenefit
    costs: Costs
    has_amounts: bool
    capacity: float | None  # as a share of the rows
    n_rows: int
    n_missing: int
    pos_label: str
    _calibrator: Calibrator

    @property
    def calibrator(self) -> Calibrator:
        """The calibrator that `rule` refers to."""
        return self._calibrator


def decide(
    y_true: Column,
    y_proba: Column = None,
    *,
    review_cost: float | None = None,
    miss_cost: float = 1.0,
    false_alarm_cost: float | None = None,
    amounts: Column = None,
    capacity: float | None = None,
    method: str = "auto",
    sample_weight: Column = None,
    counts: Column = None,
    pos_label: object = None,
    scale: str = "probability",
) -> Decision:
    """Price acting on the raw probabilities against acting on calibrated ones.

    A row is acted on when that is expected to cost less than leaving it. Acting is taken to
    prevent the whole loss, and rows to be independent.

    Parameters
    ----------
    y_true, y_proba : arrays of shape (n,), or a Tally alone
        As for `Calibrator.fit`, as are the weights, `pos_label` and `scale`.
    review_cost : float, optional
        Paid for each row acted on.
    miss_cost : float
        Paid for each positive left alone, times its amount if there are `amounts`.
    false_alarm_cost : float, optional
        Paid for each negative acted on, besides the review. It is 1 if no review cost or
        capacity is given either, and otherwise 0.
    amounts : array of shape (n,), optional
        What is at stake in each row.
    capacity : float, optional
        The most that can be acted on: a share of the rows if under 1, or else a number of them.
    method : str
        The calibration method.
    """
    options = {"sample_weight": sample_weight, "counts": counts, "pos_label": pos_label}
    source = read_source(y_true, y_proba, scale=scale, **options)
    if isinstance(source, ClassRows):
        raise InputError("decide takes binary scores. Pass one class's column and outcomes.")
    require_probabilities(source.scale)
    if false_alarm_cost is None:
        false_alarm_cost = float(review_cost is None and capacity is None)
    costs = _read_costs(review_cost or 0.0, miss_cost, false_alarm_cost)
    if isinstance(source, Tally):
        require(amounts is None, "A tally keeps no amounts. Pass the rows instead.")
        source = replace(source, groups={})
    stakes = None if amounts is None or isinstance(source, Tally) else read_amounts(source, amounts)
    share = 1.0 if capacity is None else _capacity_share(capacity, source)
    calibrator = Calibrator(method, source.scale).fit_checked(source, None)
    cases, held_out = held_out_cases(source, stakes, method)
    stated = to_probability(cases.score, source.scale)
    book = _Book(cases, costs, share)
    before, after = book.act(stated), book.act(held_out)
    rule = book.rule(calibrator)
    return Decision(
        rule=rule,
        raw=book.policy(before, stated),
        calibrated=book.policy(after, held_out),
        saving=book.saving(book.incurred(before), book.incurred(after)),
        changed=book.mean(np.abs(before - after)),
        top_k=book.is_top_k(before) and book.is_top_k(after),
        act_on_none=book.mean(costs.of_waiting(cases.outcome, cases.amount)),
        act_on_all=book.mean(costs.of_acting(cases.outcome)),
        net_benefit=book.net_benefit(stated, held_out, rule.threshold),
        costs=costs,
        has_amounts=amounts is not None,
        capacity=None if capacity is None else share,
        n_rows=_n_rows(source),
        n_missing=getattr(source, "n_missing", 0),
        pos_label=source.pos_label,
        _calibrator=calibrator,
    )


def _read_costs(review: float, miss: float, false_alarm: float) -> Costs:
    def read(name: str, cost: float) -> float:
        rule = f"from 0 to {MAX_COST:g}"
        return check_number(name, cost, lambda x: 0 <= x <= MAX_COST, rule)

    require(read("miss_cost", miss) > 0, "miss_cost must be above 0, or acting never pays.")
    return Costs(read("review_cost", review), float(miss), read("false_alarm_cost", false_alarm))


def _n_rows(source: Tally | Rows) -> int:
    return (
        source.n_rows if isinstance(source, Tally) else round(replace(source, weights=None).total)
    )


def _capacity_share(capacity: float, source: Tally | Rows) -> float:
    rule = "a share between 0 and 1, or a whole number of rows"
    capacity = check_number("capacity", capacity, lambda x: x > 0 and (x < 1 or x % 1 == 0), rule)
    if capacity < 1:
        return capacity
    weighted = "weight" in source.sums if isinstance(source, Tally) else source.weights is not None
    require(
        not weighted, "Sampling weights leave the number of rows open. Give capacity as a share."
    )
    return min(capacity / _n_rows(source), 1.0)


class _Book:
    """Prices rules on one set of cases."""

    def __init__(self, cases: Cases, costs: Costs, capacity: float) -> None:
        self.cases, self.costs, self.capacity = cases, costs, capacity
        # With equal amounts every rising map queues alike, whichever fold's map it is.
        equal = cases.amount.min() == cases.amount.max() > 0
        self.by_rank = queue(cases.score, cases.weight, capacity) if equal else None

    def mean(self, values: Floats) -> float:
        return float(self.cases.weight @ values / self.cases.weight.sum())

    def act(self, probability: Floats) -> Floats:
        """The share of each case that is acted on."""
        gain = self.costs.gain(probability, self.cases.amount)
        if self.by_rank is None:
            return queue(gain, self.cases.weight, self.capacity) * (gain > 0)
        return self.by_rank * ((gain > 0) | (self.costs.review == self.costs.false_alarm == 0))

    def is_top_k(self, acted: Floats) -> bool:
        return (
            self.capacity < 1 and self.by_rank is not None and bool((acted == self.by_rank).all())
        )

    def incurred(self, acted: Floats) -> Floats:
        return self.costs.of_rule(acted, self.cases.outcome, self.cases.amount)

    def saving(self, before: Floats, after: Floats) -> Estimate:
        weights = {"weight": self.cases.weight, "weight2": self.cases.weight2}
        sides: list[Any] = [[SimpleNamespace(cost=cost, **weights)] for cost in (before, after)]
        return paired_gain(sides[0], sides[1], "cost", "stratified")

    def policy(self, acted: Floats, probability: Floats) -> Policy:
        cases, cost = self.cases, self.incurred(acted)
        at_stake = cases.outcome * cases.amount
        return Policy(
            promised=self.mean(self.costs.of_rule(acted, probability, cases.amount)),
            incurred=replace(self.saving(cost, np.zeros_like(cost)), method="normal"),
            acted=self.mean(acted),
            caught=self.mean(acted * at_stake) / (self.mean(at_stake) or np.nan),
        )

    def rule(self, calibrator: Calibrator) -> Rule:
        shape: Any = calibrator.fitted.map
        cases, probability = self.cases, shape.predict(self.cases.score)
        acted = self.act(probability)
        gain, taken = self.costs.gain(probability, cases.amount), acted > 0
        full = ((gain > 0) & (acted < 1)).any()
        least_gain = float(gain[taken].min()) if full else 0.0
        if self.by_rank is None:
            return Rule(np.nan, np.nan, least_gain)
        score = cases.score[taken].min() * DIVISOR[calibrator.scale] if taken.any() else np.nan
        return Rule(self.costs.threshold(least_gain, cases.amount[0]), float(score), least_gain)

    def net_benefit(self, raw: Floats, calibrated: Floats, threshold: float) -> NetBenefit:
        """Up to the highest thresholds that still act on some of the positives."""
        cases = self.cases
        won = cases.outcome > 0
        top = np.quantile(calibrated[won], 0.95, weights=cases.weight[won], method="inverted_cdf")
        reach = min(np.fmax(top, 1.5 * threshold), 0.99)
        thresholds = np.linspace(0, reach, _N_THRESHOLDS + 1)[1:]
        curves = (raw, calibrated, np.ones(len(raw)))
        return NetBenefit(
            thresholds, *(net_benefit(p, cases.outcome, cases.weight, thresholds) for p in curves)
        )
