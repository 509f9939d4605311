"""The C stack that clang, rustc and Zig keep in linear memory: which global points to it, and how deep it gets."""

from __future__ import annotations

from collections import defaultdict

from .. import abi
from ..abi.limits import THREAD_CALL_DEPTH
from ..analysis.calls import CallGraph
from ..analysis.loops import find_loops
from ..errors import UsageError, printable
from ..ir import ops
from ..ir.core import Function, Inst, Value, signed
from ..ir.types import type_of
from .state import Compilation, update_traits

_UNSIZED_FRAME = 64 << 10  # for a function whose frame is sized at run time
_MOST_BY_DEFAULT = 1 << 20  # for recursion; the most that Rust and Zig give a whole program
_FRAME_ALIGNMENT = 8


def find_stack_pointer(c: Compilation) -> None:
    """By the user's word, by its name, or in a stripped module by its use."""
    declared = c.module.declarations.globals
    address = c.module.address_type()
    candidates = [
        i for i, g in enumerate(declared) if g.mutable and not g.type.endswith("ref") and type_of(g.type) is address
    ]
    if (wanted := c.options.stack_pointer) is not None:
        chosen = [i for i in candidates if str(wanted).removeprefix("$") in (str(i), declared[i].name)]
        if not chosen:
            raise UsageError(
                f"the stack pointer {printable(wanted)} is not the name or index of a mutable {address} global"
            )
        c.stack_pointer = chosen[0]
        return
    readers: defaultdict[int, dict[Function, None]] = defaultdict(dict)
    for function in c.functions():
        for inst in function.insts():
            if isinstance(inst.op, ops.GlobalGet):
                readers[inst.op.index][function] = None
    named = (i for i in candidates if readers[i] and (declared[i].name or "").endswith("__stack_pointer"))
    used = (i for i in candidates if _is_used_as_stack(i, list(readers[i])))
    c.stack_pointer = next(named, None)
    if c.stack_pointer is None and c.module.declarations.memories:
        c.stack_pointer = next(used, None)


def _is_used_as_stack(index: int, readers: list[Function]) -> bool:
    """A function makes room below it and uses the room, and every function that lowers it puts it back.

    The second part tells a stack from an allocator that grows down, or from a counter.
    """
    frames = [_Frame(function, index) for function in readers]
    return any(frame.uses_room for frame in frames) and all(frame.balanced for frame in frames)


def size_stacks(c: Compilation) -> None:
    """Sizes each launch's and map's stack from the deepest chain of frames."""
    if c.stack_pointer is None:
        return
    entries = c.entries("launch", "map")
    graph = CallGraph(c.module, entries)
    depth: dict[Function, int] = {}
    for component in graph.components:
        own = max(_Frame(function, c.stack_pointer).size for function in component)
        if component[0] in graph.recursive:
            own = max(own, min(own * THREAD_CALL_DEPTH, _MOST_BY_DEFAULT))
        below = max((depth.get(callee, 0) for function in component for callee in graph.callees[function]), default=0)
        depth.update(dict.fromkeys(component, own + below))
    for entry in entries:
        if depth[entry]:
            size = c.options.stack_size or min(depth[entry], abi.MAX_STACK_BYTES)
            update_traits(entry, stack_bytes=abi.round_up(size, abi.SLOT))


class _Frame:
    """What one function does with a global, if that is the stack pointer."""

    def __init__(self, function: Function, index: int) -> None:
        self._below: dict[Value, tuple[Inst, int]] = {}  # at most this far below what that instruction read
        self._derived: set[Value] = set()  # anything computed from room that was made
        self._deepest: dict[Inst, int] = {}
        self._sets: list[Value] = []
        self._index = index
        self._sized_at_run_time = self.uses_room = False
        for inst in function.insts():
            self._visit(inst)
        lowers = any(self._below.get(value, (None, 0))[1] > 0 for value in self._sets)
        self.balanced = not lowers or any(self._below.get(value, (None, 1))[1] <= 0 for value in self._sets)
        self.balanced |= not any(isinstance(inst.op, ops.Return) for inst in function.insts())
        if lowers and not self._sized_at_run_time:
            # Hand-written code pushes in a loop, or pushes here and pops in another function.
            looping = [block for loop in find_loops(function) for block in loop.own_blocks]
            pushes = any(inst.op == ops.GlobalSet(index) for block in looping for inst in block.insts)
            self._sized_at_run_time = pushes or not self.balanced
        self.size = sum(self._deepest.values()) + _UNSIZED_FRAME * self._sized_at_run_time

    def _visit(self, inst: Inst) -> None:
        op = inst.op
        if isinstance(op, ops.GlobalGet) and op.index == self._index:
            self._below[inst.result] = inst, 0
            if self._sets and self._sets[-1] in self._derived:  # AssemblyScript reads it again for each use
                self._derived.add(inst.result)
        elif isinstance(op, ops.GlobalSet) and op.index == self._index:
            self._sets.append(inst.args[0])
        elif isinstance(op, (ops.MemoryAccess, ops.Atomic)):
            self.uses_room |= inst.args[0] in self._derived
        elif isinstance(op, (ops.Call, ops.CallIndirect, ops.HostCall, ops.MemoryOp)):
            self.uses_room |= not self._derived.isdisjoint(inst.args)
        elif isinstance(op, (ops.VecAdd, ops.VecSub, ops.Binary, ops.Select)):
            if not self._derived.isdisjoint(inst.args):
                self._derived.add(inst.result)
            if not isinstance(op, ops.Select) and inst.args[0] in self._below:
                self._move(inst, op)
        for edge in inst.edges:
            self._derived.update(
                p for p, arg in zip(edge.target.params, edge.args, strict=True) if arg in self._derived
            )

    def _move(self, inst: Inst, op: ops.Lanewise) -> None:
        read, below = self._below[inst.args[0]]
        bits = inst.args[1].bits
        if bits is None:
            if op.operation == "sub":
                self._sized_at_run_time = True
                self._derived.add(inst.result)
            return
        number = signed(bits, op.elem.bits)
        if op.operation == "add" or (op.operation == "and" and number < 0):  # the second aligns the frame
            self._below[inst.result] = read, below - number
            self._deepest[read] = max(self._deepest.get(read, 0), below - number)
            if below - number > 0 and number % _FRAME_ALIGNMENT == 0:
                self._derived.add(inst.result)
