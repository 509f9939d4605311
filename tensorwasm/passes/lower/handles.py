"""Replaces the opaque i32 handles of fragments with the fragments themselves, which then live in registers."""

from __future__ import annotations

from collections import defaultdict
from functools import cache

from ...analysis.flows import closure
from ...ir import ops
from ...ir.builder import Builder, Variable, rewrite
from ...ir.cfg import incoming_edges
from ...ir.core import Block, Function, Inst, Value, constant, resolve
from ...ir.types import I32, ElemType, FragmentType, ValueType
from ..simplify import remove_dead_code, simplify
from ..slots import slot_of, trace_slots
from ..state import Compilation

_CURE = (
    "a fragment may only flow through locals, select, inlined calls and stack slots at constant offsets; "
    "unroll loops that index an array of fragments (#pragma unroll), and build with optimisation"
)


def resolve_handles(c: Compilation) -> None:
    for entry in c.entries("launch"):
        if entry.has(ops.FragmentOp):
            _lift_out_of_slots(c, entry)
            _Resolver(c, entry).run()
            _match_layouts(c, entry)


def _sources(function: Function) -> dict[Value, list[Value]]:
    """What each block parameter and select chooses among."""
    incoming = incoming_edges(function.blocks)
    sources = {
        param: [edge.args[index] for _, edge in incoming[block]]
        for block in function.blocks[1:]
        for index, param in enumerate(block.params)
    }
    return sources | {inst.result: inst.args[1:] for inst in function.insts() if isinstance(inst.op, ops.Select)}


def _users(sources: dict[Value, list[Value]]) -> dict[Value, list[Value]]:
    users = defaultdict(list)
    for value, choices in sources.items():
        for choice in choices:
            users[choice].append(value)
    return users


def _handles(function: Function, flows_to: dict[Value, list[Value]]) -> dict[Value, None]:
    return closure((inst.result for inst in function.insts() if isinstance(inst.op, ops.ToHandle)), flows_to)


def _lift_out_of_slots(c: Compilation, function: Function) -> None:
    last_stored = trace_slots(c.module, function)
    loads = {load.result: [value] for load, value in last_stored.items()}
    handles = _handles(function, _users(_sources(function) | loads))
    for inst in function.insts():
        if isinstance(inst.op, ops.StoreUnified) and inst.args[1] in handles and slot_of(inst) is not None:
            inst.args[1] = constant(I32, 0)
    function.substitute({load.result: value for load, value in last_stored.items() if value in handles})
    simplify(function)


def _divergent_handles(function: Function) -> dict[Value, None]:
    """The handles that lanes may have chosen differently.

    Lanes run the same fragment ops in step. So they agree at a merge whose choices each follow a different op, as an
    accumulator's do at the head of its loop.
    """
    flows_to = _users(_sources(function))
    handles, incoming = _handles(function, flows_to), incoming_edges(function.blocks)
    with_ops = {block for block in function.blocks if any(isinstance(i.op, ops.FragmentOp) for i in block.insts)}

    @cache
    def latest_ops(end: Block) -> set[Block]:
        """The blocks that may hold the last fragment op before this one's end."""
        seen, pending = {end}, [end]
        while pending:
            if (block := pending.pop()) not in with_ops:
                fresh = {source for source, _ in incoming[block]} - seen
                seen |= fresh
                pending += fresh
        return seen & with_ops

    def is_ambiguous(block: Block, index: int) -> bool:
        choices = {(op, edge.args[index]) for source, edge in incoming[block] for op in latest_ops(source)}
        return len(choices) > len({op for op, _ in choices})

    selects = [handle for handle in handles if isinstance(handle.op, ops.Select)]
    merges = [p for b in function.blocks[1:] for i, p in enumerate(b.params) if p in handles and is_ambiguous(b, i)]
    return closure(selects + merges, flows_to)


def _number_handles(c: Compilation, function: Function) -> dict[Value, Value]:
    """For each new handle, how many the thread has made by then."""
    numbers: dict[Value, Value] = {}
    replacements: dict[Value, Value] = {}
    made: list[Variable] = []

    def start(b: Builder) -> None:
        b.replacements = replacements
        made.append(Variable(b, constant(I32, 0)))

    def count(b: Builder, inst: Inst) -> None:
        numbers[inst.result] = b.add(made[0].get(), 1)
        made[0].set(numbers[inst.result])

    rewrite(c.module, function, ops.ToHandle, count, start)
    return {handle: resolve(replacements, number) for handle, number in numbers.items()}


