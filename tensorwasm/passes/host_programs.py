"""Translates IR into host programs, which `abi/host_programs.py` defines.

A walk in reverse postorder finds how far the host can follow a function from its entry: along forward edges, over
integer arithmetic on the arguments and the sizes of memories. A pure value that the host cannot compute is only marked
unknown. The walk of a block ends at the first effect that the host cannot perform, and there the program leaves.
The steps are then written from the end back, which leaves out whatever leads to no request and no return.

A prologue also follows the back edges that it reaches, such as those of a time loop. What comes round may be
unknown, or may be needed by an earlier block, so both the walk and the writing are repeated until nothing changes.

A prologue goes past a load or store on its way to a request, as in a remainder loop, if it knows the address. It tests
that the access cannot trap, and tells the runtime that the serial code has to run before the next request.

The inputs of such a program are the function's arguments, and then the size in bytes of each memory.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain

from .. import abi
from ..abi.host_programs import SIZED, HostProgram, Operand, step
from ..analysis.flows import closure
from ..analysis.loops import find_loops
from ..ir import ops
from ..ir.cfg import incoming_edges, reverse_postorder
from ..ir.core import Block, Edge, Effect, Function, Inst, Module, TensorWasmOp, Value
from ..ir.types import BITS, ElemType

_MOST_PROLOGUE_OPS = 600  # on one path to a request: beyond this, Python would take longer than a launch
_NEST_TEST_OPS = 2000  # more, since a nest that its guard fails would otherwise cost a wait too
_MOST_PATHS = 5  # the whole program may be as long as so many, which bounds the time to load it
_INTEGERS = (ElemType.I32, ElemType.I64)
_LOGIC = {"and": "all", "or": "any", "not": "not"}


def translate(module: Module, function: Function) -> HostProgram | None:
    """A program with the function's results, or None unless the host can evaluate all of it.

    The program leaves where a `TrapIf` would trap, or a divisor is zero.
    """
    translator = _Translator(module, function, {}, function.size(), gives_results=True)
    return translator.write() if translator.is_whole else None


def find_prologue(
    module: Module, entry: Function, numbers: Mapping[Inst, int], has_nest_tests: bool
) -> tuple[HostProgram | None, set[Inst]]:
    """The host prologue of a call, if it reaches any of the numbered requests, and the requests that it reaches.

    Until it passes an access, the entry can run the same code again to get to the same place.
    """
    longest = _MOST_PROLOGUE_OPS + _NEST_TEST_OPS * has_nest_tests
    translator = _Translator(module, entry, numbers, longest, gives_results=False)
    return translator.write() if translator.requests else None, translator.requests


@functools.lru_cache(maxsize=1024)
def host_operation(op: TensorWasmOp) -> str | None:
    """The operation of a host program that computes the op's result from its operands."""
    match op:
        case ops.Lanewise() if op.lanes == 1 and op.elem in _INTEGERS and op.operation in SIZED:
            return f"{op.operation}.{op.elem.bits}"
        case ops.Convert() if op.lanes == 1 and op.to in _INTEGERS and not op.source.is_float:
            if op.signed and op.source.bits < op.to.bits:
                return f"extend{op.source.bits}_s.{op.to.bits}"
            return f"wrap.{min(op.source.bits, op.to.bits)}"
        case ops.Bitcast():
            return f"wrap.{BITS[op.to]}"
        case ops.Logic():
            return _LOGIC[op.kind]
        case ops.Select():
            return "select"
    return None


def _leading_to(function: Function, requests: Mapping[Inst, int]) -> dict[Block, None]:
    asking = [block for block in function.blocks if not requests.keys().isdisjoint(block.insts)]
    incoming = incoming_edges(function.blocks) if asking else {}
    return closure(asking, {block: [source for source, _ in edges] for block, edges in incoming.items()})


@dataclass
class _Prefix:
    """What the host can run of a block. `end` is its terminator, if it gets that far."""

    insts: list[Inst] = field(default_factory=list)
    end: Inst | None = None


