"""Store-to-load forwarding round the loop: carries what an iteration stores last, if the next begins by loading it.

So `a[i] += a[i + 1]` becomes a recurrence in a register, which may be a scan. LLVM does the same for most loops that
run forwards. No store comes between the two accesses, so nothing is assumed. The guard loads the first element, as it
does a promoted scalar.
"""

from __future__ import annotations

from itertools import takewhile

from ..analysis.loops import find_loops
from ..analysis.polynomial import Polynomial
from ..analysis.slices import Scope
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Inst, Value, constant
from ..ir.types import I64, ElemType
from ..ir.words import WORD
from .evolution import Evolution
from .footprints import MAX_OFFSET, Access, accesses_of
from .iteration import SIDE_EXIT, Carried, Held
from .promote import PromotedRange, PromotedScalar


def forward_last_store(evolution: Evolution) -> list[PromotedRange]:
    """Gives the place of the first element, if it has changed the iteration."""
    return [_carry(evolution, *pair)] if (pair := forwardable(evolution)) else []


def forwardable(evolution: Evolution) -> tuple[Inst, Inst] | None:
    """The load and the store."""
    iteration = evolution.iteration
    accesses = list(accesses_of(iteration.function.insts()))
    store = next((access for access in reversed(accesses) if access.writes), None)
    if not store or not isinstance(store.inst.op, ops.StoreUnified) or find_loops(iteration.function):
        return None
    loads = takewhile(lambda access: not access.writes, accesses)
    load = next((load for load in loads if _follows(evolution, load, store)), None)
    return (load.inst, store.inst) if load and iteration.always_run() >= {load.inst, store.inst} else None


def _follows(evolution: Evolution, load: Access, store: Access) -> bool:
    """Whether it reads just what the store wrote in the iteration before."""
    read, written = load.inst.op, store.inst.op
    if not isinstance(read, ops.LoadUnified) or not isinstance(written, ops.StoreUnified) or read.offset >= MAX_OFFSET:
        return False
    if (read.elem, read.lanes, read.memory) != (written.elem, written.lanes, written.memory):
        return False
    source, target = evolution.affine(load.address), evolution.affine(store.address)
    if not source or not target or not target.step.terms or (read.size < WORD and read.lanes > 1):
        return False
    return target - source == target.step + Polynomial.number(target.width, load.offset - store.offset)


def _carry(evolution: Evolution, load: Inst, store: Inst) -> PromotedRange:
    iteration, op = evolution.iteration, load.op
    assert isinstance(op, ops.LoadUnified)
    first, element = (iteration.new_param(load.result) for _ in range(2))
    helds: list[Held] = []

    def hold_first(b: Builder) -> None:
        scope = Scope.within(b, iteration.function.params)
        helds.append(iteration.hold(evolution.value_at(scope, evolution[load.args[0]], constant(I64, 0))))

    def forward(b: Builder, inst: Inst) -> list[Value] | None:
        if inst is store:
            stored = store.args[1]
            if op.size < WORD and op.signed:
                stored = b.emit(ops.Convert(ElemType.I32, op.elem, signed=True), stored)
            elif op.size < WORD:
                stored = b.apply("and", stored, (1 << op.elem.bits) - 1)
            iteration.carried.append(Carried(element, iteration.hold(first), iteration.hold(stored)))
        if inst is not load:
            return None
        b.trap_if(b.apply("gt_u", load.args[0], ~op.offset), SIDE_EXIT)  # the sum with its offset would not wrap
        return [element]

    iteration.rewrite(ops.MemoryAccess, forward, hold_first)
    scalar = PromotedScalar(op.but(offset=0), op.offset, first)
    return PromotedRange(op.memory, helds[0], 0, op.offset, op.offset + op.size, [scalar], is_speculative=True)
