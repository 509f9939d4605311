"""Makes a select of a cast from a float that is guarded, and so cannot trap.

Wasm's first such casts trap where C's are merely undefined, so LLVM branches round each. A loop that seems able to trap
would need an inspector of all its data.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable

from ..analysis.slices import is_pure
from ..ir import ops
from ..ir.builder import Builder
from ..ir.cfg import incoming_edges
from ..ir.core import Block, Function, Module, Value
from ..ir.types import ElemType
from .simplify import simplify
from .state import Compilation

_Bounds = dict[Value, tuple[float, float]]  # both inclusive; a value that has any is no NaN
_ANY = -math.inf, math.inf
_FORMATS = {ElemType.F32: "<f", ElemType.F64: "<d"}
_BY_COMPARISON: dict[str, Callable[[float], tuple[float, float]]] = {
    "lt": lambda limit: (-math.inf, math.nextafter(limit, -math.inf)),
    "le": lambda limit: (-math.inf, limit),
    "gt": lambda limit: (math.nextafter(limit, math.inf), math.inf),
    "ge": lambda limit: (limit, math.inf),
}
_LONGEST_ARM = 8  # instructions: the cast, its tests and the jump


def select_guarded_casts(c: Compilation) -> None:
    for function in c.functions():
        if function.has(ops.TrapIf) and _select_all(c.module, function):
            simplify(function)


def _select_all(module: Module, function: Function) -> bool:
    b, has_changed = Builder(module, function), False
    for arm, edges in incoming_edges(function.blocks).items():
        if len(edges) != 1 or not _is_a_cast(arm):
            continue
        b.block, into = edges[0]
        branch, onward = b.block.insts[-1], arm.edges[0]
        if not isinstance(branch.op, ops.Branch):
            continue
        is_taken = into is branch.edges[0]
        past, known = branch.edges[1 if is_taken else 0], _bounds(branch.args[0], is_taken)
        traps = [inst for inst in arm.insts if isinstance(inst.op, ops.TrapIf)]
        if past.target is onward.target and all(_is_false(trap.args[0], known) for trap in traps):
            b.block.insts[-1:], b.offset = filter(is_pure, arm.insts[:-1]), branch.offset
            first, second = (onward, past) if is_taken else (past, onward)
            b.jump(past.target, [b.select(branch.args[0], *pair) for pair in zip(first.args, second.args, strict=True)])
            has_changed = True
    return has_changed


def _is_a_cast(block: Block) -> bool:
    if block.params or not 2 < len(block.insts) <= _LONGEST_ARM:
        return False
    *tests, cast, end = (inst.op for inst in block.insts)
    is_tested = all(isinstance(op, ops.Compare | ops.Logic | ops.TrapIf) for op in tests)
    return is_tested and isinstance(cast, ops.Convert) and isinstance(end, ops.Jump)


def _bounds(condition: Value, holds: bool = True, depth: int = 3) -> _Bounds:
    """What is known of floats where the condition holds, or does not."""
    match condition:
        case Value(ops.Logic("not"), [negated]) if depth:
            return _bounds(negated, not holds, depth - 1)
        case Value(ops.Logic("and"), [left, right]) if holds and depth:
            return _together(_bounds(left, depth=depth - 1), _bounds(right, depth=depth - 1))
        case Value(ops.Compare(kind=kind, elem=elem), [value, limit]) if holds and kind in _BY_COMPARISON:
            if limit.bits is not None and elem in _FORMATS:
                (number,) = struct.unpack(_FORMATS[elem], limit.bits.to_bytes(elem.bytes, "little"))
                low, high = _BY_COMPARISON[kind](number)
                is_magnitude = isinstance(value.op, ops.Unary) and value.op.kind == "abs"
                return {value.args[0]: (-high, high)} if is_magnitude else {value: (low, high)}
    return {}


def _together(first: _Bounds, second: _Bounds) -> _Bounds:
    pairs = {value: (first.get(value, _ANY), second.get(value, _ANY)) for value in first | second}
    return {value: (max(one[0], other[0]), min(one[1], other[1])) for value, (one, other) in pairs.items()}


def _is_false(condition: Value, known: _Bounds, depth: int = 1) -> bool:
    match condition:
        case Value(ops.Logic("or"), operands) if depth:
            return all(_is_false(operand, known, depth - 1) for operand in operands)
        case Value(ops.Compare(kind="ne"), [left, right]):
            return left is right and left in known
    return any(low > high for low, high in _together(known, _bounds(condition)).values())
