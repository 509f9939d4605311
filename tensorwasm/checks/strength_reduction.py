"""Strength reduction of proven addresses, and unrolling of the loops that the assembler cannot unroll.

Turning a Wasm address into a pointer takes two instructions, and the assembler cannot see through them, since the
address might wrap. So an address that is `start + iteration * step` becomes a pointer that the loop carries (Allen,
Cocke and Kennedy, "Reduction of operator strength"). The assembler then folds steps into offsets as it unrolls.

It unrolls no loop whose step is only known at run time, such as a grid-stride loop. A short one gets an unrolled copy
in front, which runs several iterations at once while a later one is sure to follow. The loop itself still runs the
last iteration, so nothing after it changes.

Both rewrites need sums that do not wrap, and add that to the launch test.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

from ..analysis.loops import Loop
from ..analysis.polynomial import Polynomial
from ..analysis.scalar_evolution import INTEGERS
from ..analysis.slices import Scope, backward_slice, is_pure
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Block, Edge, Inst, TensorWasmOp, Value, constant
from ..ir.folding import opposite
from ..ir.types import I64, ElemType
from .accesses import Proof
from .constraints import half_of, within
from .prover import Prover
from .symbols import Symbols, number

_MOST_POINTERS = 8  # in a loop; each takes two registers
_MAX_DISTANCE = 1 << 16  # between the bases that share a pointer
_UNROLL_FACTOR = 4
_MAX_UNROLLED_OPS = 32
_PTX_SPACES = {"linear": "global", "shared": "shared", "stack": "stack"}  # `set_up_threads` settles the last


def reduce_strength(b: Builder, prover: Prover, proofs: dict[Inst, Proof]) -> None:
    carried: dict[Inst, tuple[Value, int]] = {}
    for loop in prover.symbols.loops.values():
        own = {inst: proofs[inst] for inst in loop.own_insts() if inst in proofs}
        b.offset = loop.header.insts[0].offset
        if own and len(loop.entry_edges) == 1 and not _unroll(b, prover, loop, own):
            carried |= _carry_pointers(b, prover, loop, own)

    def access(b: Builder, inst: Inst) -> list[Value] | None:
        if inst in carried:
            pointer, distance = carried[inst]
            return _through_pointer(b, inst, pointer, distance + proofs[inst].summand, inst.args[1:])
        if inst in proofs and isinstance(inst.op, ops.FragmentOp) and (region := _region_of(inst.op, proofs[inst])):
            return _through_pointer(b, inst, b.emit(region, inst.args[0]), 0, inst.args[1:])
        return None

    b.rewrite_blocks(list(b.function.blocks), ops.Action, access)
    b.finish()


# Addresses that move by a fixed step


@dataclass(frozen=True)
class _Recurrence:
    """An integer that is `start + iteration * step`. `increment` is the step as the scalar evolution has it."""

    start: Polynomial
    step: Polynomial
    increment: Polynomial


def _recurrence(symbols: Symbols, loop: Loop, value: Value) -> _Recurrence | None:
    """Only if its step can be computed before the loop."""
    evolution = symbols.evolution
    if value.type not in INTEGERS or symbols[value].last_unknown > symbols.iterations[loop]:
        return None
    if not (parts := evolution[value].split(evolution.unknowns.number(loop.header))):
        return None
    increment, start = parts
    has_counters = any(isinstance(evolution.unknowns[unknown], Block) for unknown in increment.unknowns)
    if has_counters or not evolution.is_fixed_in(loop.header, increment):
        return None
    return _Recurrence(symbols.exact(start), symbols.exact(increment), increment)


def _build(b: Builder, symbols: Symbols, loop: Loop, increment: Polynomial) -> Value:
    """If it is the step of one of the loop's counters, that value is reused, which saves a register."""
    evolution = symbols.evolution
    for edge in loop.back_edges:
        for operand in (operand for later in edge.args for operand in later.args):
            is_at_hand = operand.type in INTEGERS and evolution.is_fixed_in(loop.header, evolution.leaf(operand))
            if is_at_hand and evolution[operand] == increment:
                return operand
    values = map(evolution.unknowns.value, increment.unknowns)
    return evolution.evaluate(Scope(b, {value: value for value in values}), increment)


def _stride(b: Builder, symbols: Symbols, loop: Loop, increment: Polynomial) -> Value:
    """A step that fits its type, in 64 bits."""
    if (fixed := increment.as_number) is not None:
        return constant(I64, fixed)
    if increment.width == 64:
        return _build(b, symbols, loop, increment)
    size = math.gcd(*(coefficient for _, coefficient in increment.terms), 1 << 16)
    count = increment.divided(size)
    assert count
    return b.emit(ops.Distance(size), _build(b, symbols, loop, count))


