"""Common C loops that LLVM builds in very different ways. Each must do well at every level of optimisation."""

import functools

import numpy as np
import pytest
from fuzzing.tools import compile_c, why_no_clang

import tensorwasm as tw
from tensorwasm.abi.costs import A100
from tensorwasm.abi.loop_launch import ALONE, Shape
from tensorwasm.runtime.loops.choice import Chooser

from .. import tools
from ..workloads.check import assert_same_bits
from .check import arguments_of

pytestmark = [pytest.mark.no_assemble, pytest.mark.parametrize("flags", ["-O3 -msimd128", "-O2", "-Os -msimd128"])]


@functools.cache
def program_of(source, flags):
    tools.require(why_no_clang())
    return tw.compile(compile_c(source, [*flags.split(), "-mbulk-memory", "-Wl,--export=f"]))


def stats_of(source, flags, args):
    """Holds the function `f` to wasmtime. Also gives the bytes of its arrays."""
    program, ours, theirs = program_of(source, flags), arguments_of(args), arguments_of(args)
    with program.instantiate("sim", profile=True) as instance, program.instantiate("wasmtime") as reference:
        assert instance.exports.f(*ours) == reference.exports.f(*theirs)
        stats = instance.stats
    arrays = [pair for pair in zip(ours, theirs, strict=True) if isinstance(pair[0], np.ndarray)]
    for pair in arrays:
        assert_same_bits("an array", *pair)
    return stats, sum(own.nbytes for own, _ in arrays)


def test_forces_between_bodies_need_no_arrays_on_the_stack(flags):
    source = """void f(int n, const float *p, float *out) {
        for (int i = 0; i < n; i++) {
            float sum[3] = {0};
            for (int j = 0; j < n; j++) {
                float d[3], r = 0.01f;
                for (int k = 0; k < 3; k++) d[k] = p[3 * j + k] - p[3 * i + k], r += d[k] * d[k];
                for (int k = 0; k < 3; k++) sum[k] += d[k] / r;
            }
            for (int k = 0; k < 3; k++) out[3 * i + k] = sum[k];
        }
    }"""
    stats, _ = stats_of(source, flags, "200 f32:600 f32:600")
    assert stats.instructions > 1000 * stats.span  # with a frame for each body, only one thread could take it


@pytest.mark.filterwarnings("error")
def test_a_knapsack_whose_weight_is_loaded_again_and_again(flags):
    source = """void f(int n, int room, const int *weight, const int *worth, int *best) {
        for (int i = 0; i < n; i++)
            for (int j = room; j >= weight[i]; j--)
                if (best[j - weight[i]] + worth[i] > best[j]) best[j] = best[j - weight[i]] + worth[i];
    }"""
    stats, _ = stats_of(source, flags, "5 20000 i32:5:1..90 i32:5:1..99 i32:20001:zeros")
    assert stats.instructions > 100 * stats.span


@pytest.mark.filterwarnings("error")
def test_the_peaks_of_an_odd_number_of_columns_take_one_launch(flags):
    source = """void f(int h, int w, const float *x, float *sum, float *peak) {
        for (int i = 0; i < h; i++)
            for (int j = 0; j < w; j++) {
                sum[j] += x[i * w + j];
                if (x[i * w + j] > peak[j]) peak[j] = x[i * w + j];
            }
    }"""
    assert stats_of(source, flags, "61 403 f32:61x403 f32:403 f32:403")[0].launches <= 5


FILTERS = {
    "there and back": "FOR(j) y[j] = p = 0.3f * x[j] + 0.5f * p; for (int j = w; j--;) y[j] = p = y[j] - 0.4f * p;",
    "two rows": "FOR(j) p += x[j], q = x[j] > q ? x[j] : q, y[j] = p, y[h * w + j] = q;",
    "two to an element": "FOR(j) q = p, p += x[j], y[i * w + 2 * j + 1] = p, y[i * w + 2 * j] = q;",
    "in place": "for (int j = 1; j < w; j++) x[j] += x[j - 1];",
    "with gaps": "FOR(j) y[i * w + 2 * j] = p += x[j];",
    "at a place that data shifts": "FOR(j) y[i + j + (((int *)x)[j] & 1)] = p += x[j];",
    "on a condition": "FOR(j) if ((p += x[j]) > 0) y[j] = p;",
    "read back": "FOR(j) y[j] = p += x[j], q += y[j + 1 - (w > 0)];",
    "a note on a rare path": "FOR(j) { p += x[j]; if (x[j] > 0.9f) q = y[j]; } y[0] = p;",
    "a note that the sum may change": "FOR(j) { p += x[j]; if (x[j] > 0.5f) q = y[j]; if (p > 2) q = j; } y[0] = p;",
    "beside a plain store": "FOR(j) y[j] = p += x[j], y[h * w + j] = 2 * x[j];",
}


