"""Predicts a sequence from its past: with what period does it repeat now?

The best period is the one by which the longest end of the sequence repeats. In `A A B A A`, that is 3 and not 1. It is
believed once it has come round twice. One that is short, or has no item twice, is believed sooner, if what came before
it is unrelated: `X A B C A` has the period 3.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

LONGEST_PERIOD, _SHORT_PERIOD = 64, 16

T = TypeVar("T")


def coming_period(history: Sequence[T | None]) -> list[T]:
    """The items that should come round, from the last of `history` on; or none. No period holds a None."""
    best: list[T] = []
    longest, last = 1, len(history) - 1
    period: list[T] = []
    for start in range(last - 1, max(last - LONGEST_PERIOD, 0) - 1, -1):
        if (item := history[start]) is None:
            break
        period.insert(0, item)
        matched = 0
        while matched <= start and history[start - matched] is history[last - matched]:
            matched += 1
        starts_afresh = matched > start or history[start - matched] not in period
        is_plain = len(period) <= _SHORT_PERIOD or len(set(period)) == len(period)
        if matched >= longest and (matched >= len(period) or (starts_afresh and is_plain)):
            best, longest = period.copy(), matched
    return best
