"""Pointer provenance: which values point into the C stack, or into another region whose start is known.

Wasm has no pointer type, so a pointer is recognised by how it was computed. From some *roots*, such as the reads of the
stack pointer, a search goes forwards through what compilers do to pointers: adding, subtracting an integer, aligning
with a mask, choosing, and passing to a block. `sp - 64 + 4 * i` points into the stack; `p - sp` and `sp * 2` do not.

This is a guess. A pointer that goes through memory or a call is missed, and a value that two roots reach gets the
first. So each user either tests the address at run time, or only chooses between two correct ways to make an access.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from ..ir import ops
from ..ir.core import Function, Value, signed
from .flows import forward_flows


class Pointer(NamedTuple):
    root: Value
    depth: int | None  # it is at most so many bytes below the root. None if more than constants have moved it


class Provenance:
    def __init__(self, function: Function) -> None:
        self._function = function

    @cached_property
    def _flows(self) -> dict[Value, list[Value]]:
        kinds = ops.VecAdd, ops.VecSub, ops.Binary, ops.Select
        return forward_flows(self._function, lambda inst: isinstance(inst.op, kinds))

    def pointers(self, roots: Iterable[Value]) -> dict[Value, Pointer]:
        """The roots, and every value that seems to point where one of them does."""
        found = {root: Pointer(root, 0) for root in roots}
        reached = list(found)
        for value in reached:
            for user in self._flows.get(value, ()):
                if user not in found and (pointer := _moved(value, user, found)):
                    found[user] = pointer
                    reached.append(user)
        return found

    def stack_pointers(self, index: int | None, more_roots: Iterable[Value] = ()) -> dict[Value, Pointer]:
        """The same, from the reads of the global that is the stack pointer."""
        reads = (i.result for i in self._function.insts() if isinstance(i.op, ops.GlobalGet) and i.op.index == index)
        return self.pointers([*reads, *more_roots])


def deepest(pointers: Iterable[Pointer]) -> dict[Value, int]:
    """For each root, how far below it constants lead. For the stack pointer, that is the size of the frame."""
    depths: dict[Value, int] = {}
    for root, depth in pointers:
        depths[root] = max(depths.get(root, 0), depth or 0)
    return depths


def _moved(value: Value, user: Value, found: dict[Value, Pointer]) -> Pointer | None:
    root, depth = found[value]
    if not isinstance(op := user.op, ops.Lanewise):
        return Pointer(root, None)  # a select or a block's parameter
    left, right = user.args
    number = None if right.bits is None else signed(right.bits, op.elem.bits)
    if op.operation == "sub":
        return Pointer(root, None) if left is value and right not in found else None
    if op.operation == "or":  # LLVM writes it for an addition that cannot carry
        return Pointer(root, None if number is None else depth)
    if op.operation == "add" or (op.operation == "and" and number is not None and number < 0):
        return Pointer(root, None if depth is None or number is None else depth - number)
    return None
