"""The custom ops: what each import from the module "tensorwasm" lowers to. Any other import is a host call."""

from __future__ import annotations

import difflib
import functools
from collections.abc import Callable, Iterator, Sequence

from .. import ir
from ..abi import declarations
from ..abi.emscripten import is_memory_copy
from ..errors import InvalidModule, Unsupported, printable
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Signature, TensorWasmOp, Value
from ..ir.tensor_forms import MATRIX_COUNTS, forms, lane_operands, operands
from ..ir.types import F32, F64, I32, PRED, ElemType, FragmentType, Type

MODULE = "tensorwasm"

_Row = tuple[str, TensorWasmOp]
_LEAVE_RESULTS = (ops.ManualMma, ops.LdMatrix)  # in the thread's result registers


@functools.cache
def custom_ops() -> dict[str, TensorWasmOp]:
    """Each import's op. The import's type is `import_signature`, with an i32 for a predicate or a fragment."""
    return {name: op for rows in _FAMILIES for name, op in _family(rows).items()}


@functools.cache
def _family(rows: Callable[[], Iterator[_Row]]) -> dict[str, TensorWasmOp]:
    return dict(rows())


def import_signature(module: ir.Module, op: TensorWasmOp) -> Signature:
    params, results = op.signature(module)
    return params, () if isinstance(op, _LEAVE_RESULTS) else results


def _thread_rows() -> Iterator[_Row]:
    yield from ((name, ops.GridQuery(name)) for name in ops.GRID_QUERIES)
    yield from (("barrier", ops.Barrier()), ("shared", ops.SharedArea()), ("ballot", ops.Ballot()))
    for mode in ("idx", "xor", "up", "down"):
        yield from ((f"shuffle.{mode}.{type}", ops.Shuffle(mode, type)) for type in (I32, F32))


def _number_rows() -> Iterator[_Row]:
    for elem in (ElemType.F32, ElemType.F64):
        yield f"fma.{elem}", ops.VecFma(elem, 1)
    yield from ((f"fast.{kind}.f32", ops.Unary(ElemType.F32, 1, kind)) for kind in ops.APPROXIMATIONS)
    for half in (ElemType.F16, ElemType.BF16):
        yield f"{half}.to_f32", ops.Convert(ElemType.F32, half)
        yield f"{half}.from_f32", ops.Convert(half, ElemType.F32)


def _atomic_rows() -> Iterator[_Row]:
    """The integer ones are for languages that cannot write Wasm's own instructions, such as stable Rust."""
    integers = {"i32": ElemType.I32, "u32": ElemType.I32, "i64": ElemType.I64, "u64": ElemType.I64}
    yield from ((f"atomic_add.{elem}", ops.Atomic("add", elem)) for elem in (ElemType.F32, ElemType.F64))
    for kind in ("add", "sub", "and", "or", "xor", "xchg", "cmpxchg", "load", "store"):
        yield from ((f"atomic_{kind}.{name}", ops.Atomic(kind, elem)) for name, elem in integers.items())
    for kind in ("min", "max"):
        for name, elem in integers.items():
            yield f"atomic_{kind}.{name}", ops.Atomic(f"{kind}_{'u' if name.startswith('u') else 's'}", elem)
    yield "atomic_fence", ops.Fence()


def _matrix_rows() -> Iterator[_Row]:
    for inputs, output in ops.PRODUCT_TYPES:
        for layout in ("nn", "nt", "tn", "tt"):
            yield f"matmul.{inputs}.{output}.{layout}", ops.MatrixProduct(inputs, output, layout)


