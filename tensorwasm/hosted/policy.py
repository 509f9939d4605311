"""Decides when a nest is compiled and offloaded, and when its guard is to call the host again.

A guard calls after a budget of arrivals. Those are iterations for a guard at a header, and entries for one at an entry,
but only while enough iterations remain. A policy sees only numbers and clocks, so a test can drive it.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Protocol

from ..abi import costs
from ..abi.costs import FEWEST_ROWS, FEWEST_TRIPS
from .sites import Site

_MOST_DOUBLINGS = 40


class Action(Enum):
    STAY = auto()
    COMPILE = auto()  # while the CPU carries on
    COMPILE_IF_PARALLEL = auto()  # since its iterations are too short to launch the loops inside them
    OFFLOAD = auto()  # after waiting for the compile, if need be
    DEMOTE = auto()


class Arrival(NamedTuple):
    site: Site
    remaining: int | None  # iterations, if the loop's count is known
    entries: int  # so far, for a guard at a header
    is_compiled: bool
    threads_in_each: float  # a guess at how many threads an iteration gets, once it is compiled
    cold_bytes: int  # that have yet to go to the device for the first time


class Outcome(NamedTuple):
    has_advanced: bool
    iterations: int | None  # that the device ran, if that is known
    seconds: float  # without the first upload
    failed_its_test: bool = False  # so the rest of this entry would too


class Policy(Protocol):
    guards_all: bool
    guards_headers: bool
    why: dict[Site, str]  # its last word on each nest that it has kept on the CPU

    def budget(self, site: Site) -> int:
        """Asked at the start, and after each call of the host."""

    def pace(self, site: Site) -> float:
        """The seconds that each iteration may take, where they run in order on the device."""

    def decide(self, arrival: Arrival) -> Action: ...

    def learn(self, arrival: Arrival, outcome: Outcome) -> None: ...

    def waste(self, seconds: float) -> None:
        """A compile has taken so long, and its nest is to stay on the CPU after all."""

    def forgive(self) -> list[Site]:
        """A new call starts. Gives the sites whose budgets have changed."""


def _fewest(site: Site) -> int:
    return site.fewest or (FEWEST_TRIPS if site.is_flat else FEWEST_ROWS)


class Always:
    """Offloads whatever can run in parallel. It backs off from a nest that keeps getting nowhere."""

    guards_all, guards_headers = True, False

    def __init__(self) -> None:
        self.why: dict[Site, str] = {}
        self._misses: dict[Site, int] = {}
        self._waits: dict[Site, int] = {}

    def budget(self, site: Site) -> int:
        return self._waits.get(site, 1)

    def pace(self, site: Site) -> float:
        return math.inf

    def decide(self, arrival: Arrival) -> Action:
        if arrival.remaining is None or arrival.remaining >= _fewest(arrival.site):
            return Action.OFFLOAD
        self._miss(arrival.site, arrival.remaining)
        return Action.STAY

    def learn(self, arrival: Arrival, outcome: Outcome) -> None:
        site = arrival.site
        if outcome.has_advanced and (outcome.iterations is None or outcome.iterations >= FEWEST_ROWS):
            self._misses.pop(site, None)
            self._waits.pop(site, None)
        else:
            self._miss(site, arrival.remaining if outcome.failed_its_test and arrival.remaining else 1)

    def _miss(self, site: Site, rest: int) -> None:
        self._misses[site] = misses = min(self._misses.get(site, 0) + 1, _MOST_DOUBLINGS)
        self._waits[site] = max(rest if site.guard == "header" else 1, 1 << max(misses - 2, 0))

    def waste(self, seconds: float) -> None:
        """It compiles whatever that costs."""

    def forgive(self) -> list[Site]:
        sites = list(self._waits)
        self._misses.clear()
        self._waits.clear()
        return sites


_HOT_SECONDS = 0.2  # of a nest on the CPU, before it is compiled: about what a compile costs
_WARM_SECONDS = 0.02  # before its pace is trusted, since the first iterations fault their pages in
_PATIENCE_SECONDS = 1.5  # of the whole program, before the first compile, which also loads the compiler and the device
_WASTE_FACTOR = 10  # a compile that was in vain makes later ones wait so many times its cost
_SHORTEST_SAMPLE_SECONDS = costs.OFFLOAD_SECONDS / 4
_SAMPLE_SECONDS, _SAMPLE_SHARE = 1e-3, 50  # between samples at least, and as a part of the time so far
_FIRST_BUDGET, _BUDGET_GROWTH = 8, 8
_THREAD_SLOWDOWN, _MOST_SPEEDUP = 32, 200  # of one GPU thread beside the CPU, and of a whole card
_MARGIN = 1.5
_MOST_FALSE_COUNTS, _MOST_SKIPPED = 8, 256  # of a tight loop's entries
_MOST_LOSSES, _MOST_LOST_SECONDS = 4, 0.05


@dataclass
class _Profile:
    budget: int = _FIRST_BUDGET
    window: int = _FIRST_BUDGET  # the budget between samples. A shorter one in its place is a probe
    armed_at: float | None = None
    entries: int = 0  # when it was armed
    iterations: int = 0  # on the CPU
    cpu_entries: int = 0
    seconds_each: float = 0  # of an iteration on the CPU
    last_sample: float = 0  # of that. The lesser of two counts, since the thread may have been kept waiting in one
    at_most_each: float = 1e9  # by the last window, which has the time between entries in it too
    saved: float = 0
    losses: int = 0  # in a row
    due_at: float = 0  # for a tight loop, the soonest that the last entry could end if it ran out its count
    false_counts: int = 0  # in a row

    @property
    def average_iterations(self) -> float:
        return self.iterations / max(self.cpu_entries, 1)


class Profit:
    """Offloads a nest only where that should save time, and demotes one that has lost.

    An iteration is timed between two calls of a header's guard that fall within one entry of its loop. A tight loop has
    no such guard, and its time is estimated from its size. Compiling and the first upload are each put off until the
    nest has cost as much as they do. Compiles that are in vain are kept to a small share of the program's time.
    """

    guards_all = guards_headers = False

    def __init__(self, clock: Callable[[], float], cpu_clock: Callable[[], float], gpu: costs.Gpu = costs.A100) -> None:
        """`cpu_clock` may be coarse. It stands still while the program waits, for its input or for a busy machine."""
        self.why: dict[Site, str] = {}
        self._clock, self._cpu_clock = clock, cpu_clock
        self._start, self._cpu_start = clock(), cpu_clock()
        self._gpu = gpu
        self._patience = _PATIENCE_SECONDS
        self._profiles: defaultdict[Site, _Profile] = defaultdict(_Profile)

    def budget(self, site: Site) -> int:
        if (profile := self._profiles.get(site)) is None:
            return _FIRST_BUDGET if site.guard == "header" else 1
        profile.armed_at = self._clock()
        return profile.budget

    def pace(self, site: Site) -> float:
        return self._profiles[site].seconds_each

    def decide(self, arrival: Arrival) -> Action:
        site, profile = arrival.site, self._profiles[arrival.site]
        if profile.losses >= _MOST_LOSSES or (profile.losses and profile.saved < -_MOST_LOST_SECONDS):
            self.why[site] = "it was slower on the device, and was demoted"
            return Action.DEMOTE
        if site.guard == "header":
            self._sample(profile, arrival.entries)
        elif not self._believe(arrival, profile):
            self.why[site] = "it ends long before its count runs out"
            return Action.DEMOTE if profile.false_counts >= _MOST_FALSE_COUNTS else Action.STAY
        remaining = profile.average_iterations if arrival.remaining is None else arrival.remaining
        spent, ahead = profile.seconds_each * profile.iterations, profile.seconds_each * remaining
        if site.guard == "entry":  # the entries until the next call are taken to be like this one
            profile.budget = 1 + int(min(self._sample_seconds() / max(ahead, 1e-9), _MOST_SKIPPED))
            profile.iterations += profile.budget * int(remaining)
            profile.due_at += (profile.budget - 1) * ahead / 4
        usual = profile.seconds_each * profile.average_iterations if site.guard == "header" else 0
        if max(ahead, usual) < costs.OFFLOAD_SECONDS:
            self.why[site] = "each run of it is too short to pay for a launch"
            return Action.STAY
        if not arrival.is_compiled:
            self.why[site] = "it did not run for long enough to pay for compiling it"
            if site.guard == "entry" and ahead >= self._patience:  # it cannot be left midway, so it waits
                return Action.OFFLOAD
            if site.guard == "header" and spent < _WARM_SECONDS:
                ahead = 0
            if spent + ahead < _HOT_SECONDS or self._cpu_clock() - self._cpu_start + ahead < self._patience:
                return Action.STAY
            shortest_step = self._gpu.host_seconds(launches=1, waits=1)  # of a loop that runs in order on the device
            return Action.COMPILE_IF_PARALLEL if profile.seconds_each < shortest_step else Action.COMPILE
        return self._weigh(arrival, remaining, spent, ahead)

    def _believe(self, arrival: Arrival, profile: _Profile) -> bool:
        """The count of a search is only its limit. It gives itself away by being entered again too soon."""
        now, profile.seconds_each = self._clock(), arrival.site.size * costs.CPU_INSTRUCTION_SECONDS
        is_false = arrival.site.may_end_early and (arrival.remaining is None or now < profile.due_at)
        profile.budget, profile.due_at = 1, now + profile.seconds_each * (arrival.remaining or 0) / 4
        profile.false_counts = profile.false_counts + 1 if is_false else 0
        return not is_false

    def _weigh(self, arrival: Arrival, remaining: float, spent: float, cpu_seconds: float) -> Action:
        speedup = min(remaining * arrival.threads_in_each / _THREAD_SLOWDOWN, _MOST_SPEEDUP)
        device_seconds = costs.OFFLOAD_SECONDS / _MARGIN + cpu_seconds / max(speedup, 1e-3)
        if cpu_seconds < _MARGIN * device_seconds:
            self.why[arrival.site] = "it has too few iterations to be quicker on the device"
            return Action.STAY
        forgone = (spent + cpu_seconds) * (1 - device_seconds / cpu_seconds)
        if forgone < arrival.cold_bytes / self._gpu.copy_bytes_per_second:
            self.why[arrival.site] = "it did not run for long enough to pay for copying the memory"
            return Action.STAY
        return Action.OFFLOAD

    def _sample_seconds(self) -> float:
        return max(_SAMPLE_SECONDS, (self._clock() - self._start) / _SAMPLE_SHARE)

    def _sample(self, profile: _Profile, entries: int) -> None:
        """Takes in the window that has just ended, and sets the next."""
        now, arrivals, is_one_entry = self._clock(), profile.budget, entries == profile.entries
        profile.iterations += arrivals
        profile.cpu_entries += entries - profile.entries
        profile.entries = entries
        if profile.armed_at is None:
            return
        seconds, is_probe = now - profile.armed_at, arrivals < profile.window
        if not is_probe:
            profile.at_most_each = seconds / arrivals
            wanted = self._sample_seconds() / max(seconds / arrivals, 1e-10)
            profile.window = max(min(int(wanted), _BUDGET_GROWTH * arrivals), 1)
        if is_one_entry:  # a short sample is mostly the cost of the call
            measured = seconds / arrivals if seconds >= _SHORTEST_SAMPLE_SECONDS else 0
            sample = min(measured, profile.at_most_each)
            profile.seconds_each, profile.last_sample = min(sample, profile.last_sample), sample
        probe = max(int(profile.average_iterations / 4), 1)
        profile.budget = profile.window if is_probe or is_one_entry else min(probe, profile.window)

    def learn(self, arrival: Arrival, outcome: Outcome) -> None:
        profile = self._profiles[arrival.site]
        iterations = profile.average_iterations if outcome.iterations is None else outcome.iterations
        spared = profile.seconds_each * iterations if outcome.has_advanced else 0
        saved = spared - outcome.seconds
        profile.saved, profile.due_at = profile.saved + saved, 0
        if saved > 0:
            profile.losses = 0
            profile.budget, profile.entries = 1, -1  # so that the next entry is offloaded from its start
        elif profile.saved < 0:
            profile.losses += 1

    def waste(self, seconds: float) -> None:
        self._patience += _WASTE_FACTOR * seconds

    def forgive(self) -> list[Site]:
        return []
