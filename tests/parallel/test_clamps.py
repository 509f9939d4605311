"""A sum that is kept within bounds is a scan, however LLVM writes the bounds, and whether or not it ever meets them."""

import pytest

import tensorwasm as tw

from .test_everyday_loops import program_of, stats_of

pytestmark = [pytest.mark.no_assemble, pytest.mark.parametrize("flags", ["-O3 -msimd128", "-Os"])]

LOOP = """#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
void f(int n, int m, const int *a, const int *b, int *out) {{
    {} s = m;
    for (int i = 0; i < n; i++) {{ {}; out[i] = s; }}
}}"""
DATA = "i32:5000:0..99 i32:5000:0..99 i32:5000"
CLAMPED = {
    "nested choices": ("int", "s = MIN(MAX(s + a[i] - b[i], 0), 255)"),
    "bounds that it seldom meets": ("int", "s += a[i] - b[i]; if (s > 900) s = 900; else if (s < -900) s = -900"),
    "a bound that is an argument": ("int", "s += a[i] - b[i]; if (s < 0) s = 0; if (s > m) s = m"),
    "bounds that move": ("int", "s = MIN(MAX(s, a[i] - 40), a[i] + 40)"),
    "a tank that fills and drains": ("unsigned", "s = MIN(s + a[i], 500u); s = s > b[i] ? s - b[i] : 0"),
    "a reset by data": ("int", "s = b[i] ? MIN(MAX(s + a[i] - 50, 0), 255) : 7"),
    "sixteen bits": ("short", "int t = s + (a[i] - b[i]) * 90; s = MIN(MAX(t, -32768), 32767)"),
    "eight bits": ("unsigned char", "int t = s + a[i] - b[i]; s = t > 255 ? 255 : t < 0 ? 0 : t"),
    "sixty-four bits": ("long long", "s = MIN(MAX(s + (a[i] - b[i]) * (1ll << 29), -1ll << 37), 1ll << 37)"),
    "an unsigned overflow": ("unsigned", "s = __builtin_elementwise_add_sat(s, (unsigned)a[i])"),
    "a signed overflow": ("int", "s = __builtin_elementwise_add_sat(s, a[i] - b[i] - 3)"),
}


def reasons(source, flags):
    return [loop.reason for loop in program_of(source, flags).manifest.exported_functions()["f"].loops]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CLAMPED)
def test_it_runs_in_parallel(name, flags):
    source = LOOP.format(*CLAMPED[name])
    stats, _ = stats_of(source, flags, f"5000 200 {DATA}")
    assert reasons(source, flags) == ["is parallel, with a scan"]
    assert stats.instructions > 50 * stats.span


def test_a_sum_that_does_overflow_is_finished_in_order(flags):
    source = LOOP.format("unsigned", "s = __builtin_elementwise_add_sat(s, (unsigned)a[i] << 15)")
    with pytest.warns(tw.TensorWasmWarning, match="needs a value from the one before"):
        stats_of(source, flags, f"5000 200 {DATA}")


@pytest.mark.filterwarnings("ignore:f is serial")
@pytest.mark.parametrize("step", ["s += a[i]; if (s > 1000) s = 0", "s += a[i]; if (s > m) s = a[i]"])
def test_a_sum_that_starts_again_at_a_bound_is_no_scan(step, flags):
    assert "scan" not in reasons(LOOP.format("int", step), flags)[0]
