"""Carries the element that a carried index points to, so that `if (x[i] > x[best]) best = i;` is an argmax.

The index only ever keeps its value or takes a candidate's, and the element of each candidate has just been loaded. So a
second carried value can follow the same choices, and stand for each load through the index. That holds while nothing is
stored. The guard loads the first element, as it does a promoted scalar. Where LLVM has given the candidates a pointer
of their own, the guard also tests that this runs along the same array.
"""

from __future__ import annotations

from itertools import chain

from ..analysis.flows import closure, forward_flows
from ..analysis.loops import find_loops
from ..analysis.polynomial import Polynomial
from ..analysis.scalar_evolution import INTEGERS
from ..analysis.slices import Scope, backward_slice
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Inst, Value
from ..ir.types import BITS
from .evolution import Evolution
from .footprints import MAX_OFFSET
from .iteration import SIDE_EXIT, Carried, Held
from .promote import PromotedRange, PromotedScalar
from .reductions import shadow_merges

_Form = tuple[Polynomial, Polynomial]  # a scale and a base


def carry_selected_loads(evolution: Evolution) -> list[PromotedRange]:
    """For one index. Gives the place of its first element, if it has changed the iteration."""
    iteration, function = evolution.iteration, evolution.iteration.function
    indices = [each for each in evolution.unsteady if each.param.type in INTEGERS]
    if not indices or function.has((ops.StoreUnified, ops.MemoryOp, ops.RawAccess)) or find_loops(function):
        return []
    choices = forward_flows(function, lambda inst: isinstance(inst.op, ops.Select))
    selects = {inst.result for inst in function.insts() if isinstance(inst.op, ops.Select)}
    # `minmax_element` first chooses between two candidates.
    among_candidates = {select: [arm for arm in select.args[1:] if arm in selects] for select in selects}
    for index in indices:
        own = list(closure([index.param], choices))
        for web in (own, list(closure(own, among_candidates))) if iteration[index.next] in own else ():
            if (loads := _Loads.through(evolution, web)) and loads.find_candidates():
                return [loads.carry(index)]
    return []


def _is_like(one: ops.LoadUnified, other: ops.LoadUnified) -> bool:
    return one.but(offset=0, proven=0) == other.but(offset=0, proven=0)


class _Loads:
    """Those at `base + scale * index`, plus their own offset, for each value in the `web` that the index may be."""

    def __init__(
        self, evolution: Evolution, web: list[Value], indices: dict[Inst, Value], op: ops.LoadUnified, form: _Form
    ) -> None:
        self._evolution, self._web, self._indices, self._op = evolution, web, indices, op
        self._scale, self._base = form
        self._elements: dict[Value, Value] = {}  # of each candidate
        self._gap = Polynomial.number(self._base.width, 0)  # from an element to the load that is taken for it

    @staticmethod
    def through(evolution: Evolution, web: list[Value]) -> _Loads | None:
        indices, forms = {}, set()
        for inst in evolution.function.insts():
            if isinstance(inst.op, ops.LoadUnified):
                address = evolution[inst.args[0]]
                for value in web:
                    if (number := evolution.unknowns.number(value)) in address.unknowns:
                        indices[inst] = value
                        forms.add((inst.op, address.split(number) if address.width == BITS[value.type] else None))
        if len(forms) != 1:
            return None
        ((op, form),) = forms
        is_fixed = form and all(evolution.is_fixed_in(None, part) for part in form) and op.offset < MAX_OFFSET
        return _Loads(evolution, web, indices, op, form) if form and is_fixed else None

    def find_candidates(self) -> bool:
        """Says if the element of each has been loaded by the time that it may be chosen."""
        evolution, always = self._evolution, self._evolution.iteration.always_run()
        loaded: dict[Polynomial, Value] = {}
        offers: dict[Value, dict[Polynomial, Value]] = {}  # for each candidate, the loads before it by their gaps
        for inst in evolution.function.insts():
            op = inst.op
            if inst in always and isinstance(op, ops.LoadUnified) and _is_like(op, self._op):
                address = evolution[inst.args[0]]
                loaded[address + Polynomial.number(address.width, op.offset - self._op.offset)] = inst.result
            chosen = inst.args[1:] if inst.results and inst.result in self._web else []
            passed = (zip(edge.args, edge.target.params, strict=True) for edge in inst.edges)
            chosen += [arg for arg, param in chain.from_iterable(passed) if param in self._web]
            for candidate in (value for value in chosen if value not in self._web and value not in offers):
                if backward_slice([candidate], evolution.function.params)[1]:
                    return False
                expected = self._base + self._scale * evolution[candidate]
                offers[candidate] = {address - expected: element for address, element in loaded.items()}
        gaps = [gap for own in offers.values() for gap in own if all(gap in other for other in offers.values())]
        # A constant is another element, and the difference of two plain pointers most likely another array.
        gaps = [gap for gap in gaps if len(gap.terms) not in (1, 2) and evolution.is_fixed_in(None, gap)]
        if gaps:
            self._gap = min(gaps, key=lambda gap: len(gap.terms))
            self._elements = {candidate: own[self._gap] for candidate, own in offers.items()}
        return bool(gaps)

    def carry(self, index: Carried) -> PromotedRange:
        evolution, iteration, op = self._evolution, self._evolution.iteration, self._op
        first, element = (iteration.new_param(Value(op.type)) for _ in range(2))
        twins = shadow_merges(iteration.function, self._web, element, self._elements.__getitem__)
        iteration.carried.append(Carried(element, iteration.hold(first), iteration.hold(twins[iteration[index.next]])))
        helds: list[Held] = []

        def address_of(b: Builder, value: Value) -> Value:
            scope = Scope.within(b, iteration.function.params)
            base, scale = (evolution.evaluate(scope, part) for part in (self._base, self._scale))
            return b.add(base, b.mul(scale, value))

        def hold_first(b: Builder) -> None:
            scope = Scope.within(b, iteration.function.params)
            helds.append(iteration.hold(address_of(b, scope(iteration[index.start]))))
            if self._gap.terms:
                iteration.assume_not(b, b.apply("ne", evolution.evaluate(scope, self._gap), 0))

        def replace(b: Builder, inst: Inst) -> list[Value] | None:
            if inst in self._indices:
                return [twins[self._indices[inst]]]
            if op.offset and iteration.is_end(inst):  # the same address modulo its size may be a trap with this offset
                scope = Scope.within(b, iteration.function.params)
                for candidate in self._elements:
                    b.trap_if(b.apply("gt_u", address_of(b, scope(candidate)), ~op.offset), SIDE_EXIT)
            return None

        iteration.rewrite((ops.LoadUnified, ops.Return), replace, hold_first)
        scalar = PromotedScalar(op.but(offset=0), op.offset, first)
        return PromotedRange(op.memory, helds[0], 0, op.offset, op.offset + op.size, [scalar], is_speculative=True)
