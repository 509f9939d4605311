"""Finds the pointer behind a Wasm address, or traps. Every access that is not on a fast path goes through here."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from .. import abi
from ..abi import traps
from ..analysis.calls import CallGraph
from ..analysis.loops import find_loops
from ..ir import ops
from ..ir.builder import Builder, Operand, Variable, as_value
from ..ir.core import Block, Function, Value, constant
from ..ir.types import I32, I64, INTEGER_OF_BYTES, V128, ElemType
from .inline import inline_into
from .state import Compilation

LONG_SERIAL_OPS = 10_000  # with fewer, the assembler takes a second or two, and serial code keeps its speed


def effective_address(b: Builder, address: Value, offset: Operand) -> Value:
    """The 64-bit sum, or an address that is never valid if that wraps."""
    wide = b.resize(address, I64)
    total = b.add(wide, offset)
    if address.type is I32 or total is wide:
        return total
    return b.select(b.apply("lt_u", total, wide), constant(I64, -1), total)


def fits(b: Builder, start: Value, length: Value, size: Value) -> Value:
    """Whether start + length <= size, without overflow."""
    return b.all(b.apply("le_u", length, size), b.apply("le_u", start, b.sub(size, length)))


def memory_size(b: Builder, memory: int) -> Value:
    return b.ambient(abi.memory_size(memory)) if b.module.declarations.memories else constant(I64, 0)


def _windows_seen(c: Compilation, function: Function, memory: int) -> tuple[str, ...]:
    """An entry knows which it has, so its slow paths need fewer registers."""
    traits = function.traits
    if not (c.has_windows and traits.threaded and memory == 0):
        return ()
    is_entry = traits.role != "function"
    return tuple(
        name for name, size in (("shared", traits.shared_bytes), ("stack", traits.stack_bytes)) if size or not is_entry
    )


def locate(
    c: Compilation,
    b: Builder,
    memory: int,
    address: Value,
    length: Operand,
    site: Value,
    windows: tuple[str, ...] | None = None,
) -> Value:
    """A generic pointer to `length` bytes at a 64-bit Wasm address."""
    seen = _windows_seen(c, b.function, memory) if windows is None else windows

    def body(b: Builder, address: Value, length: Value, site: Value) -> None:
        if c.module.declarations.memories:
            with b.when(fits(b, address, length, memory_size(b, memory))):
                b.return_(b.add(b.ambient(abi.memory_base(memory)), address))
        if "shared" in seen:
            in_shared = b.sub(address, b.ambient(abi.WINDOWS))
            with b.when(fits(b, in_shared, length, b.ambient(abi.SHARED_BYTES))):
                b.return_(b.add(b.emit(ops.SharedPointer(generic=True)), in_shared))
        if "stack" in seen:
            in_stack, stack_bytes = b.sub(address, b.ambient(abi.STACK_START)), b.ambient(abi.STACK_BYTES)
            with b.when(fits(b, in_stack, length, stack_bytes)):
                b.return_(b.add(b.ambient(abi.PRIVATE), in_stack))
            overflowed = b.all(b.apply("ne", stack_bytes, 0), b.apply("ge_u", in_stack, -abi.MAX_STACK_BYTES))
            b.trap_if(overflowed, traps.STACK_EXHAUSTED, site)
        b.trap(traps.MEMORY_BOUNDS, site)

    call = c.support("_".join((f"locate{memory}", *seen)), (I64, I64, I32), (I64,), body, bool(seen))
    return b.emit(call, address, as_value(length, I64), site)


def expected_place(b: Builder, space: str, memory: int, address: Value, length: Value) -> tuple[Value, Value, str]:
    """Whether the bytes are in `space`, which is "linear" or "shared", and if so their pointer and its PTX space."""
    if space == "shared":
        within = b.sub(address, b.ambient(abi.WINDOWS))
        return (
            fits(b, within, length, b.ambient(abi.SHARED_BYTES)),
            b.add(b.emit(ops.SharedPointer()), within),
            "shared",
        )
    base = b.ambient(abi.memory_base(memory)) if b.module.declarations.memories else constant(I64, 0)
    return fits(b, address, length, memory_size(b, memory)), b.add(base, address), "global"


def add_slow_paths(c: Compilation) -> None:
    """Gives each unproven load and store the function that takes over when its address is misaligned or elsewhere.

    The assembler's time goes by the branches, and most are those of these checks. So in long serial code, an access
    outside the innermost loops is only a call.
    """

    @functools.cache
    def with_slow_path(op: ops.MemoryAccess, windows: tuple[str, ...], is_outlined: bool) -> ops.MemoryAccess:
        name = _slow_path(c, op, windows)
        return op.but(slow_path=_with_fast_path(c, op, name) if is_outlined else name, is_outlined=is_outlined)

    long = _long_serial_code(c)
    for function in c.functions():
        outlined = _outside_innermost_loops(function) if function in long else ()
        for block in function.blocks:
            for inst in block.insts:
                if isinstance(op := inst.op, ops.MemoryAccess) and not op.proven:
                    inst.op = with_slow_path(op, _windows_seen(c, function, op.memory), block in outlined)


def _long_serial_code(c: Compilation) -> set[Function]:
    """The functions that only run in a panic, or under a call's entry that reaches many ops."""
    panics = {entry for request, _ in c.requests if request.kind == "panic" for entry in request.entries}
    sizes = {function: function.size() for function in c.functions()}
    serial = sum(size for function, size in sizes.items() if function.traits.role in ("call", "function"))
    if not panics and serial <= LONG_SERIAL_OPS:
        return set()
    graph, long = CallGraph(c.module), set(sizes)
    for entry in (entry for entry in c.module.entries() if entry.name not in panics):
        reached = graph.reachable([entry])
        if entry.traits.role != "call" or sum(map(sizes.__getitem__, reached)) <= LONG_SERIAL_OPS:
            long.difference_update(reached)
    return long


