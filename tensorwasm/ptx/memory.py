"""Loads and stores: Wasm's, with their checks, and the raw ones that passes make."""

from __future__ import annotations

import functools
from collections.abc import Callable

from .. import abi
from ..ir import ops
from ..ir.core import Inst, Value
from ..ir.types import BITS, I64
from ..support.records import Record
from . import misaligned
from .code import Code, Operand, Words, address, selects
from .control import call

SHARED_SYMBOL = "$shared"
_MAX_DISPLACEMENT = 1 << 30  # also less than any window's address, so a sum with it cannot wrap into one

_Need = tuple[str, Operand, Operand]  # an unsigned comparison


def state_space(space: str) -> str:
    return "" if space == "generic" else f".{space}"


def shared_symbol(code: Code) -> str:
    code.unit.uses_shared = True
    return SHARED_SYMBOL


class _Region(Record):
    """A run of Wasm addresses. `start` and `size` name ambients, and linear memory starts at 0."""

    start: str | None
    size: str
    space: str
    pointer: Callable[[Code], str]


@functools.cache
def _region(space: str, memory: int) -> _Region:
    if space != "linear":
        return _WINDOWS[space]
    return _Region(None, abi.memory_size(memory), "global", lambda code: code.ambient(abi.memory_base(memory)))


_WINDOWS = {
    "shared": _Region(
        abi.WINDOWS,
        abi.SHARED_BYTES,
        "shared",
        lambda code: code.derived("shared_start", "b64", f"mov.u64 d, {shared_symbol(code)}", abi.WINDOWS),
    ),
    "stack": _Region(abi.STACK_START, abi.STACK_BYTES, "generic", lambda code: code.ambient(abi.PRIVATE)),
    "local": _Region(
        abi.STACK_START,
        abi.STACK_BYTES,
        "local",
        lambda code: code.derived("private_local", "b64", "cvta.to.local.u64 d, a", abi.PRIVATE),
    ),
}


@selects(ops.LoadUnified, ops.StoreUnified)
def _access(code: Code, op: ops.MemoryAccess, inst: Inst) -> None:
    is_near, bits = op.offset < _MAX_DISPLACEMENT, BITS[inst.args[0].type]
    region = _region(op.space if is_near else "linear", op.memory)
    wasm_address = code.one(inst.args[0])
    if op.summand and not op.proven:
        wasm_address = code.compute(f"add.s{bits}", wasm_address, op.summand, kind=f"b{bits}")
    total = wasm_address
    data = code.words(inst.result if isinstance(op, ops.LoadUnified) else inst.args[1])
    if op.is_outlined:
        _slow_path(code, op, inst, wasm_address, data)
        return
    displacement = op.summand if op.proven else 0
    if op.proven and is_near:
        displacement += op.offset
    elif op.offset:
        total = code.compute(f"add.s{bits}", total, op.offset, kind=f"b{bits}")

    done = None
    is_serial = not code.function.traits.threaded and code.function.traits.role != "grid"
    if op.proven and is_near and not is_serial:  # serial code may stop for the host within a block
        pointer = _block_pointer(code, region, inst.args[0])
    else:
        within = _within(code, region, total, bits)
        if not op.proven and (needs := _access_needs(code, op, region, total, within, bits)):
            done, passes = code.new_label(), code.scratch("pred")
            _test(code, passes, needs, bits)
            with code.out_of_line() as slow:
                _slow_path(code, op, inst, wasm_address, data)
                code.op("bra", done)
            code.op(f"@!{passes} bra", slow)
        _point(code, pointer := code.scratch("b64"), region, within, bits)
    verb = ("ld" if isinstance(op, ops.LoadUnified) else "st") + state_space(region.space)
    if isinstance(op, ops.LoadUnified) and op.read_only and region.space == "global":
        verb += ".nc"
    if op.proven == 1 and op.size > 1:
        pointer = code.compute("add.s64", pointer, displacement, kind="b64")
        if isinstance(op, ops.LoadUnified):
            misaligned.load(code, state_space(region.space), op.size, data, pointer, op.signed)
        else:
            misaligned.store(code, state_space(region.space), op.size, data, pointer)
    elif op.proven == 4 and op.size == 16:
        for number, word in enumerate(data):
            _transfer(code, verb, 4, (word,), address(pointer, displacement + 4 * number))
    else:
        _transfer(code, verb, op.size, data, address(pointer, displacement), getattr(op, "signed", False))
    if done:
        code.place(done)