class _Translator:
    def __init__(
        self, module: Module, function: Function, numbers: Mapping[Inst, int], longest: int, gives_results: bool
    ) -> None:
        self.is_whole = True
        self.requests: set[Inst] = set()
        self._numbers = numbers
        self._gives_results = gives_results
        count, memories = len(function.params), len(module.declarations.memories)
        self._inputs = count + memories
        self._sizes = {abi.memory_size(index): f"v{count + index}" for index in range(memories)}
        self._names = {param: f"v{number}" for number, param in enumerate(function.params)}  # of the values in use
        self._variables = self._inputs
        self._prefixes: dict[Block, _Prefix] = {}
        self._carried_unknown: set[Value] = set()  # parameters of headers
        self._repeats: set[Edge] = set()  # the back edges that it follows
        self._before_requests = _leading_to(function, numbers)
        self._explore(function, longest)
        while self.requests and self._follow_back_edges(function):
            self._explore(function, longest)
        self._places = {block: place for place, block in enumerate(self._prefixes)}
        self._written: dict[Block, tuple[str, ...]] = {}
        self._translated: dict[Inst, list[str]] = {}  # the blocks of a loop are written more than once

    def _explore(self, function: Function, longest: int) -> None:
        """`longest` is the most instructions on any path from the entry, or from a block that makes a request."""
        reached = {function.entry: 0}  # each with the length of the longest path to it
        total = 0
        self._unknown = unknown = self._carried_unknown.copy()
        self._prefixes, self.requests = {}, set()
        for block in reverse_postorder(function):
            if block not in reached:
                continue
            self._prefixes[block] = prefix = _Prefix()
            room = min(longest - reached[block], _MOST_PATHS * longest - total)
            for inst in block.insts[:room]:
                total += 1
                if isinstance(inst.op, ops.KeepRolled):
                    continue
                if isinstance(inst.op, ops.MemoryAccess) and self._can_pass(block, inst):
                    prefix.insts.append(inst)
                    unknown.update(inst.results)
                elif unknown.isdisjoint(inst.args) and self._can_run(inst):
                    if inst.op.effect is Effect.ENDS_BLOCK:
                        prefix.end = inst
                    else:
                        prefix.insts.append(inst)
                elif inst.op.effect is Effect.PURE or isinstance(inst.op, ops.Ambient):
                    unknown.update(inst.results)
                else:
                    break
            if requests := [inst for inst in prefix.insts if inst in self._numbers]:
                self.requests.update(requests)
                reached[block] = 0
            if not prefix.end:
                self.is_whole = False
                continue
            for edge in prefix.end.edges:
                if edge.target in self._prefixes:
                    self.is_whole = False
                else:
                    reached[edge.target] = max(reached.get(edge.target, 0), reached[block] + len(block.insts))
                    unknown.update(p for p, arg in zip(edge.target.params, edge.args, strict=True) if arg in unknown)

    def _follow_back_edges(self, function: Function) -> bool:
        """Says if they bring round values that the walk took for known, and are not."""
        reached = {edge for prefix in self._prefixes.values() if prefix.end for edge in prefix.end.edges}
        self._repeats = {edge for loop in find_loops(function) for edge in loop.back_edges if edge in reached}
        moves = (move for edge in self._repeats for move in zip(edge.target.params, edge.args, strict=True))
        lost = {param for param, arg in moves if arg in self._unknown and param not in self._unknown}
        self._carried_unknown |= lost
        return bool(lost)

    def _can_pass(self, block: Block, access: Inst) -> bool:
        return block in self._before_requests and bool(self._sizes) and access.args[0] not in self._unknown

    def _can_run(self, inst: Inst) -> bool:
        match op := inst.op:
            case ops.Ambient():
                return op.name in self._sizes
            case ops.HostRequest():  # the other kinds change what a prologue can see
                return inst in self._numbers and op.kind in ("loop", "matmul")
            case ops.TrapIf() | ops.Jump() | ops.Branch() | ops.Return():
                return True
        return host_operation(op) is not None

    def write(self) -> HostProgram:
        while True:
            before = len(self._names), len(self._written)
            self._write_blocks()
            if not self._repeats or before == (len(self._names), len(self._written)):
                return HostProgram(self._inputs, tuple(self._written.get(block, ()) for block in self._prefixes))

    def _write_blocks(self) -> None:
        for block, prefix in reversed(self._prefixes.items()):
            steps = self._ending(block, prefix.end) if prefix.end else []
            if not steps and self.requests.isdisjoint(prefix.insts):
                continue
            for inst in reversed(prefix.insts):
                if inst.op.effect is Effect.ACTS or inst.results[0] in self._names:
                    steps[:0] = self._translated.get(inst) or self._translated.setdefault(inst, self._steps(inst))
            self._written[block] = tuple(steps)

    def _steps(self, inst: Inst) -> list[str]:
        if isinstance(op := inst.op, ops.MemoryAccess):
            size, address = self._sizes[abi.memory_size(op.memory)], self._operand(inst.args[0])
            return [step("access", size, address, op.offset + op.size)]
        operands = [self._operand(arg) for arg in inst.args]
        if isinstance(inst.op, ops.TrapIf):
            return [step("leave_if", *operands)]
        result = self._name(inst.result) if inst.results else self._new_variable()
        if isinstance(inst.op, ops.HostRequest):
            return [step("request", self._numbers[inst], *operands, result=result)]
        if isinstance(inst.op, ops.Ambient):
            return [step("copy", self._sizes[inst.op.name], result=result)]
        operation = host_operation(op)
        assert operation
        steps = [step(operation, *operands, result=result)]
        if operation.startswith(("div", "rem")) and not inst.args[1].bits:  # the device might get another answer
            is_zero = self._new_variable()
            return [step("not", operands[1], result=is_zero), step("leave_if", is_zero), *steps]
        return steps

    def _ending(self, block: Block, end: Inst) -> list[str]:
        if not end.edges:
            return [step("return", *map(self._operand, end.args)) if self._gives_results else step("return")]

        def is_followed(edge: Edge) -> bool:
            to = edge.target
            return to in self._written and (edge in self._repeats or self._places[to] > self._places[block])

        if not any(map(is_followed, end.edges)):
            return []
        steps: list[str] = []
        if end.args:
            taken, condition = end.edges[0], self._operand(end.args[0])
            steps += self._jump(taken, condition) if is_followed(taken) else [step("leave_if", condition)]
        return steps + self._jump(end.edges[-1]) if is_followed(end.edges[-1]) else steps

    def _jump(self, edge: Edge, condition: Operand | None = None) -> list[str]:
        pairs = zip(edge.target.params, edge.args, strict=True)
        moves = [(self._names[to], self._operand(arg)) for to, arg in pairs if to in self._names]
        place = self._places[edge.target]
        if edge in self._repeats:
            return [step("repeat_if", 1 if condition is None else condition, place, *chain.from_iterable(moves))]
        jump = step("jump", place) if condition is None else step("jump_if", condition, place)
        return [*(step("copy", source, result=to) for to, source in moves), jump]

    def _operand(self, value: Value) -> Operand:
        return self._name(value) if value.bits is None else value.bits

    def _name(self, value: Value) -> str:
        if value not in self._names:
            self._names[value] = self._new_variable()
        return self._names[value]

    def _new_variable(self) -> str:
        self._variables += 1
        return f"v{self._variables - 1}"