def _region_of(op: TensorWasmOp, proof: Proof) -> ops.RegionPointer | None:
    """For an access that can go through a pointer."""
    if isinstance(op, ops.MemoryAccess):
        return ops.RegionPointer(op.space, op.memory) if op.size == proof.alignment else None
    if isinstance(op, ops.FragmentAccess | ops.MatrixMove):
        return ops.RegionPointer(getattr(op, "space", "shared"), 0)
    return None


def _through_pointer(b: Builder, inst: Inst, pointer: Value, offset: int, others: list[Value]) -> list[Value]:
    """Builds a proven access afresh. `others` are its operands after the address."""
    match op := inst.op:
        case ops.MatrixMove():
            return b.emit_all(op.but(raw=True), b.add(pointer, offset), *others)
        case ops.FragmentAccess():
            return b.emit_all(op.but(raw=True, space=_PTX_SPACES[op.space]), b.add(pointer, offset), *others)
        case ops.StoreUnified():
            return b.emit_all(
                ops.RawStore(op.elem, op.lanes, offset + op.offset, _PTX_SPACES[op.space]), pointer, *others
            )
    assert isinstance(op, ops.LoadUnified)
    loaded = b.emit(ops.RawLoad(op.elem, op.lanes, offset + op.offset, _PTX_SPACES[op.space]), pointer)
    return [b.emit(ops.Convert(ElemType.I32, op.elem, signed=True), loaded) if op.signed and op.size < 4 else loaded]


# Carried pointers


def _carry_pointers(
    b: Builder, prover: Prover, loop: Loop, proofs: Mapping[Inst, Proof]
) -> dict[Inst, tuple[Value, int]]:
    """Gives each access that it can a pointer, and the distance from there to its base."""
    found: dict[tuple[ops.RegionPointer, Polynomial], tuple[Value | None, int]] = {}
    carried = {}
    for inst, proof in proofs.items():
        if not (region := _region_of(inst.op, proof)):
            continue
        address = prover.symbols[proof.base]
        key = region, address - number(address.constant_term)
        if key not in found and len(found) < _MOST_POINTERS:
            found[key] = _carry(b, prover, loop, region, proof.base), address.constant_term
        pointer, first = found.get(key, (None, 0))
        if pointer and abs(address.constant_term - first) < _MAX_DISTANCE:
            carried[inst] = pointer, address.constant_term - first
    return carried


