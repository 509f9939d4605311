"""Lowers atomic instructions. In a call there is one thread, so they are plain loads and stores."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...abi import traps
from ...analysis.calls import CallGraph
from ...ir import ops
from ...ir.builder import Builder, rewrite
from ...ir.core import Function, Inst, Termination, Value, constant
from ...ir.types import F32, I32, I64, PRED, ElemType
from ..addresses import effective_address, locate
from ..state import Compilation

_PTX_KINDS = {"xchg": "exch", "cmpxchg": "cas"}  # the others keep their names
_WOKEN, _NOT_EQUAL, _TIMED_OUT = (constant(I32, code) for code in range(3))
_HIGH_EXPONENT = 0x7000_0000  # an f32 with any of these bits is at least 2**-95 in size


def lower_atomics(c: Compilation) -> None:
    # Wasm's atomics order the accesses around them. But no thread can act on that order unless it looks at an atomic's
    # result, so a kernel that only counts or accumulates needs no fences.
    graph = CallGraph(c.module, c.entries("launch", "map"))
    ordered = set(graph.reachable(graph.reaching(_observes_an_atomic)))

    def lower(b: Builder, inst: Inst) -> Sequence[Value] | None:
        op, threaded = inst.op, b.function.traits.threaded
        if not isinstance(op, ops.Atomic):
            return None if threaded or b.function.traits.role == "grid" else []
        if op.kind in ("wait", "notify"):
            return [_wait_or_notify(c, b, op, _aligned_address(b, op, inst.args[0]), inst.args[1:])]
        fence = b.function in ordered and threaded
        if fence:
            b.do(ops.Fence())
        results = _access(c, b, op, inst.args[0], inst.args[1:]) if threaded else _alone(b, op, inst.args)
        if fence:
            b.do(ops.Fence())
        return results[: len(inst.results)]

    for function in c.functions():
        rewrite(c.module, function, (ops.Atomic, ops.Fence), lower)
    for function in c.functions():  # now with the slow paths, and for the sums of parallel loops too
        rewrite(c.module, function, ops.RawAtomic, _keep_subnormals)


def _observes_an_atomic(function: Function) -> bool:
    if not function.has(ops.Atomic):
        return False
    waits = any(isinstance(inst.op, ops.Atomic) and inst.op.kind == "wait" for inst in function.insts())
    return waits or any(isinstance(value.op, ops.Atomic) for inst in function.insts() for value in inst.uses())


def _updated(b: Builder, op: ops.Atomic, old: Value, operands: Sequence[Value]) -> Value:
    if op.kind in ("store", "xchg"):
        return operands[0]
    if op.kind == "cmpxchg":
        return b.select(b.apply("eq", old, b.apply("and", operands[0], 2**op.elem.bits - 1)), operands[1], old)
    new = b.apply(op.kind, old, operands[0])
    return b.emit(ops.Unary(op.elem, 1, "canonicalize"), new) if op.elem.is_float else new


def _aligned_address(b: Builder, op: ops.Atomic, address: Value) -> Value:
    misalignment = b.apply("and", b.add(b.resize(address, I32), op.offset), op.elem.bytes - 1)
    b.trap_if(b.apply("ne", misalignment, 0), traps.UNALIGNED_ATOMIC)
    return effective_address(b, address, op.offset)


def _alone(b: Builder, op: ops.Atomic, args: Sequence[Value]) -> list[Value]:
    _aligned_address(b, op, args[0])
    if not b.module.declarations.memories:
        b.trap_if(constant(PRED, 1), traps.MEMORY_BOUNDS)
        return [constant(op.elem.scalar, 0)]
    old = b.emit(ops.LoadUnified(op.elem, 1, op.offset, op.memory), args[0])
    if op.kind != "load":
        b.do(ops.StoreUnified(op.elem, 1, op.offset, op.memory), args[0], _updated(b, op, old, args[1:]))
    return [old]


def _access(c: Compilation, b: Builder, op: ops.Atomic, address: Value, operands: Sequence[Value]) -> list[Value]:
    def anywhere(b: Builder, address: Value, site: Value, *operands: Value) -> None:
        pointer = locate(c, b, op.memory, address, op.elem.bytes, site)
        with b.when(b.emit(ops.IsLocal(), pointer)):  # PTX has no atomics there, and no other thread can look
            old = b.emit(ops.RawLoad(op.elem, space="generic"), pointer)
            if op.kind != "load":
                b.do(ops.RawStore(op.elem, space="generic"), pointer, _updated(b, op, old, operands))
            b.return_(old)
        b.return_(_atomically(b, op, pointer, "generic", operands))

    def slowly() -> list[Value]:
        name, params = f"atomic_{op.kind}_{op.elem}_memory{op.memory}", (I64, I32, *(value.type for value in operands))
        slow_path = c.support(name, params, (op.elem.scalar,), anywhere, True)
        return b.emit_all(slow_path, _aligned_address(b, op, address), b.site(), *operands)

    def quickly() -> list[Value]:
        pointer = b.add(b.emit(ops.RegionPointer(space, op.memory), address), op.offset)
        return [_atomically(b, op, pointer, "shared" if space == "shared" else "global", operands)]

    space, size = "shared" if op.space == "shared" else "linear", op.elem.bytes
    if op.proven:
        return quickly()
    if op.offset % size or op.offset >> 31 or (space == "linear" and not c.module.declarations.memories):
        return slowly()
    return b.either(b.emit(ops.InRegion(space, op.memory, size, op.offset + size), address), quickly, slowly)


def _atomically(b: Builder, op: ops.Atomic, pointer: Value, space: str, operands: Sequence[Value]) -> Value:
    if op.kind == "load":
        return b.emit(ops.RawLoad(op.elem, space=space, volatile=True), pointer)
    if op.kind == "store":
        b.do(ops.RawStore(op.elem, space=space, volatile=True), pointer, operands[0])
        return operands[0]
    if op.elem.bits < 32:
        return _within_word(b, op.elem, pointer, space, lambda old: _updated(b, op, old, operands))
    if op.kind == "sub":
        return b.emit(ops.RawAtomic("add", op.elem, space), pointer, b.sub(constant(op.elem.scalar, 0), operands[0]))
    return b.emit(ops.RawAtomic(_PTX_KINDS.get(op.kind, op.kind), op.elem, space), pointer, *operands)


def _within_word(b: Builder, elem: ElemType, pointer: Value, space: str, update: Callable[[Value], Value]) -> Value:
    """PTX's atomics start at 32 bits, so a narrower one swaps the whole word until no neighbour has interfered."""
    word_pointer = b.apply("and", pointer, -4)
    shift = b.apply("shl", b.apply("and", b.resize(pointer, I32), 3), 3)
    mask = 2**elem.bits - 1
    retry = b.new_block([I32])
    (word,) = b.fall_into(retry, [b.emit(ops.RawLoad(ElemType.I32, space=space, volatile=True), word_pointer)])
    old = b.apply("and", b.apply("shr_u", word, shift), mask)
    change = b.apply("shl", b.apply("and", b.apply("xor", old, update(old)), mask), shift)
    found = b.emit(ops.RawAtomic("cas", ElemType.I32, space), word_pointer, word, b.apply("xor", word, change))
    b.leave_if(b.apply("ne", found, word), retry, [found])
    return old


