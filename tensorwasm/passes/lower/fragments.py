"""Lowers a kernel's fragment ops: checks their arguments, and builds those that wmma lacks."""

from __future__ import annotations

from collections.abc import Sequence

from ... import abi
from ...abi import traps
from ...analysis.slices import backward_slice, is_pure
from ...ir import ops
from ...ir.builder import Builder, rewrite
from ...ir.core import Function, Inst, TensorWasmOp, Value, constant
from ...ir.types import BITS, I32, I64, WARP, ElemType, FragmentType
from ..addresses import expected_place, locate
from ..state import Compilation, update_traits
from .manual import lower_manual_mma, lower_matrix_move
from .thread_storage import thread_in_block

POINTER_ALIGNMENT = 32
STRIDE_ALIGNMENT = 16
MAX_STRIDE_BYTES = 1 << 26  # so that the hardware's 32-bit offsets within a fragment cannot wrap
_CAST_STAGING_BYTES = 16 * 16 * 4


def lower_fragments(c: Compilation) -> None:
    for entry in c.entries("launch"):
        if entry.has(ops.FragmentCast):
            update_traits(entry, warp_shared_bytes=_CAST_STAGING_BYTES)
        _lower_entry(c, entry)


def _lower_entry(c: Compilation, entry: Function) -> None:
    def lower(b: Builder, inst: Inst) -> Sequence[Value] | None:
        match op := inst.op:
            case ops.FragmentLoad() if op.type.elem is ElemType.TF32:
                words = b.emit_all(ops.FragmentToWords(op.type), *_access(c, b, op, *inst.args))
                return [b.emit(ops.FragmentFromWords(op.type), *(b.emit(ops.RoundToTf32(), word) for word in words))]
            case ops.FragmentAccess():
                return _access(c, b, op, *inst.args)
            case ops.FragmentFill():
                _require_equal(b, inst.args[0])
                return [fill(b, op.type, inst.args[0])]
            case ops.FragmentCast():
                return [_cast(b, op, inst.args[0])]
            case ops.FragmentGet() | ops.FragmentSet():
                return [_element(b, op.type, *inst.args)]
            case ops.ManualMma():
                return lower_manual_mma(b, op, inst.args)
            case ops.MatrixMove(raw=False):
                return lower_matrix_move(b, op, *inst.args)
        return None

    rewrite(c.module, entry, ops.FragmentOp, lower)


def _is_uniform(function: Function, value: Value) -> bool:
    """Whether it comes only from the kernel's arguments and the block's place."""
    _, missing = backward_slice([value], function.params, lambda inst: is_pure(inst) and not _names_a_lane(inst.op))
    return not missing


def _names_a_lane(op: TensorWasmOp) -> bool:
    return op.per_thread and not (isinstance(op, ops.GridQuery) and op.name.startswith(("block_", "grid_")))


def _require_equal(b: Builder, *values: Value) -> None:
    for value in values:
        if not _is_uniform(b.function, value):
            type = I64 if BITS[value.type] == 64 else I32
            b.trap_if(b.negate(b.emit(ops.WarpAgrees(type), b.bitcast(value, type))), traps.FRAGMENT_ARGUMENTS)


def _access(
    c: Compilation, b: Builder, op: ops.FragmentAccess, address: Value, stride: Value, *stored: Value
) -> list[Value]:
    if op.raw:
        return b.emit_all(op, address, stride, *stored)
    runs, run_length = op.type.extent(op.layout)
    narrow, address = address, b.resize(address, I64)
    stride_bytes = b.mul(b.resize(stride, I64), op.type.elem.bytes)
    length = b.add(b.mul(stride_bytes, runs - 1), run_length * op.type.elem.bytes)
    faults = {
        traps.FRAGMENT_POINTER: b.apply("ne", b.apply("and", narrow, POINTER_ALIGNMENT - 1), 0),
        traps.FRAGMENT_STRIDE: b.apply("ne", b.apply("and", stride_bytes, STRIDE_ALIGNMENT - 1), 0),
        traps.MEMORY_BOUNDS: b.apply("gt_u", stride_bytes, MAX_STRIDE_BYTES),
    }
    _require_equal(b, narrow, stride)

    def through(pointer: Value, space: str) -> list[Value]:
        return b.emit_all(op.but(space=space, raw=True), pointer, stride, *stored)

    def trap_on_faults() -> None:
        for kind, fault in faults.items():
            b.trap_if(fault, kind)

    def anywhere() -> list[Value]:
        trap_on_faults()
        pointer = locate(c, b, 0, address, length, b.site())
        if c.stack_pointer is not None:
            in_stack = b.apply("lt_u", b.sub(address, b.ambient(abi.STACK_START)), b.ambient(abi.STACK_BYTES))
            b.trap_if(in_stack, traps.FRAGMENT_STACK)
        return through(pointer, "generic")

    inside, pointer, space = expected_place(b, op.space, 0, address, length)
    is_plain = b.all(inside, b.negate(b.any(*faults.values())))
    if c.has_windows:
        return b.either(is_plain, lambda: through(pointer, space), anywhere)
    with b.when(b.negate(is_plain)):
        trap_on_faults()
        b.trap(traps.MEMORY_BOUNDS)
    return through(pointer, space)


