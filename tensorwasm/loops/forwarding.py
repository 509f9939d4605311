"""Scalar replacement: carries in registers the elements that one iteration stores, and a later one loads.

So `a[i] = a[i - 1] + a[i - 2]` becomes a recurrence, which may be a scan. This follows Carr and Kennedy, "Scalar
replacement in the presence of conditional control flow" (1994). An element is *available* where every path has loaded
or stored it, and no later store may have reached it. A load of such an element takes its last value instead.

An element is available at the start of an iteration if the one a step ahead is so at the end. The guard loads it for
the first iteration, as it does a promoted scalar. A store to what seems to be another array is tested to miss it.
"""

from __future__ import annotations

from collections.abc import Mapping
from itertools import combinations
from typing import NamedTuple, cast

from ..analysis.flows import closure, forward_flows
from ..analysis.loops import find_loops
from ..analysis.polynomial import Polynomial
from ..analysis.slices import Scope
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Function, Inst, Value, constant
from ..ir.types import I64, ElemType, Type
from ..ir.words import WORD
from ..passes.predicates import merge_by_selects
from .evolution import Evolution
from .footprints import MAX_OFFSET, Access, accesses_of
from .iteration import SIDE_EXIT, Carried, Iteration
from .promote import PromotedRange, PromotedScalar

_MOST_DISTANCE = 4  # iterations, from the store to the load
_MOST_LOADS = 32  # each pair of arrays needs a test


class _Element(NamedTuple):
    memory: int
    place: Polynomial
    size: int

    @property
    def ahead(self) -> _Element:
        """The same access's in the next iteration."""
        return self._replace(place=self.place + self.place.step)

    def gap_to(self, other: _Element) -> Polynomial | None:
        """If that is the same in every iteration."""
        is_in_step = self.memory == other.memory and self.place.step == other.place.step
        return other.place - self.place if is_in_step else None

    def is_near(self, other: _Element) -> bool:
        return (gap := self.gap_to(other)) is not None and gap.as_number is not None


class Forwarding(NamedTuple):
    elements: Mapping[Inst, _Element]  # of each access that moves by a step
    carried: Mapping[_Element, ops.LoadUnified]  # each with a load that suits it
    redundant: set[Inst]  # the loads of available elements
    apart: dict[tuple[_Element, _Element], None]  # an element, and a store that is taken to miss it


def find_forwarding(evolution: Evolution) -> Forwarding | None:
    function = evolution.iteration.function
    accesses = list(accesses_of(function.insts()))
    if not any(access.writes for access in accesses) or find_loops(function):
        return None
    elements = {access.inst: element for access in accesses if (element := _element_of(evolution, access))}
    stored = {element for inst, element in elements.items() if not inst.results}
    chains = {inst: chain for inst, own in elements.items() if inst.results and (chain := _way_to(stored, own))}
    if not 0 < len(chains) <= _MOST_LOADS or not _has_a_cycle(evolution.iteration, elements, chains):
        return None
    while chains:
        carried = {element: cast(ops.LoadUnified, load.op) for load, chain in chains.items() for element in chain}
        at_end = _follow(function, found := Forwarding(elements, carried, set(), {}))
        kept = {
            load: chain
            for load, chain in chains.items()
            if load in found.redundant and all(element.ahead in at_end for element in chain)
        }
        if len(kept) == len(chains):
            return found
        chains = kept
    return None


def _element_of(evolution: Evolution, access: Access) -> _Element | None:
    address = evolution.affine(access.address)
    if not isinstance(op := access.inst.op, ops.MemoryAccess) or op.offset >= MAX_OFFSET:
        return None
    if not address or not address.step.terms:
        return None
    return _Element(op.memory, address + Polynomial.number(address.width, op.offset), op.size)


def _way_to(stored: set[_Element], element: _Element) -> list[_Element]:
    """The element, and each a step further on, up to one that is stored. Empty if there is none nearby."""
    chain = [element]
    while chain[-1].ahead not in stored:
        if len(chain) == _MOST_DISTANCE:
            return []
        chain.append(chain[-1].ahead)
    return chain