def _fragment_rows() -> Iterator[_Row]:
    fragments = [FragmentType(role, m, n, k, ElemType(elem)) for role, m, n, k, elem in operands("cmma")]
    sums = {f"{fragment.shape}.{fragment.elem}": fragment for fragment in fragments if fragment.role == "c"}
    yield from ((f"frag.fill.{fragment}", ops.FragmentFill(fragment)) for fragment in fragments)
    yield from ((f"frag.load.{f}.{order}", ops.FragmentLoad(f, order)) for f in fragments for order in ("row", "col"))
    for form in forms("cmma"):
        yield f"frag.mma.{form}", ops.MatMul(*form[:3], ElemType(form.inputs), ElemType(form.accumulator))
    for name, fragment in sums.items():
        for source, to in ops.FRAGMENT_CASTS:
            if source == fragment.elem and (other := sums.get(f"{fragment.shape}.{to}")):
                yield f"frag.cast.{name}.{to}", ops.FragmentCast(other, fragment)
    yield from ((f"frag.get.{name}", ops.FragmentGet(fragment)) for name, fragment in sums.items())
    yield from ((f"frag.set.{name}", ops.FragmentSet(fragment)) for name, fragment in sums.items())
    for name, fragment in sums.items():
        yield from ((f"frag.store.{name}.{order}", ops.FragmentStore(fragment, order)) for order in ("row", "col"))


def _manual_rows() -> Iterator[_Row]:
    for prefix, family in (("mma", "mma"), ("mma.scaled", "scaled_mma")):
        for form in forms(family):
            types = ElemType(form.inputs), ElemType(form.accumulator)
            yield f"{prefix}.{form}", ops.ManualMma(*form[:3], *types, form.scale)
    for type in (I32, F32, F64):
        yield from ((f"mma.result.{n}.{type}", ops.GetResult(n, type)) for n in range(ops.RESULT_REGISTERS))
    for axis in ("row", "col"):
        yield from ((f"mma.{axis}.{operand}", ops.LanePosition(axis, operand)) for operand in lane_operands())
    for verb, move in (("ldmatrix", ops.LdMatrix), ("stmatrix", ops.StMatrix)):
        for count in MATRIX_COUNTS:
            yield from ((f"{verb}.x{count}", move(count)), (f"{verb}.x{count}.trans", move(count, transposed=True)))


# The larger ones come last, since a search builds each only when it gets there.
_FAMILIES = (_thread_rows, _number_rows, _atomic_rows, _matrix_rows, _fragment_rows, _manual_rows)


def lower_import(module: ir.Module, function: ir.Function, index: int) -> None:
    """Gives an import a body, for when it is exported or put in a table."""
    b = Builder(module, function)
    b.return_(*call_import(b, index, function.params))
    b.finish()


def call_import(b: Builder, index: int, args: Sequence[Value]) -> list[Value]:
    declared, memories = b.module.declarations.functions[index], b.module.declarations.memories
    assert declared.imported
    if is_memory_copy(declared) and memories and not memories[0].is_64:
        b.do(ops.MemoryOp("copy"), *args)
        return list(args[: len(declared.signature.results)])
    if declared.imported.module != MODULE:
        return b.emit_all(ops.HostCall(index), *args)
    op = find_custom_op(b.module, declared.imported.name, declared.signature, b.offset)
    inputs = []
    for arg, type in zip(args, op.signature(b.module)[0], strict=True):
        if isinstance(type, FragmentType):
            arg = b.emit(ops.FromHandle(type), arg)
        inputs.append(b.apply("ne", arg, 0) if type is PRED else arg)
    results = b.emit_all(op, *inputs)
    if isinstance(op, _LEAVE_RESULTS):
        for number, result in enumerate(results):
            b.do(ops.SetResult(number, Type(str(result.type))), result)
        return []
    return [b.emit(ops.ToHandle(r.type), r) if isinstance(r.type, FragmentType) else r for r in results]


def find_custom_op(
    module: ir.Module, name: str, declared: declarations.Signature, offset: int | None = None
) -> TensorWasmOp:
    """Refuses an unknown name or a wrong type."""
    shown = f"{MODULE}.{printable(name)}"
    op = next((table[name] for table in map(_family, _FAMILIES) if name in table), None)
    if op is None:
        nearest = "".join(f" (the nearest is {other})" for other in difflib.get_close_matches(name, custom_ops(), 1))
        raise Unsupported(f"there is no custom op {shown}{nearest}", module.declarations.function_at(offset), offset)
    wanted = [
        tuple(str(I32 if type is PRED or isinstance(type, FragmentType) else type) for type in types)
        for types in import_signature(module, op)
    ]
    if wanted != [declared.params, declared.results]:
        expected = " -> ".join(f"({', '.join(types)})" for types in wanted)
        raise InvalidModule(f"the import {shown} has the type {declared}, and should have {expected}")
    return op
