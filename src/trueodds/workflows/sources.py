"""A workflow's first arguments: rows, or a tally that stands for them."""

from trueodds.base.errors import InputError
from trueodds.base.types import Column
from trueodds.inputs.arrays import to_array, to_column
from trueodds.inputs.matrix import ClassRows, read_class_rows
from trueodds.inputs.rows import Rows, read_rows
from trueodds.inputs.scores import is_multiclass
from trueodds.tallies.tally import Tally


def read_source(
    labels: Column,
    scores: Column,
    *,
    sample_weight: Column = None,
    counts: Column = None,
    pos_label: object = None,
    classes: Column = None,
    scale: str = "probability",
) -> Tally | Rows | ClassRows:
    """Checked binary or multiclass rows, or the tally that was passed in their place."""
    for tally, other in [(labels, scores), (scores, labels)]:
        if isinstance(tally, Tally):
            refuse_beside_tally(
                labels=other, sample_weight=sample_weight, counts=counts, pos_label=pos_label
            )
            if scale not in ("probability", tally.scale):
                raise InputError(
                    f"The tally holds {tally.scale} scores, but scale is {scale!r}. "
                    f"Pass scale={scale!r} to trueodds.tally()."
                )
            return tally
    if labels is None or scores is None:
        raise InputError("Both labels and scores are needed, unless a tally is passed alone.")
    if is_multiclass(scores := to_array(scores, "scores")):
        if pos_label is not None:
            raise InputError("pos_label is for binary scores. Name the columns with classes.")
        return read_class_rows(labels, scores, sample_weight, counts, classes, scale)
    if classes is not None and pos_label is None:
        pos_label = to_column(classes, "classes")[-1]
    return read_rows(labels, scores, sample_weight, counts, pos_label, scale)


def refuse_beside_tally(**columns: object) -> None:
    """Refuse options that describe rows, which a tally has already taken in."""
    if given := [name for name, value in columns.items() if value is not None]:
        raise InputError(
            f"A tally already holds its rows, so {given[0]} cannot be given beside it. "
            "Name that column in trueodds.tally() instead."
        )
