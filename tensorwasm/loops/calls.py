"""Calls in a loop: whether an iteration can take in what it calls, and the inlining that does so.

The analyses of a loop see one function, so every call in an iteration is inlined. `Callees` goes over the call graph
once, callees first, and notes for each function how large it is when all is inlined, or what in it no iteration may do.
So a loop can be refused before anything is copied. Paths that need the host, such as a `printf` or a `realloc` under a
condition, are left out of both: they become side exits.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ..analysis.calls import CallGraph
from ..analysis.flows import closure
from ..analysis.provenance import Provenance
from ..diagnostics.places import demangled
from ..errors import printable
from ..ir import ops
from ..ir.cfg import incoming_edges
from ..ir.core import Block, Effect, Function, Inst, TensorWasmOp
from ..passes.inline import inline_into
from ..passes.state import Compilation
from .iteration import Iteration
from .promote import promote_stack_pointer
from .reasons import Serial, place

_MAX_OPS = 10_000  # in an iteration
_OBSTACLES: dict[type, str] = {
    ops.Atomic: "has an atomic instruction",
    ops.Fence: "has a fence",
    ops.TableOp: "uses a table or an indirect call",
    ops.MemoryOp: "uses a data segment",
    ops.MatrixProduct: "calls matmul",
}


class Callees:
    """Knows for each function its size when all is inlined, or what in it no iteration may do.

    Neither counts the paths that need the host, which are side exits.
    """

    def __init__(self, c: Compilation, graph: CallGraph) -> None:
        self._declarations = c.module.declarations
        self._sizes: dict[str, int] = {}
        self._obstacles: dict[str, str] = {}
        self._calling_host: set[str] = set()  # they may call the host, and then return
        self._left_whole: set[str] = set()  # of those, the ones that cannot be taken in up to that call, as printf
        self._allocating: set[str] = set()  # they may grow memory, which the host does. Such a one is left whole
        reads = None if c.stack_pointer is None else ops.GlobalGet(c.stack_pointer)
        self.using_stack = {f.name for f in graph.reaching_op(lambda inst: inst.op == reads)} if reads else set()
        for component in graph.components:
            returning = [i for f in component for block in returning_blocks(f, _returns) for i in block.insts]
            if any(map(self.may_allocate, returning)):
                self._allocating.update(function.name for function in component)
            if any(map(self.may_call_host, returning)):
                self._calling_host.update(function.name for function in component)
            for function in component:
                self._describe(function, function in graph.recursive)

    def _describe(self, function: Function, is_recursive: bool) -> None:
        blocks = _paths_avoiding(self.needs_host, function.blocks, function.entry, _returns)
        warm = [inst for block in blocks for inst in block.insts]
        if is_recursive:
            index = function.traits.index
            name = "a function" if index is None else printable(demangled(self._declarations.functions[index].name))
            self._obstacles[function.name] = f"it calls {name}, which is recursive"
        elif obstacle := self._obstacle(warm):
            self._obstacles[function.name] = obstacle
        else:
            self._sizes[function.name] = self._size(warm)
        is_taken_in = 0 < self._sizes.get(function.name, 0) <= _MAX_OPS and function.name not in self._allocating
        if function.name in self._calling_host and not is_taken_in:
            self._left_whole.add(function.name)

    def may_allocate(self, inst: Inst) -> bool:
        return _grows(inst.op) or (isinstance(inst.op, ops.Call) and inst.op.callee in self._allocating)

    def may_call_host(self, inst: Inst) -> bool:
        return _asks_host(inst.op) or (isinstance(inst.op, ops.Call) and inst.op.callee in self._calling_host)

    def needs_host(self, inst: Inst) -> bool:
        return _asks_host(inst.op) or (isinstance(inst.op, ops.Call) and inst.op.callee in self._left_whole)

    def _size(self, insts: Iterable[Inst]) -> int:
        return sum(self._sizes[inst.op.callee] if isinstance(inst.op, ops.Call) else 1 for inst in insts)

    def _obstacle(self, insts: Iterable[Inst]) -> str | None:
        for inst in insts:
            match op := inst.op:
                case ops.Call(callee) if callee in self._obstacles:
                    return self._obstacles[callee]
                case ops.Call() | ops.MemoryAccess() | ops.TrapIf() | ops.GlobalSet() | ops.Checkpoint():
                    pass
                case ops.MemoryOp("fill" | "copy" | "size"):
                    pass
                case _ if op.effect is Effect.ACTS:
                    return f"it {_OBSTACLES.get(type(op), f'has a {type(op).__name__}')}{place(inst)}"
        return None

    def obstacle_in(self, header: Block, blocks: list[Block]) -> Serial | None:
        """What keeps the loop with these blocks from being outlined, if anything does."""
        plain = _paths_avoiding(self.needs_host, blocks, header, lambda b: any(e.target is header for e in b.edges))
        if not (insts := [inst for block in plain for inst in block.insts]):
            call = next(inst for block in blocks for inst in block.insts if self.needs_host(inst))
            if self.may_allocate(call):
                return Serial(f"every iteration may grow memory{place(call)}")
            what = "the host" if isinstance(call.op, ops.HostCall) else "a function that may need the host"
            return Serial(f"every iteration calls {what}{place(call)}")
        if obstacle := self._obstacle(insts):
            return Serial(obstacle)
        if self._size(insts) > _MAX_OPS:
            return Serial(f"with what it calls, it has more than {_MAX_OPS:,} instructions")
        return None


def _grows(op: TensorWasmOp) -> bool:
    return isinstance(op, ops.MemoryOp) and op.kind == "grow"


def _asks_host(op: TensorWasmOp) -> bool:
    return isinstance(op, ops.HostCall) or _grows(op)


def _paths_avoiding(
    is_avoided: Callable[[Inst], bool], blocks: list[Block], start: Block, is_end: Callable[[Block], bool]
) -> list[Block]:
    """The blocks on any path from the start to an end that has no such instruction."""
    allowed = [block for block in blocks if not any(map(is_avoided, block.insts))]
    successors: dict[Block, list[Block]] = {block: [] for block in allowed}
    predecessors: dict[Block, list[Block]] = {block: [] for block in allowed}
    for block in allowed:
        for target in (edge.target for edge in block.edges if edge.target in successors):
            successors[block].append(target)
            predecessors[target].append(block)
    reached, ending = closure([start], successors), closure(filter(is_end, allowed), predecessors)
    return [block for block in allowed if block in reached and block in ending]


def _returns(block: Block) -> bool:
    return isinstance(block.insts[-1].op, ops.Return)


def _returns_or_exits(block: Block) -> bool:
    return _returns(block) or any(_may_exit(inst.op) for inst in block.insts)


def _may_exit(op: TensorWasmOp) -> bool:
    return isinstance(op, ops.Checkpoint) or (isinstance(op, ops.Call | ops.HostCall) and op.exits)


def returning_blocks(function: Function, is_end: Callable[[Block], bool] = _returns_or_exits) -> list[Block]:
    """Leaves out the paths that can only end in a trap, such as a panic. To exit is to return to the host."""
    incoming = incoming_edges(function.blocks)
    ends = filter(is_end, function.blocks)
    returning = closure(ends, {block: [source for source, _ in edges] for block, edges in incoming.items()})
    return [block for block in function.blocks if block in returning]


def absorb_calls(c: Compilation, callees: Callees, iteration: Iteration) -> None:
    """Inlines every call, and takes the stack pointer that the callees move into a register."""
    if any(map(callees.needs_host, iteration.function.insts())):
        iteration.cut(callees.needs_host)
    while calls := {inst for inst in iteration.function.insts() if isinstance(inst.op, ops.Call)}:
        inline_into(c.module, iteration.function, calls)
        iteration.cut(callees.needs_host)
    if c.stack_pointer is not None:
        promote_stack_pointer(iteration, c.stack_pointer)


def exit_at_stack_arrays(iteration: Iteration, index: int | None) -> Serial | None:
    """Makes a side exit of each path on which a callee uses an array on the stack, as `sinf` does for huge arguments.

    Its slots at constant offsets are left, to be promoted. If no path would remain, the iteration is not changed.
    """
    if not (pointers := Provenance(iteration.function).stack_pointers(index)):
        return None

    def uses_array(inst: Inst) -> bool:
        if isinstance(inst.op, ops.MemoryAccess):
            return inst.args[0] in pointers and pointers[inst.args[0]].depth is None
        return isinstance(inst.op, ops.MemoryOp) and any(arg in pointers for arg in inst.args[:2])

    if user := next(filter(uses_array, iteration.function.insts()), None):
        if not _paths_avoiding(uses_array, iteration.function.blocks, iteration.function.entry, _returns):
            return Serial(f"every iteration uses the same array on the stack{place(user)}")
        iteration.cut(uses_array)
        iteration.has_rare_paths = True
    return None
