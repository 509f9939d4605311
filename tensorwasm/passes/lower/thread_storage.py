"""Gives each entry the prologue that sets up its thread: private storage, zeroed shared memory, and its place.

Private storage is [globals][C stack][call stack]. Where it is small it lies in PTX local memory. The driver reserves
that for every thread that the card could hold, so larger storage lies in a scratch buffer instead, and the host runs
the grid in waves that fit the buffer.
"""

from __future__ import annotations

from ... import abi
from ...analysis.calls import CallGraph
from ...ir import ops
from ...ir.builder import Builder, rewrite
from ...ir.core import Function, Inst, Value, constant
from ...ir.types import I32, I64, V128, ElemType
from ..state import Compilation, update_traits
from .globals import is_private_global

_MAX_LOCAL_BYTES = 4096
_ZEROED_AT_ONCE = 256  # bytes
_IN_A_SPACE = (ops.MemoryAccess, ops.RawAccess, ops.RegionPointer)
_GRID_NAMES = tuple(f"{query}.{axis}" for query in ("block_id", "grid_dim") for axis in "xyz")


def thread_in_block(b: Builder) -> Value:
    x, y, z, width, height = (
        b.emit(ops.GridQuery(name))
        for name in ("thread_id.x", "thread_id.y", "thread_id.z", "block_dim.x", "block_dim.y")
    )
    return b.add(b.mul(b.add(b.mul(z, height), y), width), x)


def _block_size(b: Builder) -> Value:
    x, y, z = (b.emit(ops.GridQuery(f"block_dim.{axis}")) for axis in "xyz")
    return b.mul(b.mul(x, y), z)


def set_up_threads(c: Compilation) -> None:
    graph = CallGraph(c.module, c.entries("launch", "map"))
    using_globals = graph.reaching_op(is_private_global)
    globals_bytes = dict.fromkeys(using_globals, abi.SLOT * len(c.private_globals))
    for entry in c.entries("launch", "map"):
        size = globals_bytes.get(entry, 0) + entry.traits.stack_bytes + entry.traits.call_stack_bytes
        if size > _MAX_LOCAL_BYTES:
            update_traits(entry, scratch_bytes=size)
    # A wave's blocks are not the grid's. Functions that a waved kernel calls get the grid from their entry.
    waved = [entry for entry in c.entries("launch") if entry.traits.scratch_bytes]
    told = set(graph.reachable(waved))
    telling = graph.reaching(lambda function: function in told and any(map(_asks_for_grid, function.insts())))
    for function in graph.functions:
        if function in told:
            rewrite(c.module, function, ops.GridQuery, _read_grid)
    for entry in c.entries("launch", "map"):
        _add_prologue(c, entry, globals_bytes.get(entry, 0), entry in telling)
    for entry in c.entries("call"):
        if entry.traits.call_stack_bytes:
            update_traits(entry, scratch_bytes=entry.traits.call_stack_bytes)
            rewrite(c.module, entry, (), _keep, lambda b: _define(b, abi.CALL_STACK, b.ambient(abi.SCRATCH)))
    if c.options.timeout is not None:
        # The compiler's own kernels always end, and those of a product take no ambients.
        for entry in c.module.entries():
            if entry.traits.index is not None or entry.traits.role == "call":
                rewrite(c.module, entry, (), _keep, _define_deadline)


def _define_deadline(b: Builder) -> None:
    """The first thread to start sets it for all: a large grid's blocks start one after another."""
    deadline = b.add(b.emit(ops.Clock()), b.ambient(abi.TIMEOUT))
    if b.function.traits.role != "call":
        slot, own = b.add(b.ambient(abi.CONTEXT), abi.GRID_DEADLINE), deadline

        def claim() -> list[Value]:
            earlier = b.emit(ops.RawAtomic("cas", ElemType.I64), slot, constant(I64, 0), own)
            return [b.select(b.apply("eq", earlier, 0), own, earlier)]

        agreed = b.emit(ops.RawLoad(ElemType.I64, volatile=True), slot)
        (deadline,) = b.either(b.apply("eq", agreed, 0), claim, lambda: [agreed])
    _define(b, abi.DEADLINE, deadline)


def _asks_for_grid(inst: Inst) -> bool:
    return isinstance(inst.op, ops.GridQuery) and inst.op.name in _GRID_NAMES


