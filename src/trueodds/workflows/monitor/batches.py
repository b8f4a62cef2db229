"""What a monitor is fed, cut into one batch per period."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from trueodds.base.errors import InputError
from trueodds.base.limits import MAX_PERIODS, check_limit
from trueodds.base.types import AnyArray, Column, Floats, Mask
from trueodds.inputs.arrays import to_array, to_column
from trueodds.inputs.keys import MISSING_KEY, factorize, key_text, rows_by_key
from trueodds.inputs.periods import Every, period_starts, read_times, sorts_in_time, time_key
from trueodds.inputs.rows import Rows
from trueodds.stats.sample import Sample
from trueodds.stats.sketch import FINE_CELLS, Sketch
from trueodds.stats.verdict import default_tolerance
from trueodds.tallies.memory import tally_rows
from trueodds.tallies.tally import Tally

_UNDATED = ("", "")
_TELLING_ROWS = 200


@dataclass(frozen=True)
class Piece:
    """What one feed gave a period: enough to know those rows again."""

    first: str  # times to the second; empty if there are none
    last: str
    n_rows: int
    ends: tuple[float, ...]  # the least and greatest labelled score, if there is any


@dataclass(frozen=True, eq=False)
class Batch:
    """The rows of one period. `name` is empty if the user gave none."""

    name: str
    sketch: Sketch | None = None  # of the labelled rows, if there are any
    n_pending: int = 0
    pieces: tuple[Piece, ...] = ()
    _tallies: tuple[Tally, ...] = ()  # of rows fed just now

    @classmethod
    def of(
        cls, name: str, tally: Tally | None, n_pending: int, span: tuple[str, str] = _UNDATED
    ) -> Self:
        if tally is None:
            return cls(name, None, n_pending, (Piece(*span, n_pending, ()),))
        ends = float(tally.low[0]), float(tally.high[-1])
        piece = Piece(*span, tally.n_rows + n_pending, ends)
        return cls(name, Sketch.of(tally), n_pending, (piece,), (tally,))

    def __add__(self, other: "Batch") -> "Batch":
        sketch = self.sketch or other.sketch
        if self.sketch and other.sketch:
            sketch = self.sketch.joined(other.sketch, FINE_CELLS)
        pieces, tallies = self.pieces + other.pieces, self._tallies + other._tallies
        return Batch(self.name, sketch, self.n_pending + other.n_pending, pieces, tallies)

    def has_ends_of(self, piece: Piece) -> bool:
        """Whether the piece's extreme scores are among these. Other rows seldom have them."""
        return all(
            any(((t.low <= end) & (end <= t.high)).any() for t in self._tallies)
            for end in piece.ends
        )

    def includes(self, other: "Batch") -> bool:
        """Whether these rows seem to take in all the other's."""
        enough = self.n_rows >= other.n_rows and (self._outcomes >= other._outcomes).all()
        return bool(enough) and all(map(self.has_ends_of, other.pieces))

    @property
    def _outcomes(self) -> Floats:
        return np.sum(self.sketch.tally.sides("rows"), axis=1) if self.sketch else np.zeros(2)

    @property
    def span(self) -> tuple[str, str]:
        return min(p.first for p in self.pieces), max(p.last for p in self.pieces)

    @property
    def n_rows(self) -> int:
        return self.n_labelled + self.n_pending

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
    pooled = Batch("")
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
    as_seen = sorted(parts, key=lambda name: parts[name][0])
    for name in sorted(as_seen, key=time_key) if all(map(sorts_in_time, parts)) else as_seen:
        part = parts[name]
        span = _UNDATED if times is None else (str(times[part].min()), str(times[part].max()))
        name = str(keys[part[0]]) if every else "" if period is None else _checked(name)
        own, waiting = (rows, pending) if len(parts) == 1 else (rows[part], pending[part])
        n_pending = round(waiting.sum() if own.counts is None else own.counts[waiting].sum())
        labelled = own[~waiting] if n_pending else own
        tally = tally_rows(labelled, losses=own.scale == "logit") if labelled else None
        batches.append(Batch.of(name, tally, n_pending, span))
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
    for key in sorted(parts, key=time_key):
        name, span = _checked(key), _UNDATED
        if every:
            time = read_times(key, "period")
            name, span = str(period_starts(time, every)[0]), (str(time[0]), str(time[0]))
        batch = Batch.of(name, parts[key], parts[key].n_missing, span)
        batches[name] = batches[name] + batch if name in batches else batch
    return list(batches.values())


def _checked(name: str) -> str:
    if name in (MISSING_KEY, "NaT"):
        raise InputError("period must not be missing, but some rows have none. Drop those rows.")
    return name
