"""Trip counts: how many whole iterations a loop is sure to make.

Each side exit is split into comparisons of affine values, and each comparison is solved for the first iteration that
fails it. The count is the least of those. An exit that depends on data is left `unsettled`, for the inspector to find.

The count may be too low, but never too high. Too low is safe, since the serial loop carries on from there. So anything
doubtful, such as a counter that wraps, ends the count.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..analysis.flows import closure
from ..analysis.polynomial import ITERATION, Polynomial
from ..analysis.slices import Scope, backward_slice
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Inst, Value, constant
from ..ir.folding import mirrored, opposite
from ..ir.types import BITS, I32, I64, PRED, ElemType
from ..support.records import Record
from .evolution import Evolution, can_rebuild
from .iteration import INSPECTED_EXIT, MISPREDICTED

MAX_TRIPS = (1 << 32) - 2
_MAX_SPEED = 1 << 30  # so that two add up without overflow


def count_passes(b: Builder, kind: str, start: Value, step: Value, bound: Value) -> Value:
    """How often `start + n * step` `kind` `bound` is sure to hold, for n = 0, 1 and so on, in 64 bits."""
    zero = constant(start.type, 0)
    if kind == "eq":
        return b.select(b.all(b.apply("eq", start, bound), b.apply("eq", step, 0)), constant(I64, MAX_TRIPS), 0)
    rising = b.apply("gt_s", step, 0)
    distance = b.select(rising, b.sub(bound, start), b.sub(start, bound))
    speed = b.apply("max_u", b.select(rising, step, b.sub(zero, step)), 1)
    if kind == "ne":
        applies, last = b.apply("ne", step, 0), b.apply("div_u", distance, speed)
        return b.resize(b.select(applies, last, zero), I64)
    approaches = rising if kind[0] == "l" else b.apply("lt_s", step, 0)
    if kind[1] == "t":
        distance = b.sub(distance, 1)
    # One that moves away from its bound, as in an overflow check, holds until it wraps.
    lowest = constant(start.type, 1 << BITS[start.type] - 1 if kind.endswith("_s") else 0)
    room = b.select(rising, b.sub(b.sub(lowest, 1), start), b.sub(start, lowest))
    distance = b.select(approaches, distance, room)
    trips = b.apply("min_u", b.resize(b.apply("div_u", distance, speed), I64), MAX_TRIPS)
    return b.select(b.apply(kind, start, bound), b.add(trips, 1), 0)


class Comparison(Record):
    """The loop goes on while `moving` `kind` `bound`. If the bound moves too, the two are heading for each other."""

    kind: str
    moving: Polynomial
    bound: Polynomial

    def _operands(self, evolution: Evolution, scope: Scope) -> list[Value]:
        parts = self.moving.start, self.moving.step - self.bound.step, self.bound.start
        return [evolution.evaluate(scope, part) for part in parts]

    def passes(self, evolution: Evolution, scope: Scope) -> Value:
        return count_passes(scope.b, self.kind, *self._operands(evolution, scope))

    def looks_below(self, evolution: Evolution, limit: int) -> bool:
        step, distance = (self.moving - self.bound).step.as_number, (self.bound - self.moving).start
        heading = {"l": 1, "g": -1}.get(self.kind[0]) or distance.as_number or 0
        if heading * (distance.as_number or 0) < 0:  # nearly all the way round, as in an overflow check
            return False
        return bool(step and heading * step >= 0 and evolution.looks_below(distance, (limit - 1) * abs(step)))

    def holds_at(self, evolution: Evolution, scope: Scope, number: Value) -> Value:
        return scope.b.apply(
            self.kind, *(evolution.value_at(scope, side, number) for side in (self.moving, self.bound))
        )

    def inputs(self, evolution: Evolution) -> list[Value]:
        """The parameters of the iteration that it depends on."""
        unknowns = sorted((self.moving.unknowns | self.bound.unknowns) - {ITERATION})
        return backward_slice(map(evolution.unknowns.value, unknowns), (), can_rebuild)[1]


class Unchanging(Record):
    """The loop goes on while a predicate that it does not change is `holds`."""

    condition: Value
    holds: bool

    def passes(self, evolution: Evolution, scope: Scope) -> Value:
        b, value = scope.b, scope(self.condition)
        return b.select(value if self.holds else b.negate(value), constant(I64, MAX_TRIPS), 0)


Condition = Comparison | Unchanging
Goal = tuple[Value, bool]  # a predicate, and what it must be for the loop to go on


class ConditionsToStay:
    """The `conditions` together make sure of every goal, apart from the parts of those that are `uncounted`.

    Predicates share their operands, within one goal and between goals, so each is visited once.
    """

    def __init__(self, evolution: Evolution, goals: Sequence[Goal]) -> None:
        self.conditions: list[Condition] = []
        on_data: list[Goal] = []
        wholes: dict[Goal, list[Goal]] = {}  # for each goal, those that it is a part of
        seen: set[Goal] = set()
        pending = list(reversed(goals))
        while pending:
            if (goal := pending.pop()) in seen:
                continue
            seen.add(goal)
            if parts := _parts(evolution, *goal):
                for part in parts:
                    wholes.setdefault(part, []).append(goal)
                pending += parts
            elif condition := _condition(evolution, *goal):
                self.conditions.append(condition)
            else:
                on_data.append(goal)
        self.uncounted = closure(on_data, wholes)


def _parts(evolution: Evolution, predicate: Value, holds: bool) -> list[Goal]:
    op, args = predicate.op, predicate.args
    if not isinstance(op, ops.Logic) or evolution.is_invariant(predicate):
        return []
    if op.kind == "not":
        return [(args[0], not holds)]
    # Where one operand would do, a fixed one is chosen: that is how a division's overflow test looks.
    fixed = [arg for arg in args if evolution.is_invariant(arg) and (op.kind == "or") == holds]
    return [(arg, holds) for arg in fixed or args]


def _condition(evolution: Evolution, predicate: Value, holds: bool) -> Condition | None:
    if evolution.is_invariant(predicate):
        return Unchanging(predicate, holds)
    inst = predicate.inst
    return _comparison(evolution, inst, inst.op, holds) if inst and isinstance(inst.op, ops.Compare) else None


def _comparison(evolution: Evolution, inst: Inst, op: ops.Compare, holds: bool) -> Comparison | None:
    left, right = map(evolution.affine, inst.args)
    if not left or not right:
        return None
    kind = op.kind if holds else opposite(op.kind)
    if kind in ("eq", "ne"):
        return Comparison(kind, left - right, Polynomial.number(left.width, 0))
    if right.step.terms and (gap := (left - right).as_number):
        return _no_overflow(kind, right, gap) if gap > 0 else _no_overflow(mirrored(kind), left, -gap)
    if right.step.terms:
        kind, left, right = mirrored(kind), right, left
    return Comparison(kind, left, right) if not right.step.terms or _converge(kind, left, right) else None


def _converge(kind: str, left: Polynomial, right: Polynomial) -> bool:
    """As the two ends of a reversal do. Until they cross, neither can wrap."""
    lower, upper = (left, right) if kind[0] == "l" else (right, left)
    return 0 < (lower.step.as_number or 0) < _MAX_SPEED and -_MAX_SPEED < (upper.step.as_number or 0) < 0


def _no_overflow(kind: str, counter: Polynomial, gap: int) -> Comparison | None:
    """`counter + gap` `kind` `counter`, which is how a checked addition looks."""
    highest = (1 << counter.width - kind.endswith("_s")) - 1
    bound = Polynomial.number(counter.width, highest - gap)
    return Comparison(f"le{kind[2:]}", counter, bound) if kind[0] == "g" else None


class Trips:
    """The side exits that can be counted. `unsettled` are those that cannot, or that only some iterations reach."""

    def __init__(self, evolution: Evolution) -> None:
        iteration = evolution.iteration
        self.evolution = evolution
        always = iteration.always_run()
        kinds = {inst: inst.op.kind for inst in iteration.function.insts() if isinstance(inst.op, ops.TrapIf)}
        goals = {
            inst: (inst.args[0], False)
            for inst in kinds
            if inst in always and kinds[inst] not in (INSPECTED_EXIT, MISPREDICTED)
        }
        found = ConditionsToStay(evolution, list(goals.values()))
        self.exits = found.conditions
        self.unsettled = [inst for inst in kinds if inst not in goals or goals[inst] in found.uncounted]

        goes_on = iteration[iteration.last_test.goes_on] if iteration.last_test else constant(PRED, 1)
        found = ConditionsToStay(evolution, [(goes_on, True)])
        self.last_test = found.conditions
        self.last_test_is_counted = not found.uncounted

    @property
    def counters(self) -> list[Comparison]:
        return [c for c in (*self.exits, *self.last_test) if isinstance(c, Comparison) and c.kind != "eq"]

    def looks_below(self, limit: int) -> bool:
        return any(counter.looks_below(self.evolution, limit) for counter in self.counters)

    def count(self, scope: Scope, most: int = MAX_TRIPS) -> Value:
        """An iteration that fails only the last test is whole too."""
        b, count = scope.b, constant(I32, most)
        for extra, conditions in enumerate((self.exits, self.last_test)):
            for condition in conditions:
                whole = b.add(_capped(b, condition.passes(self.evolution, scope), most - 1), extra)
                count = whole if count.bits == most else b.apply("min_u", whole, count)
        return b.resize(count, I64)


def _capped(b: Builder, passes: Value, most: int) -> Value:
    """In 32 bits, where a GPU's arithmetic costs half."""
    if passes.inst and passes.op == ops.Convert(ElemType.I64, ElemType.I32):
        passes = passes.inst.args[0]
    return b.resize(b.apply("min_u", passes, most), I32)
