"""The relation between two regions agrees with brute force."""

import itertools
import math
import random
from collections import Counter

from tensorwasm.abi.regions import Region, Relation, are_independent, overlap, relate


def random_dimensions(rng, most):
    strides = (0, 1, 2, 3, 4, 8, 12, 16, 17, 40, 48, 200)
    return tuple(
        (rng.choice(strides) * rng.choice((1, 1, -1)), rng.choice((0, *range(1, 5), *range(2, 5))))
        for _ in range(rng.randint(0, most))
    )


def random_region(rng, outer):
    return Region(rng.randint(0, 40), rng.choice((1, 1, 2, 4, 8)), outer, random_dimensions(rng, 2))


def offsets(dimensions):
    """In the order of the iterations."""
    return map(sum, itertools.product(*([stride * n for n in range(count)] for stride, count in dimensions)))


def bytes_by_iteration(region):
    within = set(offsets((*region.inner, (1, region.width))))
    return [{region.base + start + offset for offset in within} for start in offsets(region.outer)]


def brute_force(one, other):
    found = Relation.DISJOINT
    for (i, first), (j, second) in itertools.product(*(enumerate(bytes_by_iteration(r)) for r in (one, other))):
        if first & second:
            found |= Relation.SAME_ITERATION if i == j else Relation.FORWARD if i < j else Relation.BACKWARD
    return found


def test_the_relation_is_exact_for_accesses_in_step():
    rng, seen = random.Random(1), Counter()
    for _ in range(4000):
        outer = random_dimensions(rng, 2)
        one, other = random_region(rng, outer), random_region(rng, outer)
        expected = brute_force(one, other)
        assert relate(one, other) == expected, (one, other)
        if not one.is_empty and not other.is_empty:
            assert are_independent(one, other) == (expected in Relation.SAME_ITERATION), (one, other)
        seen[expected] += 1
    assert len(seen) == 8 and min(seen.values()) > 10


def test_accesses_out_of_step_are_disjoint_or_unknown():
    rng = random.Random(2)
    for _ in range(2000):
        one, other = (random_region(rng, random_dimensions(rng, 2)) for _ in range(2))
        expected = brute_force(one, other)
        assert overlap(one, other, math.inf) == bool(expected) == bool(relate(one, other)), (one, other)
        assert expected in relate(one, other)
        assert overlap(one, other, most_steps=0) or not expected
        if touched := set().union(*bytes_by_iteration(one)):
            assert one.bounds() == (min(touched), max(touched) + 1)


def test_one_loop_with_two_steps_has_each_direction_that_brute_force_finds():
    rng, seen = random.Random(3), Counter()
    for _ in range(4000):
        count, steps = rng.randint(1, 7), rng.sample(range(-12, 13), 2)
        one, other = (random_region(rng, ((step, count),)) for step in steps)
        found = relate(one, other)
        assert brute_force(one, other) in found, (one, other)
        seen[found] += 1
    assert len(seen) >= 7 and min(seen.values()) > 10


def test_one_loop_with_two_steps_is_exact_where_no_access_can_step_over_the_other():
    """The distance between the two then changes by less than their widths from one pair of iterations to the next."""
    rng, seen = random.Random(4), set()
    for _ in range(3000):
        count, steps = rng.randint(1, 9), rng.sample(range(-4, 5), 2)
        one, other = (Region(rng.randint(0, 30), rng.randint(5, 8), ((step, count),)) for step in steps)
        expected = brute_force(one, other)
        assert relate(one, other) == expected, (one, other)
        seen.add(expected)
    assert len(seen) >= 7


def test_large_arrays_take_few_steps():
    n = 30_000
    tiles = Region(0, 4, ((4 * n * 10, n // 10), (40, n // 10)), ((4 * n, 10), (4, 10)))
    assert relate(tiles, tiles) == Relation.SAME_ITERATION
    columns = Region(0, 4, ((4, n - 1),), ((4 * n, n),))
    assert relate(columns._replace(base=4), columns) == Relation.FORWARD
    assert not overlap(Region(0, 4, inner=((8 * 7, 10**7),)), Region(4, 4, inner=((8 * 11, 10**7),)))
