"""The default method."""

from trueodds.fits.parametric import fit_logistic_map
from trueodds.maps.shapes import Map
from trueodds.tallies.tally import Tally, on_grid


def fit_auto(tally: Tally) -> Map:
    return fit_logistic_map(on_grid(tally))