class _Resolver:
    """Works back from each use of a handle, and gives every merge of handles a twin that merges fragments.

    Where lanes may disagree, a second twin merges the handles' numbers, for the op that uses it to compare.
    """

    def __init__(self, c: Compilation, function: Function) -> None:
        self.c = c
        self.function = function
        self.divergent = _divergent_handles(function)
        self.numbers = _number_handles(c, function) if self.divergent else {}
        self.incoming = incoming_edges(function.blocks)
        self.blocks = {param: block for block in function.blocks[1:] for param in block.params}
        self.twins: dict[tuple[Value, ValueType], Value] = {}
        self.added: defaultdict[Inst, list[Inst]] = defaultdict(list)  # to go before each instruction
        self.unfinished: list[tuple[Value, Value, Inst]] = []

    def run(self) -> None:
        function = self.function
        uses = [(inst, inst.op.type) for inst in function.insts() if isinstance(inst.op, ops.FromHandle)]
        replacements = {inst.result: self.twin(inst.args[0], type, inst) for inst, type in uses}
        for inst in function.insts():
            for arg in inst.args:
                if arg.inst and isinstance(arg.op, ops.FromHandle) and arg.inst.args[0] in self.divergent:
                    self.added[inst].append(self.agreement(arg.inst.args[0], inst))
        for handle, twin, use in self.unfinished:  # in order, so that arguments line up with parameters
            if handle.inst and twin.inst:
                twin.inst.args = [handle.inst.args[0], *(self.twin(v, twin.type, use) for v in handle.inst.args[1:])]
            else:
                block = self.blocks[handle]
                for _, edge in self.incoming[block]:
                    edge.args.append(self.twin(edge.args[block.params.index(handle)], twin.type, use))
        for block in function.blocks:
            block.insts = [new for inst in block.insts for new in (*self.added.get(inst, ()), inst)]
        function.substitute(replacements)
        remove_dead_code(function)
        for inst in function.insts():
            if isinstance(inst.op, ops.ToHandle):
                raise self.c.refuse(f"the fragment made here is used as a number: {_CURE}", inst)

    def agreement(self, handle: Value, use: Inst) -> Inst:
        """A fill that nothing uses: like any fill, it traps unless the whole warp gives the same number."""
        type = FragmentType("c", 16, 16, 16, ElemType.I32)
        return Inst(ops.FragmentFill(type), [self.twin(handle, I32, use)], [type], use.offset)

    def twin(self, handle: Value, type: ValueType, use: Inst) -> Value:
        if type is I32 and (handle in self.numbers or handle.bits == 0):
            return self.numbers.get(handle, handle)
        if handle.inst and isinstance(handle.op, ops.ToHandle):
            if handle.op.type != type:
                raise self.c.refuse(f"a fragment of {handle.op.type} is used where one of {type} is needed", use)
            return handle.inst.args[0]
        if (handle, type) not in self.twins:
            self.twins[handle, type] = self.new_twin(handle, type, use)
        return self.twins[handle, type]

    def new_twin(self, handle: Value, type: ValueType, use: Inst) -> Value:
        if handle.bits == 0 and isinstance(type, FragmentType):  # clang's way of saying undefined
            zeros = Inst(ops.FragmentFromWords(type), [constant(type.word, 0)] * type.registers, [type])
            self.added[self.function.entry.insts[0]].insert(0, zeros)
            return zeros.result
        if handle.inst and isinstance(handle.op, ops.Select):
            select = Inst(ops.Select(type), (), [type], handle.inst.offset)
            self.added[handle.inst].append(select)
            twin = select.result
        elif handle in self.blocks:
            self.blocks[handle].params.append(twin := Value(type))
        else:
            raise self.c.refuse(f"cannot tell which fragment this is: {_CURE}", use)
        self.unfinished.append((handle, twin, use))
        return twin


def _match_layouts(c: Compilation, function: Function) -> None:
    """wmma.mma must name the layouts that its operands were loaded with."""
    sources = _sources(function)
    for inst in function.insts():
        if isinstance(inst.op, ops.MatMul):
            layouts = []
            for operand in inst.args[:2]:
                found = {v.op.layout for v in closure([operand], sources) if isinstance(v.op, ops.FragmentLoad)}
                if len(found) > 1:
                    raise c.refuse("an operand of frag.mma is row-major on one path and column-major on another", inst)
                layouts.append(found.pop() if found else "row")
            inst.op = inst.op.but(layouts=".".join(layouts))
