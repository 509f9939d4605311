"""Finds the launches that only just pass a kernel's tests, which is where a wrong proof would show.

The tests cost microseconds, so a search can push one argument after another as far as they allow.
"""

from __future__ import annotations

from collections.abc import Iterator
from random import Random

from tensorwasm.abi.manifest import CompiledFunction
from tensorwasm.runtime.ptx_machine import PtxMachine

from .case import Call

_EDGES = 6  # from each launch that passes
_MOST_MOVES = 3


def is_proven(machine: PtxMachine, kernel: CompiledFunction, call: Call) -> bool:
    return machine.entry_for(kernel, call.grid, call.block, call.args) is kernel.proven


def launches_near(machine: PtxMachine, kernel: CompiledFunction, call: Call, rng: Random) -> Iterator[Call]:
    """Each passes the tests, as `call` must."""
    integers = [at for at, type in enumerate(kernel.signature.params) if type in ("i32", "i64")]
    for _ in range(_EDGES if integers else 0):
        edge = call
        for at in rng.choices(integers, k=rng.randint(1, _MOST_MOVES)):
            edge = _pushed(machine, kernel, edge, at, rng.choice((1, -1, 4, -4, 16, -16)), rng)
        yield edge


def _pushed(machine: PtxMachine, kernel: CompiledFunction, call: Call, at: int, step: int, rng: Random) -> Call:
    size = 1 << int(kernel.signature.params[at][1:])

    def moved(steps: int) -> Call:
        return call._replace(args=(*call.args[:at], (call.args[at] + steps * step) % size, *call.args[at + 1 :]))

    passing, failing = 0, (1 << rng.choice((8, 17, 31, 32, size.bit_length() - 2))) // abs(step)
    if is_proven(machine, kernel, moved(failing)):
        return moved(failing)
    while failing - passing > 1:
        middle = (passing + failing) // 2
        passing, failing = (middle, failing) if is_proven(machine, kernel, moved(middle)) else (passing, middle)
    return moved(passing)
