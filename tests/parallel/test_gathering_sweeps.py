"""A time loop that gathers runs as a graph, in which a sweep is undone if its indices have gone wrong."""

import pytest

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
