"""Times work on a GPU by the GPU's own clock."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .context import DEFAULT_STREAM, CudaContext


class Stopwatch:
    """Inside `with`, it times each launch of the process on that card, and each `span`. `seconds` is then their sum."""

    def __init__(self, context: CudaContext, times_launches: bool = True) -> None:
        self.seconds = 0.0
        self.spans = 0
        self._context = context
        self._times_launches = times_launches
        self._plain_launch, self._plain_graph_launch = context.launch_kernel, context.launch_graph
        self._streams: dict[int, Any] = {}  # that have a span
        self._events: list[Any] = []  # starts and ends, in turn

    def __enter__(self) -> Stopwatch:
        if self._times_launches:
            self._context.launch_kernel, self._context.launch_graph = self._timed_launch, self._timed_graph_launch
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if self._times_launches:
            self._context.launch_kernel, self._context.launch_graph = self._plain_launch, self._plain_graph_launch
        try:
            if error is None:
                for stream in self._streams.values():
                    self._context.wait(stream)
                pairs = list(zip(self._events[::2], self._events[1::2], strict=True))
                self.seconds = sum(self._context.call("cuEventElapsedTime", *pair) for pair in pairs) / 1e3
                self.spans = len(pairs)
        finally:
            self._context.release_with(self, self._destroy_events)()

    @contextmanager
    def span(self, stream: Any = DEFAULT_STREAM) -> Iterator[None]:
        """Times what is queued on the stream meanwhile."""
        self._streams[int(stream)] = stream
        for _ in range(2):
            self._events.append(self._context.call("cuEventCreate", 0))
        start, end = self._events[-2:]
        self._context.call("cuEventRecord", start, stream)
        yield
        self._context.call("cuEventRecord", end, stream)

    def _timed_launch(self, *args: Any) -> Any:
        *_, stream, _, _ = args
        with self.span(stream):
            return self._plain_launch(*args)

    def _timed_graph_launch(self, graph: Any, stream: Any) -> None:
        with self.span(stream):
            self._plain_graph_launch(graph, stream)

    def _destroy_events(self) -> None:
        while self._events:
            self._context.call("cuEventDestroy", self._events.pop())