def _read_grid(b: Builder, inst: Inst) -> list[Value] | None:
    assert isinstance(inst.op, ops.GridQuery)
    return [b.ambient(inst.op.name.replace(".", "_"), I32)] if _asks_for_grid(inst) else None


def _keep(b: Builder, inst: Inst) -> None:
    return None


def _define(b: Builder, name: str, value: Value) -> None:
    b.do(ops.DefineAmbient(name), b.resize(value, I64))


def _add_prologue(c: Compilation, entry: Function, globals_bytes: int, tell_grid: bool) -> None:
    traits = entry.traits

    def prologue(b: Builder) -> None:
        if globals_bytes or traits.stack_bytes or traits.call_stack_bytes or c.has_windows:
            _define_storage(c, b, globals_bytes)
        if tell_grid:
            _define_grid(b)
        if traits.shared_bytes:
            _zero_shared_memory(b)

    def place_stack(b: Builder, inst: Inst) -> None:
        op = inst.op
        assert isinstance(op, _IN_A_SPACE)
        if op.space == "stack" and not traits.scratch_bytes:
            inst.op = op.but(space="local" if traits.stack_bytes else "linear")
        elif op.space == "stack" and isinstance(op, ops.RawAccess):
            inst.op = op.but(space="generic")

    rewrite(c.module, entry, _IN_A_SPACE, place_stack, prologue)


def _define_storage(c: Compilation, b: Builder, globals_bytes: int) -> None:
    traits = b.function.traits
    size = globals_bytes + traits.stack_bytes + traits.call_stack_bytes
    if traits.scratch_bytes:  # the host has zeroed it
        block, threads, thread = (
            b.resize(v, I64) for v in (b.emit(ops.GridQuery("block_id.x")), _block_size(b), thread_in_block(b))
        )
        private = b.add(b.ambient(abi.SCRATCH), b.mul(b.add(b.mul(block, threads), thread), size), globals_bytes)
    else:
        private = b.add(b.emit(ops.LocalStorage(size)), globals_bytes) if size else constant(I64, 0)
        if traits.stack_bytes:  # local memory holds what earlier kernels left there
            _zero_stack(b, private, traits.stack_bytes)
    _define(b, abi.PRIVATE, private)
    if traits.call_stack_bytes:
        _define(b, abi.CALL_STACK, b.add(private, traits.stack_bytes))
    if c.has_windows:
        _define(b, abi.STACK_START, b.sub(b.ambient(abi.WINDOWS), abi.WINDOW_GAP + traits.stack_bytes))
        _define(b, abi.STACK_BYTES, constant(I64, traits.stack_bytes))
        _define(b, abi.SHARED_BYTES, constant(I64, traits.shared_bytes))


def _zero_stack(b: Builder, private: Value, size: int) -> None:
    def zero(start: Value, length: int) -> None:
        for at in range(0, length, abi.SLOT):
            b.store(constant(V128, 0), start, at, space="generic")

    zero(private, rest := size % _ZEROED_AT_ONCE)
    if size > rest:
        with b.count(rest, constant(I64, size), _ZEROED_AT_ONCE) as at:
            zero(b.add(private, at), _ZEROED_AT_ONCE)


def _define_grid(b: Builder) -> None:
    if not b.function.traits.scratch_bytes:
        for name in _GRID_NAMES:
            _define(b, name.replace(".", "_"), b.emit(ops.GridQuery(name)))
        return
    number = b.add(b.ambient(abi.FIRST_BLOCK), b.resize(b.emit(ops.GridQuery("block_id.x")), I64))
    for axis, dimension in zip("xyz", abi.GRID_DIMS, strict=True):
        _define(b, f"block_id_{axis}", b.apply("rem_u", number, b.ambient(dimension)))
        number = b.apply("div_u", number, b.ambient(dimension))


def _zero_shared_memory(b: Builder) -> None:
    size = constant(I32, b.function.traits.shared_bytes)
    with b.count(b.mul(thread_in_block(b), abi.SLOT), size, b.mul(_block_size(b), abi.SLOT)) as at:
        b.store(constant(V128, 0), b.add(b.emit(ops.SharedPointer()), b.resize(at, I64)), space="shared")
    b.do(ops.Barrier())
