"""Splits into scalars each vector that is only put together from scalars, and taken apart again.

Wasm has no gathers, so that is what LLVM makes of a loop over interleaved data: its counter is a vector, and each lane
is loaded and stored alone. A vector is four registers anyway, and the analyses of loops can follow scalars.
"""

from __future__ import annotations

from collections import defaultdict

from ..analysis.flows import closure
from ..ir import ops
from ..ir.builder import Builder, lanewise
from ..ir.cfg import incoming_edges
from ..ir.core import Block, Function, Inst, Module, Value, constant
from ..ir.types import V128, ElemType
from .simplify import simplify
from .state import Compilation

_ELEMS = (ElemType.I32, ElemType.I64, ElemType.F32, ElemType.F64)
_BITWISE = ("and", "or", "xor")  # whose lanes have no width of their own


def split_vectors(c: Compilation) -> None:
    for function in c.functions():
        extracts = [inst for inst in function.insts() if isinstance(inst.op, ops.ExtractLane)]
        if not extracts:
            continue
        for elem in _ELEMS:
            ends = [inst.args[0] for inst in extracts if isinstance(inst.op, ops.ExtractLane) and inst.op.elem is elem]
            if ends and (vectors := _made_of_scalars(function, ends, elem)):
                _split(c.module, function, vectors, elem)


def _made_of_scalars(function: Function, ends: list[Value], elem: ElemType) -> dict[Value, None]:
    """Those of `ends` that come from nothing but scalars and constants, with the vectors on the way."""
    sources: dict[Value, list[Value]] = {}
    for block, edges in incoming_edges(function.blocks).items():
        for position, param in enumerate(block.params):
            if param.type is V128 and edges:
                sources[param] = [edge.args[position] for _, edge in edges if edge.args[position].bits is None]
        for inst in block.insts:
            if _has_a_scalar_form(inst, elem):
                sources[inst.result] = [arg for arg in inst.args if arg.type is V128 and arg.bits is None]
    users = defaultdict(list)
    for vector, operands in sources.items():
        for operand in operands:
            users[operand].append(vector)
    whole = closure((vector for vector in (*users, *ends) if vector not in sources), users)
    return closure((end for end in ends if end not in whole), sources)


def _has_a_scalar_form(inst: Inst, elem: ElemType) -> bool:
    op = inst.op
    if isinstance(op, ops.Lanewise) and op.lanes > 1 and not isinstance(op, ops.Compare):
        return op.elem is elem or (op.operation in _BITWISE and not elem.is_float)
    return isinstance(op, ops.Splat | ops.ReplaceLane) and op.elem.bits == elem.bits


def _split(module: Module, function: Function, vectors: dict[Value, None], elem: ElemType) -> None:
    b, count = Builder(module, function), 16 // elem.bytes
    scalars = {vector: [Value(elem.scalar) for _ in range(count)] for vector in vectors if not vector.inst}

    def lanes_of(value: Value) -> list[Value]:
        if value.type is not V128:  # a shift's count
            return [value] * count
        return scalars.get(value) or [b.emit(ops.ExtractLane(elem, lane), value) for lane in range(count)]

    def follow(b: Builder, inst: Inst) -> list[Value] | None:
        op, args = inst.op, inst.args
        if isinstance(op, ops.ExtractLane):
            return [scalars[args[0]][op.lane]] if op.elem is elem and args[0] in vectors else None
        if inst.result not in vectors:
            return None
        if isinstance(op, ops.Lanewise):
            scalar_op = lanewise(op.operation, elem, 1)
            lanes = [b.emit(scalar_op, *own) for own in zip(*map(lanes_of, args), strict=True)]
        elif isinstance(op, ops.ReplaceLane):
            lanes = [*lanes_of(args[0])]
            lanes[op.lane] = b.bitcast(args[1], elem.scalar)
        else:
            lanes = [b.bitcast(args[0], elem.scalar)] * count
        scalars[inst.result] = lanes
        return None  # it stays for any other use

    b.rewrite_blocks(list(function.blocks), (ops.Lanewise, ops.Splat, ops.ReplaceLane, ops.ExtractLane), follow)
    for block, edges in incoming_edges(function.blocks).items():
        for position, param in [*enumerate(block.params)]:
            if param in vectors:
                block.params += scalars[param]
                for _, edge in edges:
                    edge.args += lanes_of(edge.args[position])
                b.replacements[param] = _put_together(block, scalars[param], elem)
    simplify(b.finish())


def _put_together(block: Block, lanes: list[Value], elem: ElemType) -> Value:
    """At the start of the block, for any use of the whole vector. A loop then carries only its lanes."""
    vector = constant(V128, 0)
    for lane, value in enumerate(lanes):
        block.insts.insert(lane, Inst(ops.ReplaceLane(elem, lane), [vector, value], [V128], block.insts[lane].offset))
        vector = block.insts[lane].result
    return vector