def _keep_subnormals(b: Builder, inst: Inst) -> list[Value] | None:
    """Outside shared memory, PTX's atomic f32 addition flushes subnormal operands and results to zero.

    That cannot matter if the addend is 2**-101 or more in size: a subnormal is then less than half of its last place,
    and whatever it nearly cancels leaves zero or a normal number. Smaller addends use compare-and-swap.
    """
    op, (pointer, addend, *_) = inst.op, inst.args
    assert isinstance(op, ops.RawAtomic)
    if op.elem is not ElemType.F32 or op.space == "shared":
        return None

    def by_swapping() -> list[Value]:
        retry, done = b.new_block([I32]), b.new_block()
        (old,) = b.fall_into(retry, [b.emit(ops.RawLoad(ElemType.I32, space=op.space, volatile=True), pointer)])
        total = b.emit(ops.Unary(ElemType.F32, 1, "canonicalize"), b.add(b.bitcast(old, F32), addend))
        new = b.bitcast(total, I32)
        b.leave_if(b.apply("eq", new, old), done)  # so zeros, and terms too small to count, never contend
        found = b.emit(ops.RawAtomic("cas", ElemType.I32, op.space), pointer, old, new)
        b.leave_if(b.apply("ne", found, old), retry, [found])
        b.fall_into(done)
        return [b.bitcast(old, F32)]

    is_large = b.apply("ne", b.apply("and", b.bitcast(addend, I32), _HIGH_EXPONENT), 0)
    return b.either(is_large, lambda: [b.emit(op, pointer, addend)], by_swapping)


def _wait_or_notify(c: Compilation, b: Builder, op: ops.Atomic, address: Value, operands: Sequence[Value]) -> Value:
    """A GPU thread cannot sleep. A wait with a timeout ends at once, and one without spins until a change."""
    pointer = locate(c, b, op.memory, address, op.elem.bytes, b.site())
    if op.kind == "notify":
        return constant(I32, 0)
    b.trap_if(constant(PRED, not c.module.declarations.memories[op.memory].shared), traps.UNSHARED_WAIT)
    expected, timeout = operands

    def changed() -> Value:
        return b.apply("ne", b.emit(ops.RawLoad(op.elem, space="generic", volatile=True), pointer), expected)

    done = b.new_block([I32])
    b.leave_if(changed(), done, [_NOT_EQUAL])
    b.leave_if(b.apply("ge_s", timeout, 0), done, [_TIMED_OUT])
    b.trap_if(constant(PRED, not b.function.traits.threaded), traps.ENDLESS_WAIT)
    with b.loop() as woken:
        b.block.termination = Termination.UNKNOWN
        b.leave_if(changed(), woken)
    (result,) = b.fall_into(done, [_WOKEN])
    if b.function.traits.threaded:
        b.do(ops.Fence())
    return result
