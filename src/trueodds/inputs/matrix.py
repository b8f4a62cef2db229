"""The gate for multiclass rows: an (n, K) matrix of scores, and a class for each row."""

from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from trueodds.base.errors import InputError, check_choice, listing
from trueodds.base.limits import MAX_CLASSES, check_limit
from trueodds.base.types import AnyArray, Column, Floats, Integers, Mask
from trueodds.inputs.arrays import DROP_OR_FILL, refuse_where, to_array, to_column, to_numbers
from trueodds.inputs.keys import factorize, key_text
from trueodds.inputs.scores import (
    ACCEPTED,
    DIVISOR,
    ROW_SUM_ROUNDING,
    SCALES,
    Scale,
    is_probability,
    range_rule,
)
from trueodds.inputs.weights import Weighted, read_weights


@dataclass(frozen=True, eq=False)
class ClassRows(Weighted):
    """Checked multiclass rows. Those of zero weight or count are gone."""

    scores: AnyArray  # (n, K), in the user's float width; percentages are held as probabilities
    labels: Integers  # column numbers
    weights: Floats | None = None
    counts: Floats | None = None
    scale: Scale = "probability"
    classes: tuple[str, ...] | None = None  # the columns' names, unless they are 0 to K - 1
    kept: Mask | None = None  # which of the user's rows these are, if not all

    def __getitem__(self, which: slice | Integers | Mask) -> Self:
        weights, counts = (None if c is None else c[which] for c in (self.weights, self.counts))
        scores, labels = self.scores[which], self.labels[which]
        return replace(
            self, scores=scores, labels=labels, weights=weights, counts=counts, kept=None
        )


def read_matrix(values: Column, scale: str) -> AnyArray:
    """Checked (n, K) scores."""
    check_choice("scale", scale, SCALES)
    matrix = to_numbers(to_array(values, "scores"), "scores")
    if matrix.ndim != 2:
        raise InputError(f"scores must have one column per class, but have shape {matrix.shape}.")
    check_limit("classes", matrix.shape[1], MAX_CLASSES, "Is the matrix transposed?")
    refuse_where(np.isnan(matrix), matrix, "scores", "not be NaN", DROP_OR_FILL)
    if not is_probability(scale) or not len(matrix):
        return matrix
    held = matrix / DIVISOR[scale] if scale == "percent" else matrix
    outside = (held < ACCEPTED[scale][0]) | (held > ACCEPTED[scale][1])
    refuse_where(outside, matrix, "scores", *range_rule(scale, matrix.min(), matrix.max()))
    totals = held.sum(axis=1, dtype=np.float64)
    off = np.abs(totals - 1) > ROW_SUM_ROUNDING
    refuse_where(off, totals, "The row sums of scores", "be 1", "For logits pass scale='logit'.")
    return held


def read_class_rows(
    labels: Column,
    scores: Column,
    sample_weight: Column = None,
    counts: Column = None,
    classes: Column = None,
    scale: str = "probability",
) -> ClassRows:
    """Check a user's multiclass rows. `classes` names the columns, in order."""
    matrix = read_matrix(scores, scale)
    weights, repeats, kept = read_weights(sample_weight, counts, len(matrix))
    columns, names = _read_classes(to_column(labels, "labels", len(matrix)), matrix, classes)
    rows = ClassRows(matrix, columns, weights, repeats, cast(Scale, scale), names)
    return rows if kept is None else replace(rows[kept], kept=kept)


def _read_classes(
    labels: AnyArray, matrix: AnyArray, classes: Column
) -> tuple[Integers, tuple[str, ...] | None]:
    found, codes = factorize(labels)
    n_classes = matrix.shape[1]
    if classes is not None:
        names = [key_text(name) for name in to_column(classes, "classes").tolist()]
    elif all(name.isdigit() and int(name) < n_classes for name in found):
        return np.array([int(name) for name in found]).take(codes), None
    else:
        names = found  # sorted, as scikit-learn orders its columns
    column_of = {name: column for column, name in enumerate(names)}
    if not len(column_of) == len(names) == n_classes or not column_of.keys() >= set(found):
        raise InputError(
            f"labels must name the {n_classes:,} score columns, but hold {listing(found)}. "
            f"Number them 0 to {n_classes - 1}, or pass each column's label as classes."
        )
    return np.array([column_of[name] for name in found]).take(codes), tuple(names)
