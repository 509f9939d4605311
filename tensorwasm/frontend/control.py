"""Walks a function body: the operand stack, locals, structured control flow and calls."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from .. import ir, wasm
from ..abi import declarations, traps
from ..abi.limits import LIVE_LOCALS, NESTING
from ..errors import Unsupported
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Block, Edge, Value, constant
from ..ir.types import Type, type_of
from ..wasm.code import read_body
from .imports import call_import
from .instructions import RULES
from .lane_types import name_lane_types

_OPENERS = ("block", "loop", "if")


@dataclass
class _Frame:
    """A construct that is still open. Branches go to `label`, and its `end` to `after`."""

    label: Block
    after: Block
    height: int  # of the operand stack beneath it
    otherwise: tuple[Block, list[Value]] | None = None  # the arm of an `if` that is still to come, and its operands


class FunctionLowering:
    def __init__(
        self, source: wasm.Module, module: ir.Module, functions: Sequence[ir.Function], function: ir.Function
    ) -> None:
        self.source = source
        self.functions = functions
        self.b = Builder(module, function)
        self.stack: list[Value] = []
        self.frames: list[_Frame] = []
        self.reachable = True
        self.branched_to: set[Block] = set()
        self.local_ends: list[int] = []  # locals come in runs, which may be long
        self.local_types: list[Type] = []

    def run(self, declared: declarations.Function) -> None:
        b = self.b
        runs, instructions = read_body(self.source.binary, declared)
        runs = [(1, type) for type in declared.signature.params] + runs
        self.local_ends = list(itertools.accumulate(count for count, _ in runs))
        self.local_types = [type_of(type) for _, type in runs]
        b.variables.initial.update(enumerate(b.function.params))
        exit_block = b.new_block(b.function.results)
        self.frames.append(_Frame(exit_block, exit_block, 0))

        skipped_depth = 0
        for b.offset, (name, _, proposal), immediate in instructions:
            if proposal:  # only a hosted module gets this far with one
                self.refuse(f"the {proposal} proposal is not supported: {name}")
            elif not self.reachable and (skipped_depth or name not in ("else", "end")):
                if name in _OPENERS:
                    skipped_depth += 1
                elif name == "end":
                    skipped_depth -= 1
            elif handler := _HANDLERS.get(name):
                handler(self, immediate)
            else:
                arity, rule = RULES[name]
                result = rule(b, immediate, *self.pop(arity))
                if result is not None:
                    self.stack.append(result)
        b.return_(*exit_block.params)
        if b.variables.would_need_over(LIVE_LOCALS, b.function):
            self.refuse(
                f"the locals that are live in each basic block add up to more than the limit of {LIVE_LOCALS:,}"
            )
        name_lane_types(b.finish())

    def refuse(self, reason: str) -> NoReturn:
        raise Unsupported(reason, self.source.declarations.function_at(self.b.offset), self.b.offset)

    def pop(self, count: int) -> list[Value]:
        values = self.top(count)
        del self.stack[len(self.stack) - count :]
        return values

    def top(self, count: int) -> list[Value]:
        return self.stack[len(self.stack) - count :]

    def condition(self) -> Value:
        return self.b.apply("ne", self.stack.pop(), 0)

    # Locals

    def local_get(self, index: int) -> None:
        variables = self.b.variables
        type = self.local_types[bisect.bisect_right(self.local_ends, index)]
        if index not in variables.initial:
            variables.initial[index] = constant(type, 0)
        self.stack.append(variables.read(index, self.b.block, type))

    def local_set(self, index: int) -> None:
        self.b.variables.write(index, self.b.block, self.stack.pop())

    def local_tee(self, index: int) -> None:
        self.b.variables.write(index, self.b.block, self.stack[-1])

    # Constructs

    def open(self, block_type: int | tuple[declarations.ValueType, ...]) -> tuple[_Frame, list[Value]]:
        if len(self.frames) > NESTING:
            self.refuse(f"blocks are nested deeper than the limit of {NESTING:,}")
        signature = self.source.types[block_type] if isinstance(block_type, int) else None
        params, results = (signature.params, signature.results) if signature else ((), block_type)
        assert isinstance(results, tuple)
        after = self.b.new_block(map(type_of, results))
        self.frames.append(_Frame(after, after, len(self.stack) - len(params)))
        return self.frames[-1], self.top(len(params))

    def loop(self, block_type: Any) -> None:
        frame, operands = self.open(block_type)
        frame.label = self.b.new_block(value.type for value in operands)
        self.stack[frame.height :] = self.b.fall_into(frame.label, operands)

    def if_(self, block_type: Any) -> None:
        condition = self.condition()
        frame, operands = self.open(block_type)
        then, otherwise = self.b.new_block(), self.b.new_block()
        self.b.end(ops.Branch(), [condition], [Edge(then), Edge(otherwise)])
        self.b.block = then
        frame.otherwise = otherwise, operands

    def else_(self, _: None = None) -> None:
        frame = self.frames[-1]
        assert frame.otherwise
        if self.reachable:
            self.leave(ops.Jump(), (), [self.edge_to(frame.after)])
        self.b.block, self.stack[frame.height :] = frame.otherwise
        frame.otherwise = None
        self.reachable = True

    def end(self, _: None) -> None:
        if self.frames[-1].otherwise:
            self.else_()
        frame = self.frames.pop()
        if frame.after not in self.branched_to and self.frames:
            return  # control, if it got here, just carries on
        if self.reachable:
            self.leave(ops.Jump(), (), [self.edge_to(frame.after)])
        self.b.block, self.stack[frame.height :] = frame.after, frame.after.params
        self.reachable = True

    # Branches

    def edge_to(self, target: Block) -> Edge:
        self.branched_to.add(target)
        return Edge(target, self.top(len(target.params)))

    def edge(self, depth: int) -> Edge:
        return self.edge_to(self.frames[-1 - depth].label)

    def leave(self, op: ops.Terminator, args: Sequence[Value] = (), edges: Sequence[Edge] = ()) -> None:
        self.b.end(op, args, edges)
        self.reachable = False

    def br_if(self, depth: int) -> None:
        condition = self.condition()
        edge = self.edge(depth)
        self.b.leave_if(condition, edge.target, edge.args)

    def br_table(self, depths: tuple[int, ...]) -> None:
        index = self.stack.pop()
        # One block for each distinct target, so that a long table does not repeat the arguments.
        cases = {depth: self.b.new_block() for depth in dict.fromkeys(depths)}
        self.leave(ops.Switch(), [index], [Edge(cases[depth]) for depth in depths])
        for depth, self.b.block in cases.items():
            self.leave(ops.Jump(), (), [self.edge(depth)])

    def return_(self, _: None = None) -> None:
        self.leave(ops.Return(), self.pop(len(self.b.function.results)))

    # Calls

    def call(self, index: int, tail: bool = False) -> None:
        declared = self.source.declarations.functions[index]
        args = self.pop(len(declared.signature.params))
        if declared.imported:
            self.stack += call_import(self.b, index, args)
        else:
            self.stack += self.b.emit_all(ops.Call(self.functions[index].name, tail), *args)
        if tail:
            self.return_()

    def call_indirect(self, indices: tuple[int, int], tail: bool = False) -> None:
        signature = self.source.types[indices[0]]
        args = self.pop(len(signature.params) + 1)
        self.stack += self.b.emit_all(ops.CallIndirect(indices[1], signature.params, signature.results, tail), *args)
        if tail:
            self.return_()


_HANDLERS: dict[str, Callable[[FunctionLowering, Any], object]] = {
    "local.get": FunctionLowering.local_get,
    "local.set": FunctionLowering.local_set,
    "local.tee": FunctionLowering.local_tee,
    "block": FunctionLowering.open,
    "loop": FunctionLowering.loop,
    "if": FunctionLowering.if_,
    "else": FunctionLowering.else_,
    "end": FunctionLowering.end,
    "br": lambda f, depth: f.leave(ops.Jump(), (), [f.edge(depth)]),
    "br_if": FunctionLowering.br_if,
    "br_table": FunctionLowering.br_table,
    "return": FunctionLowering.return_,
    "unreachable": lambda f, _: f.leave(ops.Trap(traps.UNREACHABLE)),
    "call": FunctionLowering.call,
    "call_indirect": FunctionLowering.call_indirect,
    "return_call": lambda f, index: f.call(index, tail=True),
    "return_call_indirect": lambda f, indices: f.call_indirect(indices, tail=True),
}
