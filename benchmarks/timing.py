"""How the benchmarks time a call."""

import time


def timed(call, seconds=2.0):
    """The best time of as many calls as fit in `seconds`, and at least two unless it is slow."""
    times = []
    while sum(times) < seconds * (5 if len(times) < 2 else 1) and len(times) < 2000:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def duration(seconds):
    units = [("s", 1), ("ms", 1e-3), ("µs", 1e-6)]
    unit, size = next((u for u in units if seconds >= 0.9995 * u[1]), units[-1])
    return f"{seconds / size:.3g} {unit}"