def _outside_innermost_loops(function: Function) -> set[Block]:
    return set(function.blocks).difference(*(loop.own_blocks for loop in find_loops(function) if not loop.children))


def _with_fast_path(c: Compilation, op: ops.MemoryAccess, slow_path: str) -> str:
    """A function like the slow path, which first tries an aligned place in linear memory."""
    slow, elem = c.module.functions[slow_path], INTEGER_OF_BYTES[op.size if op.lanes == 1 else 4]
    lanes = op.size // elem.bytes

    def body(b: Builder, address: Value, offset: Value, site: Value, *stored: Value) -> None:
        start = effective_address(b, address, offset)
        is_inside, pointer, _ = expected_place(b, "linear", op.memory, start, constant(I64, op.size))
        with b.when(b.all(is_inside, b.apply("eq", b.apply("and", start, op.size - 1), 0))):
            b.return_(*b.emit_all((ops.RawStore if stored else ops.RawLoad)(elem, lanes), pointer, *stored))
        b.return_(*b.emit_all(ops.Call(slow_path), address, offset, site, *stored))

    return c.support(f"quick_{slow_path[1:]}", [param.type for param in slow.params], slow.results, body).callee


def _slow_path(c: Compilation, op: ops.MemoryAccess, windows: tuple[str, ...]) -> str:
    """Parameters: the address, the offset, the site, and for a store the value. Floats travel as their bits."""
    size, memory = op.size, op.memory
    type = V128 if size == 16 else INTEGER_OF_BYTES[size].scalar
    params = (c.module.address_type(memory), I64, I32)

    def load(b: Builder, address: Value, offset: Value, site: Value) -> None:
        pointer = locate(c, b, memory, effective_address(b, address, offset), size, site, windows)
        value = constant(type, 0)
        for half in range(-(-size // 8)):
            bits = b.emit(
                c.support("read", (I64, I64), (I64,), _read), b.add(pointer, 8 * half), constant(I64, min(size, 8))
            )
            value = b.emit(ops.ReplaceLane(ElemType.I64, half), value, bits) if size == 16 else b.resize(bits, type)
        b.return_(value)

    def store(b: Builder, address: Value, offset: Value, site: Value, value: Value) -> None:
        pointer = locate(c, b, memory, effective_address(b, address, offset), size, site, windows)
        for half in range(-(-size // 8)):
            bits = b.emit(ops.ExtractLane(ElemType.I64, half), value) if size == 16 else b.resize(value, I64)
            b.do(
                c.support("write", (I64, I64, I64), (), _write),
                b.add(pointer, 8 * half),
                constant(I64, min(size, 8)),
                bits,
            )
        b.return_()

    place = "_".join((f"{8 * size}_memory{memory}", *windows))
    if isinstance(op, ops.LoadUnified):
        name = c.support(f"load{place}", params, (type,), load, bool(windows)).callee
    else:
        name = c.support(f"store{place}", (*params, type), (), store, bool(windows)).callee
    if windows:  # each level of calls adds its registers to the kernel's, and with windows there is much to pass down
        function = c.module.functions[name]
        inline_into(c.module, function, {inst for inst in function.insts() if isinstance(inst.op, ops.Call)})
    return name


def _pieces(b: Builder, pointer: Value, size: Value) -> Iterator[tuple[ElemType, Value, Value]]:
    """Builds a loop over words if the alignment allows it, else one over bytes: each piece's type, pointer and bit."""
    in_words = b.apply("eq", b.apply("and", b.apply("or", pointer, size), 3), 0)
    for elem, condition in ((ElemType.I32, in_words), (ElemType.I8, b.negate(in_words))):
        with b.when(condition), b.count(0, size, elem.bytes) as at:
            yield elem, b.add(pointer, at), b.apply("shl", b.resize(at, I32), 3)


def _read(b: Builder, pointer: Value, size: Value) -> None:
    bits = Variable(b, constant(I64, 0))
    for elem, at, bit in _pieces(b, pointer, size):
        piece = b.resize(b.emit(ops.RawLoad(elem, space="generic"), at), I64)
        bits.set(b.apply("or", bits.get(), b.apply("shl", piece, bit)))
    b.return_(bits.get())


def _write(b: Builder, pointer: Value, size: Value, bits: Value) -> None:
    for elem, at, bit in _pieces(b, pointer, size):
        b.do(ops.RawStore(elem, space="generic"), at, b.resize(b.apply("shr_u", bits, bit), I32))
    b.return_()
