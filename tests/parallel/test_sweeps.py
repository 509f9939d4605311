"""A time loop whose sweeps must be tested runs as a graph too, which ends when a test turns out otherwise."""

import pytest

from tensorwasm.abi import ALIGNED, FIRST_INPUT
from tensorwasm.runtime.recording import Queued, Recording
from tensorwasm.runtime.time_loops.steps import Steps

from .c_loops import END, SCALARS, VECTORS, A, B, C, Call, compiled, launched

N, STEPS = 500, 60
INDICES = "EACH d[i] = i * 7 & 255;"
SWEEP = "EACH b[i] = a[i] + 3 * a[d[i]];"
SWAP = "int *old = a; a = b; b = old;"


def run_of(step, m=0, flags=SCALARS):
    program = compiled(f"{INDICES} for (int t = 0; t < {STEPS}; t++) {{ {step} }}", flags)
    return launched(program, Call(N, m))[0]


@pytest.mark.parametrize("flags", [SCALARS, VECTORS])
@pytest.mark.parametrize(
    "step", [f"{SWEEP} {SWAP}", f"{SWEEP} EACH a[i] = b[i] >> 1;", "EACH s += b[i] = a[d[i]]; a[5] = s;"]
)
def test_the_host_does_not_wait_for_each_sweep(step, flags):
    run = run_of(step, flags=flags)
    assert run.stats.waits <= 15 and not run.warnings


