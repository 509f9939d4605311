"""The C stack that clang, rustc and Zig keep in linear memory: which global points to it, and how deep it gets."""

from __future__ import annotations

from collections import defaultdict

from .. import abi
from ..abi.limits import THREAD_CALL_DEPTH
from ..analysis.calls import CallGraph
from ..analysis.loops import find_loops
from ..analysis.provenance import Provenance, deepest
from ..errors import UsageError, printable
from ..ir import ops
from ..ir.core import Function, Inst, Value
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
    return all(frame.is_balanced for frame in frames) and any(frame.uses_room() for frame in frames)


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
        self._function, self._index = function, index
        self._provenance = Provenance(function)
        pointers = self._provenance.stack_pointers(index)
        depths = {value: pointer.depth for value, pointer in pointers.items() if pointer.depth is not None}
        self._fixed_room = [v for v, depth in depths.items() if depth > 0 and _moves_by_whole_frames(v)]
        self._variable_room = [
            inst.result for inst in function.insts() if isinstance(inst.op, ops.VecSub) and inst.args[0] in depths
        ]
        sets = [inst for inst in function.insts() if self._is_set(inst)]
        set_depths = [depths[inst.args[0]] for inst in sets if inst.args[0] in depths]
        lowers = any(depth > 0 for depth in set_depths)
        self.is_balanced = not lowers or any(depth <= 0 for depth in set_depths) or not function.has(ops.Return)
        # Hand-written code pushes in a loop, or pushes here and pops in another function.
        is_unsized = bool(self._variable_room) or not self.is_balanced or (lowers and self._sets_in_a_loop())
        self.size = sum(deepest(pointers.values()).values()) + (_UNSIZED_FRAME if is_unsized else 0)

    def _is_set(self, inst: Inst) -> bool:
        return isinstance(inst.op, ops.GlobalSet) and inst.op.index == self._index

    def _sets_in_a_loop(self) -> bool:
        looping = (block for loop in find_loops(self._function) for block in loop.own_blocks)
        return any(self._is_set(inst) for block in looping for inst in block.insts)

    def uses_room(self) -> bool:
        """Whether it makes room below the pointer, and then accesses that or passes it on."""
        room = self._provenance.pointers([*self._fixed_room, *self._variable_room])
        is_lowered, rereads = False, []
        for inst in self._function.insts():  # AssemblyScript reads the global again for each use
            if self._is_set(inst):
                is_lowered = inst.args[0] in room
            elif is_lowered and isinstance(inst.op, ops.GlobalGet) and inst.op.index == self._index:
                rereads.append(inst.result)
        room |= self._provenance.pointers(rereads)
        return any(pointer in room for inst in self._function.insts() for pointer in _pointer_operands(inst))


def _moves_by_whole_frames(value: Value) -> bool:
    return (value.args[1].bits or 0) % _FRAME_ALIGNMENT == 0


def _pointer_operands(inst: Inst) -> list[Value]:
    if isinstance(inst.op, ops.MemoryAccess | ops.Atomic):
        return inst.args[:1]
    return inst.args if isinstance(inst.op, ops.Call | ops.CallIndirect | ops.HostCall | ops.MemoryOp) else []
