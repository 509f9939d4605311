"""Turns recursion into jumps over a stack of our own, so that no PTX function recurses.

The GPU's call stack cannot be checked, is reserved for every thread that the card could hold, and ruins the context
when it overflows. So each group of mutually recursive functions becomes one function. A call within it pushes the live
values and the number of the call, and a return switches on that number. A tail call pushes nothing.

A group is never active twice, so each has a fixed part of the call stack, above those of the groups that it calls.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from ... import abi
from ...abi import traps
from ...abi.limits import SERIAL_CALL_DEPTH, THREAD_CALL_DEPTH
from ...analysis.calls import drop_unreachable
from ...ir import ops
from ...ir.builder import Builder, Variable
from ...ir.core import Block, Edge, Function, Inst, Traits, Value, constant
from ...ir.types import I32, I64, Type, ValueType
from ..polling import Poller
from ..state import Compilation, update_traits
from .frames import Frame, rewrite_with_frames

_TAG = -4  # the number of the call to return to, from the top of the stack; 0 leaves the group
_MOST_SERIAL_BYTES = 64 << 20  # giant frames get fewer levels, though never fewer than a thread's


def remove_recursion(c: Compilation) -> None:
    graph = drop_unreachable(c.module)
    stack_bytes: dict[Function, int] = {}
    for component in graph.components:
        used = max(
            (stack_bytes.get(callee, 0) for function in component for callee in graph.callees[function]), default=0
        )
        if component[0] in graph.recursive:
            used += _Group(c, component, used).build()
        stack_bytes.update(dict.fromkeys(component, used))
    for entry in c.module.entries():
        update_traits(entry, call_stack_bytes=stack_bytes[entry])
    if graph.recursive:
        drop_unreachable(c.module)


def _room_for(signatures: Iterable[Sequence[ValueType]]) -> list[ValueType]:
    """Types enough to carry any one of these."""
    most: Counter[ValueType] = Counter()
    for types in signatures:
        most |= Counter(types)
    return [type for type in Type for _ in range(most[type])]


def _take(values: Sequence[Value], types: Iterable[ValueType]) -> list[Value]:
    """For each type in turn, the next value of that type, or zero. This both pads values out and picks them back."""
    by_type: dict[ValueType, Iterator[Value]] = {type: iter([v for v in values if v.type is type]) for type in Type}
    return [next(by_type[type], constant(type, 0)) for type in types]


class _Group:
    def __init__(self, c: Compilation, members: list[Function], stack_start: int) -> None:
        self.c = c
        self.members = {member.name: member for member in members}
        self.stack_start = stack_start
        self.threaded = members[0].traits.threaded
        self.params = _room_for([param.type for param in member.params] for member in members)
        self.results = _room_for(member.results for member in members)
        merged = Function(
            f"{members[0].name}$recursion", (I32, *self.params), self.results, Traits(threaded=self.threaded)
        )
        self.b = Builder(c.module, c.module.add(merged))
        self.has_frames = any(self.pushes(inst) for member in members for inst in member.insts())
        self.largest_frame = 0
        self.room = Value(I64)  # stands for the size of the stack, until the frames are known
        # For each type of result: the block that returns go through, and where each call resumes.
        self.returns: dict[tuple[ValueType, ...], tuple[Block, list[Block]]] = {
            member.results: (Block(member.results), []) for member in members
        }

    def pushes(self, inst: Inst) -> bool:
        return isinstance(inst.op, ops.Call) and inst.op.callee in self.members and not inst.op.tail

    def build(self) -> int:
        """Returns the bytes of stack that the group needs."""
        b = self.b
        self.top = Variable(b, constant(I64, abi.SLOT))  # an offset in the group's stack
        self.poller = Poller(self.c, b, in_grid=self.threaded)
        if self.has_frames:
            b.store(constant(I32, 0), self.pointer(), _TAG, "generic")
        which, *args = b.function.params
        members = list(self.members.values())
        signatures = [[param.type for param in member.params] for member in members]
        b.end(ops.Switch(), [which], [Edge(m.entry, _take(args, (p.type for p in m.params))) for m in members])
        for member in members:
            rewrite_with_frames(b, member, self.pushes, partial(self.lower, member))
        b.offset = None
        for block, resumptions in self.returns.values():
            self.build_return(block, resumptions)

        room = self.largest_frame * THREAD_CALL_DEPTH
        if not self.threaded:
            room = max(room, min(self.largest_frame * SERIAL_CALL_DEPTH, _MOST_SERIAL_BYTES))
        b.replacements[self.room] = constant(I64, room + abi.SLOT)
        b.finish()
        for number, member in enumerate(members):
            self.forward(member, number, signatures[number])
        return room + abi.SLOT if self.has_frames else 0

    def pointer(self) -> Value:
        return self.b.add(self.b.ambient(abi.CALL_STACK), self.top.get(), self.stack_start)

    def lower(self, member: Function, inst: Inst, frame: Frame) -> Sequence[Value] | None:
        b = self.b
        if isinstance(inst.op, ops.Return):
            b.jump(self.returns[member.results][0], inst.args)
            return []
        if not isinstance(inst.op, ops.Call) or inst.op.callee not in self.members:
            return None
        callee = self.members[inst.op.callee]
        if inst.op.tail:  # no stack runs out to end a cycle of these
            self.poller.tick(may_spin=self.threaded)
            b.jump(callee.entry, inst.args)
            return [constant(type, 0) for type in callee.results]  # for code that is now unreachable

        resumptions = self.returns[callee.results][1]
        resumptions.append(Block(callee.results))
        self.largest_frame = max(self.largest_frame, frame.size)
        self.top.set(b.add(self.top.get(), frame.size))
        b.trap_if(b.apply("gt_u", self.top.get(), self.room), traps.STACK_EXHAUSTED)
        pointer = self.pointer()
        frame.save(pointer, -frame.size, "generic")
        b.store(constant(I32, len(resumptions)), pointer, _TAG, "generic")
        b.jump(callee.entry, inst.args)

        b.block = resumptions[-1]
        frame.restore(self.pointer(), -frame.size, "generic")
        self.top.set(b.sub(self.top.get(), frame.size))
        return list(b.block.params)

    def build_return(self, block: Block, resumptions: list[Block]) -> None:
        b = self.b
        b.block = block
        results, leave = list(block.params), Block()
        tag = b.load(I32, self.pointer(), _TAG, "generic") if resumptions else constant(I32, 0)
        b.end(ops.Switch(), [tag], [Edge(leave), *(Edge(resumption, results) for resumption in resumptions)])
        b.block = leave
        b.return_(*_take(results, self.results))

    def forward(self, member: Function, number: int, param_types: list[ValueType]) -> None:
        """Leaves the member as a call of the group, for callers outside it."""
        member.blocks = [Block(param_types)]
        b = Builder(self.c.module, member)
        padded = b.emit_all(ops.Call(self.b.function.name), constant(I32, number), *_take(member.params, self.params))
        b.return_(*_take(padded, member.results))
        b.finish()
