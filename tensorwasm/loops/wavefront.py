"""Wavefronts: runs the rows of a nest side by side, each a few steps behind the one before.

A *step* is an iteration of one of the deepest nests in the row. Row `i` takes its step `s` at the *time* `i * skew +
s`, so all cells of one diagonal run at once (Lamport, "The Parallel Execution of DO Loops", 1974). That suits any nest
in which a row needs only what the rows before have done by about the same step: dynamic programming, Gauss-Seidel, a
triangular solve, or sums down columns beside sums along rows. The skew is a guess, which the host raises if it fails.

The whole nest is one launch, with a thread for each row. The lanes of a warp meet at every step. A warp is a block, and
meets its neighbours once in a *tile* of steps: it says how far it has come, and waits until the warp before it has
passed the end of the next tile. Warps number themselves as they start, so none waits for one that is not running.

Whether that order is right depends on how LLVM has cut the rows into steps, and may depend on data. So the kernel
speculates, as in the LRPD test. The host saves the ranges that may be stored to, and gives each grain of them a
*stamp*: the row and the time of its latest access. An access swaps in its own, and fails unless the old one is of its
own row, or of an earlier row at an earlier time. If none fails, each grain has been reached in the serial order, with a
meeting between any two rows. A store outside those ranges fails too, and so does a side exit. The host then puts the
ranges back.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import permutations

from .. import abi
from ..abi import traps
from ..abi.loop_launch import WavefrontLaunch
from ..analysis.loops import find_loops
from ..analysis.polynomial import ITERATION, Polynomial
from ..analysis.slices import Scope
from ..ir import ops
from ..ir.builder import Builder, Variable, splice
from ..ir.core import Block, Function, Inst, TensorWasmOp, Termination, Value, constant
from ..ir.types import I32, I64, PRED, WARP, ElemType
from ..ir.words import WORD, from_words, to_words
from ..passes.state import Compilation
from ..support.records import changed
from .accumulators import GridAccumulators
from .array_groups import ArrayGroup
from .footprints import MAX_ADDRESS, Access, accesses_of, from_memory
from .plan import Plan
from .reductions import read_lane
from .threads import ignored_inputs, input_scope, new_kernel
from .traversal import limit_iterations

_TILE = 32  # steps. A warp starts at a multiple, whatever the skew is
_DONE = -1  # as progress
_MOST_TIME = 1 << 31
_MOST_RANGES = 4
_LEAST_SKEW, _MOST_GUESSED = 2, 8


def find_wavefront(c: Compilation, plan: Plan, groups: Sequence[ArrayGroup]) -> Wavefront | None:
    is_plain = all(isinstance(access.inst.op, ops.MemoryAccess) and not access.memory for access in plan.accesses)
    if not is_plain or plan.iteration.frame or plan.replayed or any(promoted.writes for promoted in plan.promoted):
        return None
    stored = {group.array for group in groups if group.writes}
    arrays = ([access for group in groups if group.array == array for access in group.accesses] for array in stored)
    skew = max((_guess_skew(plan, accesses) for accesses in arrays), default=_LEAST_SKEW)
    return Wavefront(c, plan, min(len(stored), _MOST_RANGES), skew)


def _guess_skew(plan: Plan, accesses: Sequence[Access]) -> int:
    """One more than the most steps by which two of these, in different rows of their array, are apart along them."""
    skew, inner = _LEAST_SKEW, [plan.evolution.unknowns.number(loop.header) for loop in plan.inner_loops]
    for access, other in permutations(accesses, 2):
        own, others = plan.strides.parts(access), plan.strides.parts(other)
        along = [own[loop].as_number for loop in inner if loop in own and own[loop] == others.get(loop)]
        if not along or not along[0] or ITERATION not in own:
            continue
        for rows in (-2, -1, 1, 2):
            apart = (own[None] - others[None] + own[ITERATION] * Polynomial.number(own[None].width, rows)).as_number
            if apart is not None and abs(apart) < _MOST_GUESSED * abs(along[0]):
                steps = -(-(abs(apart) + access.alignment) // abs(along[0]))
                skew = max(skew, -(-steps // abs(rows)))
    return skew


class Wavefront:
    """Its kernel's second parameter is the skew."""

    def __init__(self, c: Compilation, plan: Plan, ranges: int, skew: int) -> None:
        self._c, self._plan = c, plan
        self.accumulators = GridAccumulators(plan.reductions)
        function = plan.iteration.function
        is_repeatable = from_memory(function).keys().isdisjoint(_steering(function)) and not function.has(ops.GlobalGet)
        grain = min(access.grain for access in plan.accesses if access.writes)
        self.launch = WavefrontLaunch(grain, ranges, skew, is_repeatable)

    def build(self, name: str) -> Function:
        plan = self._plan
        b = Builder(self._c.module, new_kernel(self._c.module, plan, name, WARP))
        b.offset, (count, skew, *_) = plan.iteration.offset, b.function.params
        scope, lane = input_scope(b, plan), b.emit(ops.GridQuery("lane_id"))
        (ticket,) = b.either(
            b.apply("eq", lane, 0),
            lambda: [b.emit(ops.RawAtomic("add", ElemType.I32), b.ambient(abi.PROGRESS), constant(I32, 1))],
            lambda: [constant(I32, 0)],
        )
        warp = read_lane(b, constant(I32, 0), ticket)
        row = b.add(b.mul(warp, WARP), lane)
        clock = _Clock(self._c, b, warp, b.add(b.mul(b.mul(warp, WARP), skew), _TILE))
        with b.count(0, b.mul(lane, skew)):
            clock.tick()
        number = b.resize(row, I64)
        state = b.either(
            b.apply("lt_u", number, count), lambda: self._run_row(scope, clock, number), lambda: plan.identities
        )
        clock.stop()
        if plan.reductions:
            self.accumulators.add(b, plan.across_warp(b, state))
        b.return_()
        kernel = b.finish()
        self.launch = changed(self.launch, ignored=tuple(sorted(ignored_inputs(kernel, _steering(kernel)))))
        return kernel

    def _run_row(self, scope: Scope, clock: _Clock, number: Value) -> list[Value]:
        b, plan = scope.b, self._plan
        body = plan.without_side_exits("row", keeping=plan.trips.unsettled)
        loops = find_loops(body)
        height = max((loop.height for loop in loops), default=0)
        steps = {loop.header for loop in loops if loop.height == height}
        # After a conflict a row may read anything, so a loop may not end, or may get a huge count and take no steps.
        unbounded = [
            loop
            for loop in loops
            if loop.header.termination is Termination.UNKNOWN or not (self.launch.is_repeatable or loop.header in steps)
        ]
        limit_iterations(b.module, body, unbounded)
        results, copies, _ = splice(b, body, plan.arguments(scope.extended(), number, plan.identities))
        after, heads = b.block, {copy.insts[0] for block, copy in copies.items() if block in steps}
        stamps = _Stamps(self.launch, clock, number)

        def visit(b: Builder, inst: Inst) -> list[Value] | None:
            if inst in heads:
                clock.tick()
            if isinstance(inst.op, ops.TrapIf):
                inst.op = ops.TrapIf(traps.SPECULATION_FAILED)
            elif isinstance(inst.op, ops.MemoryAccess):
                stamps.check(b, inst)
            elif isinstance(inst.op, ops.Terminator):
                stamps.swap(b)
            return None

        b.rewrite_blocks(list(copies.values()), TensorWasmOp, visit)
        b.block = after
        return plan.updated(b, plan.identities, results, number)


