"""Which periods a monitor counts now, which wait, and which it has counted before."""

from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from trueodds.base.errors import InputError
from trueodds.inputs.periods import period_end
from trueodds.stats.bins import FEW_SCORES
from trueodds.workflows.monitor.batches import Batch, tolerance_of
from trueodds.workflows.monitor.state import Reason, Settings, State, Waiting

# Without a maturity, a few empty labels are given up once this many later periods are seen.
_PATIENCE = 4


def sort_out(state: State, batches: list[Batch]) -> tuple[list[Batch], tuple[str, ...]]:
    """The batches still to count, and the names of counted periods that now have other rows."""
    counted, since = {period.name: period for period in state.periods}, state.settings.since
    if not batches[0].name:
        batches = [replace(batches[0], name=_next_name(state, batches[0]))]
    repeats = [batch for batch in batches if batch.name in counted]
    new = [batch for batch in batches if batch.name not in counted]
    if since is not None:
        new = [batch for batch in new if np.datetime64(batch.name) >= np.datetime64(since)]
    return new, tuple(b.name for b in repeats if not counted[b.name].is_of(b.sketch))


def _next_name(state: State, batch: Batch) -> str:
    """A new number, unless these rows were counted. Few distinct scores can recur by chance."""
    if batch.sketch and len(batch.sketch.tally) > FEW_SCORES:
        for period in state.periods:
            if period.is_of(batch.sketch):
                return period.name
    taken = {period.name for period in state.periods}
    return next(str(n) for n in count(len(taken) + 1) if str(n) not in taken)


def count_ready(state: State, batches: list[Batch], now: Any) -> None:
    """Count in order, since the periods whose labels come first need not be typical ones."""
    settings, held, held_up = state.settings, state.open, False
    if held is not None:
        by_name = {batch.name: batch for batch in batches}
        by_name[held.name] = _continued(held, by_name.get(held.name, held))
        batches = [by_name[name] for name in sorted(by_name)]
    waiting = {period.name: period for period in state.waiting}
    tolerance = tolerance_of(batches) if state.tolerance is None else state.tolerance
    state.open = None
    for index, batch in enumerate(batches):
        overdue = settings.maturity or batch is held or index + _PATIENCE < len(batches)
        reason = _reason_to_wait(settings, batch, now, tolerance if overdue else 0.0)
        if reason is None and not held_up:
            state.count(batch, tolerance)
            waiting.pop(batch.name, None)
            continue
        n_rows = batch.n_labelled + batch.n_pending
        waiting[batch.name] = Waiting(batch.name, reason or "behind", n_rows, batch.n_pending)
        if reason == "open" and not (state.open or settings.maturity):
            state.open = batch
        # A period that is no longer fed, or has nothing left, would hold up the others for good.
        hopeless = batch is held or (batch.sketch is None and settings.drop_pending)
        held_up |= reason == "open" or not hopeless
    state.waiting = tuple(waiting.values())


def _reason_to_wait(settings: Settings, batch: Batch, now: Any, spared: float) -> Reason | None:
    """`spared` is the share of pending labels that is no longer waited for."""
    if settings.every:
        age = (now - period_end(batch.name, settings.every)) / np.timedelta64(1, "D")
        if age < settings.maturity:
            return "open" if age < 0 else "immature"
    labelled = batch.sketch and (settings.drop_pending or batch.pending_share <= spared)
    return None if labelled else "pending"


def _continued(held: Batch, new: Batch) -> Batch:
    """Later rows add to an open period, and a full copy of it replaces it."""
    (first, last), (new_first, new_last) = held.span, new.span
    if new_first > last:
        return held + new
    if new_first <= first and new_last >= last:
        return new
    if new_first >= first and new_last <= last:
        return held
    raise InputError(
        f"Rows from {new_first} to {new_last} partly overlap those already fed for the open "
        f"period {held.name}. Feed the whole period, or only rows after {last}."
    )
