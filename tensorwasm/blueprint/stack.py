"""Reads a list of ops as a stack program: which value each op takes, or why the list is ill-formed."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from ..errors import UsageError
from ..ir import ops
from ..ir.core import TensorWasmOp
from ..ir.fields import checked
from ..ir.printer import print_op
from ..ir.types import F32, F64, I32, I64, V128, ElemType
from .stack_ops import Constant, Dup, StackOp

MAX_OPS = 64  # the assembler's time grows faster than the number of accesses

# The ops that a blueprint takes, and the fields of each that it may set.
FIELDS: dict[type[TensorWasmOp], tuple[str, ...]] = {
    **dict.fromkeys(
        (ops.LoadUnified, ops.StoreUnified, ops.VecAdd, ops.VecSub, ops.VecMul, ops.VecFma), ("elem", "lanes")
    ),
    **dict.fromkeys((ops.Unary, ops.Binary, ops.Compare), ("elem", "lanes", "kind")),
    Constant: ("elem", "lanes", "value"),
    Dup: ("depth",),
    ops.Logic: ("kind",),
    ops.Select: ("type",),
    ops.MatMul: ("m", "n", "k", "inputs", "accumulator"),
    ops.Barrier: (),
}

# Of these ops it takes only some kinds: for integers, and for floats.
_KINDS: dict[type[TensorWasmOp], tuple[tuple[str, ...], tuple[str, ...]]] = {
    ops.Unary: (("abs", "neg"), ("abs", "neg", "sqrt", "ceil", "floor", "trunc", "nearest")),
    ops.Binary: (("min_s", "min_u", "max_s", "max_u"), ("min", "max", "div")),
    ops.Compare: (ops.Compare.integer_kinds, ops.Compare.float_kinds),
}


class Shape(NamedTuple):
    elem: ElemType | None  # None for a mask, which is what a comparison gives
    lanes: int

    def __str__(self) -> str:
        return f"{self.lanes} x {self.elem or 'mask'}"


class Step(NamedTuple):
    """`operands` are the positions of the steps that pushed them."""

    op: TensorWasmOp
    operands: tuple[int, ...]


@dataclass(frozen=True)
class StackProgram:
    steps: tuple[Step, ...]
    lanes: int  # of every value; for tiles, those of the first
    tiled: bool


def read_stack(given: Iterable[TensorWasmOp]) -> StackProgram:
    if not isinstance(given, Iterable):
        raise UsageError(f"a blueprint takes a list of ops, not {given!r:.60}")
    listed = [checked(op) for op in given]
    if len(listed) > MAX_OPS:
        raise UsageError(f"a blueprint has at most {MAX_OPS} ops, not {len(listed)}")
    tiled = any(isinstance(op, ops.MatMul) for op in listed)
    for position, op in enumerate(listed):
        if problem := _problem(op, tiled):
            raise _refuse(position, op, problem)
    listed = [_as_held(op) for op in _with_implied_arrays(listed)]

    stack: list[tuple[int, Shape]] = []
    steps, lanes = [], 0
    for position, op in enumerate(listed):
        held = [shape for _, shape in stack]
        if isinstance(op, Dup):
            if not 0 <= op.depth < len(stack):
                raise _refuse(position, op, f"there is no value at that depth of the stack, which is {_show(held)}")
            steps.append(Step(op, ()))
            stack.append(stack[-1 - op.depth])
            continue
        popped, pushed = _effect(op, held, lanes or 1)
        if not _ends_with(held, popped):
            raise _refuse(position, op, f"it takes {_show(popped)} from the top of the stack, which is {_show(held)}")
        if isinstance(op, ops.LoadUnified | Constant):
            lanes = lanes or op.lanes
            if op.lanes != lanes and not tiled:
                raise _refuse(position, op, f"all values have the same number of lanes, and the first has {lanes}")
        rest = len(stack) - len(popped)
        steps.append(Step(op, tuple(source for source, _ in stack[rest:])))
        if tiled and isinstance(op, ops.StoreUnified) and not isinstance(listed[stack[-1][0]], ops.MatMul):
            raise _refuse(position, op, "a tile can be stored only as the result of a MatMul")
        if isinstance(op, ops.MatMul) and any(isinstance(listed[at], ops.MatMul) for at in steps[-1].operands[:2]):
            raise _refuse(position, op, "its A and B must be loaded; only its C can be the result of another MatMul")
        stack[rest:] = [(position, shape) for shape in pushed]
    used = {source for step in steps for source in step.operands}  # what a Dup has copied may stay behind
    if unused := [(source, shape) for source, shape in stack if source not in used]:
        position, shape = unused[-1]
        cure = "add a StoreUnified for it" if shape.elem else "use it in a Select"
        raise _refuse(position, listed[position], f"its {shape} is left on the stack; {cure}")
    if not lanes:
        raise UsageError("a blueprint needs at least a LoadUnified and a StoreUnified, or a MatMul")
    return StackProgram(tuple(steps), lanes, tiled)


def _problem(op: TensorWasmOp, tiled: bool) -> str | None:
    if type(op) not in FIELDS:
        return f"a blueprint takes only {', '.join(op_class.__name__ for op_class in FIELDS)}"
    fields = FIELDS[type(op)]
    if op != type(op)(*(getattr(op, field) for field in fields)):
        return f"a blueprint sets only its {', '.join(fields)}"
    if isinstance(op, ops.Select) and op.type not in (I32, I64, F32, F64, V128):
        return "its type is i32, i64, f32 or f64, or v128 for any vector"
    if isinstance(op, ops.MatMul) and not op.problem() and op.n * op.inputs.bytes % 16:
        return "the rows of its B would not be a multiple of 16 bytes apart"
    if tiled and isinstance(op, ops.Lanewise | ops.Logic | ops.Select | StackOp):
        return "a blueprint with a MatMul works on tiles, and has no lane-wise arithmetic"
    if isinstance(op, ops.Lanewise) and type(op) in _KINDS:
        kinds = _KINDS[type(op)][op.elem.is_float]
        if op.operation not in kinds:
            return f"for {op.elem}, its kind is one of {', '.join(kinds)}"
    return None if tiled and isinstance(op, ops.MemoryAccess) else op.problem()


def _as_held(op: TensorWasmOp) -> TensorWasmOp:
    """So that two spellings of one constant, such as 0 and 0.0, make equal blueprints."""
    if isinstance(op, Constant) and (value := op.held()) is not None:
        return Constant(op.elem, op.lanes, value)
    return op


def _with_implied_arrays(listed: list[TensorWasmOp]) -> list[TensorWasmOp]:
    """A MatMul with no loads or stores around it has its own."""
    match [op for op in listed if not isinstance(op, ops.Barrier)]:
        case [ops.MatMul() as product]:
            a, b, c = _tiles(product)
            loads = [ops.LoadUnified(product.inputs, tile.lanes) for tile in (a, b)]
            return [*loads, *listed, ops.StoreUnified(product.accumulator, c.lanes)]
    return listed


def _tiles(op: ops.MatMul) -> list[Shape]:
    return [Shape(op.inputs, op.m * op.k), Shape(op.inputs, op.k * op.n), Shape(op.accumulator, op.m * op.n)]


def _effect(op: TensorWasmOp, held: list[Shape], width: int) -> tuple[list[Shape], list[Shape]]:
    """What it pops and what it pushes. `width` is the lanes of the values so far."""
    mask = Shape(None, width)
    match op:
        case ops.LoadUnified(elem, lanes):
            return [], [Shape(elem, lanes)]
        case ops.StoreUnified(elem, lanes):
            return [Shape(elem, lanes)], []
        case ops.Compare(elem, lanes):
            return [Shape(elem, lanes)] * 2, [Shape(None, lanes)]
        case ops.Logic(kind):
            return [mask] if kind == "not" else [mask, mask], [mask]
        case ops.Select():
            chosen = _selected(op, held, width)
            return [mask, chosen, chosen], [chosen]
        case ops.Lanewise(elem, lanes):
            return [Shape(elem, lanes)] * op.arity, [Shape(elem, lanes)]
        case ops.MatMul():
            tiles = _tiles(op)
            return tiles if _ends_with(held, tiles) else tiles[:2], tiles[2:]
    return [], []


def _selected(op: ops.Select, held: list[Shape], width: int) -> Shape:
    """A v128 stands for any vector, so there the stack says which."""
    if op.type != V128:
        return Shape(ElemType(str(op.type)), width)
    return held[-1] if held and held[-1].elem and width > 1 else Shape(ElemType.F32, 4)


def _ends_with(held: list[Shape], top: list[Shape]) -> bool:
    return not top or held[-len(top) :] == top


def _show(shapes: list[Shape]) -> str:
    return f"[{', '.join(map(str, shapes))}]" if shapes else "empty"


def _refuse(position: int, op: TensorWasmOp, problem: str) -> UsageError:
    return UsageError(f"op {position} of the blueprint, {print_op(op)}: {problem}")
