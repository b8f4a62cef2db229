"""What a monitor is fed, cut into one batch per period."""

import re
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from trueodds.base.errors import InputError
from trueodds.base.limits import MAX_PERIODS, check_limit
from trueodds.base.types import AnyArray, Column, Mask
from trueodds.inputs.arrays import to_array, to_column
from trueodds.inputs.keys import MISSING_KEY, factorize, key_text, rows_by_key
from trueodds.inputs.periods import Every, period_starts, read_times
from trueodds.inputs.rows import Rows
from trueodds.stats.sample import Sample
from trueodds.stats.sketch import FINE_CELLS, Sketch
from trueodds.stats.verdict import default_tolerance
from trueodds.tallies.memory import tally_rows
from trueodds.tallies.tally import Tally

_UNDATED = ("", "")
_TELLING_ROWS = 200


@dataclass(frozen=True, eq=False)
class Batch:
    """The rows of one period. `name` is empty if the user gave none."""

    name: str
    sketch: Sketch | None  # of the labelled rows, if there are any
    n_pending: int = 0
    span: tuple[str, str] = _UNDATED  # the first and last time, to the second

    def __add__(self, later: Self) -> Self:
        sketch = self.sketch or later.sketch
        if self.sketch and later.sketch:
            sketch = self.sketch.joined(later.sketch, FINE_CELLS)
        span = self.span[0], later.span[1]
        return replace(self, sketch=sketch, n_pending=self.n_pending + later.n_pending, span=span)

    @property
    def n_labelled(self) -> int:
        return self.sketch.tally.n_rows if self.sketch else 0

    @property
    def pending_share(self) -> float:
        """The pending rows' weight over the others', were they of the heavier class."""
        if self.sketch is None:
            return np.inf
        tally = self.sketch.tally
        return float(self.n_pending * max(tally.unit_weights) / tally.weight.sum())


def tolerance_of(batches: list[Batch]) -> float:
    """The audit's default, at the rate that the first periods predict: labels have no say in it."""
    pooled = Batch("", None)
    for batch in batches:
        if pooled.n_labelled < _TELLING_ROWS:
            pooled += batch
    if pooled.sketch is None:
        return 0.0
    sample = Sample(pooled.sketch.tally)
    sample.rate = sample.predicted
    return default_tolerance(sample)


def fill_pending(labels: Column) -> tuple[AnyArray, Mask]:
    """The labels with a stand-in for each empty one, and which those are."""
    column = to_column(labels, "labels")
    if column.dtype.kind in "biuf":
        pending = np.isnan(column)
    else:
        names, codes = factorize(column)
        pending = np.array([n.strip() in ("", MISSING_KEY) for n in names], dtype=np.bool_)[codes]
    if not pending.any():
        return column, pending
    known = column[pending.argmin()] if not pending.all() else 0
    return np.where(pending, known, column), pending


def batches_of_rows(rows: Rows, pending: Mask, period: Column, every: Every | None) -> list[Batch]:
    """`period` is one name or time for all the rows, or one for each."""
    pending = rows.aligned(pending, "labels")
    keys = to_array(period, "period")
    keys = rows.aligned(keys, "period") if keys.ndim else keys.reshape(1)
    times = read_times(keys, "period") if every else None
    if every and times is not None:
        keys = period_starts(times, every)
    parts = rows_by_key(keys)
    batches = []
    for name, part in sorted(parts.items(), key=lambda item: (_numbers_in(item[0]), item[1][0])):
        span = _UNDATED if times is None else (str(times[part].min()), str(times[part].max()))
        name = str(keys[part[0]]) if every else "" if period is None else _checked(name)
        own, waiting = (rows, pending) if len(parts) == 1 else (rows[part], pending[part])
        n_pending = round(waiting.sum() if own.counts is None else own.counts[waiting].sum())
        labelled = own[~waiting] if n_pending else own
        sketch = Sketch.of(tally_rows(labelled, losses=own.scale == "logit")) if labelled else None
        batches.append(Batch(name, sketch, n_pending, span))
    return batches


def batches_of_tally(tally: Tally, period: object, every: Every | None) -> list[Batch]:
    """The tally as the one `period`, or else each of its groups as a period."""
    if np.ndim(period) != 0:  # type: ignore[arg-type]
        raise InputError("A tally takes one period's name. For several, make it with by=.")
    parts = {"" if period is None else key_text(period): tally}
    if period is None and tally.groups:
        parts = tally.groups
    check_limit("periods", len(parts), MAX_PERIODS, "Use longer periods.")
    batches: dict[str, Batch] = {}
    for name in sorted(parts, key=_numbers_in):
        batch = Batch(_checked(name), Sketch.of(parts[name]), parts[name].n_missing)
        if every:
            time = read_times(name, "period")
            name = str(period_starts(time, every)[0])
            batch = replace(batch, name=name, span=(str(time[0]), str(time[0])))
        batches[name] = batches[name] + batch if name in batches else batch
    return list(batches.values())


def _numbers_in(name: str) -> list[float]:
    """A key that puts "week 9" before "week 10", and 2024-01 before 2024-02."""
    return [float(number) for number in re.findall(r"^-?\d+\.?\d*|\d+", name)]


def _checked(name: str) -> str:
    if name in (MISSING_KEY, "NaT"):
        raise InputError("period must not be missing, but some rows have none. Drop those rows.")
    return name
