"""Works out in closed form which bytes a nest touches, so that the host can test it with no inspector.

The result is a host program. From the grid's counts and the nest's inputs it computes one region (`abi/regions.py`) for
each access group, and whether any iteration may take a side exit. This is the hybrid analysis of Rus, Rauchwerger and
Hoeflinger (2003): what cannot be decided at compile time is summarised there, and decided at run time.

One pass goes through the blocks of an iteration, visiting each inner loop's body once, and builds straight-line code:

- A value is *fixed* if the host can compute it. Scalar evolution gives any other as a polynomial, which is of use if it
  is *linear*: a fixed base, plus a fixed stride for each counter.
- Each block gets a predicate that says whether it may be reached. A branch on a fixed condition goes one way, and any
  other goes both ways.
- An inner loop whose test is linear gets its count. From then on its counter is fixed at the last
  iteration. So a remainder loop is followed from wherever the vector loop has ended. If data may end the loop sooner,
  as in a search, the count is only a bound, and only the range of its counter is known afterwards. A loop that carries
  on from there to a fixed end is counted as if it had started at the beginning of that range.
- Where paths merge, the predicates select the value. That needs just one path to be taken, so a branch that is not
  fixed, such as LLVM's test for aliasing, becomes a *choice*: a bit of an input. The host tries every setting.
  So does a select that data steers.
- A comparison that guards a load narrows it. Under `if (y + dy < h)`, the sum `y + dy` is one dimension, of `h` steps.

Invariants:

- For every access that really runs, some setting of the choices gives a region that holds it.
- Bases and strides are right only modulo the size of the address space. The host reads them as exact integers and
  checks that the region lies within memory. If it does, no address has wrapped.

Counts that differ between iterations, as in a triangular nest, and addresses that are loaded have no closed form here.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from .. import abi
from ..abi.loop_launch import BoundedGroup, ClosedForm
from ..analysis.flows import closure
from ..analysis.loops import Loop
from ..analysis.polynomial import ITERATION, Polynomial
from ..analysis.scalar_evolution import INTEGERS
from ..analysis.slices import Scope, backward_slice
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Block, Edge, Function, Inst, Value, constant
from ..ir.folding import implied_conditions, mirrored
from ..ir.types import BITS, I32, I64, PRED
from ..passes.host_programs import host_operation, translate
from ..passes.simplify import simplify
from ..support.records import Record
from .array_groups import ArrayGroup
from .footprints import (
    MAX_PAIRS,
    AccessGroup,
    accesses_of,
    find_runs,
    is_small_table,
    promoted_groups,
)
from .inspector import describe, describe_fixed
from .iteration import MISPREDICTED
from .nest_flow import ControlFlow, integer_comparison
from .plan import Plan
from .trips import count_passes
from .warps import WarpMapping

_MOST_CHOICES = 3  # each doubles the host's work
_MOST_OPS = 1200  # of the host program; beyond this an inspector is quicker
_MOST_DEPTH = 8  # of loops
_MOST_RANGE = 1 << 24  # of a value that is known only by its range
_CONDITION_DEPTH = 12  # instructions that are looked through
_WRAPPING = ("and", "rem_u", "rem_s")
_TRUE, _FALSE, _ZERO = constant(PRED, 1), constant(PRED, 0), constant(I64, 0)

Lasts = Mapping[int, Value]  # the last iteration of each counter that is running, by its unknown
Interval = tuple[Value, Value]  # the lowest and the highest, as signed 64-bit numbers


class Summary(Record):
    """Unless it `is_exact`, the closed form takes in more than the nest does, so an inspector may do better."""

    closed_form: ClosedForm
    is_exact: bool
    function: Function  # of which the closed form's program is the translation


def summarise(
    plan: Plan,
    arrays: Sequence[ArrayGroup],
    warps: WarpMapping | None,
    side_exits: Iterable[Inst],
    left_out: Container[Inst] = (),
) -> Summary | None:
    """It tests only the given `side_exits`, and no access that is `left_out`. The caller must see to the others."""
    if plan.iteration.frame or any(loop.height > _MOST_DEPTH for loop in plan.inner_loops):
        return None
    return _Summariser(plan, arrays, set(side_exits), left_out).summarise(warps)


class Effort(NamedTuple):
    """Of the loops inside one iteration."""

    longest: Value  # the count of the longest
    work: Value  # and of all together
    cost: Value  # that, with each loop's iterations at a cost of their own


def count_trips(plan: Plan, costs: Mapping[Loop, int], scope: Scope, counts: Sequence[Value]) -> Effort | None:
    """Builds it, whatever the addresses are. Like the host, it takes the setting of the choices with the least work.

    That is the one with the vector loops. One that skips every loop is passed over.
    """
    if any(loop.height > _MOST_DEPTH for loop in plan.inner_loops):
        return None
    return _Summariser(plan, (), set(), {access.inst for access in plan.accesses}).count_trips(costs, scope, counts)


class _Linear(NamedTuple):
    """The strides go by the unknown that they multiply: a counter, or a value of which only the range is known."""

    base: Value
    strides: dict[int, Value]


class _Path(NamedTuple):
    """What is known of the way to a block."""

    is_reached: Value  # or may be
    is_sure: bool = True  # no branch that matters was taken both ways
    conditions: tuple[tuple[Value, bool], ...] = ()  # those that are not fixed, each with its truth here


class _Summariser:
    def __init__(
        self, plan: Plan, arrays: Sequence[ArrayGroup], side_exits: set[Inst], left_out: Container[Inst]
    ) -> None:
        self._plan, self._evolution, self._left_out = plan, plan.evolution, left_out
        self._flow = ControlFlow(plan, arrays, side_exits)
        types = [I32, *[I64] * abi.GRID_LEVELS, *(value.type for value in plan.inputs)]
        self._b = b = Builder(plan.iteration.module, Function("closed_form", types, ()))
        self._choice_bits, *params = b.function.params
        self._scope = Scope(b, dict(zip(plan.inputs, params[abi.GRID_LEVELS :], strict=True)))
        counters = [ITERATION, *(self._evolution.unknowns.number(level.number) for level in plan.levels)]
        self._grid = {counter: b.sub(count, 1) for counter, count in zip(counters, params, strict=False)}

        self._paths: dict[Block, _Path] = {}
        self._edges: dict[Edge, _Path] = {}
        self._choices: dict[object, Value] = {}  # for each condition, and for its opposite
        self._both_ways: set[Block] = set()
        self._merged: dict[Value, _Linear] = {}
        self._finished: dict[int, Value] = {}  # like `Lasts`, for the loops that have ended
        self._ranged: dict[int, Value] = {}  # like `Lasts`, for the values that are known only by their range
        self._lowest: dict[Value, Value] = {}  # where those ranges start
        self._counted = dict(self._grid)  # like `Lasts`, for every loop so far, running or not
        self._head_starts: dict[int, dict[int, Value]] = {}  # the strides that take a counter back to its true value

        # Stores that are out of step with another access of their array are a case for the shadow-array test.
        self._is_exact = plan.is_distributed or plan.is_split or not any(array.is_out_of_step for array in arrays)
        self._may_exit = _FALSE
        self._totals = {"longest": _ZERO, "work": _ZERO}
        self._trips: dict[Loop, Value] = {}  # the part of the work that each counted loop has
        self._regions: list[tuple[AccessGroup, int, list[Value]]] = []  # with their inner dimensions and results

    def summarise(self, warps: WarpMapping | None) -> Summary | None:
        if not self._visit_all(None, self._grid):
            return None
        for group in promoted_groups(self._evolution, self._plan.promoted):
            if not self._add_region(group, _Path(_TRUE), self._grid):
                return None
        groups = tuple(group for group, _, _ in self._regions)
        choices = len(self._choices) // 2
        if len(groups) * sum(group.writes for group in groups) << choices > 2 * MAX_PAIRS:
            return None

        b = self._b
        results = [self._may_exit, *self._totals.values(), *(value for *_, own in self._regions for value in own)]
        b.function.results = tuple(value.type for value in results)
        b.return_(*results)
        simplify(b.finish())
        if b.function.size() > _MOST_OPS or not (program := translate(b.module, b.function)):
            return None
        bounded = tuple(self._describe(group, inner, warps) for group, inner, _ in self._regions)
        closed_form = ClosedForm(program, choices, len(self._grid), tuple(self._totals)[2:], bounded)
        return Summary(closed_form, self._is_exact, b.function)

    def count_trips(self, costs: Mapping[Loop, int], scope: Scope, counts: Sequence[Value]) -> Effort | None:
        if not self._visit_all(None, self._grid) or self._trips.keys() != costs.keys():
            return None
        b, (bits, *params) = scope.b, self._b.function.params
        cost = functools.reduce(self._b.add, (self._b.mul(trips, costs[loop]) for loop, trips in self._trips.items()))
        totals = Effort(self._totals["longest"], self._totals["work"], cost)
        known = dict(zip(params, counts, strict=False))
        known |= zip(params[abi.GRID_LEVELS :], map(scope, self._plan.inputs), strict=True)

        def lighter(one: Effort, other: Effort) -> Effort:
            is_lighter = b.apply("lt_u", b.sub(other.work, 1), b.sub(one.work, 1))  # so that none is the most
            return Effort(*(b.select(is_lighter, *pair) for pair in zip(other, one, strict=True)))

        choices = len(self._choices) // 2 if bits in backward_slice(totals, ())[1] else 0
        settings = (Scope(b, known | {bits: constant(I32, setting)}) for setting in range(1 << choices))
        return functools.reduce(lighter, (Effort(*map(setting, totals)) for setting in settings))

    def _describe(self, group: AccessGroup, inner: int, warps: WarpMapping | None) -> BoundedGroup:
        """An address that was loaded keeps its check in the kernel, so its alignment does not matter."""
        rules = describe_fixed(group) if group.is_promoted else describe(self._plan, group.accesses, warps)
        is_checked = all(access.address in self._flow.loaded for access in group.accesses)
        return BoundedGroup(rules, group.low, inner, () if is_checked else tuple(group.alignments))

    # Control flow

    def _visit_all(self, loop: Loop | None, lasts: Lasts, test: Block | None = None) -> bool:
        """Says if all went well, as do the other visits. `test` is the block with the exit of a counted loop."""
        after_test = lasts
        if loop and test:
            counter = self._evolution.unknowns.number(loop.header)
            after_test = {**lasts, counter: self._b.sub(lasts[counter], 1)}
        for member in self._flow.members[loop]:
            block = member.header if isinstance(member, Loop) else member
            here = after_test if test and block is not test and self._flow.dominators.dominates(test, block) else lasts
            is_entered = (loop is not None and block is loop.header) or self._enter(block, here)
            if not is_entered or not (
                self._visit_loop(member, here) if isinstance(member, Loop) else self._visit_block(block, here)
            ):
                return False
            if loop and block is test:
                path, comes_round = self._paths[block], self._b.apply("ne", lasts[counter], 0)
                if len(self._flow.exits[loop]) > 1:  # this exit and another may both be reached
                    self._both_ways.add(block)
                    path = path._replace(is_sure=False)
                for edge in block.edges:
                    stays = (block, edge) not in self._flow.exits[loop]
                    self._edges[edge] = self._restricted(path, comes_round) if stays else path
            elif isinstance(member, Block):
                self._leave(block, here)
        return True

    def _enter(self, block: Block, lasts: Lasts) -> bool:
        incoming = self._flow.forward[block]
        if any(edge not in self._edges for _, edge in incoming):
            return False  # a cycle that is no loop
        paths = [self._edges[edge] for _, edge in incoming]
        if len(paths) < 2:
            path = paths[0] if paths else _Path(_TRUE)
        else:
            above = self._paths[self._flow.dominators.parents[block]]
            is_reached = self._b.any(*dict.fromkeys(path.is_reached for path in paths))
            path = _Path(is_reached, all(path.is_sure for path in paths), above.conditions)
        if parent := self._flow.always_follows(block):
            path = path._replace(is_sure=self._paths[parent].is_sure)
        self._paths[block] = path
        if block in self._flow.deciders and self._both_ways.isdisjoint(self._flow.deciders[block]):
            for position, param in enumerate(block.params):
                if param in self._flow.merges:
                    args = [edge.args[position] for _, edge in incoming]
                    self._select(param, args, [path.is_reached for path in paths[1:]], lasts)
        return True

    def _select(self, result: Value, args: Sequence[Value], conditions: Sequence[Value], lasts: Lasts) -> None:
        """The result is the last of the `args` whose condition holds. The first has none."""

        def selected(values: Iterable[Value]) -> Value:
            found, *others = values
            for condition, value in zip(conditions, others, strict=True):
                found = self._b.select(condition, value, found)
            return found

        if result.type is PRED:
            if len(fixed := [value for value in map(self._fixed, args) if value]) == len(args):
                self._scope.known[result] = selected(fixed)
        elif len(forms := [form for arg in args if (form := self._linear(self._evolution[arg], lasts))]) == len(args):
            zero, unknowns = constant(result.type, 0), dict.fromkeys(u for form in forms for u in form.strides)
            strides = {unknown: selected(form.strides.get(unknown, zero) for form in forms) for unknown in unknowns}
            self._merged[result] = _Linear(selected(form.base for form in forms), strides)
            if not strides:
                self._scope.known[result] = self._merged[result].base

    def _leave(self, block: Block, lasts: Lasts) -> None:
        b, path, branch = self._b, self._paths[block], block.insts[-1]
        if len(branch.edges) < 2:
            self._edges.update(dict.fromkeys(branch.edges, path))
            return
        if not isinstance(branch.op, ops.Branch):
            self._both_ways.add(block)
            self._edges.update(dict.fromkeys(branch.edges, path._replace(is_sure=False)))
            return
        if fill := _long_fill(branch):
            self._edges[branch.edges[0]], self._edges[branch.edges[1]] = _Path(_FALSE), path
            if length := self._fixed(fill.args[2]):
                self._add_work(b.apply("shr_u", b.resize(length, I64), 4), path, lasts)
            return
        (condition,) = branch.args
        may_hold, may_fail = self._may_be(condition, True), self._may_be(condition, False)
        is_known = self._fixed(condition) is not None
        is_followed = is_known or self._flow.is_harmless(block)
        if not is_known and (bit := self._choice(condition, may_be_new=block in self._flow.all_deciders)):
            may_hold = b.all(may_hold, b.any(bit, b.negate(may_fail)))
            may_fail = b.negate(may_hold)
            self._is_exact &= is_followed and condition not in self._flow.loaded
        elif not is_known:
            self._both_ways.add(block)
        for edge, is_taken, truth in zip(branch.edges, (may_hold, may_fail), (True, False), strict=True):
            onward = self._restricted(path, is_taken)
            if not is_followed:
                learnt = implied_conditions(condition, truth, _CONDITION_DEPTH)
                onward = _Path(onward.is_reached, False, (*path.conditions, *learnt))
            self._edges[edge] = onward

    def _restricted(self, path: _Path, condition: Value) -> _Path:
        return path._replace(is_reached=self._b.all(path.is_reached, condition))

    def _choice(self, condition: Value, may_be_new: bool) -> Value | None:
        """The predicate that stands for a condition. A comparison and its opposite share their bit."""
        test, contrary = (integer_comparison(condition, holds) or (condition, holds) for holds in (True, False))
        if test not in self._choices and may_be_new and len(self._choices) < 2 * _MOST_CHOICES:
            bit = self._b.apply("ne", self._b.apply("and", self._choice_bits, 1 << len(self._choices) // 2), 0)
            self._choices |= {test: bit, contrary: self._b.negate(bit)}
        return self._choices.get(test)

    def _visit_loop(self, loop: Loop, lasts: Lasts) -> bool:
        test = self._flow.counted_test(loop)
        if not test or not (last := self._last_iteration(loop, test, lasts)):
            return self._visit_all(loop, lasts)

        counter = self._evolution.unknowns.number(loop.header)
        inside = {**lasts, counter: last}
        self._counted[counter] = self._b.select(self._paths[loop.header].is_reached, last, 0)
        self._trips[loop] = self._add_work(self._b.add(last, 1), self._paths[loop.header], lasts)
        if not self._visit_all(loop, inside, test):
            return False
        if len(self._flow.exits[loop]) > 1 or counter in self._head_starts:
            self._ranged[counter], self._is_exact = last, False
            return True
        self._finished[counter] = last
        for param in loop.header.params:
            if param.type in INTEGERS and (value := self._fixed_polynomial(self._evolution[param], lasts)):
                self._scope.known[param] = value
        return True

    def _add_work(self, count: Value, path: _Path, lasts: Lasts) -> Value:
        """From these totals the host decides whether a warp should share an iteration. Gives this loop's part."""
        b = self._b
        count = b.select(path.is_reached, count, 0)
        work = functools.reduce(b.mul, (b.add(lasts[u], 1) for u in lasts if u not in self._grid), count)
        self._totals["longest"] = b.apply("max_u", self._totals["longest"], count)
        self._totals["work"] = b.add(self._totals["work"], work)
        return work

    def _last_iteration(self, loop: Loop, test: Block, lasts: Lasts) -> Value | None:
        """The number of the iteration that leaves. If that cannot be found for some inputs, the program gives up."""
        b, evolution, branch = self._b, self._evolution, test.insts[-1]
        compare = integer_comparison(branch.args[0], holds=(test, branch.edges[1]) in self._flow.exits[loop])
        if not compare:
            return None
        kind, moving, bound = compare[0], evolution[compare[1]], evolution[compare[2]]
        counter = evolution.unknowns.number(loop.header)
        if kind == "ne":
            moving, bound = moving - bound, Polynomial.number(moving.width, 0)
        elif counter in bound.unknowns:
            kind, moving, bound = mirrored(kind), bound, moving
        if kind == "eq" or not (parts := moving.split(counter)):
            return None
        if not all(evolution.is_fixed_in(loop.header, part) for part in (*parts, bound)):
            return None
        step, end = (self._fixed_polynomial(part, lasts) for part in (parts[0], bound))
        if not step or not end or not (start := self._linear(parts[1], lasts)):
            return None
        ended = self._ranged.keys() & self._counted.keys()  # the counters of loops that may have ended early
        if start.strides and not (kind == "ne" and len(start.strides) == 1 and ended.issuperset(start.strides)):
            return None
        last = count_passes(b, kind, start.base, step, end)
        goes_on = b.apply(kind, b.add(start.base, b.mul(b.resize(last, step.type), step)), end)
        for unknown, stride in start.strides.items():
            goes_on = b.any(goes_on, b.negate(self._give_head_start(counter, step, last, unknown, stride)))
        if step.type is I64:  # so that no total can wrap, such as a matmul's count of its terms
            goes_on = b.any(goes_on, b.apply("ge_u", last, 1 << 32))
        b.trap_if(b.all(self._paths[loop.header].is_reached, goes_on), "uncounted")
        return last

    def _give_head_start(self, counter: int, step: Value, last: Value, unknown: int, stride: Value) -> Value:
        """For a loop whose test starts a `stride` on for each of that unknown. Says if that skips whole iterations."""
        b, zero, most = self._b, constant(step.type, 0), self._ranged[unknown]
        distance, speed = (b.select(b.apply("lt_s", step, 0), b.sub(zero, each), each) for each in (stride, step))
        skipped = b.apply("div_u", distance, b.apply("max_u", speed, 1))
        self._head_starts[counter] = {unknown: b.sub(_ZERO, b.resize(skipped, I64))}
        room = b.apply("div_u", last, b.apply("max_u", most, 1))
        has_room = b.any(b.apply("eq", most, 0), b.apply("le_u", b.resize(skipped, I64), room))
        return b.all(b.apply("eq", b.mul(skipped, step), stride), has_room)

    # What the blocks do

    def _visit_block(self, block: Block, lasts: Lasts) -> bool:
        b, path = self._b, self._paths[block]
        if path.is_reached is _FALSE:
            return True
        for inst in block.insts:
            if lasts is self._grid:
                self._fix_difference(inst)
            if inst in self._flow.selects and (bit := self._choice(inst.args[0], may_be_new=True)):
                _, if_true, if_false = inst.args
                self._select(inst.result, [if_false, if_true], [bit], lasts)
                self._is_exact = False
            if inst in self._flow.side_exits and not self._add_side_exit(inst, path, lasts):
                return False
            if isinstance(inst.op, ops.Measure):
                if not path.is_sure or not (value := self._fixed(inst.args[0])):
                    return False
                so_far = self._totals.get(inst.op.name, _ZERO)
                self._totals[inst.op.name] = b.apply("max_u", b.select(path.is_reached, value, 0), so_far)
        accesses = accesses_of(inst for inst in block.insts if inst not in self._left_out)
        groups = find_runs(self._evolution, accesses, joins=not self._plan.is_distributed)
        return groups is not None and all(self._add_region(group, path, lasts) for group in groups)

    def _fix_difference(self, inst: Inst) -> None:
        """Two values that move in step are a fixed distance apart, as are the ends of `for (k = i; k < i + w; k++)`."""
        match inst:
            case Inst(ops.VecSub() | ops.Compare(kind="eq" | "ne"), [one, other]) if one.type in INTEGERS:
                if one.bits is None and other.bits is None and not self._fixed(inst.result):
                    difference = self._fixed_polynomial(self._evolution[one] - self._evolution[other], self._grid)
                    if difference:
                        self._scope.known[inst.result] = self._b.emit(inst.op, difference, constant(one.type, 0))

    def _add_side_exit(self, inst: Inst, path: _Path, lasts: Lasts) -> bool:
        may_exit = self._may_be(inst.args[0], True, lasts)
        self._may_exit = self._b.any(self._may_exit, self._b.all(path.is_reached, may_exit))
        # Unless the exit comes at once, an inspector can find the iterations before it.
        compare = integer_comparison(inst.args[0], True)
        comes_at_once = self._fixed(inst.args[0]) is not None or (compare is not None and compare[0] == "ne")
        self._is_exact &= path.is_sure and comes_at_once and inst.op != ops.TrapIf(MISPREDICTED)
        return may_exit is not _TRUE or self._fixed(inst.args[0]) is not None

    def _add_region(self, group: AccessGroup, path: _Path, lasts: Lasts) -> bool:
        b = self._b
        width: Value | None = constant(I64, group.high - group.low)
        if group.accesses and (length := group.accesses[0].length).bits is None:
            width = self._fixed(length)
        address, narrowed = self._narrowed_address(group, path, lasts)
        if not width or not (linear := self._linear(address, lasts)):
            return False
        base, is_reached = linear.base, path.is_reached
        inner = [(stride, self._last(u, lasts)) for u, stride in linear.strides.items() if u not in self._grid]
        for stride, (low, high) in narrowed:
            base = b.add(base, b.mul(b.resize(low, base.type), stride))
            is_reached = b.all(is_reached, b.apply("le_s", low, high))
            inner.append((stride, b.sub(high, low)))

        results = [is_reached, b.resize(base, I64), b.resize(width, I64)]
        results += [b.resize(linear.strides.get(counter, _ZERO), I64, signed=True) for counter in self._grid]
        results += [value for stride, last in inner for value in (b.resize(stride, I64, signed=True), last)]
        self._regions.append((group, len(inner), results))
        is_whole = path.is_sure and self._ranged.keys().isdisjoint(linear.strides)
        self._is_exact &= is_whole or all(is_small_table(self._evolution, access) for access in group.accesses)
        return True

    def _narrowed_address(
        self, group: AccessGroup, path: _Path, lasts: Lasts
    ) -> tuple[Polynomial, list[tuple[Value, Interval]]]:
        """Takes out each index that the path has tested. Gives the rest, and the stride and interval of each index."""
        address, found = group.address, []
        tests: defaultdict[Polynomial, list[tuple[str, Value]]] = defaultdict(list)
        for kind, left, right in filter(None, (integer_comparison(*condition) for condition in path.conditions)):
            if bound := self._fixed(right):
                tests[self._evolution[left]].append((kind, bound))
            elif bound := self._fixed(left):
                tests[self._evolution[right]].append((mirrored(kind), bound))
        for index, bounds in tests.items():
            if index.width != address.width or not (linear := self._linear(index, lasts)):
                continue
            # Without its strides in the grid, a region could not be shown to keep in step with a store.
            if not self._grid.keys().isdisjoint(linear.strides) and self._flow.is_in_a_written_array(group):
                continue
            moving = [u for u in sorted(index.unknowns) if (own := self._unknown(u, lasts)) and own.strides]
            scale = _ratio(address, index, moving)
            if scale and (stride := self._fixed_polynomial(scale, lasts)):
                interval = self._interval(linear, lasts)
                for kind, bound in bounds:
                    end = self._b.resize(bound, I64, signed=True)
                    interval = _narrowed(self._b, interval, kind, (end, end))
                address -= scale * index
                found.append((stride, interval))
        return address, found

    # Values

    def _fixed(self, value: Value) -> Value | None:
        missing = backward_slice([value], self._scope.known, lambda inst: host_operation(inst.op) is not None)[1]
        return None if missing else self._scope(value)

    def _fixed_polynomial(self, polynomial: Polynomial, lasts: Lasts) -> Value | None:
        linear = self._linear(polynomial, lasts)
        return linear.base if linear and not linear.strides else None

    def _last(self, unknown: int, lasts: Lasts) -> Value:
        return lasts.get(unknown) or self._ranged[unknown]

    def _linear(self, polynomial: Polynomial, lasts: Lasts) -> _Linear | None:
        b, type = self._b, I32 if polynomial.width == 32 else I64
        zero = constant(type, 0)
        base, strides = zero, dict[int, Value]()
        for monomial, coefficient in reversed(polynomial.terms):
            factors = [factor for unknown in monomial if (factor := self._unknown(unknown, lasts))]
            moving = [factor for factor in factors if factor.strides]
            if len(factors) < len(monomial) or len(moving) > 1:
                return None
            fixed = (b.resize(factor.base, type) for factor in factors if not factor.strides)
            scale = functools.reduce(b.mul, fixed, constant(type, coefficient))
            base = b.add(base, b.mul(b.resize(moving[0].base, type), scale) if moving else scale)
            for unknown, stride in moving[0].strides.items() if moving else ():
                strides[unknown] = b.add(strides.get(unknown, zero), b.mul(b.resize(stride, type), scale))
        return _Linear(base, {unknown: stride for unknown, stride in strides.items() if stride is not zero})

    def _unknown(self, unknown: int, lasts: Lasts) -> _Linear | None:
        b, one = self._b, constant(I64, 1)
        value = self._evolution.unknowns[unknown] if unknown not in lasts else None
        if unknown in self._finished and unknown not in lasts:
            return _Linear(self._finished[unknown], {})
        if not isinstance(value, Value):  # a counter
            is_counted = unknown in lasts or unknown in self._ranged
            return _Linear(_ZERO, {unknown: one, **self._head_starts.get(unknown, {})}) if is_counted else None
        if merged := self._merged.get(value):
            if not all(u in lasts or u in self._finished or u in self._ranged for u in merged.strides):
                return None
            ended = {u: stride for u, stride in merged.strides.items() if u in self._finished}
            moves = (b.mul(b.resize(self._finished[u], value.type), stride) for u, stride in ended.items())
            return _Linear(b.add(merged.base, *moves), {u: s for u, s in merged.strides.items() if u not in ended})
        if fixed := self._fixed(value):
            return _Linear(fixed, {})
        if value not in self._lowest:
            least, most = self._evolution.ranges[value]
            small = (constant(I64, least), constant(I64, most)) if most - least <= _MOST_RANGE else None
            if not (interval := small or self._wrapped(value) or self._hull(value)):
                return None
            self._lowest[value], self._ranged[unknown] = interval[0], b.sub(interval[1], interval[0])
        return _Linear(self._lowest[value], {unknown: one})

    def _wrapped(self, value: Value) -> Interval | None:
        """For an index that goes round by a remainder or a mask that is an input, as with periodic boundaries."""
        if not isinstance(value.op, ops.Binary) or value.op.kind not in _WRAPPING or value.type is not I32:
            return None
        b, kind, (index, bound) = self._b, value.op.kind, value.args
        limit = self._fixed(bound) or (self._fixed(index) if kind == "and" else None)
        if not limit or limit.bits is not None:
            return None
        if kind != "rem_s":
            return _ZERO, b.sub(b.resize(limit, I64), int(kind == "rem_u"))
        divisor, linear = b.resize(limit, I64, signed=True), self._linear(self._evolution[index], self._counted)
        most = b.sub(b.apply("max_s", divisor, b.sub(_ZERO, divisor)), 1)
        may_be_negative = b.apply("lt_s", self._interval(linear, self._counted)[0], 0) if linear else _TRUE
        return b.select(may_be_negative, b.sub(_ZERO, most), 0), most

    def _hull(self, value: Value) -> Interval | None:
        """For a value that only ever takes one of some candidates, as the index of the best element so far does."""
        b, evolution = self._b, self._evolution
        web = closure([value], self._flow.alternatives)
        candidates = [evolution[each] for each in web if each not in self._flow.alternatives]
        parts = (evolution.unknowns[unknown] for each in candidates for unknown in each.unknowns - {ITERATION})
        # Of a value in a loop that has ended, only the last is known.
        is_vague = any(part in self._flow.loaded or part in self._flow.looping for part in parts)
        if is_vague or value not in self._flow.alternatives:
            return None
        if self._flow.has_choices_in_loops:  # a candidate may be from an iteration in which one went the other way
            return None
        forms = [form for candidate in candidates if (form := self._linear(candidate, self._counted))]
        if value.type is not I32 or len(forms) < len(candidates):
            return None
        lows, highs = zip(*(self._interval(form, self._counted) for form in forms), strict=True)
        return functools.reduce(functools.partial(b.apply, "min_s"), lows), functools.reduce(
            functools.partial(b.apply, "max_s"), highs
        )

    def _interval(self, linear: _Linear, lasts: Lasts) -> Interval:
        """All the values of its type, if it may wrap."""
        b, least = self._b, -1 << BITS[linear.base.type] - 1
        low = high = b.resize(linear.base, I64, signed=True)
        # Each term then stays below 2^58, so that the sums cannot overflow.
        checks = [_is_within(b, low, 1 << 61), constant(PRED, len(linear.strides) <= 16)]
        for unknown, narrow in linear.strides.items():
            stride, last = b.resize(narrow, I64, signed=True), self._last(unknown, lasts)
            checks += [_is_within(b, stride, 1 << 27), b.apply("lt_u", last, 1 << 31)]
            travel = b.mul(stride, last)
            low, high = b.add(low, b.apply("min_s", travel, 0)), b.add(high, b.apply("max_s", travel, 0))
        fits = b.all(*checks, b.apply("ge_s", low, least), b.apply("le_s", high, ~least))
        return b.select(fits, low, least), b.select(fits, high, ~least)

    def _may_be(self, condition: Value, truth: bool, lasts: Lasts | None = None) -> Value:
        """Whether a condition may have that truth in some iteration. With `lasts`, it compares intervals too."""
        b, ranges = self._b, self._evolution.ranges

        @functools.cache
        def may_be(value: Value, truth: bool, depth: int) -> Value:
            """An integer stands for its lowest bit, which is how Wasm keeps a predicate."""
            if fixed := self._fixed(value):
                holds = fixed if fixed.type is PRED else b.apply("ne", b.apply("and", fixed, 1), 0)
                return holds if truth else b.negate(holds)
            match value if depth else None:
                case Value(ops.Logic(kind="not"), [operand]):
                    return may_be(operand, not truth, depth - 1)
                case Value(ops.Logic(kind=kind) | ops.Binary(kind="and" | "or" as kind), operands):
                    parts = [may_be(operand, truth, depth - 1) for operand in operands]
                    return b.all(*parts) if (kind == "and") == truth else b.any(*parts)
                case Value(ops.Binary(kind="xor"), [operand, Value(bits=int(mask))]):
                    return may_be(operand, truth != bool(mask & 1), depth - 1)
                case Value(ops.Select(), [test, *arms]):
                    ways = zip((True, False), arms, strict=True)
                    return b.any(
                        *(b.all(may_be(test, way, depth - 1), may_be(arm, truth, depth - 1)) for way, arm in ways)
                    )
                case Value(ops.Compare(kind="eq" | "ne" as kind), [operand, Value(bits=0)]) if (
                    operand.type in INTEGERS and ranges[operand] == (0, 1)
                ):
                    return may_be(operand, truth == (kind == "ne"), depth - 1)
            compare = integer_comparison(value, truth)
            return self._may_compare(*compare, lasts) if compare and lasts is not None else _TRUE

        return may_be(condition, truth, _CONDITION_DEPTH)

    def _may_compare(self, kind: str, left: Value, right: Value, lasts: Lasts) -> Value:
        one, other = self._evolution[left], self._evolution[right]
        if kind in ("eq", "ne"):
            one, other = one - other, Polynomial.number(one.width, 0)
        first, second = self._linear(one, lasts), self._linear(other, lasts)
        if not first or not second:
            return _TRUE
        if kind == "ne":
            b = self._b
            moves = (
                b.all(b.apply("ne", s, 0), b.apply("ne", self._last(u, lasts), 0)) for u, s in first.strides.items()
            )
            self._is_exact &= self._ranged.keys().isdisjoint(first.strides)
            return b.any(b.apply("ne", first.base, 0), *moves)
        return self._b.apply(
            "le_s", *_narrowed(self._b, self._interval(first, lasts), kind, self._interval(second, lasts))
        )