def _carry(b: Builder, prover: Prover, loop: Loop, region: ops.RegionPointer, base: Value) -> Value | None:
    symbols, (way_in,), half = prover.symbols, loop.entry_edges, half_of(base)
    if not (moves := _recurrence(symbols, loop, base)) or not moves.step.terms:
        return None
    inside = {inst for block in loop.blocks() for inst in block.insts}
    merges = {param for block in loop.blocks() for param in block.params}
    _, outer = backward_slice([base], loop.header.params, lambda inst: inst in inside and is_pure(inst))
    if any(value.inst in inside or value in merges for value in outer):
        return None
    # The first iteration may not make the access, so its address needs a proof of its own.
    if region.space == "linear":
        start_is_exact = within(moves.start, 0, 2 * half)
    else:
        start_is_exact = within(moves.start - symbols.window(region.space), -half // 2, half // 2)
    if not prover.rely_on((*start_is_exact, *within(moves.step, -half, half)), loop.header):
        return None

    with b.before_the_end_of(symbols.source_of(way_in)):
        at_start = Scope(b, {value: value for value in outer} | dict(zip(loop.header.params, way_in.args, strict=True)))
        way_in.args.append(b.emit(region, at_start(base)))
        step = _stride(b, symbols, loop, moves.increment)
    loop.header.params.append(pointer := Value(I64))
    for edge in loop.back_edges:
        with b.before_the_end_of(symbols.source_of(edge)):
            edge.args.append(b.add(pointer, step))
    return pointer


# Unrolling


@dataclass(frozen=True)
class _Test:
    """The loop goes on while `kind` holds of the two `sides`."""

    kind: str
    sides: list[tuple[Value, _Recurrence]]


def _unroll(b: Builder, prover: Prover, loop: Loop, proofs: Mapping[Inst, Proof]) -> bool:
    """Says whether it did."""
    block = loop.header
    is_short = len(loop.blocks()) == len(loop.back_edges) == 1 and len(block.insts) <= _MAX_UNROLLED_OPS
    if not is_short or any(isinstance(inst.op, ops.Collective | ops.Call) for inst in block.insts):
        return False
    if test := _test(prover, loop):
        _Unroller(b, prover, loop, proofs).build(test)
    return bool(test)


class _Unroller:
    def __init__(self, b: Builder, prover: Prover, loop: Loop, proofs: Mapping[Inst, Proof]) -> None:
        self.b, self.symbols, self.loop, self.proofs = b, prover.symbols, loop, proofs
        self.block = loop.header
        self.counters = {
            param: moves for param in self.block.params if (moves := _recurrence(self.symbols, loop, param))
        }
        self.moving: dict[Inst, _Recurrence] = {}
        for inst, proof in proofs.items():
            moves, half = _recurrence(self.symbols, loop, proof.base), half_of(proof.base)
            if moves and _region_of(inst.op, proof) and prover.rely_on(within(moves.step, -half, half), self.block):
                self.moving[inst] = moves

    def build(self, test: _Test) -> None:
        b, block, (way_in,) = self.b, self.block, self.loop.entry_edges
        b.block = way_in.target = b.new_block()
        start, way_in.args = way_in.args, []
        _, outer = backward_slice([side for side, _ in test.sides], block.params, block.insts.__contains__)
        at_start = Scope(b, {value: value for value in outer} | dict(zip(block.params, start, strict=True)))
        ahead = [self._later(at_start(side), moves, _UNROLL_FACTOR - 1) for side, moves in test.sides]
        unrolled = b.new_block(value.type for value in (*ahead, *start))
        unrolled.termination = block.termination

        def repeat_or_leave(ahead: list[Value], state: list[Value]) -> None:
            b.end(ops.Branch(), [b.apply(test.kind, *ahead)], [Edge(unrolled, [*ahead, *state]), Edge(block, state)])

        repeat_or_leave(ahead, start)
        b.block = unrolled
        ahead, state = unrolled.params[:2], self._iterations(unrolled.params[2:])
        repeat_or_leave(
            [self._later(v, moves, _UNROLL_FACTOR) for v, (_, moves) in zip(ahead, test.sides, strict=True)], state
        )

    def _later(self, value: Value, moves: _Recurrence, iterations: int) -> Value:
        return self.b.add(value, self.b.mul(_build(self.b, self.symbols, self.loop, moves.increment), iterations))

    def _iterations(self, first: list[Value]) -> list[Value]:
        b, params, state = self.b, self.block.params, first
        pointers: dict[Inst, Value] = {}
        for iteration in range(1, _UNROLL_FACTOR + 1):
            values = dict(zip(params, state, strict=True))
            for inst in self.block.insts[:-1]:
                b.offset, args = inst.offset, [values.get(arg, arg) for arg in inst.args]
                if inst in self.moving and (region := _region_of(inst.op, proof := self.proofs[inst])):
                    if earlier := pointers.get(inst):
                        step = _stride(b, self.symbols, self.loop, self.moving[inst].increment)
                        pointers[inst] = b.add(earlier, step)
                    else:
                        pointers[inst] = b.emit(region, values.get(proof.base, proof.base))
                    results = _through_pointer(b, inst, pointers[inst], proof.summand, args[1:])
                else:
                    results = b.emit_all(inst.op, *args)
                values.update(zip(inst.results, results, strict=True))
            state = [
                self._later(start, self.counters[param], iteration) if param in self.counters else values.get(arg, arg)
                for param, start, arg in zip(params, first, self.loop.back_edges[0].args, strict=True)
            ]
        return state


def _test(prover: Prover, loop: Loop) -> _Test | None:
    """The comparison that keeps the loop going, if it holds in the iterations before any in which it holds."""
    symbols, block = prover.symbols, loop.header
    branch = block.insts[-1]
    if not isinstance(branch.op, ops.Branch):
        return None
    op, values = branch.args[0].op, branch.args[0].args
    if not isinstance(op, ops.Compare) or "_" not in op.kind:
        return None
    sides = [(value, moves) for value in values if (moves := _recurrence(symbols, loop, value))]
    needed, _ = backward_slice(values, block.params, block.insts.__contains__)
    if len(sides) < 2 or not all(map(is_pure, needed)):
        return None
    kind = op.kind if branch.edges[0].target is block else opposite(op.kind)
    left, right = (moves.step for _, moves in sides)
    closing = left - right if kind.startswith("l") else right - left
    # An unsigned counter that falls is near zero at the end, where looking ahead would wrap.
    falls = any(step.terms and not step.looks_positive for step in (left, right))
    if closing.as_number is not None or (falls and kind.endswith("_u")):
        return None
    half = half_of(values[0])
    lowest = -half if kind.endswith("_s") else 0
    ends = [
        symbols[value] + moves.step * number(iterations)
        for value, moves in sides
        for iterations in (0, _UNROLL_FACTOR - 1)
    ]
    goals = [closing, *(goal for end in ends for goal in within(end, lowest, lowest + 2 * half))]
    return _Test(kind, sides) if prover.rely_on(goals, block) else None
