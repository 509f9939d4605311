"""Private bins: each block keeps its own copy of a histogram's counters in shared memory.

Atomic updates of global memory take turns across the whole card, and those of shared memory only within a block. So a
block sets its copy to the operator's identity, updates that, and at its end adds it to the real counters.

The run-time test has found which addresses the updates reach, and the host passes that range if it is small enough.
An update outside it goes to global memory, so any range gives the right result, an empty one too.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from .. import abi
from ..abi import traps
from ..ir import ops
from ..ir.builder import Builder, lanewise
from ..ir.core import Inst, Value, constant
from ..ir.types import I32, I64
from .monoids import Operator
from .plan import Plan


def find_bins(plan: Plan) -> Bins | None:
    """If all its updates are of one kind."""
    updates = {access.inst.op.but(offset=0) for access in plan.accesses if access.histogram}
    match list(updates):
        case [ops.Atomic() as op]:
            return Bins(op)
    return None


def update_in_place(b: Builder, inst: Inst) -> list[Value]:
    """The address was loaded, so it keeps a check."""
    op, (address, operand) = inst.op, inst.args
    assert isinstance(op, ops.Atomic)
    is_inside = b.emit(ops.InRegion("linear", op.memory, op.elem.bytes, op.offset + op.elem.bytes), address)
    b.trap_if(b.negate(is_inside), traps.MEMORY_BOUNDS)
    pointer = b.add(b.emit(ops.RegionPointer("linear", op.memory), address), op.offset)
    return [b.emit(ops.RawAtomic(op.kind, op.elem), pointer, operand)]


class Bins:
    """They lie at the start of shared memory."""

    def __init__(self, op: ops.Atomic) -> None:
        self._op = op
        self._identity = Operator(lanewise(op.kind, op.elem, 1)).identity

    def clear(self, b: Builder) -> None:
        with self._each(b) as place:
            b.store(self._identity, self._pointer(b, place), 0, "shared")
        b.do(ops.Barrier())

    def update(self, b: Builder, inst: Inst) -> list[Value]:
        """Nothing reads the old count."""
        op, (address, operand) = inst.op, inst.args
        assert isinstance(op, ops.Atomic)
        place = b.sub(address, b.sub(b.ambient(abi.BINS_LOW, address.type), op.offset))
        place = b.apply("and", place, -op.elem.bytes)  # the test has found it aligned, but memory may have changed

        def privately() -> list[Value]:
            return [b.emit(ops.RawAtomic(op.kind, op.elem, "shared"), self._pointer(b, place), operand)]

        is_private = b.apply("lt_u", place, b.ambient(abi.BINS_BYTES, address.type))
        b.either(is_private, privately, lambda: update_in_place(b, inst))
        return [constant(inst.result.type, 0)]

    def flush(self, b: Builder) -> None:
        op = self._op
        b.do(ops.Barrier())
        with self._each(b) as place:
            total = b.load(op.elem.scalar, self._pointer(b, place), 0, "shared")
            with b.when(b.apply("ne", total, self._identity)):
                type = b.module.address_type(op.memory)
                address = b.add(b.ambient(abi.BINS_LOW, type), b.resize(place, type))
                b.do(ops.RawAtomic(op.kind, op.elem), b.emit(ops.RegionPointer("linear", op.memory), address), total)

    @contextmanager
    def _each(self, b: Builder) -> Iterator[Value]:
        """The block's threads share out the places of the bins."""
        first, step = (b.mul(b.emit(ops.GridQuery(q)), self._op.elem.bytes) for q in ("thread_id.x", "block_dim.x"))
        with b.count(first, b.ambient(abi.BINS_BYTES, I32), step) as place:
            yield place

    def _pointer(self, b: Builder, place: Value) -> Value:
        return b.add(b.emit(ops.SharedPointer()), b.resize(place, I64))
