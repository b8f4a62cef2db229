"""The multiclass methods by name."""

from collections.abc import Callable

from trueodds.inputs.matrix import ClassRows
from trueodds.maps.multiclass import MulticlassMap

METHODS: dict[str, Callable[[ClassRows], MulticlassMap]] = {}
