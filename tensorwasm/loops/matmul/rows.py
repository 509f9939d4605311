"""A matmul in the order i, k, j: a row of C gets a multiple of each row of B added to it, in memory.

An iteration is one row. Every store in its loop over k must be `c = c + a * b`, lane by lane, and the check shows that
these go along the row once for each k. What the iteration does before and after that loop, such as clearing the row,
may be anything: it is cut out, and runs before and after the matmul. In a triangle, each row is one element longer
or shorter than the one before. The order j, k, i is the same, with every matrix transposed.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...analysis.flows import closure
from ...analysis.loops import Loop
from ...ir import ops
from ...ir.builder import Builder, Variable
from ...ir.core import Block, Inst, TensorWasmOp, Value, constant
from ...ir.types import I64, ElemType
from ...passes.nans import uncanonicalised
from ...support.records import Record
from ..candidates import Candidates
from ..footprints import Access, accesses_of
from ..inspector import after_a_store
from ..iteration import SIDE_EXIT
from ..plan import Plan
from .matrices import (
    Addresses,
    Check,
    Match,
    Site,
    Sites,
    are_all_checked,
    copy_for_part,
    is_transposed,
    keep_only,
    layout_of,
    measure_count,
    roles_of,
    scales_of,
)
from .terms import Element, Term, element, terms


class _Update(Record):
    """One lane of a store, which adds a term to what a load gave."""

    store: Access
    old: Element
    term: Term


def match_rows(plan: Plan) -> Match | None:
    """The plan becomes the check."""
    row, function = plan.row_number(), plan.iteration.function
    # LLVM may have made several versions of the loop over k, of which one runs.
    loops = [loop for loop in Candidates(plan.iteration.module, function).loops if not loop.parent and loop.children]
    inside = {block for loop in loops for block in loop.blocks()}
    successors = {block: [edge.target for edge in block.edges] for block in function.blocks}
    later = closure((target for block in inside for target in successors[block] if target not in inside), successors)
    if not inside or not inside.isdisjoint(later):
        return None
    earlier = [block for block in function.blocks if block not in inside and block not in later]

    addresses = Addresses(plan, "ikj", [loop.header for loop in loops])
    updates = {block: _updates_in(block) for block in function.blocks if block in inside}
    if None in updates.values():
        return None
    every = [update for own in updates.values() for update in own or ()]
    if plan.is_triangular:
        addresses.note_triangle(update.term for update in every)
    sites = {
        block.insts[-1]: addresses.in_order([_site(update, addresses) for update in own])
        for block, own in updates.items()
        if own
    }
    types = {(update.term[0].type, update.old.type) for update in every}
    reached = {access.inst for own in sites.values() for site in own for access in site.values()}
    if len(types) != 1 or any(not reached.isdisjoint(block.insts) for block in earlier):
        return None
    if not (matrices := addresses.guess_all("abc", sites)) or (addresses.slope and is_transposed(matrices)):
        return None
    if (scales := scales_of((update.term for update in every), addresses, plan)) is None:
        return None

    parts: dict[str, Plan] = {}
    for name, blocks in (("before", earlier), ("after", later)):
        insts = {inst for block in blocks for inst in block.insts}
        if any(access.writes for access in accesses_of(insts)):
            if not (part := _part(plan, insts)):
                return None
            parts[name] = part
    is_all_checked, late_loads = are_all_checked(function.blocks, sites), after_a_store(function)
    check = Check(plan, matrices, row, addresses.slope)
    _build_check(plan, check, sites, loops)
    if not check.finish(late_loads):
        return None
    ((inputs, sums),), layout = types, layout_of(matrices)
    plans, shape = (plan, parts.get("before"), parts.get("after")), (addresses.slope, is_transposed(matrices))
    scales = {roles_of(matrices)[name]: scale for name, scale in scales.items()}
    return Match(inputs, sums, layout, True, True, is_all_checked, *plans, scales, *shape)


def _updates_in(block: Block) -> list[_Update] | None:
    """None if it stores anything else."""
    updates = []
    for store in (access for access in accesses_of(block.insts) if access.writes):
        add = uncanonicalised(store.inst.args[1])
        if not isinstance(store.inst.op, ops.StoreUnified) or not isinstance(op := add.op, ops.VecAdd):
            return None
        size = op.elem.bytes
        if store.length.bits != op.lanes * size or op.elem is ElemType.I64:
            return None
        for lane in range(op.lanes):
            choices = ((element(x, op.elem, lane), terms(y, op.elem, lane)) for x, y in (add.args, add.args[::-1]))
            old, found = next((choice for choice in choices if all(choice)), (None, None))
            if not old or not found or len(found) > 1 or old.type is not op.elem or old.access.memory:
                return None
            if old.load not in block.insts:  # it may be from before an earlier addition to the element
                return None
            own = replace(store, offset=store.offset + lane * size, length=constant(I64, size))
            updates.append(_Update(own, old, found[0]))
    return updates


def _site(update: _Update, addresses: Addresses) -> Site:
    a, b = addresses.factors(update.term)
    return {"c": update.store, "old": update.old.access, "a": a.access, "b": b.access}


def _build_check(plan: Plan, check: Check, sites: Sites, loops: Sequence[Loop]) -> None:
    heads = {loop.header.insts[0] for loop in loops}
    # A loop that tests first comes to its header once more, so an iteration is counted where it has done its line.
    tails = {b.insts[-1] for loop in loops for b in loop.own_blocks if any(e in loop.back_edges for e in b.edges)}
    zero = constant(I64, 0)
    counters: dict[str, Variable] = {}

    def start(b: Builder) -> None:
        check.start(b)
        counters.update(j=Variable(b, zero), k=Variable(b, zero))

    def count(b: Builder, inst: Inst) -> Sequence[Value] | None:
        j, k = counters["j"], counters["k"]
        if inst in heads:  # an inner loop may jump here from the middle of a line
            b.trap_if(b.apply("ne", j.get(), 0), SIDE_EXIT)
            j.set(zero)
        for site in sites.get(inst, ()):
            for name, access in site.items():
                check.expect(b, "c" if name == "old" else name, access, j.get(), k.get())
            j.set(b.add(j.get(), 1))
        if inst in tails:
            check.measure_row(b, j.get())
            k.set(b.add(k.get(), 1))
            j.set(zero)
        if plan.iteration.is_end(inst):  # no line may have been left half done
            b.trap_if(b.apply("ne", j.get(), 0), SIDE_EXIT)
            measure_count(b, "k", k.get())
        return [] if any(access.writes for access in accesses_of([inst])) else None

    plan.iteration.rewrite(TensorWasmOp, count, start)


def _part(plan: Plan, insts: set[Inst]) -> Plan | None:
    """A copy that makes only the stores among these instructions."""
    part, twins, _ = copy_for_part(plan)
    own, writers = {twins[inst] for inst in insts}, (ops.StoreUnified, ops.MemoryOp)
    part.iteration.rewrite(writers, lambda b, inst: None if inst in own or inst.results else [])
    # A load from another part would now run at another time.
    return part if keep_only(part, *writers) and all(access.inst in own for access in part.accesses) else None
