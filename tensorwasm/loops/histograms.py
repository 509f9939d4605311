"""Histogram reductions: `counts[key] += x`, where the key comes from data, becomes an atomic update.

An *update* is a load and a store of one address, with no other store between them, where `monoids` shows that the
stored value is the loaded one combined with data, and nothing else sees either. Updates with one operator commute, so
iterations may share a counter (Pottenger and Eigenmann, "Idiom Recognition in the Polaris Parallelizing Compiler").
The load becomes the operator's identity, which leaves in the stored value just what is to be added.

The run-time test must still show that no other access, and no update with another operator, reaches the counters.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from itertools import permutations

from ..analysis.polynomial import Polynomial
from ..analysis.slices import Scope
from ..ir import ops
from ..ir.builder import Builder, make_jump
from ..ir.core import Block, Function, Inst, Value
from ..ir.folding import mirrored
from ..support.records import Record
from .evolution import Evolution
from .footprints import MAX_OFFSET, accesses_of
from .iteration import INSPECTED_EXIT, SIDE_EXIT, Iteration
from .monoids import Dataflow, Operator, find_operator
from .nest_flow import integer_comparison


class Update(Record):
    load: Inst
    monoid: Operator


def find_updates(function: Function, addresses: Container[Value], fast_math: bool) -> dict[Inst, Update]:
    """For each store to one of these addresses that an atomic instruction could make."""
    found = (pair for block in function.blocks for pair in _read_modify_writes(block.insts))
    if not (pairs := [(load, store) for load, store in found if store.args[0] in addresses]):
        return {}
    dataflow, updates = Dataflow(function), {}
    for load, store in pairs:
        web, (home, _) = dataflow.web(load.result), dataflow.places[store]
        # Through a block parameter, an old count could reach a later run of the same store.
        if dataflow.effects(web) != [store] or not all(value.inst for value in web):
            continue
        if monoid := find_operator(dataflow, load.result, store.args[1], home):
            op = monoid.op
            is_exact = not op.elem.is_float and op.operation != "mul"  # no atomic instruction multiplies
            if op.lanes == 1 and (is_exact or (fast_math and op.operation == "add")):
                updates[store] = Update(load, monoid)
    return updates


def _read_modify_writes(insts: Iterable[Inst]) -> Iterator[tuple[Inst, Inst]]:
    """Each load and store of one whole word, with no store between them."""
    loads: dict[tuple[Value, int, int], Inst] = {}
    for access in accesses_of(insts):
        inst, key = access.inst, (access.address, access.offset, access.memory)
        is_word = (
            isinstance(op := inst.op, ops.MemoryAccess)
            and op.size in (4, 8)
            and op.lanes == 1
            and op.offset % op.size == 0
            and op.offset <= MAX_OFFSET
        )
        if access.writes:
            if is_word and (load := loads.get(key)) and load.result.type is inst.args[1].type:
                yield load, inst
            loads = {}
        elif is_word:
            loads[key] = inst


def store_extremes_always(iteration: Iteration, addresses: Container[Value]) -> bool:
    """Turns `if (x < *p) *p = x` into `*p = min(*p, x)`, for integers. Says if there was any such update."""
    b, is_changed = Builder(iteration.module, iteration.function), False
    for block in iteration.function.blocks:
        branch = block.insts[-1]
        for taken, passed in permutations(branch.edges) if isinstance(branch.op, ops.Branch) else ():
            store, *rest = taken.target.insts
            onward = [(edge.target, edge.args) for inst in rest[:1] for edge in inst.edges]
            if onward != [(passed.target, passed.args)] or taken.args or not isinstance(store.op, ops.StoreUnified):
                continue
            test = integer_comparison(branch.args[0], taken is branch.edges[0])
            if test and store.args[0] in addresses and (extreme := _extreme_stored(block, store, *test)):
                with b.before_the_end_of(block):
                    b.offset = store.offset
                    b.do(store.op, store.args[0], b.apply(extreme, *test[1:]))
                make_jump(branch, passed)
                is_changed = True
                break
    if is_changed:
        iteration.tidy()
    return is_changed


def _extreme_stored(block: Block, store: Inst, kind: str, left: Value, right: Value) -> str | None:
    """For a store that follows the block if the comparison holds. One side must be what its place holds by then."""
    kind, new, old = (kind, left, right) if left is store.args[1] else (mirrored(kind), right, left)
    loads = (load for load, own in _read_modify_writes([*block.insts, store]) if own is store)
    if "_" not in kind or new is not store.args[1] or not any(load.result is old for load in loads):
        return None
    return ("min" if kind.startswith("l") else "max") + kind[2:]


def find_histograms(evolution: Evolution, addresses: Container[Value], fast_math: bool) -> bool:
    """Makes the updates atomic. Says if there were any."""
    iteration = evolution.iteration
    updates = find_updates(iteration.function, addresses, fast_math)
    places = {store: evolution[store.args[0]] for store in updates}
    identities = {update.load: update.monoid.identity for update in updates.values()}

    def replace(b: Builder, inst: Inst) -> list[Value] | None:
        if inst in identities:
            return [identities[inst]]
        if inst not in updates:
            return None
        op, store, (address, addend) = updates[inst].monoid.op, inst.op, inst.args
        assert isinstance(store, ops.StoreUnified)
        # An index that is scaled or masked leaves the alignment to the array's start, which needs no inspector.
        terms = (Polynomial.of(places[inst].width, [term]) for term in places[inst].terms)
        zero = Polynomial.number(places[inst].width, 0)
        rest = sum((term for term in terms if 1 << evolution.low_zeros(term) < store.size), zero)
        is_fixed = evolution.is_fixed_in(None, rest)
        low = evolution.evaluate(Scope(b, {p: p for p in iteration.function.params}), rest) if is_fixed else address
        b.trap_if(b.apply("ne", b.apply("and", low, store.size - 1), 0), SIDE_EXIT if is_fixed else INSPECTED_EXIT)
        b.do(ops.Atomic(op.operation, op.elem, store.offset, store.memory), address, addend)
        return []

    if updates:
        iteration.rewrite(ops.MemoryAccess, replace)
    return bool(updates)