@pytest.mark.filterwarnings("error:the simulator saw a race")
@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.slow
def test_a_team_of_any_shape_stores_the_running_values_of_a_row(name, flags, monkeypatch):
    source = f"""#define FOR(j) for (int j = 0; j < w; j++)
        void f(int h, int w, float *a, float *b) {{
            for (int i = 0; i < h; i++) {{
                float *x = a + i * w, *y = b + i * w, p = 0, q = 0;
                {FILTERS[name]}
                x[0] = q;
            }}
        }}"""
    for wanted in (Shape(8, 4), Shape(32, 1), Shape(64, 4)):

        def choose(self, nest, allows_teams, *_, wanted=wanted):
            return wanted if allows_teams and wanted in self.shapes() else ALONE

        monkeypatch.setattr(Chooser, "_best_shape", choose)
        stats_of(source, flags, "9 283 f32:9x283 f32:18x283")


KEYS = {
    "a pivot": "int p = 0; FOR(i) if (__builtin_fabsf(x[i]) > __builtin_fabsf(x[p])) p = i; return p;",
    "the last of the largest": "float b = 0; FOR(i) if (x[i] * x[i] >= b * b) b = x[i]; return 1e6f * b;",
    "the nearest": "int b = 99; FOR(i) if (__builtin_abs(y[i] - n) < __builtin_abs(b - n)) b = y[i]; return b;",
}
OTHER_KEYS = {
    "two keys": "float b = 0; FOR(i) if (x[i] * x[i] > b * 0.5f) b = x[i]; return 1e6f * b;",
    "a key that moves": "int b = 99; FOR(i) if ((y[i] ^ i) < (b ^ i)) b = y[i]; return b;",
    "another's key": "int b = 99; FOR(i) if ((y[i] & 255) < (b & 255)) b = y[i] + 7; return b;",
}


@pytest.mark.filterwarnings("ignore::tensorwasm.errors.TensorWasmWarning")
@pytest.mark.parametrize("name", KEYS | OTHER_KEYS)
def test_the_best_element_by_a_key(name, flags):
    source = (
        f"#define FOR(i) for (int i = 0; i < n; i++)\nint f(int n, float *x, int *y) {{ {(KEYS | OTHER_KEYS)[name]} }}"
    )
    stats, _ = stats_of(source, flags, "9001 f32:9001 i32:9001:-20000..20000")
    assert any(remark.parallel for remark in program_of(source, flags).remarks()) == (name in KEYS)
    assert name not in KEYS or stats.instructions > 50 * stats.span


@pytest.mark.filterwarnings("ignore::tensorwasm.errors.TensorWasmWarning")
@pytest.mark.parametrize("index", ["j", "j ^ s", "(j + 1) & s"])
def test_a_store_at_the_place_of_a_peak_may_meet_another(index, flags):
    source = f"""void f(int n, int m, int *a, int *out, int s) {{
        for (int i = 0; i < n; i++) {{
            int best = 0, peak = -1;
            _Pragma("nounroll") for (int j = 0; j < m; j++)
                if (a[i * m + j] > peak) peak = a[i * m + j], best = {index};
            out[i + best] = i + 1;
        }}
    }}"""
    stats_of(source, flags, "200 32 i32:200x32:0..999 i32:232:zeros 31")


def test_a_store_whose_column_data_selects(flags):
    source = """void f(int n, int w, int s, int *a, int *out) {
        for (int i = 0; i < n; i++) out[i * w + (a[i] > 0 ? 0 : s)] = i;
    }"""
    stats, _ = stats_of(source, flags, "5000 8 3 i32:5000:-9..9 i32:40000")
    assert stats.instructions > 20 * stats.span


CHOICES = {
    "of a load": "FOR(i) o[i] = m[i] > 0 ? a[i] : b[i];",
    "of a store": "FOR(i) if (m[i] > 0) a[i] = o[i]; else b[i] = o[i];",
    "among three": "FOR(i) switch (m[i] & 3) { case 0: o[i] += a[i]; break; case 1: o[i] += b[i]; break;"
    " default: o[i] += ((float *)m)[i]; }",
    "along rows": "for (int i = 0; i < n - 90; i += 90) for (int j = i; j < i + 83; j++) o[j] = m[j] ? a[j] : b[j];",
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CHOICES)
def test_data_may_choose_between_arrays_on_both_sides_of_another(name, flags):
    source = f"""#define FOR(i) for (int i = 0; i < n; i++)
        void f(int n, float *a, float *o, float *b, int *m) {{ {CHOICES[name]} }}"""
    stats, _ = stats_of(source, flags, "9001 f32:9001 f32:9001 f32:9001 i32:9001:-9..9")
    assert stats.instructions > 50 * stats.span


