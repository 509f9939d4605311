"""Scans whose algebra holds only while nothing overflows. So the scan's result is tested.

- `x = min(x + a, b)`, or the same with `max`, is an affine map over the tropical semiring. Kadane's best sum and a row
  of an edit distance are such recurrences.
- `x = clamp(x + a, low, high)` keeps its form when composed, as in a saturating sum or a buffer that fills and drains.
- `x = (a * x + b) % m` is an affine map modulo `m`, as in Lehmer's generator, Adler-32 and most polynomial hashes.

As in `scans`, a summary is read off from what the iteration makes of a few probes. It need not be right. One more stage
runs each iteration from the value that the scan gave it, and makes it a side exit unless it ends with the value of the
next. So by induction, every iteration that runs has started from its true value.
"""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence

from ..analysis.flows import closure
from ..analysis.ranges import Range, Ranges
from ..analysis.scalar_evolution import INTEGERS
from ..analysis.slices import Scope
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Function, Inst, Value, constant
from ..ir.types import BITS, I64, PRED, ValueType
from .clamps import EXTREMES, Clamp, find_clamps, without_clamps
from .evolution import invariants
from .iteration import Carried, Iteration
from .monoids import Dataflow
from .scans import Run, Summaries

_REMAINDERS = ("rem_s", "rem_u")
_REACH = {32: 1 << 30, 64: 1 << 60}  # of a tropical recurrence's values, on either side of 0
_LARGEST_MODULUS = 1 << 32  # so that a product fits 64 bits


class Tropical(Summaries):
    """A summary is the `a` and `b` of `min(x + a, b)`, in 64 bits. A maximum is the minimum of the negated values."""

    is_guess = True

    def __init__(self, type: ValueType, extreme: str) -> None:
        self._type, self._sign, reach = type, 1 if extreme.startswith("min") else -1, _REACH[BITS[type]]
        self._ends = (-reach if extreme.endswith("s") else 0, reach)[:: self._sign]
        self.identity = [constant(I64, 0), constant(I64, 2 * reach)]

    def of_iteration(self, scope: Scope, run: Run) -> list[Value]:
        b = scope.b
        low, high = (self._widened(b, *run([constant(self._type, end)])) for end in self._ends)
        return [b.sub(low, self._sign * self._ends[0]), high]

    def compose(self, b: Builder, first: Sequence[Value], second: Sequence[Value]) -> list[Value]:
        # Beyond this the minimum is always the second operand, and more could overflow.
        return [b.apply("min_s", b.add(first[0], second[0]), self.identity[1]), _tropical(b, second, first[1])]

    def apply(self, b: Builder, summary: Sequence[Value], state: Sequence[Value]) -> list[Value]:
        return [b.resize(b.mul(_tropical(b, summary, self._widened(b, *state)), self._sign), self._type)]

    def _widened(self, b: Builder, value: Value) -> Value:
        return b.mul(b.resize(value, I64, signed=True), self._sign)


def _tropical(b: Builder, summary: Sequence[Value], value: Value) -> Value:
    return b.apply("min_s", b.add(value, summary[0]), summary[1])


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
        return [b.add(first[0], second[0]), *(_clamped(b, second, bound) for bound in first[1:])]

    def apply(self, b: Builder, summary: Sequence[Value], state: Sequence[Value]) -> list[Value]:
        return [b.resize(_clamped(b, summary, b.resize(state[0], I64, signed=True)), self._type)]


def _clamped(b: Builder, summary: Sequence[Value], value: Value) -> Value:
    summand, low, high = summary
    return b.apply("min_s", b.apply("max_s", b.add(value, summand), low), high)


