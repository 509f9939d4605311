"""Stages: the parts of a distributed loop that run ahead of its run-time test, and write only to temporaries.

A stage is a slice of the iteration. It sees memory as it was before the loop, and it runs for every iteration, even for
those after a side exit. So it must do no harm: its loads are kept within memory, and its inner loops are cut off.

The test comes afterwards, and shows that no store would have come before any of a stage's loads. For that the iteration
keeps a copy of each such load, whose phase is `EARLY`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar

from ..abi.declarations import PAGE_BYTES
from ..abi.loop_launch import StageKind
from ..analysis.loops import find_loops
from ..analysis.slices import Scope, backward_slice
from ..ir import ops
from ..ir.builder import Builder, Variable, rewrite, splice
from ..ir.core import Function, Inst, Value, constant
from ..ir.types import I64
from ..passes.simplify import simplify
from .iteration import Carried, Held, Iteration
from .temporaries import Temporary, store_all
from .threads import Threads, new_kernel
from .traversal import limit_iterations, within_memory

if TYPE_CHECKING:
    from .plan import Plan

_MOST_BATCHED_OPS = 256


class Slice:
    """A copy of the iteration, cut down to what these outputs and instructions need."""

    def __init__(self, iteration: Iteration, outputs: Collection[Held] = (), insts: Collection[Inst] = ()) -> None:
        self.iteration = iteration.copy()
        self.function = self.iteration.function
        self.twins = dict(zip(iteration.function.insts(), self.function.insts(), strict=True))
        self.iteration.slice(outputs, {self.twins[inst] for inst in insts})
        kept = set(self.function.insts())
        self.loads = [inst for inst, twin in self.twins.items() if twin in kept and type(inst.op) is ops.LoadUnified]

    def reads(self) -> set[Value]:
        """The parameters that it uses."""
        return {value for inst in self.function.insts() for value in inst.uses()}.intersection(self.function.params)


class Stage(ABC):
    kind: ClassVar[StageKind]

    def __init__(self, plan: Plan, body: Function) -> None:
        self.plan, self.body = plan, body

    @property
    def cursors(self) -> list[Temporary]:
        """Those that it fills with a running count, which may say where the loop stores."""
        return []

    @abstractmethod
    def build(self, name: str) -> list[Function]:
        """Its kernels, in the order that the host expects of its kind."""

    def may_give_up(self, kernel: Function) -> bool:
        """A load that would leave memory takes the address 0 instead, but its offset alone may be too large."""
        memories = self.plan.iteration.module.declarations.memories
        loads = (inst.op for inst in kernel.insts() if isinstance(inst.op, ops.LoadUnified))
        may_stray = any(op.offset + op.size > PAGE_BYTES * memories[op.memory].pages for op in loads)
        return may_stray or kernel.has((ops.Trap, ops.TrapIf, ops.Call))

    def start_kernel(self, name: str) -> Threads:
        module = self.plan.iteration.module
        return Threads(Builder(module, new_kernel(module, self.plan, name)), self.plan, uses_warps=False)

    def run(self, scope: Scope, body: Function, number: Value, given: Mapping[Value, Value]) -> list[Value]:
        """Builds a slice for the iteration of that number, with some of its carried values given."""
        params = self.plan.iteration.function.params
        args = zip(params, self.plan.arguments(scope.extended(), number, self.plan.identities), strict=True)
        return splice(scope.b, body, [given.get(param, arg) for param, arg in args][: len(body.params)])[0]

    def starts(self, scope: Scope, recurrence: Iterable[Carried]) -> list[Value]:
        return [scope(self.plan.iteration[carried.start]) for carried in recurrence]

    def run_in_order(
        self,
        scope: Scope,
        states: Mapping[Carried, Temporary],
        state: Sequence[Value],
        first: Value,
        end: Value,
        stores: bool = True,
        batch: int = 1,
    ) -> list[Value]:
        """Takes a recurrence from that state through some iterations, in whole batches. Gives its state after them."""
        b = scope.b
        variables = {carried: Variable(b, value) for carried, value in zip(states, state, strict=True)}
        with b.count(first, end, batch) as start:
            for number in (b.add(start, later) for later in range(batch)):
                results = self.run(scope, self.body, number, {c.param: own.get() for c, own in variables.items()})
                for carried, variable in variables.items():
                    variable.set(results[carried.next])
                    if stores:
                        states[carried].store(b, b.add(number, 1), results[carried.next])
        return [variable.get() for variable in variables.values()]

    def finish_kernel(self, b: Builder) -> Function:
        """For one that runs the `body`."""

        def keep_within_memory(b: Builder, load: Inst) -> None:
            assert isinstance(load.op, ops.LoadUnified)
            load.args[0] = within_memory(b, load.op, load.args[0])

        b.return_()
        rewrite(b.module, kernel := b.finish(), ops.LoadUnified, keep_within_memory)
        simplify(kernel)
        limit_iterations(b.module, kernel, find_loops(kernel) if find_loops(self.body) else ())
        return kernel


class MapStage(Stage):
    """Its iterations are independent, and the body stores what they give."""

    kind = "map"

    def build(self, name: str) -> list[Function]:
        threads = self.start_kernel(name)
        with threads.scope.b.when(threads.has_work()):
            self.run(threads.scope, self.body, threads.first, {})
        return [self.finish_kernel(threads.scope.b)]


class OrderedStage(Stage):
    """One thread takes a recurrence through all iterations. The body has no loop, and reads only temporaries.

    It loads the terms of a whole batch at once. The last batch may go past the end, for which temporaries have room.
    """

    kind = "ordered"

    def __init__(self, plan: Plan, body: Function, states: Mapping[Carried, Temporary]) -> None:
        super().__init__(plan, body)
        self._states = states

    def build(self, name: str) -> list[Function]:
        threads = self.start_kernel(name)
        b, scope, zero = threads.scope.b, threads.scope, constant(I64, 0)
        with b.when(b.apply("eq", threads.first, 0)):
            store_all(b, self._states.values(), zero, starts := self.starts(scope, self._states))
            batch = max(_MOST_BATCHED_OPS // self.body.size(), 1) if len(self.body.blocks) == 1 else 1
            self.run_in_order(scope, self._states, starts, zero, threads.count, batch=batch)
        b.return_()
        simplify(kernel := b.finish())
        for block in kernel.blocks:
            loads = [inst for inst in block.insts if isinstance(inst.op, ops.RawLoad)]
            early = {*loads, *backward_slice((load.args[0] for load in loads), (), lambda _: True)[0]}
            block.insts.sort(key=lambda inst: inst not in early)
        return [kernel]
