"""Kernels that copy a matrix to or from a temporary one, so that a plain product can stand for a less plain nest.

`alpha * a[i][k] * b[k][j]` rounds `alpha * a[i][k]` first, so it is exactly a product of B with a scaled copy of A.
A triangle of C is computed as the whole of a copy, of which only the triangle comes back.
"""

from __future__ import annotations

from ... import abi
from ...ir import ops
from ...ir.builder import Builder
from ...ir.core import Function, Module, Value
from ...ir.types import I32, I64, ElemType
from ...passes.simplify import simplify
from ..plan import Plan
from ..threads import Threads, new_kernel


def build_copy(module: Module, plan: Plan, name: str, elem: ElemType, scale: Value | None) -> Function:
    """A thread takes an element. It is told where by the `abi.MATRIX_COPY` ambients, whose strides are in bytes."""
    b = Builder(module, new_kernel(module, plan, name))
    threads = Threads(b, plan, uses_warps=False)
    source, source_stride, target, target_stride, columns, lowest, diagonals = map(b.ambient, abi.MATRIX_COPY)
    row = b.resize(b.apply("div_u", b.resize(threads.first, I32), b.resize(columns, I32)), I64)
    column = b.sub(threads.first, b.mul(row, columns))
    with b.when(b.all(threads.has_work(), b.apply("lt_u", b.sub(b.sub(column, row), lowest), diagonals))):
        value = b.load(elem.scalar, b.add(source, b.mul(row, source_stride), b.mul(column, elem.bytes)))
        if scale:
            value = b.emit(ops.VecMul(elem, 1), value, threads.scope(scale))
        b.store(value, b.add(target, b.mul(row, target_stride), b.mul(column, elem.bytes)))
    b.return_()
    simplify(b.finish())
    return b.function