class Modular(Summaries):
    """A summary is the `a`, `b` and `m` of `(a * x + b) % m`, in 64 bits. The identity's `m` gives way to any other."""

    is_guess = True

    def __init__(self, type: ValueType, modulus: Value) -> None:
        self._type, self._modulus = type, modulus
        self.identity = [constant(I64, number) for number in (1, 0, _LARGEST_MODULUS)]

    def of_iteration(self, scope: Scope, run: Run) -> list[Value]:
        b = scope.b
        modulus = b.apply("max_u", b.resize(scope(self._modulus), I64), 1)
        zero, one = (b.resize(run([constant(self._type, probe)])[0], I64) for probe in (0, 1))
        return [b.apply("rem_u", b.sub(b.add(one, modulus), zero), modulus), zero, modulus]

    def compose(self, b: Builder, first: Sequence[Value], second: Sequence[Value]) -> list[Value]:
        (factor, summand, _), modulus = second, b.apply("min_u", first[2], second[2])
        parts = b.mul(factor, first[0]), b.add(b.mul(factor, first[1]), summand)
        return [*(b.apply("rem_u", part, modulus) for part in parts), modulus]

    def apply(self, b: Builder, summary: Sequence[Value], state: Sequence[Value]) -> list[Value]:
        factor, summand, modulus = summary
        start = b.apply("rem_u", b.resize(state[0], I64), modulus)
        return [b.resize(b.apply("rem_u", b.add(b.mul(factor, start), summand), modulus), self._type)]


def guess_summaries(iteration: Iteration, recurrence: Sequence[Carried]) -> Summaries | None:
    """The iteration has been cut down to what the recurrence needs."""
    (carried, *others), dataflow = recurrence, Dataflow(iteration.function)
    web, type = dataflow.web(carried.param), carried.param.type
    if others or type not in INTEGERS or any(value.type not in (*INTEGERS, PRED) for value in web):
        return None
    if not all(map(iteration.is_end, dataflow.effects(web))):
        return None
    clamps = find_clamps(iteration.function, web)
    kinds = {clamp.kind for clamp in clamps.values()}
    if kinds - {"narrow"} and _is_clamped_sum(iteration[carried.next], clamps, dataflow, web):
        if len(kinds) == 1 and kinds.issubset(EXTREMES):
            return Tropical(type, kinds.pop())
        return Clamped(type, _ends(iteration.function, type, clamps), without_clamps(iteration, clamps))
    odd = [value.inst for value in web if value.inst and not _passes_on(value.inst, web)]
    moduli = [inst.args[1] for inst in odd if _operation(inst) in _REMAINDERS]
    if not moduli or len({modulus.bits or modulus for modulus in moduli}) > 1:
        return None
    modulus = moduli[0]
    is_fixed = modulus in invariants(iteration) if modulus.bits is None else 0 < modulus.bits <= _LARGEST_MODULUS
    is_affine = all(_keeps_residues(inst, web, modulus.bits or 1) for inst in odd)
    return Modular(type, modulus) if is_fixed and is_affine else None


def _operation(inst: Inst) -> str:
    return inst.op.operation if isinstance(inst.op, ops.Lanewise) else ""


def _is_clamped_sum(new: Value, clamps: Mapping[Inst, Clamp], dataflow: Dataflow, web: dict[Value, None]) -> bool:
    sources = dataflow.sources(web) | {inst.result: clamp.operands for inst, clamp in clamps.items()}
    return all(not (inst := value.inst) or inst in clamps or _passes_on(inst, web) for value in closure([new], sources))


def _ends(function: Function, type: ValueType, clamps: Mapping[Inst, Clamp]) -> Range:
    """Of the values that a clamped sum is taken to have."""
    if narrowing := next((inst for inst, clamp in clamps.items() if clamp.kind == "narrow"), None):
        return Ranges(function)[narrowing.result]
    reach, is_signed = _REACH[BITS[type]], any(clamp.kind in ("max_s", "overflow_s") for clamp in clamps.values())
    return -reach if is_signed else 0, reach


def _passes_on(inst: Inst, web: Container[Value]) -> bool:
    """Whether its result is the recurrence plus something, or something else altogether."""
    inside = [arg in web for arg in inst.args]
    if isinstance(inst.op, ops.Select):
        return not inside[0]
    return {"add": not all(inside), "sub": not inside[-1]}.get(_operation(inst), False)


def _keeps_residues(inst: Inst, web: Container[Value], modulus: int) -> bool:
    """Not where it is plain that it overflows."""
    if isinstance(inst.op, ops.Convert) or _operation(inst) in ("add", *_REMAINDERS):
        return True
    factors = [arg.bits or 1 for arg in inst.args if arg not in web]
    if _operation(inst) == "shl" and inst.args[1] not in web:
        factors = [1 << factors[0] % BITS[inst.result.type]]
    return (
        _operation(inst) in ("mul", "shl") and len(factors) == 1 and not factors[0] * modulus >> BITS[inst.result.type]
    )
