"""A matmul in the order i, j, k: each element of C is a dot product, between a first value and an epilogue.

The loops over i and j have been collapsed, so an iteration computes one element. That element is promoted to a
register, and `sums` then looks for a value that is the sum of all the products. If the iteration stores just that, the
matmul goes straight to C. Otherwise it goes to a temporary matrix: the part before it stores each first value there,
and the part after it loads each sum and runs the epilogue. A triangle is checked as if it were the whole rectangle.
"""

from __future__ import annotations

import itertools
from collections.abc import Container, Mapping, Sequence

from ... import abi
from ...analysis.flows import closure, forward_flows
from ...analysis.slices import Scope
from ...ir import ops
from ...ir.builder import Builder, Variable
from ...ir.core import Inst, TensorWasmOp, Value, constant
from ...ir.ssa import merge_equal_params
from ...ir.types import BITS, F32, F64, I32, I64, PRED, ElemType
from ...passes.nans import canonicalise_function, uncanonicalised
from ...passes.promote import promote
from ..candidates import looping_insts
from ..collapse import run_whole_rows
from ..evolution import invariants
from ..footprints import Access
from ..inspector import after_a_store
from ..iteration import SIDE_EXIT, Iteration
from ..plan import Plan
from .matrices import (
    Addresses,
    Check,
    Match,
    Sites,
    are_all_checked,
    copy_for_part,
    keep_only,
    layout_of,
    measure_count,
    scales_of,
)
from .sums import Sum, find_sum


def match_dots(plan: Plan) -> Match | None:
    """The plan has one collapsed level. It becomes the check."""
    iteration, row = plan.iteration, plan.row_number()
    (level,), counters = plan.levels, [carried.param for carried in plan.evolution.steps]
    if is_triangular := iteration[level.count] in closure(counters, forward_flows(iteration.function)):
        run_whole_rows(plan)
    iteration.require({access.inst for access in plan.accesses if access.writes})
    plan.analyse()
    late_loads = after_a_store(iteration.function)
    if not (old := _promote_element(plan, row)):
        return None
    has_nans = _drop_canonicalisation(iteration)
    plan.analyse()
    if not iteration.comes_round or not (found := _find_dot_product(iteration)):
        return None
    sums, types = ElemType(str(found.value.type)), {left.type for own in found.terms.values() for left, _ in own}
    addresses = Addresses(plan, "ijk")
    if is_triangular:
        addresses.note_triangle(itertools.chain(*found.terms.values()))
    sites = _sites(found, addresses, is_ordered=sums.is_float)
    if len(types) > 1 or not (matrices := addresses.guess_all("ab", sites)):
        return None
    if (scales := scales_of(itertools.chain(*found.terms.values()), addresses, plan)) is None:
        return None

    (element,) = (access for access in plan.accesses if access.writes)
    stored = uncanonicalised(element.inst.args[1])
    is_plain = stored is uncanonicalised(found.value) and element.alignment == sums.bytes and found.first in (None, old)
    is_direct = is_plain and addresses.is_row_major(element)
    before = after = None
    if is_direct:
        if not (matrix := addresses.guess("c", [[element]])) or matrix.axes != "ij":
            return None
        matrices["c"] = matrix
    else:
        parts = _Parts(plan, row, addresses.slope, found, late_loads, has_nans)
        if (found.first and not (before := parts.before(found.first))) or not (after := parts.after()):
            return None
    is_all_checked = is_direct and are_all_checked(iteration.function.blocks, sites, (element.inst, old.inst))
    check = Check(plan, matrices, row, addresses.slope)
    _build_check(plan, check, sites, element if is_direct else None, is_triangular)
    if not check.finish(late_loads):
        return None
    how = layout_of(matrices), is_direct, found.first is not None, is_all_checked
    return Match(types.pop(), sums, *how, plan, before, after, scales, addresses.slope)


def _promote_element(plan: Plan, row: Value) -> Value | None:
    """Leaves one store, at the end, and gives the element's value before the iteration.

    Side exits make sure that each access which was taken for one of the element really is.
    """
    iteration, stores = plan.iteration, [access for access in plan.accesses if access.writes]
    if not stores or not isinstance(last := stores[-1].inst.op, ops.StoreUnified) or last.lanes > 1 or last.memory:
        return None
    store, place = ops.StoreUnified(last.elem, 1), plan.strides.place(stores[0])
    is_whole = store.size >= 4  # a narrower store does not keep all of its value
    own = {a.inst: a for a in plan.accesses if a.writes or (is_whole and plan.strides.place(a) == place)}
    if any(a.memory or not isinstance(a.inst.op, ops.MemoryAccess) or a.alignment != store.size for a in own.values()):
        return None
    along_row = plan.evolution.unknowns.number(plan.levels[0].number)
    if len({plan.strides.parts(each).get(along_row) for each in stores}) > 1:  # as where it fills in a mirror image
        return None
    starts: dict[str, Value] = {}

    def start(b: Builder) -> dict[str, Value]:
        scope = Scope.within(b, plan.inputs)
        address = Addresses(plan, "ijk").at(scope, stores[0], row, plan.levels[0].number)
        old = b.emit(ops.LoadUnified(store.elem, 1), address)
        starts.update(address=address, element=old, is_unwritten=constant(PRED, 1))
        return starts

    def test(b: Builder, inst: Inst, variables: Mapping[str, Variable]) -> None:
        if iteration.is_end(inst):
            b.trap_if(variables["is_unwritten"].get(), SIDE_EXIT)
            b.do(store, starts["address"], variables["element"].get())
        elif access := own.get(inst):
            b.trap_if(b.apply("ne", b.add(access.address, access.offset), starts["address"]), SIDE_EXIT)
            if access.writes:
                variables["is_unwritten"].set(constant(PRED, 0))

    accesses = dict.fromkeys(own, "element")
    promote(iteration.module, iteration.function, accesses, start, (ops.MemoryAccess, ops.Return), test)
    iteration.tidy()
    return starts["element"]


