"""Scans whose algebra holds only while nothing overflows, or only for likely data. So the scan's result is tested.

- `x = min(x + a, y + b, c)`, or the same with `max`, is an affine map over the tropical semiring. Kadane's best sum, a
  row of an edit distance and a Viterbi decoder with a few states are such recurrences.
- `x = (a * x + b * y + c) % m` is an affine map modulo `m`, as in Lehmer's generator, Adler-32, long division and most
  polynomial hashes.
- `x = clamp(x + a, low, high)` keeps its form when composed, as in a saturating sum or a buffer that fills and drains.
- `if (x < 0 && ...) x = a` is a *latch*, which keeps the first value that it is given.
- `if (... && k < room) out[k++] = a` has a *cursor* that decides a branch. It is a sum while that goes one way.

As in `scans`, a summary is read off from what the iteration makes of a few probes. It need not be right. One more stage
runs each iteration from the value that the scan gave it, and makes it a side exit unless it ends with the value of the
next. So by induction, every iteration that runs has started from its true value.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from ..analysis.flows import closure
from ..analysis.ranges import Range, Ranges
from ..analysis.scalar_evolution import INTEGERS
from ..analysis.slices import Scope
from ..ir.builder import Builder, lanewise
from ..ir.core import Function, Inst, Value, constant
from ..ir.types import BITS, I32, I64, LANES, PRED, ValueType
from .clamps import EXTREMES, Clamp, find_clamps, passes_on, without_clamps
from .iteration import Carried, Iteration
from .moduli import LARGEST_MODULUS, find_modulus
from .monoids import Dataflow, Operator
from .scans import Associative, Linear, Run, Summaries
from .steering import is_cursor, is_latch

_REACH = {32: 1 << 30, 64: 1 << 60}  # of a clamped or tropical recurrence's values, on either side of 0
_MOST_VALUES = 3  # in one recurrence. A summary has twelve numbers then


class Tropical(Linear):
    """In 64 bits. A maximum is the minimum of the negated values, and twice the reach stands for infinity."""

    is_guess = True

    def __init__(self, type: ValueType, size: int, extreme: str) -> None:
        self._type, self._sign, reach = type, 1 if extreme.startswith("min") else -1, _REACH[BITS[type]]
        self._winning, self._losing = (-reach if extreme.endswith("s") else 0, reach)[:: self._sign]
        super().__init__(size, constant(I64, 2 * reach), constant(I64, 0))

    def of_iteration(self, scope: Scope, run: Run) -> list[Value]:
        b, probes = scope.b, self._probes(constant(self._type, self._losing), constant(self._type, self._winning))
        *images, vector = (self._widened(b, run(probe)) for probe in probes)
        return [*(b.sub(value, self._sign * self._winning) for image in images for value in image), *vector]

    def apply(self, b: Builder, summary: Sequence[Value], state: Sequence[Value]) -> list[Value]:
        after = self._image(b, summary, self._widened(b, state))
        return [b.resize(b.mul(value, self._sign), self._type) for value in after]

    def _multiply_add(self, b: Builder, summary: Sequence[Value], factor: Value, value: Value, total: Value) -> Value:
        return b.apply("min_s", b.add(factor, value), total)

    def _widened(self, b: Builder, state: Sequence[Value]) -> list[Value]:
        return [b.mul(b.resize(value, I64, signed=True), self._sign) for value in state]


class Modular(Linear):
    """In 64 bits. A summary ends with its modulus, and that of the identity gives way to any other."""

    is_guess = True

    def __init__(self, type: ValueType, size: int, modulus: Callable[[Scope], Value]) -> None:
        self._type, self._modulus = type, modulus
        super().__init__(size, constant(I64, 0), constant(I64, 1))
        self.identity.append(constant(I64, LARGEST_MODULUS))

    def of_iteration(self, scope: Scope, run: Run) -> list[Value]:
        b, probes = scope.b, self._probes(constant(self._type, 0), constant(self._type, 1))
        modulus = b.apply("max_u", b.resize(self._modulus(scope), I64), 1)
        *images, vector = ([b.resize(value, I64) for value in run(probe)] for probe in probes)
        pairs = (pair for image in images for pair in zip(image, vector, strict=True))
        return [*(b.apply("rem_u", b.sub(b.add(one, modulus), zero), modulus) for one, zero in pairs), *vector, modulus]

    def compose(self, b: Builder, first: Sequence[Value], second: Sequence[Value]) -> list[Value]:
        modulus = b.apply("min_u", first[-1], second[-1])
        return [*super().compose(b, first, [*second[:-1], modulus]), modulus]

    def apply(self, b: Builder, summary: Sequence[Value], state: Sequence[Value]) -> list[Value]:
        residues = [b.apply("rem_u", b.resize(value, I64), summary[-1]) for value in state]
        return [b.resize(value, self._type) for value in self._image(b, summary, residues)]

    def _multiply_add(self, b: Builder, summary: Sequence[Value], factor: Value, value: Value, total: Value) -> Value:
        return b.apply("rem_u", b.add(b.mul(factor, value), total), summary[-1])


class Clamped(Summaries):
    """A summary is the `a`, `low` and `high` of `clamp(x + a, low, high)`, in 64 bits.

    No probe is sure to fall between the bounds, so `a` comes from a copy of the iteration that has none.
    """

    is_guess = True

    def __init__(self, type: ValueType, ends: Range, unclamped: Function) -> None:
        self._type, self._ends, self._unclamped = type, ends, unclamped
        self.identity = [constant(I64, number) for number in (0, *self._ends)]

    def of_iteration(self, scope: Scope, run: Run) -> list[Value]:
        probes = (0, self._unclamped), *((end, None) for end in self._ends)
        return [scope.b.resize(run([constant(self._type, x)], body)[0], I64, signed=True) for x, body in probes]

    def compose(self, b: Builder, first: Sequence[Value], second: Sequence[Value]) -> list[Value]:
        """Long before `a` could overflow, the bounds have met, and it no longer matters."""
        return [b.add(first[0], second[0]), *(self._image(b, second, bound) for bound in first[1:])]

    def apply(self, b: Builder, summary: Sequence[Value], state: Sequence[Value]) -> list[Value]:
        return [b.resize(self._image(b, summary, b.resize(state[0], I64, signed=True)), self._type)]

    def _image(self, b: Builder, summary: Sequence[Value], value: Value) -> Value:
        summand, low, high = summary
        return b.apply("min_s", b.apply("max_s", b.add(value, summand), low), high)


class Latch(Summaries):
    """A summary is whether it changes the value that the loop starts with, and what it makes of that."""

    is_guess = True

    def __init__(self, start: Value) -> None:
        self._start, self.identity = start, [constant(I32, 0), constant(start.type, 0)]

    def of_iteration(self, scope: Scope, run: Run) -> list[Value]:
        (after,) = run([start := scope(self._start)])
        return [scope.b.select(scope.b.apply("ne", after, start), constant(I32, 1), 0), after]

    def compose(self, b: Builder, first: Sequence[Value], second: Sequence[Value]) -> list[Value]:
        return [b.select(b.apply("ne", first[0], 0), *pair) for pair in zip(first, second, strict=True)]

    def apply(self, b: Builder, summary: Sequence[Value], state: Sequence[Value]) -> list[Value]:
        return [b.select(b.apply("ne", summary[0], 0), summary[1], state[0])]


class Cursor(Associative):
    """A summary is what the iteration adds to the value that the loop starts with."""

    is_guess = True

    def __init__(self, start: Value) -> None:
        super().__init__(Operator(lanewise("add", *LANES[start.type])), constant(start.type, 0))
        self._start = start

    def of_iteration(self, scope: Scope, run: Run) -> list[Value]:
        return [scope.b.sub(run([start := scope(self._start)])[0], start)]


def guess_summaries(whole: Iteration, iteration: Iteration, recurrence: Sequence[Carried]) -> Summaries | None:
    """`iteration` is the `whole` one, cut down to what the recurrence needs."""
    if is_latch(whole, Dataflow(whole.function), recurrence):
        return Latch(whole[recurrence[0].start])
    if found := _by_arithmetic(iteration, recurrence):
        return found
    return Cursor(whole[recurrence[0].start]) if is_cursor(whole, recurrence) else None


def _by_arithmetic(iteration: Iteration, recurrence: Sequence[Carried]) -> Summaries | None:
    (type, *others), size = {carried.param.type for carried in recurrence}, len(recurrence)
    dataflow = Dataflow(iteration.function)
    web = dataflow.web(*(carried.param for carried in recurrence))
    if others or size > _MOST_VALUES or type not in INTEGERS or any(each.type not in (*INTEGERS, PRED) for each in web):
        return None
    if not all(map(iteration.is_end, dataflow.effects(web))):
        return None
    if modulus := find_modulus(iteration, dataflow, web):
        return Modular(type, size, modulus)
    clamps = find_clamps(iteration.function, web)
    sources = dataflow.sources(web) | {inst.result: clamp.operands for inst, clamp in clamps.items()}
    steps = (value.inst for value in closure((iteration[carried.next] for carried in recurrence), sources))
    kinds = {clamp.kind for clamp in clamps.values()}
    if not kinds - {"narrow"} or not all(inst in clamps or passes_on(inst, web) for inst in filter(None, steps)):
        return None
    if len(kinds) == 1 and kinds.issubset(EXTREMES):
        return Tropical(type, size, kinds.pop())
    if size == 1:
        return Clamped(type, _ends(iteration.function, type, clamps), without_clamps(iteration, clamps))
    return None


def _ends(function: Function, type: ValueType, clamps: Mapping[Inst, Clamp]) -> Range:
    """Of the values that a clamped sum is taken to have."""
    if narrowing := next((inst for inst, clamp in clamps.items() if clamp.kind == "narrow"), None):
        return Ranges(function)[narrowing.result]
    reach, is_signed = _REACH[BITS[type]], any(clamp.kind in ("max_s", "overflow_s") for clamp in clamps.values())
    return -reach if is_signed else 0, reach
