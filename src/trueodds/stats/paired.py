"""Figures that need the rows themselves: those of several score columns, or of several classes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trueodds.base.result import Estimate
from trueodds.base.types import Floats, Integers
from trueodds.inputs.labels import DRAW
from trueodds.inputs.matrix import ClassRows
from trueodds.inputs.rows import Rows
from trueodds.stats import scoring
from trueodds.stats.classes import row_losses, top_label
from trueodds.stats.sample import UNDEFINED, Clusters, Sample
from trueodds.tallies.exact import weight_terms
from trueodds.tallies.tally import Tally


def cell_of_rows(tally: Tally, rows: Rows) -> Integers:
    """The cell of each row in the tally that was made of them."""
    return tally.low.searchsorted(rows.scores, "right") - 1


def clusters_of(
    tally: Tally, rows: Rows, cluster: Integers, cell: Integers | None = None
) -> Clusters:
    """The rows' clusters, laid over their tally."""
    cell = cell_of_rows(tally, rows) if cell is None else cell
    return Clusters(tally, cluster, rows.outcomes.astype(np.intp) * len(tally) + cell, rows.mass)


class RowSample(Sample):
    """A sample with a cell for each row, in the rows' order, so that columns line up."""

    def __init__(self, rows: Rows, cluster: Integers | None):
        member = np.arange(max(int(rows.outcomes.max()) + 1, DRAW))[:, None] == rows.outcomes
        sums = {name: member * (1.0 if t is None else t) for name, t in weight_terms(rows).items()}
        tally = Tally(rows.scores, rows.scores, sums, rows.scale)
        own = np.arange(len(rows))
        super().__init__(tally, None if cluster is None else clusters_of(tally, rows, cluster, own))

    @cached_property
    def units(self) -> Floats:
        return self.overall_units  # neighbouring cells have nothing in common here


@dataclass(frozen=True, eq=False)
class RowLosses:
    """One model's loss on each row, had it turned out either way."""

    sample: RowSample
    of: dict[str, Floats]  # by the name of the loss

    def mean(self, name: str) -> Estimate:
        return (
            scoring.INFINITE if np.isinf(self.of[name]).any() else self.sample.mean(self.of[name])
        )

    def minus(self, baseline: "RowLosses", name: str) -> Estimate:
        """The paired difference in a mean loss; undefined if either is infinite."""
        if np.isinf(self.of[name]).any() or np.isinf(baseline.of[name]).any():
            return UNDEFINED
        # Multiclass models have outcomes of their own: whether each one's top label is right.
        happened = (baseline.of[name] * (baseline.sample.shares > 0)).sum(axis=0)
        theirs = np.where(self.sample.shares > 0, happened, baseline.of[name])
        return self.sample.mean(self.of[name] - theirs, least=-np.inf)


def losses_by_row(rows: Rows | ClassRows, cluster: Integers | None) -> RowLosses:
    """Binary losses, or multiclass ones, where what did not happen is judged by the top label."""
    sample = RowSample(rows if isinstance(rows, Rows) else top_label(rows), cluster)
    losses = {name: scoring.losses(sample, name) for name in ("squared_error", "log_loss")}
    if isinstance(rows, ClassRows):
        losses["squared_error"] *= 2  # a miss counts in two columns
        own = row_losses(rows)
        return RowLosses(sample, {n: np.where(sample.shares > 0, own[n], losses[n]) for n in own})
    if sample.tally.certain_and_wrong:
        losses["log_loss"] += np.inf
    return RowLosses(sample, losses)


def auc_influence_by_row(rows: Rows, sample: Sample, area: float) -> Floats:
    """The AUC's influence values, from the cells of the rows' own sample back to the rows."""
    return scoring.auc_influence(sample, area)[:, cell_of_rows(sample.tally, rows)]