def _steering(function: Function) -> list[Value]:
    """Its addresses and conditions."""
    deciding = ops.MemoryAccess, ops.Branch, ops.Switch, ops.TrapIf
    return [inst.args[0] for inst in function.insts() if inst.args and isinstance(inst.op, deciding)]


class _Clock:
    """Every lane of a warp ticks equally often, from wherever it is in the code."""

    def __init__(self, c: Compilation, b: Builder, warp: Value, start: Value) -> None:
        self._b, self._warp = b, warp
        self._meet = c.support("meet_warps", (I32, I32, I32), (I32,), _meet_warps)
        self.time = Variable(b, start)
        self.is_out_of_order = Variable(b, constant(PRED, 0))  # looked at once in a tile, so that no step waits for it
        b.do(self._meet, warp, start, constant(I32, 1))

    def tick(self, ended: Block | None = None) -> None:
        """A lane that has done its row goes to `ended` once all have."""
        b = self._b
        b.do(ops.WarpSync())
        self.time.set(time := b.add(self.time.get(), 1))
        with b.when(b.apply("eq", b.apply("and", time, _TILE - 1), 0)):
            b.trap_if(self.is_out_of_order.get(), traps.OUT_OF_ORDER)
            running = b.emit(self._meet, self._warp, time, constant(I32, ended is None))
            if ended:
                b.leave_if(b.apply("eq", running, 0), ended)

    def stop(self) -> None:
        with self._b.loop() as ended:
            self.tick(ended)