def _drop_canonicalisation(iteration: Iteration) -> bool:
    """With its NaNs left as they are, the element is the very same value as the sum that LLVM keeps beside it.

    A float from before the nest keeps its own, since nothing here would say that it needs one. Says if any went.
    """
    function, fixed = iteration.function, invariants(iteration)
    choices = forward_flows(function, lambda inst: isinstance(inst.op, ops.Select))
    inputs = closure((value for value in fixed if value.type not in (I32, I64)), choices)
    results = (result for inst in function.insts() for result in inst.results if result not in fixed)
    raw = {
        value: source for value in results if (source := uncanonicalised(value)) is not value and source not in inputs
    }
    function.substitute(raw)
    merge_equal_params(function)
    iteration.tidy()
    return bool(raw)


def _find_dot_product(iteration: Iteration) -> Sum | None:
    """The last such value that is used in a block which every iteration runs once."""
    function = iteration.function
    once = iteration.always_run() - looping_insts(function)
    blocks = (block for block in function.blocks if block.insts[-1] in once)
    used = [(value, block) for block in blocks for inst in block.insts for value in inst.args if value.bits is None]
    return find_sum(function, [use for use in reversed(used) if use[0].type in (I32, F32, F64)])


def _sites(found: Sum, addresses: Addresses, is_ordered: bool) -> Sites:
    sites = {}
    for block, terms in reversed(found.terms.items()):  # a remainder loop is the best guide, and it comes last
        own = [{"a": a.access, "b": b.access} for a, b in map(addresses.factors, terms)]
        sites[block.insts[-1]] = own if is_ordered else addresses.in_order(own)
    return sites


def _build_check(plan: Plan, check: Check, sites: Sites, c: Access | None, is_triangular: bool) -> None:
    (level,) = plan.levels
    counters: dict[str, Variable] = {}

    def start(b: Builder) -> None:
        check.start(b)
        counters["k"] = Variable(b, constant(I64, 0))

    def count(b: Builder, inst: Inst) -> Sequence[Value] | None:
        k = counters["k"]
        for site in sites.get(inst, ()):
            for name, access in site.items():
                check.expect(b, name, access, level.number, k.get())
            k.set(b.add(k.get(), 1))
        if plan.iteration.is_end(inst):
            measure_count(b, "k", k.get())
            check.measure_row(b, plan.iteration[level.count] if is_triangular else level.width)
            if c:
                check.expect(b, "c", c, level.number, k.get())
        return [] if isinstance(inst.op, ops.StoreUnified) else None

    plan.iteration.rewrite(TensorWasmOp, count, start)


class _Parts:
    """Cuts out what runs before and after a matmul that goes to a temporary matrix."""

    def __init__(
        self, plan: Plan, row: Value, slope: int, found: Sum, late_loads: Container[Inst], has_nans: bool
    ) -> None:
        self._plan, self._row, self._slope, self._sum = plan, row, slope, found.value
        self._late_loads, self._has_nans = late_loads, has_nans

    def before(self, first: Value) -> Plan | None:
        part, insts, values = copy_for_part(self._plan)

        def store_first(b: Builder, store: Inst) -> list[Value]:
            b.store(values.get(first, first), self._temporary(b))
            return []

        part.iteration.rewrite(ops.StoreUnified, store_first)
        return self._finish(part, insts)

    def after(self) -> Plan | None:
        part, insts, values = copy_for_part(self._plan)
        total = values[self._sum]

        def load_sum(b: Builder) -> None:
            b.replacements[total] = b.load(total.type, self._temporary(b))

        part.iteration.prepend(load_sum)
        if not self._finish(part, insts):
            return None
        # In a loop, the value may have stood for each partial sum in turn.
        used_in_loops = (value for inst in looping_insts(part.iteration.function) for value in inst.uses())
        return None if any(isinstance(value.op, ops.RawLoad) for value in used_in_loops) else part

    def _temporary(self, b: Builder) -> Value:
        (level,) = self._plan.levels
        number = b.add(b.mul(self._row, b.add(level.width, int(self._slope < 0))), level.number)
        return b.add(b.ambient(abi.PRODUCT), b.mul(number, BITS[self._sum.type] // 8))

    def _finish(self, part: Plan, insts: Mapping[Inst, Inst]) -> Plan | None:
        if not keep_only(part, ops.StoreUnified, ops.RawStore):
            return None
        if self._has_nans:
            canonicalise_function(part.iteration.function)
            part.analyse()
        # One of these might have read the element, by another pointer, while that was in memory.
        late = {twin for inst, twin in insts.items() if inst in self._late_loads}
        return None if any(not access.writes and access.inst in late for access in part.accesses) else part
