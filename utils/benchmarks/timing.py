"""Times competing engines by turns, so that a noisy machine slows them alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

CALLS_PER_TURN = 5
# A slow model's turn ends after this long.
TURN_SECONDS = 0.5
# An engine that is slower than this is timed only once.
SLOW_MILLISECONDS = 2500
# Long enough for the last engine's threads to stop spinning.
PAUSE_SECONDS = 0.1

Key = TypeVar("Key")


def milliseconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e3


def race(competitors: Mapping[Key, Callable[[], object]], rounds: int) -> dict[Key, float]:
    """Median milliseconds. Each turn starts with an untimed call, which refills the caches."""
    times: dict[Key, list[float]] = {key: [] for key in competitors}
    for _ in range(rounds):
        for key, call in competitors.items():
            if times[key] and min(times[key]) > SLOW_MILLISECONDS:
                continue
            time.sleep(PAUSE_SECONDS)
            if (first := milliseconds(call)) > SLOW_MILLISECONDS and not times[key]:
                times[key].append(first)
                continue
            end = time.perf_counter() + TURN_SECONDS
            for _ in range(CALLS_PER_TURN):
                times[key].append(milliseconds(call))
                if time.perf_counter() > end:
                    break
    return {key: statistics.median(samples) for key, samples in times.items()}


def paired_ratio(call: Callable[[], object], reference: Callable[[], object], pairs: int) -> float:
    """The median of `call`'s time over `reference`'s, for two calls that leave no thread spinning.

    They alternate with no pause, so this resolves a percent where `race` resolves ten.
    """

    def warm_milliseconds(timed: Callable[[], object]) -> float:
        timed()
        return milliseconds(timed)

    return statistics.median(
        warm_milliseconds(call) / warm_milliseconds(reference) for _ in range(pairs)
    )