def _meet_warps(b: Builder, warp: Value, time: Value, is_running: Value) -> None:
    """All that this warp has done before `time` is done. Gives a bit for each lane that is still running.

    A warp that has ended says so only after the one before it, so progress holds for all earlier warps too.
    """
    own = b.add(b.ambient(abi.PROGRESS), b.mul(b.resize(b.add(warp, 1), I64), WORD))
    running = b.emit(ops.WarpVote(), b.apply("ne", is_running, 0), constant(I32, -1))
    has_ended = b.apply("eq", running, 0)
    b.trap_if(b.apply("ge_u", time, _MOST_TIME), traps.SPECULATION_FAILED)

    def publish(progress: Value) -> None:
        with b.when(b.apply("eq", b.emit(ops.GridQuery("lane_id")), 0)):
            b.do(ops.Fence())
            b.do(ops.RawStore(ElemType.I32, volatile=True), own, progress)

    publish(time)
    needed = b.select(has_ended, constant(I32, _DONE), b.add(time, _TILE))
    with b.loop() as passed:
        code = b.emit(ops.RawLoad(ElemType.I32, offset=abi.TRAP_CODE, volatile=True), b.ambient(abi.CONTEXT))
        b.trap_if(b.apply("ne", code, 0), traps.SPECULATION_FAILED)
        b.leave_if(b.apply("eq", warp, 0), passed)
        progress = b.emit(ops.RawLoad(ElemType.I32, volatile=True), b.sub(own, WORD))
        b.leave_if(b.apply("ge_u", progress, needed), passed)
    b.do(ops.Fence())
    with b.when(has_ended):
        publish(constant(I32, _DONE))
    b.return_(running)


class _Stamps:
    """A stamp has the number of a row, from 1, above a time. Each row has a spare one, for all that is not watched."""

    def __init__(self, launch: WavefrontLaunch, clock: _Clock, number: Value) -> None:
        self._launch, self._clock, self._number = launch, clock, number
        self._grains: list[tuple[Value, int]] = []  # that the current block has reached: an address and an offset

    def check(self, b: Builder, inst: Inst) -> None:
        """Builds all that an access needs tested, so that it has no check of its own."""
        (access,), op, grain = accesses_of([inst]), inst.op, self._launch.grain
        assert isinstance(op, ops.MemoryAccess)
        inst.op = op.but(proven=op.size if op.lanes == 1 else WORD)
        grains = [(access.address, access.offset + at) for at in range(0, op.size, grain)]
        self._grains += grains
        with b.when(_is_checked(b)):
            start = _start(b, *grains[0])
            is_misaligned = b.apply("ne", b.apply("and", start, max(inst.op.proven, min(op.size, grain)) - 1), 0)
            is_outside = b.apply("gt_u", b.add(start, op.size), b.ambient(abi.memory_size(0)))
            is_unwatched = [b.negate(self._find(b, _start(b, *each))[0]) for each in grains if access.writes]
            b.trap_if(b.any(is_misaligned, is_outside, *is_unwatched), traps.SPECULATION_FAILED)

    def swap(self, b: Builder) -> None:
        """For a whole block at its end, so that a warp waits once for all its stamps."""
        grains, self._grains = dict.fromkeys(self._grains), []
        if not grains:
            return
        with b.when(_is_checked(b)):
            time, row, flag = self._clock.time.get(), self._row(b), self._clock.is_out_of_order
            pointers, own = [self._find(b, _start(b, *each))[1] for each in grains], from_words(b, I64, [time, row])
            for old in [b.emit(ops.RawAtomic("exch", ElemType.I64), pointer, own) for pointer in pointers]:
                old_time, old_row = to_words(b, old)
                is_late = b.all(b.apply("lt_u", old_row, row), b.apply("ge_u", old_time, time))
                flag.set(b.any(flag.get(), is_late, b.apply("gt_u", old_row, row)))

    def _row(self, b: Builder) -> Value:
        return b.add(b.resize(self._number, I32), 1)

    def _find(self, b: Builder, address: Value) -> tuple[Value, Value]:
        """Whether it is watched, and where its stamp is."""
        is_watched = constant(PRED, 0)
        pointer = b.add(b.ambient(abi.SPARE_STAMPS), b.mul(self._number, abi.STAMP_BYTES))
        for number in range(self._launch.ranges):
            low, size, stamps = map(b.ambient, abi.watched(number))
            is_inside = b.apply("lt_u", distance := b.sub(address, low), size)
            place = b.add(stamps, b.mul(b.apply("div_u", distance, self._launch.grain), abi.STAMP_BYTES))
            is_watched, pointer = b.any(is_watched, is_inside), b.select(is_inside, place, pointer)
        return is_watched, pointer


def _is_checked(b: Builder) -> Value:
    return b.apply("ne", b.ambient(abi.IS_CHECKED), 0)


def _start(b: Builder, address: Value, offset: int) -> Value:
    return b.add(b.apply("min_u", b.resize(address, I64), MAX_ADDRESS), offset)
