"""`Ops` on the columns of a frame, in whichever engine holds it."""

from typing import Any

import narwhals as nw

from trueodds.base.expressions import EngineOps
from trueodds.base.pieces import Pieces
from trueodds.inputs.frames import Frame


class FrameOps(EngineOps):
    """Each step that is used twice becomes a column of `frame`, so it is computed once."""

    def __init__(self, frame: Frame):
        self.frame = frame
        self.steps: dict[str, str] = {}
        self._prefix = nw.generate_temporary_column_name(8, frame.collect_schema().names())

    def named(self, x: nw.Expr) -> nw.Expr:
        if (key := repr(x)) not in self.steps:
            name = f"{self._prefix}_{len(self.steps)}"
            self.frame = self.frame.with_columns(x.alias(name))
            self.steps[key] = self.steps[repr(nw.col(name))] = name
        return nw.col(self.steps[key])

    def where(self, condition: nw.Expr, yes: Any, no: Any) -> nw.Expr:
        return nw.when(condition).then(yes).otherwise(no)

    def log(self, x: nw.Expr) -> nw.Expr:
        return self.named(self.named(x).log())

    def exp(self, x: nw.Expr) -> nw.Expr:
        return x.exp()

    def abs(self, x: nw.Expr) -> nw.Expr:
        return x.abs()

    def clip(self, x: nw.Expr, low: float, high: float) -> nw.Expr:
        return self.named(x).clip(low, high)

    def piecewise(self, x: nw.Expr, pieces: Pieces) -> nw.Expr:
        raise NotImplementedError
