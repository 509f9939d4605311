"""Recurrences whose algebra is guessed, in the forms that LLVM gives them, and lookalikes for which none may be."""

import pytest

import tensorwasm as tw

from .test_everyday_loops import program_of, stats_of

pytestmark = [pytest.mark.no_assemble, pytest.mark.parametrize("flags", ["-O3 -msimd128", "-Os"])]

LOOP = """#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
void f(int n, int m, const int *a, const int *b, int *out) {{
    {} s = 0, y = 1, z = 2;
    for (int i = 0; i < n; i++) {{ {}; out[i] = s; }}
}}"""
DATA = "i32:5000:0..99 i32:5000:0..99 i32:10000"
SCANS = {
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
    "a modulus taken away": ("int", "s += a[i]; if (s >= m) s -= m"),
    "a constant modulus taken away": ("int", "s += a[i] * 99991; if (s >= 1000000007) s -= 1000000007"),
    "a modulus put back": ("int", "s -= a[i]; if (s < 0) s += m"),
    "the less of two residues": ("unsigned", "s += a[i]; s = MIN(s, s - m)"),
    "long division": ("unsigned", "unsigned t = s * 100 + a[i]; out[n + i] = t / m; s = t % m"),
    "long division of words": ("unsigned long long", "s = s << 32 | (unsigned)a[i]; out[n + i] = s / 1000; s %= 1000"),
    "three residues": ("unsigned", "unsigned t = (s + y + z) % 1000003; z = y; y = s; s = t"),
    "the best of two before": ("int", "int t = MAX(s, y + a[i]); y = s; s = t"),
    "the cheapest of three states": (
        "int",
        "int p = a[i] + MIN(y, z), q = b[i] + MIN(s, z); z = 50 + MIN(s, y); s = p; y = q",
    ),
    "a cursor with limited room": ("int", "if (a[i] > 70 && s < 9 * m) out[n + s++] = b[i]"),
    "the first match": ("int", "if (!s && a[i] + b[i] > 190) s = i"),
    "the first match, while it is not positive": ("int", "if (s <= 0 && a[i] + b[i] > 190) s = i"),
}


LOOKALIKES = {
    "a reset at a bound": "s += a[i]; if (s > 1000) s = 0",
    "a new start at a bound": "s += a[i]; if (s > m) s = a[i]",
    "a leak at a bound": "s += a[i]; if (s > 1000) s -= 70",
    "a quotient": "s = s / m + a[i]",
    "a cursor that goes by what it finds": "if (out[n + s] != a[i]) out[n + ++s] = a[i]",
    "commas between items": "if (a[i] > 50) { if (s) out[n + s++] = 44; out[n + s++] = a[i]; }",
    "a latch that is cleared": "if (!s) { if (a[i] > 90) s = a[i]; } else if (b[i] < 9) s = 0",
}


def reasons(source, flags):
    return [loop.reason for loop in program_of(source, flags).manifest.exported_functions()["f"].loops]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SCANS)
def test_it_runs_in_parallel(name, flags):
    source = LOOP.format(*SCANS[name])
    stats, _ = stats_of(source, flags, f"5000 200 {DATA}")
    assert reasons(source, flags) == ["is parallel, with a scan"]
    assert stats.instructions > 50 * stats.span


def test_a_sum_that_does_overflow_is_finished_in_order(flags):
    source = LOOP.format("unsigned", "s = __builtin_elementwise_add_sat(s, (unsigned)a[i] << 15)")
    with pytest.warns(tw.TensorWasmWarning, match="needs a value from the one before"):
        stats_of(source, flags, f"5000 200 {DATA}")


@pytest.mark.filterwarnings("ignore:f is serial")
@pytest.mark.parametrize("name", LOOKALIKES)
def test_no_guess_is_made_for_a_lookalike(name, flags):
    assert "scan" not in reasons(LOOP.format("int", LOOKALIKES[name]), flags)[0]


BELIED = {
    "a term is larger than the modulus": "s += a[i] + (i == 3000) * 999; if (s >= m) s -= m",
    "a latch is given a sentinel": "if (s <= 0) s = a[i] - 97",
    "a cursor runs out of room": "if (a[i] > 70 && s < m) out[n + s++] = b[i]",
}


@pytest.mark.parametrize("name", BELIED)
def test_a_guess_that_the_data_belies_is_finished_in_order(name, flags):
    with pytest.warns(tw.TensorWasmWarning, match="needs a value from the one before"):
        stats_of(LOOP.format("int", BELIED[name]), flags, f"5000 200 {DATA}")
