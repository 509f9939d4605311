"""Lets serial code stop for the host and carry on in a later launch.

A function that can stop gains a first parameter, which asks it to resume, and a first result, which says that it
stopped. When it stops it saves its registers in the context record, and so does each caller in turn. Recursion is gone
by now, so every function has one fixed frame there. `ptx/suspension.py` lays that out.

Where the host runs a call's prologue and serves its first requests, the entry catches up: it starts afresh, and passes
those requests. All but the last of them were served in full, so only that one's reply is passed to it.

Serial code also spares the host its copies to the device. It clears a request once that is served, and sets a loop's
accumulators before it asks for the loop. An entry sets those of its prologue's loop as it ends, for the next call.
"""

from __future__ import annotations

from collections.abc import Sequence

from ... import abi
from ...abi.loop_launch import LoopLaunch
from ...analysis.calls import CallGraph
from ...ir import ops
from ...ir.builder import Builder, rewrite
from ...ir.core import Block, Function, Inst, Value, constant
from ...ir.types import I32, I64
from ..host_calls import request_host_calls
from ..host_programs import find_prologue
from ..state import Compilation

_NO, _YES = constant(I32, 0), constant(I32, 1)
_BEHIND = "behind"  # a variable: how many of the next requests the host has served already


def make_resumable(c: Compilation) -> None:
    request_host_calls(c)
    graph = CallGraph(c.module, c.entries("call"))
    stopping = {function.name for function in graph.reaching(lambda function: function.has(ops.HostRequest))}
    for function in graph.functions:  # callees first, so that their new signatures are known
        if function.name in stopping:
            _Resumable(c, function, stopping).build()


class _Resumable:
    def __init__(self, c: Compilation, function: Function, stopping: set[str]) -> None:
        self.c = c
        self.function = function
        self.stopping = stopping
        self.b = Builder(c.module, function)
        self.is_entry = function.traits.role != "function"
        self.numbers: dict[Inst, int] = {}  # of its requests
        for inst in function.insts():
            if isinstance(inst.op, ops.HostRequest):
                c.requests.append((inst.op, inst.offset))
                self.numbers[inst] = len(c.requests)
        self.in_prologue: set[Inst] = set()
        if self.is_entry and function.traits.index is not None:
            has_nest_tests = any(launch.has_nest_test for launch in filter(None, map(self._launch, self.numbers)))
            prologue, self.in_prologue = find_prologue(c.module, function, self.numbers, has_nest_tests)
            c.prologues[function.traits.index] = prologue

    def _launch(self, inst: Inst) -> LoopLaunch | None:
        op = inst.op
        return self.c.loop_launches[op.index] if isinstance(op, ops.HostRequest) and op.kind == "loop" else None

    def totals(self, inst: Inst) -> bytes:
        return launch.totals if (launch := self._launch(inst)) else b""

    def prepare_next_call(self) -> None:
        """Of several loops that the prologue may ask for, the first is mostly the vectorised one."""
        totals = next(filter(None, (self.totals(inst) for inst in self.numbers if inst in self.in_prologue)), b"")
        if totals and self.c.layout.mailbox_end <= abi.TOTALS:
            rewrite(self.c.module, self.function, ops.Return, lambda b, _: _start_totals(b, totals))

    def build(self) -> None:
        b, function = self.b, self.function
        self.prepare_next_call()
        b.rewrite_blocks(list(function.blocks), (ops.HostRequest, ops.Call, ops.Return), self.lower)
        body = function.entry
        types = [param.type for param in body.params]
        b.block, b.offset = Block(types if self.is_entry else [I32, *types]), None
        function.blocks.insert(0, b.block)
        if self.is_entry:
            resume, args = b.ambient(abi.RESUME, I32), function.params
            behind = b.sub(b.apply("max_u", resume, abi.CARRY_ON), abi.CARRY_ON)
            b.variables.write(_BEHIND, b.block, behind)
        else:
            resume, *args = function.params
            function.results = (I32, *function.results)
        b.leave_if(b.apply("ne", resume, abi.CARRY_ON), body, args)
        if self.is_entry:
            b.store(_NO, b.ambient(abi.CONTEXT), abi.REQUEST)
        b.end(ops.Resume())
        b.finish()

    def lower(self, b: Builder, inst: Inst) -> Sequence[Value] | None:
        match op := inst.op:
            case ops.HostRequest():
                return self.request(inst, op)
            case ops.Call() if op.callee in self.stopping:
                return self.call(inst)
            case ops.Return() if not self.is_entry:
                inst.args.insert(0, _NO)
        return None

    def request(self, inst: Inst, op: ops.HostRequest) -> list[Value]:
        b = self.b
        replies = () if op.kind == "import" else op.results
        served = b.new_block(replies)
        if inst in self.in_prologue:
            behind = b.variables.read(_BEHIND, b.block, I32)
            b.leave_if(b.apply("eq", behind, 0), asking := b.new_block())
            b.variables.write(_BEHIND, b.block, b.sub(behind, 1))
            is_last = b.apply("eq", behind, 1)
            b.jump(
                served, [b.select(is_last, b.ambient(abi.REPLY, t), b.resize(inst.args[abi.ROWS], t)) for t in replies]
            )
            b.block = asking
        context = b.ambient(abi.CONTEXT)
        b.store(constant(I32, self.numbers[inst]), context, abi.REQUEST)
        for slot, arg in enumerate(inst.args):
            b.store(arg, context, abi.MAILBOX + slot * abi.SLOT)
        _start_totals(b, self.totals(inst))
        b.do(ops.Suspend())
        if inst in self.in_prologue:
            b.variables.write(_BEHIND, b.block, _NO)
        results = b.fall_into(served, [b.ambient(abi.REPLY, type) for type in replies])
        if op.kind == "loop":  # the host queues this launch behind the loop's, without looking for a trap
            with b.when(b.apply("ne", b.load(I32, b.ambient(abi.CONTEXT), abi.TRAP_CODE), 0)):
                b.end(ops.Exit())
        if op.kind == "import":  # it may have several results, of any type
            context = b.ambient(abi.CONTEXT)
            return [b.load(type, context, abi.MAILBOX + slot * abi.SLOT) for slot, type in enumerate(op.results)]
        return results

    def call(self, inst: Inst) -> list[Value]:
        b = self.b
        calling = b.new_block([I32, *(arg.type for arg in inst.args)])
        stopped, *results = b.emit_all(inst.op, *b.fall_into(calling, [_NO, *inst.args]))
        with b.when(b.apply("ne", stopped, 0)):
            b.do(ops.Suspend())
            b.jump(calling, [_YES, *(constant(arg.type, 0) for arg in inst.args)])
        return results


def _start_totals(b: Builder, totals: bytes) -> None:
    for start in range(0, len(totals), 8):
        bits = constant(I64, int.from_bytes(totals[start : start + 8], "little"))
        b.store(bits, b.ambient(abi.CONTEXT), abi.TOTALS + start)
