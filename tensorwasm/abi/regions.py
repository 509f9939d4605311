"""The bytes that an access touches in a loop nest, and whether two accesses can touch the same byte.

A region is a linear memory access descriptor (Paek, Hoeflinger and Padua, 1998): `width` bytes at `base`, repeated
along some dimensions, each a stride and a count. The store of `c[i][j]` in a loop over the 60 rows of a
`double c[60][70]` is `Region(c, 8, outer=((560, 60),), inner=((8, 70),))`.

Two regions share a byte if a bounded linear equation has a solution in integers. `relate` searches for one, from the
longest stride down, and prunes with the GCD test and with Banerjee's bounds (Allen and Kennedy, 2001, chapter 3). Where
each stride clears all that the shorter ones cover, as in any array, that leaves a candidate or two for each dimension.

Numbers here are exact integers, so the caller must know that no address wraps. The compiler relates regions of
constants, and the host those of a launch. Code on the GPU cannot search, and makes only `are_plainly_independent`.
"""

from __future__ import annotations

import enum
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

Dimension = tuple[int, int]  # a stride in bytes, of either sign, and a count
Number = TypeVar("Number")

_MOST_STEPS = 200  # of a search, after which the regions are taken to meet


class Relation(enum.Flag):
    """The ways in which a second region may touch a byte that a first one touches."""

    DISJOINT = 0
    SAME_ITERATION = 1
    FORWARD = 2  # in a later iteration
    BACKWARD = 4  # in an earlier iteration
    UNKNOWN = SAME_ITERATION | FORWARD | BACKWARD


class Region(NamedTuple):
    """`outer` has the loops whose iterations are compared, outermost first. `inner` lies within one iteration."""

    base: int
    width: int
    outer: tuple[Dimension, ...] = ()
    inner: tuple[Dimension, ...] = ()

    @property
    def is_empty(self) -> bool:
        return self.width <= 0 or any(count <= 0 for _, count in self.outer + self.inner)

    def bounds(self) -> tuple[int, int]:
        """Its lowest byte, and the one after its highest. It must not be empty."""
        return _bounds(self.base, self.width, self.outer + self.inner)

    def first_bounds(self) -> tuple[int, int]:
        """Likewise, for the first iteration alone."""
        return _bounds(self.base, self.width, self.inner)


def _bounds(base: int, width: int, dimensions: Iterable[Dimension]) -> tuple[int, int]:
    low, high = base, base + width
    for stride, count in dimensions:
        if stride < 0:
            low += stride * (count - 1)
        else:
            high += stride * (count - 1)
    return low, high


def relate(one: Region, other: Region) -> Relation:
    """Exact if both have the same outer dimensions and the search ends in time. Otherwise it may say too much."""
    if one.outer != other.outer:
        return _by_bounds(one, other) if overlap(one, other) else Relation.DISJOINT
    found = Relation.DISJOINT
    if not one.is_empty and not other.is_empty:
        for direction, distances in _directions(one.outer):
            if direction not in found and _meet(one, other, [*distances, *_inner_terms(one, other)], _MOST_STEPS):
                found |= direction
    return found


def _by_bounds(one: Region, other: Region) -> Relation:
    """Banerjee's test for one loop: a direction is out if at all its corners the one lies on the same side."""
    if len(one.outer) != 1 or len(other.outer) != 1 or one.outer[0][1] != other.outer[0][1]:
        return Relation.UNKNOWN
    ((step, count),), ((other_step, _),), last = one.outer, other.outer, one.outer[0][1] - 1
    (low, high), (other_low, other_high) = one.first_bounds(), other.first_bounds()
    corners = {Relation.SAME_ITERATION: [(0, 0), (last, last)]}
    if count > 1:
        corners[Relation.FORWARD] = [(0, 1), (0, last), (last - 1, last)]
        corners[Relation.BACKWARD] = [(1, 0), (last, 0), (last, last - 1)]
    found = Relation.DISJOINT
    for direction, pairs in corners.items():
        moves = [j * other_step - i * step for i, j in pairs]
        if other_low + min(moves) < high and low < other_high + max(moves):
            found |= direction
    return found


def are_independent(one: Region, other: Region) -> bool:
    """Whether no two different iterations share a byte. Neither region may be empty."""
    if len(one.outer) == 1 == len(other.outer) and are_plainly_independent(INTEGERS, _sweep(one), _sweep(other)):
        return True
    if one.outer != other.outer:
        return not overlap(one, other)
    carried = (terms for direction, terms in _directions(one.outer) if direction is not Relation.SAME_ITERATION)
    return not any(_meet(one, other, terms + _inner_terms(one, other), _MOST_STEPS) for terms in carried)


def overlap(one: Region, other: Region, most_steps: float = _MOST_STEPS) -> bool:
    """Whether they may share a byte, in whichever iterations. With `math.inf` steps the answer is exact."""
    if one.is_empty or other.is_empty:
        return False
    flat = (region._replace(inner=region.outer + region.inner) for region in (one, other))
    return _meet(one, other, _inner_terms(*flat), most_steps)


_Term = tuple[int, int, int]  # a stride, times any number from a least to a most


def _inner_terms(one: Region, other: Region) -> list[_Term]:
    """Of an address in `other` minus an address in `one`."""
    terms = [(-stride, 0, count - 1) for stride, count in one.inner]
    return terms + [(stride, 0, count - 1) for stride, count in other.inner]


