"""What depends on the order of the scores alone: AUC and isotonic regression."""

import numpy as np

from trueodds.inputs.rows import Rows
from trueodds.tallies.exact import scan_exact
from trueodds.tallies.tally import Tally, stacked

# Correctly ordered pairs, negatives and positives of a stretch of cells, all by weight.
PairCount = tuple[float, float, float]


def count_pairs(tally: Tally) -> PairCount:
    """Pairs within one cell count as half right."""
    negatives, positives = tally.sides()
    so_far = negatives.cumsum()
    right = np.einsum("i,i", positives, so_far) - np.einsum("i,i", positives, negatives) / 2
    return right, so_far[-1], positives.sum()


def auc_of_stretches(stretches: list[PairCount]) -> float:
    """The AUC of consecutive stretches of cells. NaN if a class is absent."""
    right = below = above = 0.0
    for within, negatives, positives in stretches:
        right += within + positives * below
        below, above = below + negatives, above + positives
    return min(float(right / below / above), 1.0) if below and above else np.nan


def auc(tally: Tally) -> float:
    """The chance that a positive outscores a negative, ties counting half."""
    return auc_of_stretches([count_pairs(tally)])


def isotonic_blocks(tally: Tally) -> Tally:
    """Cells pooled until their rates strictly rise: the isotonic regression's blocks.

    Losses are carried only if `tally` stores them, so read rates and ranges from the result.
    """
    from scipy.optimize import isotonic_regression

    positives = tally.sides()[1]
    rate = positives / tally.weight
    # A cell whose rate does not rise always joins the one before: that spares most of the work.
    starts = np.concatenate([[0], np.flatnonzero(rate[1:] > rate[:-1]) + 1])
    weight = np.add.reduceat(tally.weight, starts)
    fit = isotonic_regression(np.add.reduceat(positives, starts) / weight, weights=weight)
    return tally.merged(starts[fit.blocks[:-1]], keep=("score",))


def isotonic_blocks_of_rows(rows: Rows) -> Tally:
    """Exact isotonic blocks. Pooling each stretch first changes nothing, and is faster."""
    stretches = scan_exact(rows, isotonic_blocks)
    return stretches[0] if len(stretches) == 1 else isotonic_blocks(stacked(stretches))