def _access_needs(
    code: Code, op: ops.MemoryAccess, region: _Region, total: Operand, within: Operand, bits: int
) -> list[_Need]:
    """For its fast path. Where there are windows, the bounds also tell them apart from linear memory."""
    bounded = not code.unit.options.unchecked or code.unit.module.functions[op.slow_path].traits.threaded
    needs = _needs(code, region, within, bits, op.size, op.size if bounded else 0)
    if bounded and op.offset and not region.start:
        needs.append(("ge", total, op.offset))  # or the sum has wrapped
    return needs


@selects(ops.InRegion)
def _in_region(code: Code, op: ops.InRegion, inst: Inst) -> None:
    region, bits = _region(op.space, op.memory), BITS[inst.args[0].type]
    within = _within(code, region, code.one(inst.args[0]), bits)
    _test(code, code.one(inst.result), _needs(code, region, within, bits, op.alignment, op.length), bits)


@selects(ops.RegionPointer)
def _region_pointer(code: Code, op: ops.RegionPointer, inst: Inst) -> None:
    region, bits = _region(op.space, op.memory), BITS[inst.args[0].type]
    _point(code, code.one(inst.result), region, _within(code, region, code.one(inst.args[0]), bits), bits)


@selects(ops.Distance)
def _distance(code: Code, op: ops.Distance, inst: Inst) -> None:
    code.op("mul.wide.s32", code.one(inst.result), code.one(inst.args[0]), op.size)


def _within(code: Code, region: _Region, wasm_address: Operand, bits: int) -> Operand:
    if not region.start:
        return wasm_address
    return code.compute(f"sub.s{bits}", wasm_address, _low_bits(code, region.start, bits), kind=f"b{bits}")


def _block_pointer(code: Code, region: _Region, operand: Value) -> str:
    """The accesses of a block that have the same operand compute its pointer once."""
    key, bits = (operand, region.size, region.space), BITS[operand.type]
    if key not in code.pointers:
        pointer = code.pointers[key] = f"%pointer{len(code.pointers)}"
        code.named[pointer] = "b64"
        _point(code, pointer, region, _within(code, region, code.one(operand), bits), bits)
    return code.pointers[key]


def _point(code: Code, pointer: Operand, region: _Region, within: Operand, bits: int) -> None:
    if bits == 64:
        code.op("add.s64", pointer, within, region.pointer(code))
    else:  # a window is small, and an access may reach into it from just below
        code.op(f"mad.wide.{'s' if region.start else 'u'}32", pointer, within, 1, region.pointer(code))


def _low_bits(code: Code, ambient: str, bits: int) -> str:
    return code.ambient(ambient) if bits == 64 else code.derived(f"{ambient}_low", "b32", "cvt.u32.u64 d, a", ambient)


def _needs(code: Code, region: _Region, within: Operand, bits: int, alignment: int, length: int) -> list[_Need]:
    """What must hold for an aligned place, with `length` bytes from it in the region unless that is 0."""
    shift = alignment.bit_length() - 1
    needs: list[_Need] = []
    if shift and (bits == 64 or not length):
        needs.append(("eq", code.compute(f"and.b{bits}", within, alignment - 1, kind=f"b{bits}"), 0))
    if not length:
        return needs
    name, spare = f"{region.size}_by_{alignment}_for_{length}", abi.round_up(length, alignment) - alignment
    if bits == 64:
        room = code.derived(f"{name}_wide", "b64", f"sub.s64 T, a, {spare}; max.s64 d, T, 0", region.size)
        return [*needs, ("lt", within, room)]
    # Rotated, the bits of a misalignment make a number too large, so one comparison tests both.
    if shift >= 2:
        count = f"shr.u64 T, a, {shift}; cvt.u32.u64 d, T"
        if spare:
            count += f"; sub.s32 d, d, {spare >> shift}; max.s32 d, d, 0"
    else:  # it may not fit 31 bits
        count = (
            f"sub.s64 T, a, {spare}; max.s64 T, T, 0; shr.u64 T, T, {shift}; min.u64 T, T, 0xffffffff; cvt.u32.u64 d, T"
        )
    rotated = code.compute("shf.r.wrap.b32", within, within, shift) if shift else within
    return [("lt", rotated, code.derived(name, "b32", count, region.size))]