def _directions(outer: tuple[Dimension, ...]) -> Iterator[tuple[Relation, list[_Term]]]:
    """The distances between two iterations, split by the outermost loop in which they differ."""
    yield Relation.SAME_ITERATION, []
    for level, (stride, count) in enumerate(outer):
        if count > 1:
            deeper = [(step, 1 - trips, trips - 1) for step, trips in outer[level + 1 :]]
            yield Relation.FORWARD, [(stride, 1, count - 1), *deeper]
            yield Relation.BACKWARD, [(stride, 1 - count, -1), *deeper]


def _meet(one: Region, other: Region, terms: Iterable[_Term], most_steps: float) -> bool:
    """Whether some sum of the terms moves the first piece of `other` onto the first piece of `one`."""
    low, high = one.base - other.base - other.width + 1, one.base - other.base + one.width - 1
    rising = []  # positive strides, each times a number from 0 to a most
    for stride, least, most in terms:
        lowest = min(stride * least, stride * most)
        low, high = low - lowest, high - lowest
        if stride and most > least:
            rising.append((abs(stride), most - least))

    # A stride that leaves no gaps only widens the target, or lengthens a shorter stride that divides it.
    levels: list[tuple[int, int]] = []
    for stride, most in sorted(rising):
        if stride <= high - low + 1:
            low -= stride * most
        elif levels and stride % levels[-1][0] == 0 and stride // levels[-1][0] <= levels[-1][1] + 1:
            shorter, times = levels.pop()
            levels.append((shorter, times + stride // shorter * most))
        else:
            levels.append((stride, most))
    return _search(levels, low, high, most_steps)


def _search(levels: list[tuple[int, int]], low: int, high: int, most_steps: float) -> bool:
    """Whether the strides, in rising order and each at most so many times, can add up to between `low` and `high`."""
    if not levels:
        return low <= 0 <= high
    reaches, divisors = [0], [0]  # of the first so many levels
    for stride, most in levels:
        reaches.append(reaches[-1] + stride * most)
        divisors.append(math.gcd(divisors[-1], stride))
    pending = [(len(levels), range(1))]  # how many levels are left, and sums of the others that are yet to be tried
    while pending:
        left, sums = pending.pop()
        if not sums:
            continue
        pending.append((left, sums[1:]))
        if not left or (most_steps := most_steps - 1) < 0:
            return True
        (stride, most), taken = levels[left - 1], sums[0]
        if (high - taken) // divisors[left] * divisors[left] >= low - taken:
            first = max(-((taken + reaches[left - 1] - low) // stride), 0)
            last = min((high - taken) // stride, most)
            pending.append((left - 1, range(taken + first * stride, taken + last * stride + 1, stride)))
    return False


class Arithmetic(Protocol[Number]):
    """What `ir.Builder` does to values, and `INTEGERS` to Python's numbers."""

    def apply(self, kind: str, left: Number, right: Number | int, /) -> Number: ...
    def add(self, first: Number, /, *rest: Number | int) -> Number: ...
    def mul(self, left: Number, right: Number | int, /) -> Number: ...
    def select(self, condition: Number, chosen: Number, otherwise: Number, /) -> Number: ...
    def all(self, first: Number, /, *rest: Number) -> Number: ...
    def any(self, first: Number, /, *rest: Number) -> Number: ...


class _Integers:
    _KINDS: ClassVar[dict[str, Callable[[Any, Any], int]]] = {
        "sub": operator.sub,
        "div_u": operator.floordiv,
        "shr_u": operator.rshift,
        **dict.fromkeys(("min_s", "min_u"), min),
        **dict.fromkeys(("max_s", "max_u"), max),
        "eq": operator.eq,
        "le_s": operator.le,
        "gt_u": operator.gt,
    }

    def apply(self, kind: str, left: int, right: int) -> int:
        return self._KINDS[kind](left, right)

    def add(self, *terms: int) -> int:
        return sum(terms)

    def mul(self, left: int, right: int) -> int:
        return left * right

    def select(self, condition: int, chosen: int, otherwise: int) -> int:
        return chosen if condition else otherwise

    def all(self, *conditions: int) -> int:
        return all(conditions)

    def any(self, *conditions: int) -> int:
        return any(conditions)


INTEGERS = _Integers()


class Sweep(NamedTuple, Generic[Number]):
    """The outline of a region with one outer loop: the bounds of all its bytes, and of those of the first iteration."""

    low: Number
    high: Number
    first_low: Number
    first_high: Number
    step: Number
    speed: Number  # the magnitude of the step


def _sweep(region: Region) -> Sweep[int]:
    ((step, _),) = region.outer
    return Sweep(*region.bounds(), *region.first_bounds(), step, abs(step))


def are_plainly_independent(
    b: Arithmetic[Number], one: Sweep[Number], other: Sweep[Number], width: Number | None = None
) -> Number:
    """They lie apart, or each iteration keeps both within a stretch of its own, as an update in place does.

    `width` is that of the stretch, if the caller knows it.
    """
    if width is None:
        high, low = b.apply("max_s", one.first_high, other.first_high), b.apply("min_s", one.first_low, other.first_low)
        width = b.apply("sub", high, low)
    in_step = b.all(b.apply("eq", one.step, other.step), b.apply("le_s", width, one.speed))
    return b.any(in_step, b.apply("le_s", one.high, other.low), b.apply("le_s", other.high, one.low))
