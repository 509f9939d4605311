"""Times work on a GPU by the GPU's own clock."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from ..costs.timeline import Kind, Timeline
from .context import STREAM, CudaContext

_UNTIMED = nullcontext()


class Stopwatch:
    """Inside `with`, it times each launch of the process on that card, and each `span`. `seconds` is then their sum."""

    def __init__(self, context: CudaContext, times_launches: bool = True) -> None:
        self.seconds = 0.0
        self.spans = 0
        self._context = context
        self._times_launches = times_launches
        self._plain_launch = context.launch_kernel
        self._events: list[Any] = []  # starts and ends, in turn

    def __enter__(self) -> Stopwatch:
        if self._times_launches:
            self._context.launch_kernel = self._timed_launch
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if self._times_launches:
            self._context.launch_kernel = self._plain_launch
        try:
            if error is None:
                self._context.wait()
                pairs = list(zip(self._events[::2], self._events[1::2], strict=True))
                self.seconds = sum(self._context.call("cuEventElapsedTime", *pair) for pair in pairs) / 1e3
                self.spans = len(pairs)
        finally:
            self._context.release_with(self, self._destroy_events)()

    @contextmanager
    def span(self) -> Iterator[None]:
        """Times what is queued on the default stream meanwhile."""
        for _ in range(2):
            self._events.append(self._context.call("cuEventCreate", 0))
        start, end = self._events[-2:]
        self._context.call("cuEventRecord", start, STREAM)
        yield
        self._context.call("cuEventRecord", end, STREAM)

    def _timed_launch(self, *args: Any) -> Any:
        with self.span():
            return self._plain_launch(*args)

    def _destroy_events(self) -> None:
        while self._events:
            self._context.call("cuEventDestroy", self._events.pop())


class Profiler:
    """Times each step of a device for its timeline, while it has one. A step then ends before the next is queued."""

    def __init__(self, context: CudaContext, timeline: Timeline | None = None) -> None:
        self.timeline = timeline
        self._context = context

    def step(self, kind: Kind, name: str = "", size: int = 0) -> AbstractContextManager[None]:
        return self._timed(self.timeline, kind, name, size) if self.timeline else _UNTIMED

    @contextmanager
    def _timed(self, timeline: Timeline, kind: Kind, name: str, size: int) -> Iterator[None]:
        with Stopwatch(self._context, times_launches=False) as stopwatch, stopwatch.span():
            yield
        timeline.add(kind, stopwatch.seconds, name, size)