def _test(code: Code, result: Operand, needs: list[_Need], bits: int) -> None:
    for condition, left, right in needs[:1]:
        code.op(f"setp.{condition}.u{bits}", result, left, right)
    for condition, left, right in needs[1:]:
        code.op(f"setp.{condition}.and.u{bits}", result, left, right, result)


def _slow_path(code: Code, op: ops.MemoryAccess, inst: Inst, wasm_address: Operand, data: Words) -> None:
    args = (wasm_address, op.offset, inst.offset or 0)
    if not isinstance(op, ops.LoadUnified):
        call(code, op.slow_path, (), (*args, *data))
        return
    call(code, op.slow_path, data, args)
    if op.signed and op.size < 4:
        code.op(f"cvt.s32.s{op.elem.bits}", *data, *data)


def _transfer(code: Code, verb: str, size: int, data: Words, place: str, signed: bool = False) -> None:
    type = "v4.b32" if size == 16 else f"{'b' if size >= 4 else 's' if signed else 'u'}{8 * size}"
    value = data if size == 16 else data[0]
    if verb.startswith("ld"):
        code.op(f"{verb}.{type}", value, place)
    else:
        code.op(f"{verb}.{type}", place, value % 2 ** (8 * size) if isinstance(value, int) else value)


@selects(ops.RawLoad, ops.RawStore)
def _raw_access(code: Code, op: ops.RawAccess, inst: Inst) -> None:
    is_load = isinstance(op, ops.RawLoad)
    verb = ("ld" if is_load else "st") + (".volatile" if op.volatile else "") + state_space(op.space)
    place = address(code.in_register(code.one(inst.args[0]), "b64"), op.offset)
    _transfer(code, verb, op.lanes * op.elem.bytes, code.words(inst.result if is_load else inst.args[1]), place)


@selects(ops.RawAtomic)
def _raw_atomic(code: Code, op: ops.RawAtomic, inst: Inst) -> None:
    kind, _, sign = op.kind.partition("_")
    type = op.elem if op.elem.is_float else f"{sign or ('u' if kind == 'add' else 'b')}{op.elem.bits}"
    pointer, *operands = map(code.one, inst.args)
    place = address(code.in_register(pointer, "b64"))
    code.op(f"atom{state_space(op.space)}.{kind}.{type}", code.one(inst.result), place, *operands)


@selects(ops.RaiseMaximum)
def _raise_maximum(code: Code, op: ops.RaiseMaximum, inst: Inst) -> None:
    number, seen = map(code.one, inst.args)
    is_larger = code.compute("setp.gt.u64", number, seen, kind="pred")
    code.op(f"@{is_larger} red.global.max.u64", address(code.ambient(abi.CONTEXT), op.offset), number)


@selects(ops.Ambient)
def _ambient(code: Code, op: ops.Ambient, inst: Inst) -> None:
    code.move("b64", code.one(inst.result), code.ambient(op.name))


@selects(ops.DefineAmbient)
def _define_ambient(code: Code, op: ops.DefineAmbient, inst: Inst) -> None:
    code.defined_at[op.name] = len(code.lines)
    code.move("b64", code.ambient(op.name), code.one(inst.args[0]))


@selects(ops.WindowAddress)
def _window_address(code: Code, op: ops.WindowAddress, inst: Inst) -> None:
    bits = 64 if inst.result.type is I64 else 32
    below = abi.WINDOW_GAP if op.space == "stack" else 0
    code.op(f"sub.s{bits}", code.one(inst.result), _low_bits(code, abi.WINDOWS, bits), below)


@selects(ops.SharedPointer)
def _shared_pointer(code: Code, op: ops.SharedPointer, inst: Inst) -> None:
    code.op("cvta.shared.u64" if op.generic else "mov.u64", code.one(inst.result), shared_symbol(code))


@selects(ops.LocalStorage)
def _local_storage(code: Code, op: ops.LocalStorage, inst: Inst) -> None:
    code.start.insert(0, f"\t.local .align {abi.SLOT} .b8 $local[{op.size}];")
    code.op("cvta.local.u64", code.one(inst.result), "$local")


@selects(ops.IsLocal)
def _is_local(code: Code, op: ops.IsLocal, inst: Inst) -> None:
    code.op("isspacep.local", code.one(inst.result), code.in_register(code.one(inst.args[0]), "b64"))
