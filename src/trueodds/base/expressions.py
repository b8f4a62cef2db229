"""`Ops` for engines, which have a logarithm and an exponential but little else."""

from typing import Any

from trueodds.base.ops import LARGEST_EXPONENT, LOGIT_OF_ONE, LOGIT_OF_ZERO, NEAR_ONE

# Below this, 1 + x rounds too much for log(1 + x) to be accurate, and x - x²/2 is.
_SMALL = 1e-5


class EngineOps:
    """The compound operations. A subclass supplies the plain ones, and `piecewise`.

    Engines may evaluate both sides of a choice, so each side is safe for every input.
    """

    def named(self, x: Any) -> Any:
        """`x`, in a form that is cheap to use more than once."""
        return x

    def where(self, condition: Any, yes: Any, no: Any) -> Any:
        raise NotImplementedError

    def log(self, x: Any) -> Any:
        raise NotImplementedError

    def exp(self, x: Any) -> Any:
        raise NotImplementedError

    def abs(self, x: Any) -> Any:
        raise NotImplementedError

    def clip(self, x: Any, low: float, high: float) -> Any:
        raise NotImplementedError

    def logit(self, p: Any) -> Any:
        p = self.named(p)
        inner = self.named(self.clip(p, 5e-324, NEAR_ONE))
        z = self.log(inner / (1.0 - inner))
        return self.where(p <= 0.0, LOGIT_OF_ZERO, self.where(p >= 1.0, LOGIT_OF_ONE, z))

    def expit(self, z: Any) -> Any:
        return 1.0 / (self.exp(self.clip(z, -LARGEST_EXPONENT, LARGEST_EXPONENT) * -1.0) + 1.0)

    def softplus(self, z: Any) -> Any:
        z = self.named(z)
        tail = self.named(self.exp(self.clip(self.abs(z), 0.0, LARGEST_EXPONENT) * -1.0))
        log1p = self.where(tail < _SMALL, tail * (1.0 - tail * 0.5), self.log(tail + 1.0))
        return (z + self.abs(z)) * 0.5 + log1p