@pytest.mark.filterwarnings("error")
def test_data_may_choose_between_two_histograms(flags):
    source = """void f(int n, int *x, int *a, int *b) {
        for (int i = 0; i < n; i++) if (x[i] > 0) a[x[i] & 255]++; else b[x[i] & 255]++;
    }"""
    stats, _ = stats_of(source, flags, "9001 i32:9001 i32:256 i32:256")
    assert stats.instructions > 20 * stats.span


IN_RUNS = {
    "an echo": "for (int i = d; i < n; i++) y[i] += 3 * y[i - d];",
    "a fixed echo": "for (int i = 2200; i < 9001; i++) y[i] += 3 * y[i - 2200];",
    "a tree of sums": "for (int i = n / 2 - 1; i > 0; i--) y[i] = y[2 * i] + y[2 * i + 1];",
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", IN_RUNS)
def test_a_load_far_behind_a_store_splits_the_loop_into_runs(name, flags):
    stats, _ = stats_of(f"void f(int n, int d, unsigned *y) {{ {IN_RUNS[name]} }}", flags, "40001 2200 u32:40001")
    assert stats.instructions > 20 * stats.span and stats.launches < 25


SHORT_RUNS = {
    "an echo": IN_RUNS["an echo"],
    "a fixed echo": "for (int i = 441; i < n; i++) y[i] += 3 * y[i - 441];",
    "a lagged generator": "for (int i = 55; i < n; i++) y[i] = y[i - 24] + y[i - 55];",
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SHORT_RUNS)
def test_one_block_takes_all_the_runs_if_they_are_short(name, flags):
    stats, _ = stats_of(f"void f(int n, int d, unsigned *y) {{ {SHORT_RUNS[name]} }}", flags, "9001 40 u32:9001")
    assert stats.instructions > 5 * stats.span and stats.launches <= 3


def test_runs_that_are_very_short_stay_in_order(flags):
    with pytest.warns(tw.TensorWasmWarning, match="one iteration may write what another reads"):
        stats, _ = stats_of(f"void f(int n, int d, unsigned *y) {{ {IN_RUNS['an echo']} }}", flags, "9001 4 u32:9001")
    assert stats.launches <= 2


CARRIED_IN_MEMORY = {
    "fluxes": "FOR(i, 0, h * w - 1) { float flux = a[i + 1] - a[i]; b[i] += flux; b[i + 1] -= flux; }",
    "three taps": "FOR(i, 1, h * w - 1) { b[i - 1] += 0.25f * a[i]; b[i] += 0.5f * a[i]; b[i + 1] += 0.3f * a[i]; }",
    "upsampling": "FOR(i, 0, h * w / 2 - 1) { b[2 * i] += a[i] / 3; b[2 * i + 1] += a[i]; b[2 * i + 2] += a[i] / 5; }",
    "a field and the one that it drives": "FOR(i, 1, h * w - 1) {"
    " b[i] += 0.5f * (a[i - 1] - a[i]); a[i - 1] += 0.5f * (b[i - 1] - b[i]); }",
    "filling gaps": "FOR(i, 1, h * w) if (b[i] < 0.3f) b[i] = b[i - 1];",
    "a packed triangle": "int k = 0; FOR(y, 0, h) FOR(x, 0, y + 1) b[k++] = a[y * w + x];",
    "a long shift": "FOR(i, 0, h * w - 300) b[i] = 3 * b[i + 300] - b[i];",
    "a long shift of a fixed length": "FOR(i, 0, 9000) b[i] = 3 * b[i + 1000];",
    "a filter in place": "FOR(i, 0, h * w - h) { float s = 0; FOR(k, 0, h / 9) s += b[i + k] * a[k]; b[i] = s; }",
    "spreading from the end": "for (int i = h * w / 2 - 1; i >= 0; i--) b[2 * i] = b[2 * i + 1] = b[i];",
    "a distance that doubles": "for (int d = 1; d < w; d *= 2) for (int i = h * w - 1; i >= d; i--) b[i] += b[i - d];",
    "ends that cross": "FOR(i, 0, h * w) b[i] = b[h * w - 1 - i] + a[i];",
    "a terminator": "FOR(i, 0, h * w - 1) { b[i] = a[i]; b[i + 1] = 0; }",
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", CARRIED_IN_MEMORY)
def test_iterations_that_meet_in_memory_are_restructured(name, flags):
    stats, _ = stats_of(ON_AN_IMAGE.format(CARRIED_IN_MEMORY[name]), flags, "100 101 f32:100x101 f32:100x101")
    assert stats.instructions > 50 * stats.span


@pytest.mark.filterwarnings("error")
def test_a_product_of_polynomials_is_a_wavefront(flags):
    source = ON_AN_IMAGE.format("FOR(i, 0, h) FOR(j, 0, w) b[i + j] += a[i] * a[h + j];")
    stats, _ = stats_of(source, flags, "400 200 f32:600 f32:600")
    assert "wavefront" in program_of(source, flags).manifest.exported_functions()["f"].loops[0].reason
    assert stats.instructions > 20 * stats.span


@pytest.mark.filterwarnings("error")
def test_a_counter_whose_address_is_taken_on_a_slow_path(flags):
    source = """__attribute__((noinline)) static void grow(int *item) { *item += __builtin_wasm_memory_grow(0, 0) < 0; }
    int f(int n, int room, const int *a, int *out) {
        int count = 0;
        for (int i = 0; i < n; i++)
            if (a[i] > 50) {
                if (count < room) out[count++] = i;
                else grow(&i);
            }
        return count;
    }"""
    stats, _ = stats_of(source, flags, "9000 9000 i32:9000:0..99 i32:9000")
    assert stats.instructions > 50 * stats.span


@pytest.mark.filterwarnings("error")
def test_the_least_and_the_greatest_element_by_pairs(flags):
    source = """int f(int n, const int *a) {
        const int *least = a, *most = a;
        for (const int *p = a + 1; p + 1 < a + n; p += 2) {
            const int *low = p[1] < *p ? p + 1 : p, *high = p[1] < *p ? p : p + 1;
            if (*low < *least) least = low;
            if (!(*high < *most)) most = high;
        }
        return (least - a) * 20000 + (most - a);
    }"""
    stats, _ = stats_of(source, flags, "19999 i32:19999:0..999")
    assert stats.instructions > 50 * stats.span


@pytest.mark.filterwarnings("error")
def test_the_diagonals_of_a_table_of_intervals_need_no_inspector(flags):
    source = """void f(int n, int w, const int *a, int *t) {
        for (int length = 2; length < n; length++)
            for (int i = 0; i < n - length; i++) {
                int j = i + length, best = 1 << 30;
                for (int k = i + 1; k < j; k++) {
                    int cost = t[i * w + k] + t[k * w + j] + a[i] * a[k] * a[j];
                    best = cost < best ? cost : best;
                }
                t[i * w + j] = best;
            }
    }"""
    assert stats_of(source, flags, "40 41 i32:40:0..99 i32:40x41:0..99")[0].waits <= 2


def test_a_loop_that_fills_one_half_from_the_other_is_not_split(flags):
    source = "void f(int n, float *x) { for (int i = 0; i < n; i++) x[n + i] = 2 * x[i]; }"
    assert {remark.reason for remark in program_of(source, flags).remarks()} == {"is parallel"}


@pytest.mark.filterwarnings("error")
def test_a_loop_that_scatters_keeps_its_own_test(flags):
    source = """void f(int n, int m, int *a, int *b, int *c) {
        for (int i = 0; i < n; i++) a[m + i] = 3 * a[i], b[c[i] & 4095] = i;
    }"""
    stats, _ = stats_of(source, flags, "9001 9100 i32:19000 i32:4096 i32:9001")
    assert stats.instructions > 50 * stats.span


STATIC = {
    "a shift": "FOR(i, N - k) a[i] = 2 * a[i + k];",
    "halving": "FOR(i, N / 2) a[i] = a[2 * i] + a[2 * i + 1];",
    "a filter": "int kept = 0; FOR(i, N) if (a[i] & 64) b[kept++] = a[i];",
    "a scatter": "FOR(i, N) b[a[i] >> 24] = a[i];",
    "taps": "FOR(t, 80) FOR(i, 1027) b[i] += a[t] * a[i + t];",
    "a table": "FOR(i, 63) FOR(j, 255) a[i * 256 + j + 257] += a[i * 256 + j] ^ a[i * 256 + j + 256];",
    "a scratch row": "FOR(i, 70) { FOR(j, 403) b[j] = a[i * 403 + j] >> k;"
    " FOR(j, 402) a[i * 403 + j] = b[j + 1] - b[j]; }",
    "a triangle by columns": "FOR(j, 128) for (int i = j; i < 128; i++) b[i * 128 + j] = a[i * 128 + j] + k;",
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", STATIC)
def test_arrays_in_the_modules_own_data_do_as_well_as_arguments(name, flags):
    source = f"""#define FOR(i, n) for (int i = 0; i < n; i++)
        enum {{ N = 1 << 15 }};
        unsigned a[N], b[N];
        int f(int k) {{
            FOR(i, N) a[i] = i * 2654435761u;
            {STATIC[name]}
            unsigned total = 0;
            FOR(i, N) total += (a[i] ^ b[i]) * (2 * i + 1);
            return total;
        }}"""
    stats, _ = stats_of(source, flags, "3")
    assert stats.instructions > 20 * stats.span and stats.launches < 20


LONG_ROWS = {
    "prefix sums": "int sum = 0; FOR(j, m) out[j] = sum += in[j];",
    "a filter": "int kept = 0; FOR(j, m) if (in[j] & 1) out[kept++] = j;",
    "a generator": "unsigned x = i; FOR(j, m) out[j] = x = x * 1664525 + 7;",
    "a summed area": "int sum = 0; FOR(j, m) sum += in[j], out[j] = sum + (i ? out[j - m] : 0);",
    "differences in place": "FOR(j, m - 1) out[j] = out[j + 1] - out[j] + in[j];",
    "an ordered sum": "float sum = 0; FOR(j, m) sum += in[j] * 0.1f; *out = sum;",
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", LONG_ROWS)
def test_a_few_long_rows_are_not_left_to_one_thread_each(name, flags):
    source = f"""#define FOR(i, n) for (int i = 0; i < n; i++)
        void f(int n, int m, const int *in, int *out) {{ FOR(i, n) {{ {LONG_ROWS[name]} in += m, out += m; }} }}"""
    for rows in (1, 3, 5):
        stats, _ = stats_of(source, flags, f"{rows} 20001 i32:100005:0..99 i32:100005")
        assert stats.estimated_seconds < A100.serial_seconds(0, loads=20001)


@pytest.mark.parametrize("channels", [1, 3])
def test_sums_down_very_few_columns_are_shared(channels, flags):
    source = """void f(int n, int m, const int *pixels, int *sums) {
        for (int i = 0; i < n; i++)
            for (int j = 0; j < m; j++) sums[j] += pixels[i * m + j];
    }"""
    stats, _ = stats_of(source, flags, f"20001 {channels} i32:60003 i32:3")
    assert stats.span < 20001


def test_a_few_rows_get_no_team_if_their_serial_loop_is_the_short_one(flags):
    source = """void f(int n, int m, const float *w, float *x) {
        for (int i = 0; i < n; i++) {
            float sum = 0;
            for (int j = 0; j < 100; j++) sum += w[i + j];
            for (int j = 0; j < m; j++) x[i * m + j] *= sum;
        }
    }"""
    assert stats_of(source, flags, "2 400000 f32:200 f32:800000")[0].launches > 3


@pytest.mark.parametrize("nans", [[], [0], [777, 1500], [1999]], ids=str)
def test_a_team_shares_a_maximum_that_a_nan_would_replace(nans, flags):
    source = """void f(int n, int m, const float *x, float *out) {
        for (int i = 0; i < n; i++) {
            float best = 0;
            for (int j = 0; j < m; j++) best = best > x[i * m + j] ? best : x[i * m + j];
            out[i] = best;
        }
    }"""
    program, x, outs = program_of(source, flags), np.random.default_rng(0).random(8000, np.float32), []
    x[nans] = np.nan
    for device in ("wasmtime", "sim"):
        with program.instantiate(device) as instance:
            instance.exports.f(8, 1000, x, out := np.zeros(8, np.float32))
            outs.append(out.tobytes())
            stats = instance.stats
    assert outs[0] == outs[1] and (nans or stats.span < 2000)


def test_each_lane_of_a_vector_keeps_its_own_last_match(flags):
    source = """typedef int Lanes __attribute__((vector_size(16)));
        __attribute__((target("simd128"))) int f(int n, Lanes *x, Lanes *out) {
            Lanes last = {1, 2, 3, 4};
            for (int i = 0; i < n; i++) {
                Lanes is_match = x[i] > (Lanes){0, 990, 1000, 500};
                last = __builtin_wasm_bitselect(x[i] + i, last, is_match);
            }
            *out = last;
            return 0;
        }"""
    stats, _ = stats_of(source, flags, "9001 i32:36004:0..999 i32:4")
    assert stats.instructions > 50 * stats.span


def test_a_remainder_of_a_vector_loop_gets_no_kernel(flags):
    source = "void f(int n, float *x) { for (int i = 0; i < n; i++) x[i] *= 2; }"
    assert "$loop0" in program_of(source, flags).ptx and "$loop1" not in program_of(source, flags).ptx
    stats_of(source, flags, "1003 f32:1003")


PATTERNS = {
    "the place of each row's peak": (
        """void f(int h, int w, const float *x, int *out) {
            for (int i = 0; i < h; i++) {
                int best = 0;
                for (int j = 1; j < w; j++) if (x[i * w + j] > x[i * w + best]) best = j;
                out[i] = best;
            }
        }""",
        "128 1022 f32:128x1022 i32:128",
    ),
    "a running sum along each row": (
        "void f(int h, int w, float *x, float *y) { for (int i = 0; i < h; i++) { float sum = 0;"
        " for (int j = 0; j < w; j++) y[i * w + j] = sum += x[i * w + j]; } }",
        "128 1022 f32:128x1022 f32:128x1022",
    ),
    "points to coordinates": (
        """void f(int n, const float *p, float *x, float *y, float *z) {
            for (int i = 0; i < n; i++) x[i] = p[3 * i], y[i] = p[3 * i + 1], z[i] = p[3 * i + 2];
        }""",
        "20001 f32:60003 f32:20001 f32:20001 f32:20001",
    ),
    "premultiplied alpha": (
        """void f(int n, const unsigned char *p, unsigned char *q) {
            for (int i = 0; i < n; i++) {
                int alpha = p[4 * i + 3];
                for (int c = 0; c < 3; c++) q[4 * i + c] = p[4 * i + c] * alpha / 255;
                q[4 * i + 3] = alpha;
            }
        }""",
        "20001 u8:80004 u8:80004",
    ),
}


@pytest.mark.parametrize("name", PATTERNS)
def test_a_pattern_asks_for_few_sectors(name, flags):
    source, args = PATTERNS[name]
    stats, size = stats_of(source, flags, args)
    assert stats.global_sectors * 32 < 2.5 * size


IMAGES = {
    "a stencil": "FOR(y, 1, h - 1) FOR(x, 1, w - 1)"
    " AT(b, 0, 0) = AT(a, -1, 0) + AT(a, 1, 0) + AT(a, 0, -1) + AT(a, 0, 1);",
    "a border": "FOR(y, 0, h) FOR(x, 0, w) if (!y || !x || y == h - 1 || x == w - 1) AT(b, 0, 0) = AT(a, 0, 0);"
    " else AT(b, 0, 0) = AT(a, -1, 0) + AT(a, 1, 0) + AT(a, 0, -1) + AT(a, 0, 1);",
    "two cursors": "FOR(y, 0, h) FOR(x, 0, w) *b++ = *a++ * 2;",
    "a cursor and an index": "FOR(y, 0, h) FOR(x, 0, w) *b++ = AT(a, 0, 0) * 2;",
    "one cursor ends the row": "FOR(y, 0, h) for (float *end = a + w; a < end;) *b++ = *a++ * 2;",
}
ON_AN_IMAGE = """#define FOR(i, from, to) for (int i = from; i < to; i++)
    #define AT(array, down, right) array[(y + (down)) * w + x + (right)]
    float f(int h, int w, float *a, float *b) {{ float most = 0; {} return most; }}"""


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", IMAGES)
def test_an_image_is_one_wide_launch_however_its_loops_are_written(name, flags):
    source = ON_AN_IMAGE.format(IMAGES[name])
    stats, _ = stats_of(source, flags, "200 1001 f32:200x1001 f32:200x1001")
    assert stats.launches <= 3 and stats.span < 2500 and stats.instructions < 200 * 200 * 1001
    assert not any(request.loop_launch.totals for request in program_of(source, flags).manifest.requests)


EACH_CELL = "FOR(y, 0, h) FOR(x, 0, w)"
SEEMING_RECURRENCES = {
    "a maximum in memory": f"{EACH_CELL} if (AT(a, 0, 0) > *b) *b = AT(a, 0, 0);",
    "a count in memory": f"{EACH_CELL} if (AT(a, 0, 0) > 0.5f) ++*(int *)b;",
    "the best row and column": f"int row = 0, column = 0; {EACH_CELL}"
    " if (AT(a, 0, 0) > most) most = AT(a, 0, 0), row = y, column = x; most += row * 3 + column;",
    "a bounding box": f"int left = w, low = 0; {EACH_CELL}"
    " if (((char *)a)[y * w + x] > 120) { if (x < left) left = x; if (y > low) low = y; } most = left - low;",
    "a counter that wraps": "int k = 0; FOR(i, 0, h * w) { b[i] = a[i] * a[k]; if (++k == h) k = 0; }",
    "one that counts down": "int k = 5; FOR(i, 0, h * w) { b[i] = a[i] * a[k]; if (--k < 2) k = h; }",
    "one that wraps late": "int k = 0; FOR(i, 0, h * w) { if (k == h) k = 0; b[i] = a[i] * a[k++]; }",
    "a phase": "int k = 0; FOR(i, 0, h * w) { b[i] = a[i] * a[k]; k += h; if (k >= w) k -= w; }",
    "a mask": "int k = 0; FOR(i, 0, h * w) { b[i] = a[i] * a[k]; k = (k + 1) & (h + 55); }",
    "a flag in memory": f"{EACH_CELL} if (AT(a, 0, 0) > 0.9f) *(char *)b = 1;",
    "a remainder": "int k = 0; FOR(i, 0, h * w) { b[i] = a[i] * a[k]; k = (k + 1) % h; }",
    "the next column as a bound": "FOR(y, 1, h - 1) for (unsigned x = 1; x + 1 < w; x++)"
    " AT(b, 0, 0) = AT(a, -1, 0) + AT(a, 0, 1);",
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SEEMING_RECURRENCES)
def test_what_looks_like_a_recurrence_needs_no_scan(name, flags):
    stats, _ = stats_of(
        source := ON_AN_IMAGE.format(SEEMING_RECURRENCES[name]), flags, "200 1001 f32:200x1001 f32:200x1001"
    )
    assert stats.instructions > 500 * stats.span
    assert not any(request.loop_launch.stages for request in program_of(source, flags).manifest.requests)


@pytest.mark.filterwarnings("error")
def test_a_maximum_that_is_skipped_at_each_new_minimum(flags):
    loop = (
        "float least = most = *a; FOR(i, 0, h * w) if (a[i] < least) least = a[i]; else if (a[i] > most) most = a[i];"
    )
    stats, _ = stats_of(ON_AN_IMAGE.format(f"{loop} most -= least;"), flags, "200 1001 f32:200x1001 f32:1")
    assert stats.instructions > 500 * stats.span


def test_a_chain_may_start_from_what_another_shared_loop_has_left(flags):
    row = "int s = 9; FOR(x, 0, w) if (AT(a, 0, 0) > 0.9f && x < s) s = x; float t = s; int last = 0;"
    row += " FOR(x, 0, w) if (AT(a, 0, 0) > 0.5f) s++; else last = s; b[y] = last + t;"
    stats, _ = stats_of(ON_AN_IMAGE.format(f"FOR(y, 0, h) {{ {row} }}"), flags, "70 300 f32:70x300 f32:70")
    assert stats.instructions > 20 * stats.span


@pytest.mark.parametrize("start", ["h", "-3"])
def test_a_counter_that_starts_outside_its_range_runs_in_order(start, flags):
    loop = f"int k = {start}; FOR(i, 0, h * w) {{ b[i] = k; if (++k == h) k = 0; }}"
    with pytest.warns(tw.TensorWasmWarning, match="ran in order"):
        stats_of(ON_AN_IMAGE.format(loop), flags, "20 101 f32:1 f32:20x101")


LOOKALIKES = {
    "a counter that saturates": "int k = 0; FOR(i, 0, h * w) { b[i] = a[i] + k; k = k < h ? k + 1 : h; }",
    "a cursor that data moves": "int p = 1, q = 0; FOR(y, 0, h) { FOR(x, 0, w) b[y * w + x] = a[x + q] + a[p];"
    " q += 1 + p; p += a[y] > 0.5f; }",
    "a cursor that another moves": "int p = 1, q = 0; FOR(y, 0, h) { FOR(x, 0, w) b[y * w + x] = a[x + q];"
    " q += p; p += 2; }",
    "a store far from its stream": "FOR(i, 0, h * w - 1) { b[i + 1] = a[i]; if (i == 5) *b = a[9]; }",
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", LOOKALIKES)
def test_no_guess_is_made_that_is_sure_to_fail(name, flags):
    stats, _ = stats_of(ON_AN_IMAGE.format(LOOKALIKES[name]), flags, "200 1001 f32:200x1001 f32:200x1001")
    assert stats.instructions > 20 * stats.span


def test_a_factorisation_is_priced_after_its_inspector_is_built(flags):
    row = "FOR(x, 0, y) { FOR(k, 0, x) b[y * w + x] -= b[y * w + k] * b[x * w + k]; b[y * w + x] /= a[x] + 9; }"
    stats, _ = stats_of(ON_AN_IMAGE.format(f"FOR(y, 0, h) {row}"), flags, "100 100 f32:100 f32:100x100")
    assert stats.instructions > 10 * stats.span


@pytest.mark.filterwarnings("error")
def test_a_wavefront_finds_its_largest_change(flags):
    change = "float d = 0.25f * (AT(a, -1, 0) + AT(a, 1, 0) + AT(a, 0, -1) + AT(a, 0, 1)) - AT(a, 0, 0);"
    sweep = f"FOR(y, 1, h - 1) FOR(x, 1, w - 1) {{ {change} AT(a, 0, 0) += 1.5f * d; if (d > most) most = d; }}"
    stats, _ = stats_of(ON_AN_IMAGE.format(sweep), flags, "300 300 f32:300x300 f32:1")
    assert stats.instructions > 50 * stats.span


@pytest.mark.parametrize(("type", "count"), [("i32", 2_000_003), ("u8", 8_000_003)])
def test_a_sum_of_small_elements_has_several_loads_in_flight(type, count, flags):
    element = {"i32": "int", "u8": "unsigned char"}[type]
    source = f"unsigned f(int n, {element} *a) {{ unsigned s = 0; for (int i = 0; i < n; i++) s += a[i]; return s; }}"
    with program_of(source, flags).instantiate("sim", profile=True) as instance:
        data = np.arange(count).astype(np.int32 if type == "i32" else np.uint8)
        assert instance.exports.f(count, instance.array(data)) % 2**32 == data.sum(dtype=np.uint32)
        kernel = instance.timeline.events[0]
    assert kernel.seconds < A100.launch_seconds + 2.5 * data.nbytes / A100.memory_bytes_per_second


SEARCHES = {
    "words": "int i = 0, k = 0; while (i < n) { while (i < n && a[i] < 50) i++; b[k++] = i;"
    " while (i < n && a[i] >= 50) i++; }",
    "a function that is called for each": "int i = 0, k = 0; while ((i = find(a, i + 1, n, 80)) < n) b[k++] = i;",
    "a probe of a table": "for (int i = 0; i < n / 8; i++) { int j = a[i] * 20; while (j < n && b[j]) j++; b[j] = 1; }",
}
SEARCHING = """__attribute__((noinline)) int find(const int *a, int i, int n, int least) {{
    while (i < n && a[i] < least) i++;
    return i;
}}
void f(int n, const int *a, int *b) {{ {} }}"""


@pytest.mark.parametrize("name", SEARCHES)
def test_searches_that_end_at_once_are_not_each_launched(name, flags):
    stats, _ = stats_of(SEARCHING.format(SEARCHES[name]), flags, "5000 i32:5000:0..99 i32:5001:zeros")
    assert stats.waits <= 6


def test_a_long_search_is_launched_after_short_ones(flags):
    search = "i = i % 7; while (i < n && a[i] < 60 + k / 20 * n) i++; b[k] = i;"
    searches = f"for (int k = 0, i = 0; k < 40; k++) {{ {search} }}"
    stats, _ = stats_of(SEARCHING.format(searches), flags, "50000 i32:50000:0..99 i32:50001:zeros")
    assert stats.instructions > 100 * stats.span


@pytest.mark.parametrize("row", ["b[a[i * 70 + j]] = h + j", "b[j] += a[a[i * 70 + j] + h % 8]", "b[j] = h + j"])
def test_a_short_loop_that_is_entered_often_stays_in_order(row, flags):
    rows = f"for (int i = 0; i < 50; i++) {{ for (int j = 0; j < n; j++) {row}; h = h * h + b[h % 70]; }}"
    stats, _ = stats_of(SEARCHING.format(f"unsigned h = 1; {rows}"), flags, "70 i32:3600:0..99 i32:100:zeros")
    assert stats.launches == 1


THROUGH_ROWS = {
    "a sum": "FOR(y, 0, h) FOR(x, 1, w) sum += AT(a, 0, 0);",
    "a sweep and its residual": "FOR(y, 1, h - 1) FOR(x, 1, w - 1) {"
    " float d = AT(a, -1, 0) + AT(a, 1, 0) - 2 * AT(a, 0, 0); AT(b, 0, 0) = d; sum += d * d; }",
    "the sum so far, after each row": "FOR(y, 0, h) { FOR(x, 0, w) sum = 0.5f * sum + AT(a, 0, 0); b[y] = sum; }",
}


@pytest.mark.filterwarnings("ignore:f is serial")
@pytest.mark.parametrize("name", THROUGH_ROWS)
def test_one_team_takes_a_float_sum_through_all_the_rows(name, flags):
    source = ON_AN_IMAGE.format(f"float sum = 0; {THROUGH_ROWS[name]} *b = sum;")
    stats, _ = stats_of(source, flags, "100 201 f32:100x201 f32:100x201")
    assert stats.launches <= 3 and stats.estimated_seconds < 500e-6  # in order, it takes three times that or more


LIGHT_TERMS = {
    "a gather": "float sum = 0; FOR(i, 0, h * w) sum += a[(int)(a[i] * a[i] * w)]; *b = sum;",
    "a running sum in memory": "FOR(i, 1, h * w) b[i] = b[i - 1] + a[i] - a[i - 1] / 2;",
    "a running sum beside an update": "FOR(i, 1, h * w) { a[i] *= a[i]; b[i] = b[i - 1] + a[i]; }",
}


@pytest.mark.filterwarnings("ignore:f is serial")
@pytest.mark.parametrize("name", LIGHT_TERMS)
def test_a_float_sum_with_light_terms_does_not_wait_for_each(name, flags):
    stats, _ = stats_of(ON_AN_IMAGE.format(LIGHT_TERMS[name]), flags, "100 201 f32:100x201 f32:100x201")
    assert stats.estimated_seconds < 700e-6  # one thread alone takes over twice that


@pytest.mark.filterwarnings("error")
def test_bytes_are_shifted_in_place_by_any_distance(flags):
    source = "void f(int n, int k, unsigned char *p) { for (int i = 0; i < n - k; i++) p[i] = p[i + k] ^ 7; }"
    stats, _ = stats_of(source, flags, "40000 200 u8:40000")
    assert stats.instructions > 50 * stats.span
