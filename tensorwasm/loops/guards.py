"""Puts a guard before each chosen loop. It runs as many iterations in parallel as it can, then rejoins the serial code.

It goes on at the loop's header, so remainders, early exits and traps need no code of their own. A loop that tests at
its very end is rejoined at that test, so that its last iteration need not be serial.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from .. import abi
from ..analysis.loops import Loop
from ..analysis.slices import Scope
from ..ir import ops
from ..ir.builder import Builder, splice
from ..ir.cfg import defining_blocks
from ..ir.core import Block, Edge, Function, Inst, Module, Value, constant
from ..ir.types import I32, I64
from ..ir.words import to_words
from ..passes.addresses import memory_size
from ..passes.simplify import simplify
from ..support.records import Record
from .footprints import MAX_ADDRESS
from .iteration import Held
from .plan import Plan
from .promote import PromotedRange
from .trips import MAX_TRIPS

GiveUpIf = Callable[[Value], None]
# Given the count, it builds the parallel run. It gives how many iterations ran, at least one, and the accumulators.
RunResult = tuple[Value, Sequence[Value]]
ParallelRun = Callable[[Scope, Value, GiveUpIf], RunResult]


class Job(Record):
    loop: Loop
    plan: Plan
    run: ParallelRun
    most_trips: int = MAX_TRIPS
    prepare: Callable[[Builder], None] | None = None  # builds in the preheader, before any loop has its guard


def add_guards(module: Module, function: Function, jobs: Sequence[Job]) -> None:
    b = Builder(module, function)
    preheaders = _blocks_by_jump(function)
    for job in jobs:
        if job.prepare:
            b.block = preheaders[job.loop.entry_edges[0]]
            job.prepare(b)
    home, preheaders = defining_blocks(function.blocks), _blocks_by_jump(function)
    # A value that lives past its loop now comes from the loop or from the guard, so it becomes a variable.
    outliving = {value for job in jobs if (test := job.plan.iteration.last_test) for value in test.outputs}
    for value in outliving:
        b.variables.write(value, home[value], value)
    with _opaque(outliving):
        for job in jobs:
            b.block = preheaders[job.loop.entry_edges[0]]
            b.block.insts.pop()
            b.offset = job.plan.iteration.offset
            # At once, since a guard may give an input to a variable of its own, where the sweep below would miss it.
            inputs = job.plan.iteration.inputs.items()
            _guard(b, job, {p: b.variables.read(v, b.block, v.type) if v in outliving else v for p, v in inputs})
    for block in function.blocks:
        users: list[Inst | Edge] = [*block.insts, *block.edges]
        for user in users:
            if not outliving.isdisjoint(user.args):
                user.args = [b.variables.read(v, block, v.type) if v in outliving else v for v in user.args]
    simplify(b.finish())


def _blocks_by_jump(function: Function) -> dict[Edge, Block]:
    return {block.edges[0]: block for block in function.blocks if len(block.edges) == 1}


@contextmanager
def _opaque(values: Iterable[Value]) -> Iterator[None]:
    """Keeps the builder from folding through these to their operands, which a guard that skips their loop lacks."""
    sources = {value: value.inst for value in values}
    for value in sources:
        value.inst = None
    yield
    for value, inst in sources.items():
        value.inst = inst


def _guard(b: Builder, job: Job, inputs: dict[Value, Value]) -> None:
    plan, iteration, header = job.plan, job.plan.iteration, job.loop.header
    starts = job.loop.entry_edges[0].args

    def give_up_if(condition: Value) -> None:
        b.leave_if(condition, header, starts)

    scope = Scope(b, inputs)
    if (plan.promoted or iteration.predictions) and plan.is_launched and not (plan.inner_loops or plan.levels):
        _give_up_if_short(scope, plan, give_up_if)
    load_inputs(scope, plan, give_up_if)
    count, accumulators = job.run(scope, plan.trips.count(scope, job.most_trips), give_up_if)

    test = iteration.last_test
    promoted = [each for region in plan.promoted for own in region.scalars for each in (own.carried, own.mirrors)]
    promoted += [each.carried for each in plan.globals]
    wanted = [carried.next for carried in promoted if carried]
    if test:
        wanted += [test.goes_on, *test.outputs.values()]
    outputs = plan.outputs(scope, count, accumulators, wanted)
    _store_promoted(scope, plan, outputs)
    if test:
        b.fall_into(rejoin := b.new_block())
        for value, held in test.outputs.items():
            b.variables.write(value, rejoin, outputs[held])
        again = b.new_block()  # seldom reached, so what the loop carries is computed only there
        b.end(ops.Branch(), [outputs[test.goes_on]], [Edge(again), Edge(test.exit.target, test.exit.args)])
        b.block = again
    nexts = [carried.next for carried in iteration.locals]
    outputs = plan.outputs(scope, count, accumulators, nexts)
    b.jump(header, [outputs[held] for held in nexts])


def _give_up_if_short(scope: Scope, plan: Plan, give_up_if: GiveUpIf) -> None:
    """Before anything is loaded, which would cost a short loop as much as a few of its iterations."""
    for counter in plan.trips.counters:
        if all(value in scope.known for value in counter.inputs(plan.evolution)):
            give_up_if(scope.b.apply("lt_u", counter.passes(plan.evolution, scope), plan.fewest_trips - 1))
            return


def load_inputs(scope: Scope, plan: Plan, give_up_if: GiveUpIf) -> Scope:
    """Adds those that are not values from before the loop."""
    b, iteration = scope.b, plan.iteration
    scope.known |= {each.input: b.emit(ops.GlobalGet(each.index)) for each in plan.globals}
    for region in plan.promoted:
        _load_scalars(scope, scope(iteration[region.base]), region, give_up_if, plan.is_launched)
    for prediction in iteration.predictions:
        args = [scope(iteration[held]) for held in prediction.args]
        (scope.known[prediction.input],), _, _ = splice(b, prediction.function, args)
    return scope


def _store_promoted(scope: Scope, plan: Plan, outputs: Mapping[Held, Value]) -> None:
    b = scope.b
    for each in plan.globals:
        if each.carried:
            b.do(ops.GlobalSet(each.index), outputs[each.carried.next])
    for region in plan.promoted:
        for scalar in region.scalars:
            if scalar.carried:
                store = ops.StoreUnified(scalar.load.elem, scalar.load.lanes, memory=region.memory)
                address, value = b.add(scope(plan.iteration[region.base]), scalar.start), outputs[scalar.carried.next]
                if scalar.mirrors:
                    value = b.select(b.apply("ne", value, 0), outputs[scalar.mirrors.next], scope(scalar.input))
                # A scalar that the loop never wrote may be another thread's.
                words = zip(to_words(b, value), to_words(b, scope(scalar.input)), strict=True)
                with b.when(b.any(*(b.apply("ne", new, old) for new, old in words))):
                    b.do(store, address, value)


def tell(b: Builder, reason: Value) -> None:
    """Leaves word for the host of why the loop runs in order."""
    b.store(b.add(b.mul(b.site(), abi.FALLBACK_REASONS), reason), b.ambient(abi.CONTEXT), abi.FALLBACK)


def _load_scalars(scope: Scope, base: Value, region: PromotedRange, give_up_if: GiveUpIf, tells: bool) -> None:
    b = scope.b
    wide = b.resize(base, I64)
    wraps = b.any(b.apply("ge_u", wide, MAX_ADDRESS), b.apply("lt_s", b.add(wide, region.lowest_sum), 0))
    is_outside = b.any(wraps, b.apply("gt_s", b.add(wide, region.high), memory_size(b, region.memory)))
    if tells and region.is_speculative:
        with b.when(is_outside):
            tell(b, constant(I32, abi.OUT_OF_BOUNDS))
    give_up_if(is_outside)
    for scalar in region.scalars:
        scope.known[scalar.input] = b.emit(scalar.load, b.add(base, scalar.start))
