"""The shapes of multiclass maps."""

from trueodds.base.records import Shaped
from trueodds.base.types import AnyArray, Floats


class MulticlassMap(Shaped):
    """A function from (n, K) held scores to (n, K) probabilities."""

    @property
    def n_classes(self) -> int:
        raise NotImplementedError

    def predict(self, scores: AnyArray) -> Floats:
        raise NotImplementedError
