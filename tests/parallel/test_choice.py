"""What the cost model chooses for a nest, mostly at sizes that are too large to simulate."""

import numpy as np
import pytest
from fuzzing.tools import compile_c, why_no_clang

import tensorwasm as tw
from tensorwasm.abi.costs import A100
from tensorwasm.abi.loop_launch import ALONE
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
    table = chooser(compile_export("alignment"), lambda launch: launch.wavefront)
    assert [table.wavefront_pays(Nest(1000, 1000, length, length), 2, True) for length in (4, 100)] == [False, True]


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


@pytest.mark.no_assemble
@pytest.mark.parametrize("side", [16, 25, 40, 64, 120])
def test_a_first_call_is_no_slower_for_being_a_wavefront(side):
    tools.require(why_no_clang())
    source = """void f(int n, const char *a, const char *b, int *t) {
        for (int i = 1; i < n; i++)
            for (int j = 1; j < n; j++) {
                int up = t[(i - 1) * n + j], left = t[i * n + j - 1];
                t[i * n + j] = a[i] == b[j] ? t[(i - 1) * n + j - 1] + 1 : up > left ? up : left;
            }
    }"""
    module, seconds = compile_c(source, ["-O2", "-Wl,--export=f"]), {}
    for serial in (False, True):
        with tw.compile(module, serial=serial).instantiate("sim", profile=True) as instance:
            letters = instance.array(np.arange(side, dtype=np.uint8) % 3)
            instance.function("f")(side, letters, letters, instance.array(np.zeros(side * side, np.int32)))
            seconds[serial] = instance.stats.estimated_seconds
    assert seconds[False] < (0.5 if side == 120 else 1.05) * seconds[True]
