"""Lowers the manual tensor-core ops of a kernel: their result registers, layout queries and checks."""

from __future__ import annotations

from collections.abc import Sequence

from ...abi import traps
from ...ir import ops
from ...ir.builder import Builder, rewrite
from ...ir.core import Inst, Value, constant
from ...ir.types import F32, F64, I32, I64, PRED, WARP, ElemType
from ...matmul.layouts import all_layouts, coordinate
from ..addresses import expected_place
from ..state import Compilation

_ROWS_PER_MATRIX = 8
ROW_BYTES = 16


def resolve_manual_queries(c: Compilation) -> None:
    """All that touches a result register has been inlined, so each is a variable of the entry."""
    for function in c.functions():
        if function.traits.threaded:
            rewrite(c.module, function, (ops.ResultRegister, ops.LanePosition), _resolve)


def _resolve(b: Builder, inst: Inst) -> list[Value]:
    op = inst.op
    if isinstance(op, ops.LanePosition):
        return [coordinate(b, all_layouts()[op.operand], op.axis, *inst.args)]
    assert isinstance(op, ops.ResultRegister)
    if isinstance(op, ops.GetResult):
        b.variables.initial[op.type, op.number] = constant(op.type, 0)
        return [b.variables.read((op.type, op.number), b.block, op.type)]
    views = (F64,) if op.type is F64 else (I32, F32)
    for view in views:  # the one that nothing reads is dead code
        b.variables.write((view, op.number), b.block, b.bitcast(inst.args[0], view))
    return []


def lower_manual_mma(b: Builder, op: ops.ManualMma, args: Sequence[Value]) -> list[Value] | None:
    """PTX defines a product only of tf32s that a conversion made."""
    if op.inputs is not ElemType.TF32:
        return None
    inputs = len(op.registers("a") + op.registers("b"))
    rounded = [b.bitcast(b.emit(ops.RoundToTf32(), b.bitcast(arg, I32)), F32) for arg in args[:inputs]]
    return b.emit_all(op, *rounded, *args[inputs:])


def lower_matrix_move(b: Builder, op: ops.MatrixMove, address: Value, *stored: Value) -> list[Value]:
    """Each lane has its own address, but all trap together: the instruction is undefined once one has gone."""

    def in_any_lane(condition: Value) -> Value:
        return b.apply("ne", b.emit(ops.WarpVote(), condition, constant(I32, -1)), 0)

    address = b.resize(address, I64)
    if op.count * _ROWS_PER_MATRIX < WARP:  # the other lanes' addresses mean nothing, but sm_75 needs valid ones
        is_used = b.apply("lt_u", b.emit(ops.GridQuery("lane_id")), op.count * _ROWS_PER_MATRIX)
        address = b.select(is_used, address, b.resize(b.emit(ops.WindowAddress("shared")), I64))
    misaligned = b.apply("ne", b.apply("and", address, ROW_BYTES - 1), 0)
    inside, pointer = constant(PRED, 0), b.emit(ops.SharedPointer())
    if b.function.traits.shared_bytes:  # else the launch may have no windows to test against
        inside, pointer, _ = expected_place(b, "shared", 0, address, constant(I64, ROW_BYTES))
    with b.when(in_any_lane(b.any(misaligned, b.negate(inside)))):
        b.trap_if(in_any_lane(misaligned), traps.MATRIX_ROW_ALIGNMENT)
        b.trap(traps.MATRIX_ROW_SPACE)
    return b.emit_all(op.but(raw=True), pointer, *stored)
