"""Marks out one run, so that its counts and its timeline hold nothing that came before or after it."""

from __future__ import annotations

from ..device import Device, Stats
from .timeline import Timeline


class Recorder:
    """A run lasts for the outermost `with`, so it takes in the copies of its arguments and its host functions' calls.

    `stats` and `timeline` are those of the last run. The timeline of a hosted instance is not restarted.
    """

    def __init__(self, device: Device, restarts_timeline: bool = True) -> None:
        self.stats = device.stats and Stats()
        self.timeline = device.timeline
        self._device = device
        self._restarts_timeline = restarts_timeline
        self._depth = 0
        if self.timeline and restarts_timeline:
            device.timeline = None

    def __enter__(self) -> None:
        self._depth += 1
        if self._depth > 1:
            return
        if self.stats:
            self.stats = self._device.stats = Stats(estimated_seconds=0.0 if self.timeline else None)
        if self.timeline and self._restarts_timeline:
            self.timeline = self._device.timeline = Timeline(self.timeline.is_estimated)

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if self._depth:
            return
        if self.stats:
            self._device.stats = Stats()
        if self._restarts_timeline:
            self._device.timeline = None