def test_a_small_gather_does_not_keep_the_address_of_a_copy_that_a_larger_one_has_replaced():
    """Its index goes wrong late, so that its copy is needed."""
    step = f"for (int i = 0; i < 100; i++) c[i] += a[d[i]]; if (t > 20) {SWEEP} a[t] += c[3] + b[t];"
    run = run_of(f"{step} d[50] = t == 55 ? m : 9;", (C - A) // 4 + 2)
    assert run.stats.waits < STEPS


@pytest.mark.parametrize("total", ["", "s +="])
@pytest.mark.parametrize(
    ("index", "outcome"), [(END, "out of bounds memory access"), ((B - A) // 4 + 2, None)], ids=["traps", "overlaps"]
)
def test_a_sweep_that_fails_in_the_graph_is_undone(index, outcome, total):
    run = run_of(f"EACH {total} b[i] += a[d[i]]; d[300] = t == 40 ? m : 9;", index)
    assert run.stats.waits < 30
    assert run.outcome == outcome if outcome else run.warnings


@pytest.mark.parametrize(
    "step",
    [
        "for (int i = 0; i < 250; i++) b[d[i]] = a[i] + t;" + SWAP,
        "EACH b[d[i]] = a[i] + t;",
        "EACH b[i] = s += a[i];",
        "for (int i = 0; i < n - 1; i++) a[i] += a[i + 1];",
        "int kept = 0; EACH if (d[i] & 1) b[kept++] = a[i] + t; s += kept;",
    ],
    ids=["a scatter", "last writers", "a scan", "a snapshot", "a filter"],
)
def test_nor_does_it_wait_for_a_sweep_of_several_kernels(step):
    run, loops = launched(compiled(f"{INDICES} for (int t = 0; t < {STEPS}; t++) {{ {step} }}", SCALARS), Call(4000))
    assert len(loops) > 3 and run.stats.launches > STEPS and run.stats.waits <= 20 and not run.warnings


@pytest.mark.parametrize("index", ["-500", "300", str(END)])
def test_a_sweep_whose_inspector_finds_something_else_goes_back_to_the_host(index):
    """With -500, it stores to what a later iteration reads."""
    run = run_of(f"EACH b[d[i]] = b[i - 600] + t; d[50] = t == 30 ? {index} : 9;")
    assert run.stats.waits < STEPS
    assert any("may write what another reads" in warning for warning in run.warnings) == (index == "-500")


def test_a_sweep_whose_stores_come_to_meet_goes_back_to_the_host():
    """The inspector finds the same range throughout."""
    step = "EACH b[d[i]] = b[2 * i + 1] + t; d[50] = t < 30 ? d[50] : 3001;"
    run, _ = launched(
        compiled(f"EACH d[i] = 2 * (n - i); for (int t = 0; t < 33; t++) {{ {step} }}", SCALARS), Call(4000)
    )
    assert run.warnings and run.stats.waits < 40


def test_a_count_that_drifts_needs_no_wait_until_it_jumps():
    run = run_of("EACH b[i] += a[i]; n += t == 30 ? 9000 : b[t] & 7;")
    assert run.stats.waits <= 15 and run.stats.launches <= STEPS + 15


def test_a_checked_wavefront_is_checked_again_when_an_array_moves():
    """At first `b` is another array, and then it is far ahead in the row before. A load decides, so a graph runs."""
    cell = "a[y * 70 + x] += a[y * 70 + x - 1] + a[y * 70 + x - 70] + b[y * 70 + x] + t;"
    rows = f"for (int y = 1; y < n / 5; y++) for (int x = 1; x < 70; x++) {cell}"
    run = run_of(f"{rows} b = t < d[8] ? b : a - 30;")
    assert run.stats.waits < STEPS // 2 and run.warnings


@pytest.mark.parametrize("step", range(1, 7))
def test_the_call_goes_on_if_the_first_sweep_of_a_graph_fails_after_a_fallback(step):
    """The first loop's guard leaves word in the record that it has run in order."""
    sweeps = "for (int i = 0; i < 200; i++) c[i] += a[i]; EACH b[i] += a[d[i]]; d[300] = t == m ? 100000 : 9;"
    program = compiled(f"{INDICES} for (int t = 0; t < 20; t++) {{ {sweeps} }}", SCALARS)
    assert launched(program, Call(N, step, c=A + 4))[0].outcome == "out of bounds memory access"


@pytest.mark.parametrize(("rows", "is_elastic"), [(2**30, True), (3_900_000_000, False)])
def test_no_spare_thread_has_a_number_that_wraps(rows, is_elastic):
    (request,) = compiled("EACH ((char *)a)[i] += 1;", SCALARS).manifest.requests
    steps, inputs = Steps([request], None, 1), [0] * (len(request.params) - FIRST_INPUT)
    for count in (rows, rows - 1):
        args = [ALIGNED, count, 1, 1, *inputs]
        launch = Queued(request.entries[ALIGNED], (-(-count // 1024), 1, 1), (256, 1, 1), [count, 1, *inputs], {}, 0)
        step = steps.add(steps.key(1, args, 0), request, args, Recording([launch]), count)
    assert bool(step.rows) == is_elastic


def test_nests_whose_rows_change_need_no_wait_if_the_host_can_test_them():
    cell = "if (a[i * 70 + k] + a[k * 70 + j] < a[i * 70 + j]) a[i * 70 + j] = a[i * 70 + k] + a[k * 70 + j];"
    paths = "for (int k = 0; k < m; k++) for (int i = 0; i < n; i++) for (int j = 0; j < n; j++)"
    run, loops = launched(compiled(f"{paths} {cell}", "-O2"), Call(70, 30))
    assert len(loops) == 30 and run.stats.waits == 1


def test_one_product_follows_another_with_no_wait():
    row = "for (int j = 0; j < m; j++)"
    product = f"EACH {{{{ float *to = (float *){{1}} + i * m; {row} to[j] = 0; for (int k = 0; k < m; k++) {row}"
    product += " to[j] += ((float *){0})[i * m + k] * ((float *)b)[k * m + j]; }}"
    program = compiled(product.format("a", "c") + product.format("c", "d"), "-O3 -msimd128 -mbulk-memory")
    run, loops = launched(program, Call(64, 64))
    assert len(loops) == 2 and run.stats.waits == 1