def _has_a_cycle(
    iteration: Iteration, elements: Mapping[Inst, _Element], chains: Mapping[Inst, list[_Element]]
) -> bool:
    """Whether a load depends on its own earlier results. If none does, `distribution` needs no temporary."""
    flows, always = forward_flows(iteration.function), iteration.always_run()
    for carried in iteration.carried:
        flows.setdefault(iteration[carried.next], []).append(carried.param)
    conditions = {arg for block in iteration.function.blocks if block.edges for arg in block.insts[-1].args}
    stores, feeds = [inst for inst in elements if not inst.results], {}
    for store, load in combinations(elements, 2):  # as between the copies of an unrolled body
        if not store.results and load.results and elements[store] == elements[load]:
            flows.setdefault(store.args[1], []).append(load.result)
    for load in chains:
        web = closure([load.result], flows)
        steers = not conditions.isdisjoint(web)
        reached = {elements[inst] for inst in stores if inst.args[1] in web or (steers and inst not in always)}
        feeds[load] = [other for other, chain in chains.items() if chain[-1].ahead in reached]
    return any(load in closure(feeds[load], feeds) for load in chains)


def _follow(function: Function, found: Forwarding) -> set[_Element]:
    """Fills in what is `redundant` and `apart`. Gives the elements that are available at the end."""

    def survives(element: _Element, stored: _Element | None) -> bool:
        if not stored or (gap := element.gap_to(stored)) is None:
            return False
        if gap.as_number is not None:
            return not -stored.size < gap.as_number < element.size
        if is_wanted := any(map(element.is_near, found.carried)):
            found.apart[element, stored] = None
        return is_wanted

    arriving = {function.entry: list(found.carried)}
    at_end: set[_Element] = set()
    for block in function.blocks:
        available = arriving[block]
        for access in accesses_of(block.insts):
            own = found.elements.get(access.inst)
            if access.writes:
                available = [element for element in available if survives(element, own)]
            elif own in available:
                found.redundant.add(access.inst)
            if own and own not in available:
                available = [*available, own]
        for edge in block.edges:
            arriving[edge.target] = [each for each in arriving.get(edge.target, available) if each in available]
        if not block.edges:
            at_end.update(available)
    return at_end


def forward_stores(evolution: Evolution) -> list[PromotedRange]:
    """Gives the places of the first iteration's elements, if it has changed the iteration."""
    if not (found := find_forwarding(evolution)):
        return []
    iteration, ranges = evolution.iteration, []
    params = {element: iteration.new_param(Value(load.type)) for element, load in found.carried.items()}
    firsts = {element: iteration.new_param(param) for element, param in params.items()}
    types = {element: load.type for element, load in found.carried.items()}

    def write(b: Builder, element: _Element, value: Value) -> None:
        b.variables.write(element, b.block, b.bitcast(value, types.setdefault(element, cast(Type, value.type))))

    def read(b: Builder, element: _Element, load: ops.LoadUnified) -> Value:
        return b.bitcast(b.variables.read(element, b.block, types[element]), load.type)

    def start(b: Builder) -> None:
        scope = Scope.within(b, iteration.function.params)
        for element, load in found.carried.items():
            write(b, element, params[element])
            base = iteration.hold(evolution.value_at(scope, element.place, constant(I64, 0)))
            scalar = PromotedScalar(load.but(offset=0), 0, firsts[element])
            ranges.append(PromotedRange(element.memory, base, 0, 0, element.size, [scalar], is_speculative=True))
        for element, stored in found.apart:
            last = b.add(evolution.evaluate(scope, stored.place - element.place), stored.size - 1)
            iteration.assume_not(b, b.apply("lt_u", last, element.size + stored.size - 1))

    def forward(b: Builder, inst: Inst) -> list[Value] | None:
        if iteration.is_end(inst):
            for element, load in found.carried.items():
                helds = map(iteration.hold, (firsts[element], _extended(b, load, read(b, element.ahead, load))))
                iteration.carried.append(Carried(params[element], *helds))
        if not (own := found.elements.get(inst)):
            return None
        if not isinstance(op := inst.op, ops.LoadUnified):
            write(b, own, inst.args[1])
        elif inst not in found.redundant:
            write(b, own, inst.result)
        else:
            if op.offset:  # its sum with the address would not wrap
                b.trap_if(b.apply("gt_u", inst.args[0], ~op.offset), SIDE_EXIT)
            is_extended = (value := read(b, own, op)) is params.get(own) and op.signed == found.carried[own].signed
            return [value if is_extended else _extended(b, op, value)]
        return None

    iteration.rewrite((ops.MemoryAccess, ops.Return), forward, start)
    merge_by_selects(iteration.module, iteration.function)  # so `if (a[i] < a[i - 1]) a[i] = a[i - 1]` is a maximum
    iteration.tidy()
    return ranges


def _extended(b: Builder, load: ops.LoadUnified, value: Value) -> Value:
    """As the load would give it."""
    if load.size >= WORD:
        return value
    if load.signed:
        return b.emit(ops.Convert(ElemType.I32, load.elem, signed=True), value)
    return b.apply("and", value, (1 << load.elem.bits) - 1)