def _long_fill(branch: Inst) -> Inst | None:
    """The fill, if this is the branch that `bulk.py` has put before one.

    Its first edge leads to a loop that fills the same bytes with vectors, which are aligned whatever the address is.
    """
    match branch.edges[1].target.insts:
        case [Inst(ops.MemoryOp(kind="fill", index=memory)) as fill, Inst(ops.Jump())] if fill.offset is not None:
            tests = backward_slice(branch.args, (), lambda _: True)[0]
            size = ops.Ambient(abi.memory_size(memory))
            if branch.offset == fill.offset and any(inst.op == size for inst in tests):
                return fill
    return None


def _ratio(address: Polynomial, index: Polynomial, moving: Sequence[int]) -> Polynomial | None:
    """What the address multiplies the index by, if it has no other use for the unknowns that move the index."""
    if not moving or not (own := index.split(moving[0])) or not (whole := address.split(moving[0])):
        return None
    scale = whole[0].divided(own[0].as_number) if own[0].as_number else None
    return scale if scale and (address - scale * index).unknowns.isdisjoint(moving) else None


def _is_within(b: Builder, value: Value, limit: int) -> Value:
    return b.apply("lt_u", b.add(value, limit), 2 * limit)


def _narrowed(b: Builder, own: Interval, kind: str, other: Interval) -> Interval:
    """Takes in all of its values that compare so with some value of the other."""
    (low, high), (least, most), margin = own, other, int(kind[1] == "t")
    if kind == "eq":
        return b.apply("max_s", low, least), b.apply("min_s", high, most)
    if kind == "ne":
        is_low, is_high = (b.all(b.apply("eq", end, least), b.apply("eq", end, most)) for end in own)
        return b.select(is_low, b.add(low, 1), low), b.select(is_high, b.sub(high, 1), high)
    is_signed = kind.endswith("_s")
    if kind[0] == "l":
        applies = _TRUE if is_signed else b.apply("ge_s", least, 0)
        new = low if is_signed else b.apply("max_s", low, 0), b.apply("min_s", high, b.sub(most, margin))
    else:
        applies = _TRUE if is_signed else b.all(b.apply("ge_s", least, 0), b.apply("ge_s", low, 0))
        new = b.apply("max_s", low, b.add(least, margin)), high
    return b.select(applies, new[0], low), b.select(applies, new[1], high)
