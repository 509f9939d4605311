"""A nest whose counts or addresses drift is tested by its guard, so that its time loop runs as a graph."""

import pytest

from .c_loops import END, SCALARS, VECTORS, A, B, Call, compiled, launched

pytestmark = pytest.mark.no_assemble

STEPS, WIDTH = 60, 100
CELLS = "for (int i = 0; i < 20; i++) for (int j = 0; j < n; j++)"


def run_of(sweep, call, flags=SCALARS):
    """The loaded `g` keeps the host from working the sweeps out ahead."""
    program = compiled(f"for (int t = 0; t < {STEPS}; t++) {{ int g = d[0]; {sweep} d[0] = b[t] | 1; }}", flags)
    return launched(program, call)[0]


DRIFTING = {
    "an elimination": "for (int i = t + 1; i < n; i++) { int f = a[i * n + t] * g;"
    " for (int j = t + 1; j < n; j++) a[i * n + j] -= f * a[t * n + j]; }",
    "a moving window": f"{CELLS} b[i * n + j] += g * a[(i + t) * n + j];",
    "longer and longer sums": "for (int i = t; i < n; i++) { int x = g;"
    " for (int j = 0; j < t + 30; j++) x += a[i * n + j] ^ c[j]; b[i] = x; }",
    "a total": f"{CELLS} s += g ^ a[(i + t) * n + j];",
}


@pytest.mark.parametrize("flags", [SCALARS, VECTORS])
@pytest.mark.parametrize("name", DRIFTING)
def test_the_host_does_not_wait_for_each_sweep(name, flags):
    run = run_of(DRIFTING[name], Call(WIDTH), flags)
    assert run.stats.waits <= 10 and run.stats.launches <= STEPS + 10 and not run.warnings


def test_a_long_elimination_is_left_to_a_graph_although_the_host_could_work_it_out():
    sweep = DRIFTING["an elimination"].replace(" * g", "")
    run, served = launched(compiled(f"for (int t = 0; t < 100; t++) {sweep}", SCALARS), Call(200))
    assert len(served) < 75 and run.stats.waits <= 10


def test_rows_that_grow_long_get_other_teams():
    sweep = "for (int i = 0; i < 32; i++) { int x = 0; for (int j = 0; j < (t < 8 ? 2 + t / 4 : m + t); j++)"
    run = run_of(f"{sweep} x += a[i + j + t] ^ g; c[i] = x; }}", Call(m=10000))
    assert run.stats.span < 10000 * STEPS / 4 and run.stats.waits < 20


# Each goes well for some forty steps.
GOING_WRONG = {
    "its rows come to overlap": (f"{CELLS} b[i * (n + 40 - t) + j] = g + i;", Call(WIDTH)),
    "a row that all read comes among those stored": (
        f"{CELLS} b[i * n + j] += g * a[t * n + j];",
        Call(WIDTH, a=B - 40 * WIDTH * 4),
    ),
    "its loads come up behind its stores": (
        f"{CELLS} b[i * 200 + j] += g * a[i * 200 + j + t];",
        Call(WIDTH, a=B - 55 * 4),
    ),
    "it leaves memory at the top": (f"{CELLS} b[(i + t) * n + j] += g;", Call(WIDTH, b=END - 60 * WIDTH * 4)),
    "it leaves memory at the bottom": (
        f"{CELLS} b[i * n + j] += g * a[(-i - t) * n + j];",
        Call(WIDTH, a=60 * WIDTH * 4),
    ),
    "it loses its alignment": (
        f"{CELLS} b[i * n + j] += g * ((int *)((char *)a + (t > 40)))[(i + t) * n + j];",
        Call(WIDTH),
    ),
    "it takes a side exit": (
        f"{CELLS} {{ if (i + t == 60) __builtin_trap(); b[i * n + j] += g * a[(i + t) * n + j]; }}",
        Call(WIDTH),
    ),
    "a total that it keeps comes among its loads": (
        f"{CELLS} b[0] += g ^ a[(i + t) * n + j];",
        Call(WIDTH, a=B - 60 * WIDTH * 4),
    ),
}


@pytest.mark.parametrize("name", GOING_WRONG)
def test_the_graph_ends_at_a_sweep_that_fails(name):
    sweep, call = GOING_WRONG[name]
    harmless = run_of(sweep.replace("n + 40", "n + 90").replace("== 60", "== m - 1"), Call(WIDTH, a=A + 0x6000))
    assert harmless.stats.waits <= 20
    run_of(sweep, call)
