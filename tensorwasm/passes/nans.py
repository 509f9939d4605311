"""Makes computed NaNs canonical, as wasmtime does, but only where their bits can be seen.

A GPU's arithmetic gives NaNs that Wasm forbids. Further arithmetic, a comparison or a truncation cannot tell one NaN
from another, so a chain of them is canonicalised once, at its end, and an accumulator only after its loop.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from ..ir import ops
from ..ir.core import Block, Function, Inst, TensorWasmOp, Value
from ..ir.types import BITS, F32, F64, V128, ElemType
from .state import Compilation

CANONICAL_NAN = {ElemType.F32: 0x7FC0_0000, ElemType.F64: 0x7FF8_0000_0000_0000}
INFINITY = {ElemType.F32: 0x7F80_0000, ElemType.F64: 0x7FF0_0000_0000_0000}
_KEEP_BITS = ("abs", "neg", "pmin", "pmax")  # a NaN in gives a NaN out, but not a canonical one


def canonicalise_nans(c: Compilation) -> None:
    if not c.options.fast_math:
        for function in c.functions():
            canonicalise_function(function)


def canonicalise_function(function: Function) -> None:
    floats = [inst for inst in function.insts() if inst.results and inst.results[0].type in (F32, F64, V128)]
    for elem in CANONICAL_NAN:
        if raw := {inst.result for inst in floats if _computes(inst.op, elem)}:
            _canonicalise(function, raw, elem)


def uncanonicalised(value: Value) -> Value:
    """The same value, apart from the bits of a NaN."""
    return value.args[0] if isinstance(value.op, ops.Unary) and value.op.kind == "canonicalize" else value


def shows_nan_bits(function: Function, value: Value, elem: ElemType) -> bool:
    """Whether anything but arithmetic uses the value."""
    return any(value in inst.uses() and not _is_blind(inst.op, elem) for inst in function.insts())


def _is_arithmetic(op: TensorWasmOp, elem: ElemType) -> bool:
    return isinstance(op, ops.Lanewise) and op.elem is elem and op.operation not in (*_KEEP_BITS, "copysign")


def _computes(op: TensorWasmOp, elem: ElemType) -> bool:
    if isinstance(op, ops.Convert):
        return op.to is elem and op.source.is_float
    return _is_arithmetic(op, elem) and not isinstance(op, ops.Compare)


def _is_blind(op: TensorWasmOp, elem: ElemType) -> bool:
    if isinstance(op, ops.ManualMma):  # its own NaNs are the hardware's, whichever went in
        return op.inputs is not ElemType.TF32
    return op.source is elem if isinstance(op, ops.Convert) else _is_arithmetic(op, elem)


def _passes_on(op: TensorWasmOp, elem: ElemType) -> bool:
    """Whether its operands' NaN bits show only through its result's."""
    return isinstance(op, ops.Select | ops.WarpRead) or (
        isinstance(op, ops.Lanewise) and op.elem is elem and op.operation in _KEEP_BITS
    )


def _canonicalise(function: Function, raw: set[Value], elem: ElemType) -> None:
    merges = _merges(function)
    raw |= _raw_merges(merges, raw, elem)
    seen = _seen(function, merges, elem)
    for block in function.blocks:
        insts, block.insts = block.insts, []
        done: dict[Value, Value] = {}
        for inst in insts:
            if not raw.isdisjoint(inst.uses()) and not _is_blind(inst.op, elem):
                for operands, index, result in _flows(inst, elem):
                    value = operands[index]
                    if value in raw and (result is None or (result in seen and result not in raw)):
                        operands[index] = done[value] = done.get(value) or _canonical(block, value, elem, inst)
            block.insts.append(inst)


def _flows(inst: Inst, elem: ElemType) -> Iterator[tuple[list[Value], int, Value | None]]:
    """Each use, as a list and a place in it, with the value that it only flows into, if there is one."""
    result = inst.result if _passes_on(inst.op, elem) else None
    yield from ((inst.args, index, result) for index in range(len(inst.args)))
    for edge in inst.edges:
        yield from ((edge.args, index, param) for index, param in enumerate(edge.target.params))


def _canonical(block: Block, value: Value, elem: ElemType, user: Inst) -> Value:
    op = ops.Unary(elem, BITS[value.type] // elem.bits, "canonicalize")
    block.insts.append(inst := Inst(op, [value], [value.type], user.offset))
    return inst.result


def _merges(function: Function) -> dict[Value, list[Value]]:
    merges: defaultdict[Value, list[Value]] = defaultdict(list)
    for inst in function.insts():
        if isinstance(inst.op, ops.Select):
            merges[inst.result] = inst.args[1:]
        elif isinstance(inst.op, ops.WarpRead):  # the same value, in another lane
            merges[inst.result] = inst.args[:1]
        for edge in inst.edges:
            for param, arg in zip(edge.target.params, edge.args, strict=True):
                merges[param].append(arg)
    return dict(merges)


def _raw_merges(merges: dict[Value, list[Value]], raw: set[Value], elem: ElemType) -> set[Value]:
    """The merges that a computed value reaches and no loaded one does. These can be canonicalised after the merge."""
    users = defaultdict(list)
    for merge, sources in merges.items():
        for source in sources:
            users[source].append(merge)

    def reached_from(pending: list[Value]) -> set[Value]:
        found: set[Value] = set()
        while pending:
            fresh = [user for user in users.get(pending.pop(), ()) if user not in found]
            found.update(fresh)
            pending += fresh
        return found

    must_keep = [value for value in users if value not in raw and value not in merges and not has_no_nan(value, elem)]
    return reached_from(list(raw)) - reached_from(must_keep)


def has_no_nan(value: Value, elem: ElemType) -> bool:
    if value.bits is None:
        return isinstance(value.op, ops.Convert) and value.op.to is elem and not value.op.source.is_float
    magnitudes = ((value.bits >> at) % 2 ** (elem.bits - 1) for at in range(0, BITS[value.type], elem.bits))
    return all(magnitude <= INFINITY[elem] for magnitude in magnitudes)


def _seen(function: Function, merges: dict[Value, list[Value]], elem: ElemType) -> set[Value]:
    """The values whose exact bits some instruction depends on."""
    pending = [
        arg
        for inst in function.insts()
        if not _is_blind(inst.op, elem) and not _passes_on(inst.op, elem)
        for arg in inst.args
    ]
    seen = set()
    while pending:
        value = pending.pop()
        if value not in seen:
            seen.add(value)
            pending += value.inst.args if value.inst and _passes_on(value.inst.op, elem) else merges.get(value, ())
    return seen