def to_element(b: Builder, elem: ElemType, value: Value) -> Value:
    """The bits of a value as an element, in the low part of a fragment's word."""
    if elem.bits >= 32:
        bits = b.bitcast(value, I64 if elem.bits == 64 else I32)
        return b.emit(ops.RoundToTf32(), bits) if elem is ElemType.TF32 else bits
    return b.emit(ops.Convert(elem, ElemType.F32), value) if elem.is_float else b.apply("and", value, 2**elem.bits - 1)


def from_element(b: Builder, elem: ElemType, bits: Value) -> Value:
    if elem.is_float and elem.bits < 32:
        return b.emit(ops.Convert(ElemType.F32, elem), bits)
    return b.bitcast(bits, elem.scalar)


def fill(b: Builder, type: FragmentType, value: Value) -> Value:
    word = b.mul(to_element(b, type.elem, value), sum(1 << at for at in range(0, 32, type.elem.bits)))
    return b.emit(ops.FragmentFromWords(type), *[word] * type.registers)


def _element(b: Builder, type: FragmentType, fragment: Value, index: Value, new: Value | None = None) -> Value:
    """Gets an element, or gives the fragment with `new` in its place. A constant index folds the selects away."""
    _require_equal(b, index)
    b.trap_if(b.apply("ge_u", index, type.elements), traps.FRAGMENT_INDEX)
    words = b.emit_all(ops.FragmentToWords(type), fragment)
    per_word = BITS[type.word] // type.elem.bits
    word_index = b.apply("shr_u", index, per_word.bit_length() - 1)
    shift = b.mul(b.apply("and", index, per_word - 1), type.elem.bits)
    chosen = [b.apply("eq", word_index, number) for number in range(len(words))]
    word = words[0]
    for is_chosen, other in zip(chosen, words, strict=True):
        word = b.select(is_chosen, other, word)
    if new is None:
        value = from_element(b, type.elem, b.apply("shr_u", word, shift))
        return b.emit(ops.Unary(ElemType.F32, 1, "canonicalize"), value) if type.elem is ElemType.F16 else value
    others = b.apply("xor", b.apply("shl", constant(type.word, 2**type.elem.bits - 1), shift), -1)
    word = b.apply("or", b.apply("and", word, others), b.apply("shl", to_element(b, type.elem, new), shift))
    return b.emit(ops.FragmentFromWords(type), *(b.select(c, word, old) for c, old in zip(chosen, words, strict=True)))


def _cast(b: Builder, op: ops.FragmentCast, fragment: Value) -> Value:
    """Through shared memory, since the two types may spread their elements over the lanes differently."""
    warp = b.resize(b.apply("div_u", thread_in_block(b), WARP), I64)
    start = abi.round_up(b.function.traits.shared_bytes, abi.SHARED_ALIGNMENT)
    staging = b.add(b.emit(ops.SharedPointer()), b.mul(warp, _CAST_STAGING_BYTES), start)
    lane, stride = b.resize(b.emit(ops.GridQuery("lane_id")), I64), constant(I32, op.source.n)
    source, to = op.source.elem, op.to.elem
    convert = ops.Convert(to, source, signed=ElemType.I32 in (to, source))

    def cell(elem: ElemType, number: int) -> Value:
        return b.add(staging, b.mul(b.add(lane, number * WARP), elem.bytes))

    b.do(ops.FragmentStore(op.source, "row", "shared", raw=True), staging, stride, fragment)
    b.do(ops.WarpSync())
    values = [b.emit(ops.RawLoad(source, space="shared"), cell(source, n)) for n in range(op.source.elements)]
    b.do(ops.WarpSync())
    for number, value in enumerate(values):
        b.do(ops.RawStore(to, space="shared"), cell(to, number), b.emit(convert, value))
    b.do(ops.WarpSync())
    result = b.emit(ops.FragmentLoad(op.to, "row", "shared", raw=True), staging, stride)
    b.do(ops.WarpSync())
    return result
