"""Products in every loop order, with scaled factors or over a triangle, reach the tiled kernels with the same bits."""

import functools
import itertools

import numpy as np
import pytest
from fuzzing.tools import compile_c, why_no_clang

import tensorwasm as tw
from tensorwasm.runtime.loops import runner
from tensorwasm.runtime.matmul.multiplier import Multiplier

from .. import tools
from ..workloads.check import assert_same_bits
from .check import run

SIDE, DEPTH = 70, 19
LOOPS = {"i": "for (int i = 0; i < n; i++)", "j": "for (int j = 0; j < n; j++)", "k": "for (int k = 0; k < m; k++)"}
INDEX, UP_TO_I, DEEP = LOOPS["i"], "for (int j = 0; j <= i; j++)", LOOPS["k"]
FROM_I = "for (int j = i; j < n; j++)"
ORDERS = {
    "".join(order): f"{' '.join(map(LOOPS.get, order))} c[i * n + j] += a[i * m + k] * b[k * n + j];"
    for order in itertools.permutations("ijk")
}
SHAPES = {
    "scaled": f"{INDEX} {DEEP} {LOOPS['j']} c[i * n + j] += alpha * a[i * m + k] * (b[k * n + j] * 1.1f);",
    "scaled by a count": f"""{INDEX} {LOOPS["j"]} {{ float s = 0; {DEEP} s += m * a[i * m + k] * b[j * m + k];
                             c[i * n + j] = s; }}""",
    "syrk": f"""{INDEX} {{ {UP_TO_I} c[i * n + j] *= 3;
                {DEEP} {UP_TO_I} c[i * n + j] += alpha * a[i * m + k] * a[j * m + k]; }}""",
    "triangle of dots": f"""{INDEX} {UP_TO_I} {{ float s = 0; {DEEP} s += a[i * m + k] * a[j * m + k];
                            c[i * n + j] = s; }}""",
    "upper syrk": f"""{INDEX} {{ {FROM_I} c[i * n + j] *= 3;
                      {DEEP} {FROM_I} c[i * n + j] += alpha * a[i * m + k] * a[j * m + k]; }}""",
    "upper rows": f"{INDEX} {DEEP} {FROM_I} c[i * n + j] += a[i * m + k] * b[k * n + j];",
    "upper dots": f"""{INDEX} {FROM_I} {{ float s = 0; {DEEP} s += a[k * n + j] * a[k * n + i];
                      c[i * n + j] = s; }}""",
    "above the diagonal": f"""{INDEX} for (int j = i + 1; j < n; j++) {{ float s = b[j];
                              {DEEP} s += a[i * m + k] * a[j * m + k]; c[i * n + j] = alpha * s + c[i * n + j]; }}""",
    "with an epilogue": f"""{INDEX} {UP_TO_I} {{ float s = b[j]; {DEEP} s += a[i * m + k] * a[j * m + k];
                            c[i * n + j] = alpha * s + c[i * n + j]; }}""",
}
NEAR_MISSES = {
    "scaled by the row": f"{INDEX} {DEEP} {LOOPS['j']} c[i * n + j] += i * a[i * m + k] * b[k * n + j];",
    "scaled afterwards": f"{INDEX} {DEEP} {LOOPS['j']} c[i * n + j] += alpha * (a[i * m + k] * b[k * n + j]);",
    "a band": f"{INDEX} {DEEP} for (int j = i; j < i + 3 && j < n; j++) c[i * n + j] += a[i * m + k] * b[k * n + j];",
    "half as steep": f"{INDEX} {DEEP} for (int j = 0; j <= i / 2; j++) c[i * n + j] += a[i * m + k] * b[k * n + j];",
}


@functools.cache
def program_of(nest):
    tools.require(why_no_clang())
    source = f"void f(int n, int m, float alpha, float *c, const float *a, const float *b) {{ {nest} }}"
    return tw.compile(compile_c(source, ["-O2", "-Wl,--export=f"]))


def multiplies(nest, monkeypatch, least_triangle=0):
    """Holds the nest to wasmtime, and says if the tiled kernels ran."""
    monkeypatch.setattr(runner, "LEAST_TRIANGLE", least_triangle)
    calls, original = [], Multiplier.run
    monkeypatch.setattr(Multiplier, "run", lambda *args: calls.append(original(*args)))

    def result(device):
        rng = np.random.default_rng(0)
        c, a, b = (rng.standard_normal(SIDE * size).astype(np.float32) for size in (SIDE, DEPTH, DEPTH))
        c[[1, SIDE]], a[40] = np.float32("-nan"), np.inf  # what lies across the diagonal keeps its very bits
        return run(program_of(nest), "f", [SIDE, DEPTH, 1.3, c, a, b], device).arguments[3]

    assert_same_bits("c", result("sim"), result("wasmtime"))
    return bool(calls)


@pytest.mark.no_assemble
@pytest.mark.parametrize("order", ORDERS)
def test_every_loop_order(order, monkeypatch):
    assert multiplies(ORDERS[order], monkeypatch)


@pytest.mark.parametrize("shape", SHAPES)
def test_scales_and_triangles(shape, monkeypatch):
    assert multiplies(SHAPES[shape], monkeypatch)


@pytest.mark.no_assemble
def test_a_small_triangle_is_not_worth_its_copies(monkeypatch):
    assert not multiplies(SHAPES["syrk"], monkeypatch, runner.LEAST_TRIANGLE)


@pytest.mark.no_assemble
@pytest.mark.parametrize("name", NEAR_MISSES)
def test_a_near_miss_is_an_ordinary_nest(name, monkeypatch):
    assert not multiplies(NEAR_MISSES[name], monkeypatch)
