"""A tally cut down to a few dozen cells, small enough to keep in a monitor's state."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from trueodds.base.records import require
from trueodds.base.types import Floats
from trueodds.stats.bins import balanced_rank, starts_of
from trueodds.tallies.tally import Tally, combine

_CELLS = 32


@dataclass(frozen=True, eq=False)
class Sketch:
    """Sums by outcome and cell. Each cell's observed and predicted totals stay exact."""

    rows: Floats
    probability: Floats
    weight: Floats | None = None
    weight2: Floats | None = None

    def __post_init__(self) -> None:
        sums = self._sums.values()
        shape = self.rows.shape
        require(len(shape) == 2 and shape[0] in (2, 3) and shape[1], "sums need 2 or 3 outcomes")
        require(
            all(s.shape == shape and s.min() >= 0 for s in sums), "sums must match, and be >= 0"
        )
        weight = self._sums.get("weight", self.rows)
        require(len(sums) != 3 and weight.sum(axis=0).all(), "every cell needs its weights")
        require((self.probability <= weight * (1 + 1e-9)).all(), "a probability is above 1")

    @classmethod
    def of(cls, tally: Tally) -> Self:
        """Cells that resolve both the rows and the rare events, with a cut at 0.5."""
        cell = np.arange(len(tally))
        if len(tally) > _CELLS:
            cell = (balanced_rank(tally) * (_CELLS - 1)).astype(np.intp) + (tally.probability > 0.5)
        names = ["rows", "probability", *(["weight", "weight2"] if "weight" in tally.sums else [])]
        return cls(*(np.add.reduceat(tally.sum(name), starts_of(cell), axis=1) for name in names))

    @property
    def _sums(self) -> dict[str, Floats]:
        names = ("rows", "score", "weight", "weight2")
        sums = dict(zip(names, (self.rows, self.probability, self.weight, self.weight2)))
        return {name: values for name, values in sums.items() if values is not None}

    @cached_property
    def tally(self) -> Tally:
        """A tally of probabilities, with every row at its cell's mean."""
        sums = self._sums
        mean = self.probability.sum(axis=0) / sums.get("weight", self.rows).sum(axis=0)
        mean = np.maximum.accumulate(mean.clip(0, 1))
        return Tally(mean, mean, sums)

    def __add__(self, other: Self) -> Self:
        return self.of(combine([self.tally, other.tally]))
