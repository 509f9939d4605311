"""Carries a pointer round a loop for each proven address that moves by a fixed step.

Turning a Wasm address into a pointer takes two instructions, and the assembler cannot see through it, since the address
might wrap. Given a pointer, it folds steps into offsets as it unrolls.
"""

from __future__ import annotations

from collections.abc import Mapping

from ..analysis.loops import Loop
from ..analysis.polynomial import Polynomial
from ..analysis.slices import Scope, backward_slice, is_pure
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Inst, Value
from ..ir.types import I64
from .accesses import Proof
from .facts import half_of, within
from .prover import Prover
from .steps import movement, region_of, stride
from .symbols import number

_MOST_POINTERS = 8  # in a loop; each takes two registers
_MAX_DISTANCE = 1 << 16  # between the bases that share one


def carry_pointers(
    b: Builder, prover: Prover, loop: Loop, proofs: Mapping[Inst, Proof]
) -> dict[Inst, tuple[Value, int]]:
    """Gives each access that it can a pointer, and the distance from there to its base."""
    found: dict[tuple[ops.RegionPointer, Polynomial], tuple[Value | None, int]] = {}
    carried = {}
    for inst, proof in proofs.items():
        if not (region := region_of(inst.op, proof)):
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
    if not (moves := movement(symbols, loop, base)) or not moves.step.terms:
        return None
    inside = {inst for block in loop.blocks() for inst in block.insts}
    merges = {param for block in loop.blocks() for param in block.params}
    _, outer = backward_slice([base], loop.header.params, lambda inst: inst in inside and is_pure(inst))
    if any(value.inst in inside or value in merges for value in outer):
        return None
    # The first turn may not make the access, so its address needs a proof of its own.
    if region.space == "linear":
        start_is_exact = within(moves.start, 0, 2 * half)
    else:
        start_is_exact = within(moves.start - symbols.window(region.space), -half // 2, half // 2)
    if not prover.rely_on((*start_is_exact, *within(moves.step, -half, half)), loop.header):
        return None

    with b.before_the_end_of(symbols.source_of(way_in)):
        at_start = Scope(b, {value: value for value in outer} | dict(zip(loop.header.params, way_in.args, strict=True)))
        way_in.args.append(b.emit(region, at_start(base)))
        step = stride(b, symbols, moves.step, base.type)
    loop.header.params.append(pointer := Value(I64))
    for edge in loop.back_edges:
        with b.before_the_end_of(symbols.source_of(edge)):
            edge.args.append(b.add(pointer, step))
    return pointer
