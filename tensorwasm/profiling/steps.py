"""The pieces of a run, in order, each with the code that it is charged to."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from ..abi import costs
from ..runtime.costs.timeline import COMPARE, COPY, ZERO, Event

Where = Literal["GPU", "one GPU thread", "CPU"]
# The limits that are not a kernel's.
OVERHEAD, COPIES, ONE_THREAD, CPU, UNKNOWN = "launch overhead", "copies", "serial code", "the CPU", "not measured"

_LEAST_DATA_BYTES = 4096  # a smaller copy only carries the arguments or results of a launch
_SHORTEST_KERNEL = 2 * costs.A100.launch_seconds  # on any card, one that is shorter is mostly its launch


class Step(NamedTuple):
    offset: int | None  # of a loop, or else of other code. None for the copy of an argument, or before it is known
    where: Where
    limit: str
    seconds: float
    event: Event | None = None


def loop_launches(steps: Iterable[Step]) -> Iterator[tuple[int | None, float]]:
    """The offset and seconds of each kernel that was launched for a loop."""
    kernels = (step for step in steps if step.event and step.event.kind == "kernel" and step.event.offset is not None)
    return ((step.offset, step.seconds) for step in kernels)


def device_steps(events: Sequence[Event], serial_entry: str | None, in_order: Container[str] = ()) -> Iterator[Step]:
    """Serial code stops for each parallel loop, so the cost of starting it again is charged to that loop.

    What is left without an offset is the serial code's own work, the copies of data, and a launch or map. The entries
    `in_order` are the kernels of loops that stay serial.
    """
    loop = next((event.offset for event in events if event.offset is not None), None)
    for event in events:
        loop = loop if event.offset is None else event.offset
        if event.kind == "kernel" and event.name == serial_entry:
            restart = 0 if loop is None else min(event.seconds, _SHORTEST_KERNEL)
            if restart:
                yield Step(loop, "GPU", OVERHEAD, restart, event)
            if event.seconds > restart:
                yield Step(None, "one GPU thread", ONE_THREAD, event.seconds - restart, None if restart else event)
        elif event.offset is None and event.name in (COPY, ZERO, COMPARE):
            yield Step(None, "GPU", COPIES, event.seconds, event)
        elif event.name in in_order:
            yield Step(event.offset, "one GPU thread", ONE_THREAD, event.seconds, event)
        elif event.kind == "kernel":
            measured = OVERHEAD if event.seconds < _SHORTEST_KERNEL else UNKNOWN
            yield Step(event.offset, "GPU", event.limit or measured, event.seconds, event)
        elif event.bytes >= _LEAST_DATA_BYTES:
            yield Step(event.offset, "GPU", COPIES, event.seconds, event)
        else:
            yield Step(loop, "GPU", OVERHEAD, event.seconds, event)
