"""What the cost model chooses for a nest, mostly at sizes that are too large to simulate."""

import functools
import warnings
from unittest import mock

import numpy as np
import pytest
from fuzzing.tools import compile_c, why_no_clang

import tensorwasm as tw
from tensorwasm.abi.costs import A100
from tensorwasm.abi.loop_launch import ALONE
from tensorwasm.loops import scheduler
from tensorwasm.runtime.loops.choice import Chooser, Nest

from .. import tools
from .check import compiled
from .test_restructuring import Call, compared, compile_export


def chooser(program, is_wanted):
    return Chooser(
        A100, next(request.loop_launch for request in program.manifest.requests if is_wanted(request.loop_launch))
    )


@pytest.mark.parametrize(("side", "shape"), [(32, ALONE), (1024, None)])
def test_a_long_batch_is_one_launch_only_if_its_products_are_small(side, shape):
    batch = chooser(compiled("shapes", "batched_product"), lambda launch: launch.is_batch)
    assert batch.best_shape(Nest(100, 100 * side * side, side // 2, side // 2), True) == shape


def test_a_few_huge_rows_leave_it_to_their_inner_loops():
    rows = chooser(compiled("patterns", "relax"), lambda launch: launch.inner_loops_parallel)
    assert [rows.best_shape(Nest(4, 4, length, length), True) is None for length in (10**3, 10**7)] == [False, True]


def test_a_team_whose_loops_may_fail_their_own_tests_has_one_warp_at_most():
    rows = chooser(compiled("patterns", "relax"), lambda launch: launch.inner_loops_parallel)
    apart, meeting = (rows.best_shape(Nest(500, 500, 500, 500), True, is_apart) for is_apart in (True, False))
    assert apart.lanes > 32 == meeting.lanes


def test_a_wavefront_needs_rows_that_are_long_beside_its_skew():
    runs = compared(compile_export("alignment", is_priced=True), "alignment", Call(500, 5), Call(100, 100))
    assert [found.launched for found in runs] == [[], [99]]


@pytest.mark.no_assemble
@pytest.mark.parametrize(
    ("name", "short", "long"),
    [
        ("ordered_rows", Call(8, 8), Call(8, 1000)),
        ("filter", Call(5, 5), Call(8, 100)),
        ("paths", Call(8, 8, 3), Call(40, 40, 3)),
        ("keep", Call(200), Call(4000)),
    ],
)
def test_a_restructured_loop_that_would_lose_does_not_ask_the_host(name, short, long):
    free, priced = (compared(compile_export(name, is_priced), name, short, long) for is_priced in (False, True))
    assert free[0].launched and priced[0].stats.launches == 1
    assert priced[1].launched == free[1].launched != []


ABOVE = "t[(i - 1) * m + j"
NESTS = {
    "subsequence": f"CELLS t[i * m + j] = a[i] == a[j] ? {ABOVE} - 1] + 1 : MAX({ABOVE}], t[i * m + j - 1]);",
    "diffusion": f"CELLS {{ int e = {ABOVE}] >> 2; {ABOVE} + 1] += e; FOR(k, -1, 2) t[i * m + j + k] += e; }}",
    "seams": f"CELLS t[i * m + j] = a[j] + MAX({ABOVE} - 1], {ABOVE} + 1]);",
    "column sums": f"FOR(i, 1, n) FOR(j, 0, m) t[i * m + j] += {ABOVE}];",
    "triangle": "FOR(i, 0, n) { int x = t[i]; FOR(j, 0, i) x -= a[j] * t[j]; t[i] = x; }",
    "ragged": f"FOR(i, 1, n) FOR(j, 1, m - (a[i] & 1)) t[i * m + j] += {ABOVE}] ^ t[i * m + j - 1];",
    "skipped rows": f"FOR(i, 1, n) {{ int j = 1; if (a[i] != 7) for (; j < m - 1; j++) t[i * m + j] = {ABOVE}]"
    " * t[i * m + j - 1] + 1; t[i * m + j] = 5; }",
    "scratch": "FOR(i, 0, n) { FOR(j, 0, m) a[j] = t[i * m + j] * 3; FOR(j, 0, m) t[i * m + j] = a[m - 1 - j]; }",
}


@functools.cache
def compile_nest(name, is_restructured=True):
    tools.require(why_no_clang())
    source = f"""#define FOR(i, low, high) for (int i = (low); i < (high); i++)
    #define CELLS FOR(i, 1, n) FOR(j, 1, m - 1)
    #define MAX(x, y) ((x) > (y) ? (x) : (y))
    void f(int n, int m, int *a, int *t) {{ {NESTS[name]} }}"""
    module = compile_c(source, ["-O3", "-msimd128", "-Wl,--export=f"])
    may_be = scheduler.may_be_restructured if is_restructured else lambda *_: False
    with mock.patch.object(scheduler, "may_be_restructured", may_be), warnings.catch_warnings(action="ignore"):
        return tw.compile(module, "sm_90a")


def first_call(program, rows, columns):
    """Its estimated seconds, its kernels' names, and the table that it leaves."""
    with program.instantiate("sim", profile=True) as instance:
        a, table = (instance.array(np.arange(size, dtype=np.int32) % 3) for size in (rows + columns, rows * columns))
        instance.function("f")(rows, columns, a, table)
        return instance.stats.estimated_seconds, [event.name for event in instance.timeline.events], table.numpy()


@pytest.mark.no_assemble
@pytest.mark.parametrize("name", NESTS)
def test_a_first_call_is_no_slower_for_being_restructured(name):
    gains = []
    for size in (16, 16), (28, 28), (32, 32), (44, 44), (64, 64), (8, 600), (32, 300), (200, 8), (400, 400):
        (own, _, table), (plain, _, expected) = (first_call(compile_nest(name, on), *size) for on in (True, False))
        np.testing.assert_array_equal(table, expected)
        gains.append(plain / own)
    assert min(gains) > 0.95 and gains[-1] > 2


@pytest.mark.no_assemble
@pytest.mark.parametrize("name", ["subsequence", "diffusion"])
def test_a_wavefront_starts_with_a_skew_that_works(name):
    assert sum("$loop" in kernel for kernel in first_call(compile_nest(name), 64, 64)[1]) == 1
