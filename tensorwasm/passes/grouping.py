"""Tests a run of accesses once, and goes through a copy with no checks if that holds.

A branch at every access keeps the assembler from starting several loads before it waits for the first. Accesses at
constant distances from one base share a test, and the distances become part of their instructions.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import nullcontext

from .. import abi
from ..analysis.calls import CallGraph
from ..analysis.slices import backward_slice
from ..ir import ops
from ..ir.builder import Builder, rewrite
from ..ir.cfg import defining_blocks, live_in, live_out
from ..ir.core import Block, Effect, Function, Inst, Value, resolve
from ..ir.folding import split_constant
from .simplify import remove_dead_code, simplify
from .state import Compilation

_MAX_OPS = 4000  # in a function; a larger one is not worth twice the code
_MAX_CALLED_OPS = 4 * _MAX_OPS  # in all the functions that are not entries, for the same reason
_MAX_REACH = 1 << 23  # of an instruction's own offset

_Group = dict[Inst, ops.MemoryAccess]


def group_checks(c: Compilation) -> None:
    if c.options.unchecked and not c.has_windows:
        return
    room = _MAX_CALLED_OPS  # callees come first, and are the likeliest to run often
    for function in CallGraph(c.module, c.entries("launch", "map", "grid")).functions:
        size, is_entry = function.size(), function.traits.role != "function"
        fits = size <= _MAX_OPS and (is_entry or size <= room)
        if fits and any(sum(map(_is_checked, block.insts)) > 1 for block in function.blocks):
            room -= 0 if is_entry else size
            _group(c, function)


def _is_checked(inst: Inst) -> bool:
    return isinstance(inst.op, ops.MemoryAccess) and not inst.op.proven


def _start(op: ops.MemoryAccess) -> int:
    return op.summand + op.offset


def _move_constants_out(c: Compilation, function: Function) -> None:
    """Turns an address `(x + 64) + y` into `(x + y) + 64`, so that the rows of a tile have one base."""
    addresses = [inst.args[0] for inst in function.insts() if _is_checked(inst)]
    sums = set(backward_slice(addresses, (), lambda inst: isinstance(inst.op, ops.VecAdd))[0])

    def reassociate(b: Builder, inst: Inst) -> list[Value] | None:
        if inst not in sums:
            return None
        (left, first), (right, second) = (split_constant(resolve(b.replacements, arg)) for arg in inst.args)
        return [b.add(left, right, first + second)]

    if any(inst.args[1].bits is None and any(split_constant(arg)[1] for arg in inst.args) for inst in sums):
        rewrite(c.module, function, ops.VecAdd, reassociate)
        simplify(function)


def _take_in_summands(function: Function) -> None:
    """One register then serves for all the addresses that LLVM has computed ahead from one base."""
    for inst in function.insts():
        if isinstance(inst.op, ops.MemoryAccess) and not inst.op.proven:
            inst.args[0], summand = split_constant(inst.args[0])
            inst.op = inst.op.but(summand=summand)
    remove_dead_code(function)


def _group(c: Compilation, function: Function) -> None:
    _move_constants_out(c, function)
    _take_in_summands(function)
    b, live, home = Builder(c.module, function), live_in(function), defining_blocks(function.blocks)
    ends: dict[Block, Block] = {}  # where each block that has been rewritten now ends
    for block in list(function.blocks):
        needed_later = live_out(block, live)
        insts, block.insts, b.block = block.insts, [], block
        last_use = {value: position for position, inst in enumerate(insts) for value in inst.uses()}
        for start, end in _runs(insts):
            run = insts[start:end]
            results = (value for inst in run for value in inst.results)
            outputs = [value for value in results if value in needed_later or last_use.get(value, 0) >= end]
            _build_run(b, run, outputs, lambda base: ends.get(home[base]))
        ends[block] = b.block
    b.finish()


def _runs(insts: list[Inst]) -> Iterator[tuple[int, int]]:
    """Cuts a block at what cannot be copied, and before an access whose address comes from a load in the same run."""
    start = 0
    loaded: set[Value] = set()
    for position, inst in enumerate(insts):
        is_access = isinstance(inst.op, ops.MemoryAccess)
        is_plain = is_access or inst.op.effect in (Effect.PURE, Effect.READS) or isinstance(inst.op, ops.TrapIf)
        if not is_plain or (_is_checked(inst) and inst.args[0] in loaded):
            yield start, position
            start, loaded = position, set()
        if not is_plain:
            yield start, (start := position + 1)
        elif inst.op.effect is not Effect.PURE or not loaded.isdisjoint(inst.args):
            loaded.update(inst.results)


def _build_run(b: Builder, run: list[Inst], outputs: list[Value], origin: Callable[[Value], Block | None]) -> None:
    """`origin` gives the earlier block that a base comes from, if it does. It is tested there, outside any loop."""
    by_base: defaultdict[tuple[Value, str, int], _Group] = defaultdict(dict)
    for inst in run:
        op = inst.op
        if isinstance(op, ops.MemoryAccess) and not op.proven and abs(op.summand) + op.offset < _MAX_REACH:
            by_base[inst.args[0], op.space, op.memory][inst] = op
    groups = {key: _aligned_alike(group) for key, group in by_base.items() if key[0].bits is None}
    if sum(map(len, groups.values())) < 2:
        b.block.insts += run
        return

    inside = set(run)
    addressing, _ = backward_slice([base for base, _, _ in groups], (), inside.__contains__)
    b.block.insts += addressing
    inside.difference_update(addressing)
    rest = [inst for inst in run if inst in inside]
    b.offset, tests, proven = rest[0].offset, [], {}
    for (base, space, memory), group in groups.items():
        widest = max(group.values(), key=lambda op: op.size)
        # From the lowest sum, so that none can have wrapped.
        low = _start(widest) - abi.round_up(_start(widest) - min(op.summand for op in group.values()), widest.size)
        length = max(_start(op) + op.size for op in group.values()) - low
        with b.before_the_end_of(earlier) if (earlier := origin(base)) else nullcontext():
            tests.append(b.emit(ops.InRegion(space, memory, widest.size, length), address := b.add(base, low)))
        for inst, op in group.items():
            proven[inst] = op.but(summand=0, offset=_start(op) - low, proven=op.size), address
    outputs = [value for value in outputs if value.inst in inside]

    def copy(changes: dict[Inst, tuple[ops.MemoryAccess, Value]]) -> list[Value]:
        values: dict[Value, Value] = {}
        for inst in rest:
            op, args = inst.op, [values.get(arg, arg) for arg in inst.args]
            if inst in changes:
                op, args[0] = changes[inst]
            b.block.insts.append(twin := Inst(op, args, [result.type for result in inst.results], inst.offset))
            values.update(zip(inst.results, twin.results, strict=True))
        return [values[value] for value in outputs]

    merged = b.either(b.all(*tests), lambda: copy(proven), lambda: copy({}))
    b.replacements.update(zip(outputs, merged, strict=True))


def _aligned_alike(group: _Group) -> _Group:
    """Those that are aligned if the widest is."""
    anchor = _start(max(group.values(), key=lambda op: op.size))
    return {inst: op for inst, op in group.items() if (_start(op) - anchor) % op.size == 0}
