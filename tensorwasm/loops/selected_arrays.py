"""Gives each array its own access, where LLVM has made one access through a choice of pointers.

`mask[i] ? a[i] : b[i]` becomes a load of `(mask[i] ? a : b)[i]`. The range of that address takes in whatever lies
between the two arrays, so the run-time test would fail. Here the iteration compares the pointer with each that it may
be, and branches to an access of that array alone.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations

from ..analysis.flows import closure, forward_flows
from ..analysis.loops import find_loops
from ..analysis.polynomial import ITERATION, Polynomial
from ..analysis.slices import Scope, backward_slice, is_pure
from ..ir import ops
from ..ir.builder import Builder
from ..ir.cfg import Dominators, defining_blocks
from ..ir.core import Block, Function, Inst, Value, constant
from ..ir.types import I32, ElemType
from ..support.records import Record
from .array_groups import are_near, pointers_in
from .evolution import Evolution
from .monoids import chooses_words

_MOST_ARRAYS = 4


class _Selection(Record):
    """The address of an access in `block` adds `pointer`, which is always one of the `arrays`."""

    block: Block
    access: Inst
    pointer: Value
    arrays: list[Value]


def separate_selected_arrays(evolution: Evolution) -> bool:
    """Says if it has changed the iteration."""
    if not (selections := list(_selections(evolution))):
        return False
    function = evolution.iteration.function
    home, dominators, flows = defining_blocks(function.blocks), Dominators(function), forward_flows(function)
    loop_of = {block: loop for loop in find_loops(function, dominators) for block in loop.own_blocks}

    def suits(selection: _Selection) -> bool:
        """Not a choice outside the access's own loop, as where a time loop swaps its arrays."""
        chooser = home[selection.pointer]
        are_at_hand = all(dominators.dominates(home.get(array, chooser), chooser) for array in selection.arrays)
        return are_at_hand and loop_of.get(chooser) is loop_of.get(selection.block)

    def separate(b: Builder, access: Inst) -> Sequence[Value] | None:
        if not (selection := wanted.get(access)):
            return None
        pointer, moved = selection.pointer, closure([selection.pointer], flows)
        others = backward_slice(access.args[:1], [pointer], lambda inst: is_pure(inst) and inst.result in moved)[1]

        def one_of(array: Value, *rest: Value) -> Sequence[Value]:
            if rest:
                return b.either(b.apply("eq", pointer, array), partial(one_of, array), partial(one_of, *rest))
            address = Scope.within(b, others).extended([(pointer, array)])(access.args[0])
            return b.emit_all(access.op, address, *access.args[1:])

        return one_of(*selection.arrays)

    if wanted := {selection.access: selection for selection in selections if suits(selection)}:
        evolution.iteration.rewrite(ops.MemoryAccess, separate)
    return bool(wanted)


def _selections(evolution: Evolution) -> Iterator[_Selection]:
    function = evolution.iteration.function
    choices = {param: merge.forward for param, merge in evolution.merges.items() if not merge.back}
    choices |= {inst.result: inst.args[1:] for inst in function.insts() if isinstance(inst.op, ops.Select)}
    choices |= _choices_in_lanes(function)
    stored = {inst.args[0] for inst in function.insts() if isinstance(inst.op, ops.StoreUnified)}
    for block in function.blocks if choices else ():
        for access in (inst for inst in block.insts if isinstance(inst.op, ops.MemoryAccess)):
            address = evolution[access.args[0]]
            # A store that does not move may be a histogram's update, which must keep one address with its load.
            terms = () if access.args[0] in stored and ITERATION not in address.unknowns else address.terms
            added = (evolution.unknowns[m[0]] for m, factor in terms if len(m) == 1 == factor and m[0] < ITERATION)
            for pointer in (value for value in added if isinstance(value, Value) and value in choices):
                arrays = [value for value in closure([pointer], choices) if value not in choices]
                pairs = combinations((evolution[array] for array in arrays), 2)
                if 1 < len(arrays) <= _MOST_ARRAYS and all(_seem_different(*pair) for pair in pairs):
                    yield _Selection(block, access, pointer, arrays)


def _choices_in_lanes(function: Function) -> dict[Value, list[Value]]:
    """A vector loop chooses four pointers at once, between vectors that each repeat one."""
    mixes = {inst.result: inst.args[:2] for inst in function.insts() if inst.results and chooses_words(inst.result)}
    found = {}
    for inst in function.insts() if mixes else ():
        if isinstance(op := inst.op, ops.ExtractLane) and op.elem is ElemType.I32 and inst.args[0] in mixes:
            words = [_word_of(vector, op.lane) for vector in closure(inst.args, mixes) if vector not in mixes]
            if all(words):
                found[inst.result] = list(filter(None, words))
    return found


def _word_of(vector: Value, lane: int) -> Value | None:
    if vector.bits is not None:
        return constant(I32, vector.bits >> 32 * lane)
    return vector.args[0] if vector.op == ops.Splat(ElemType.I32) else None


def _seem_different(one: Polynomial, other: Polynomial) -> bool:
    """A clamped index of bytes is a choice too, but not of arrays."""
    if (one - other).as_number is not None:
        return not are_near(one, other)
    return bool(pointers_in(one) and pointers_in(other)) and pointers_in(one) != pointers_in(other)
