"""--fast-math and --tf32 trade bits for speed, and compare allows for each."""

import numpy as np
import pytest

import tensorwasm as tw

from .check import CASES, FOLDER, arguments_of, compiled, run


@pytest.mark.parametrize(
    ("name", "args"), [("float_sum", "100003 f32:100003:0..1"), ("sum_of_matrix", "301 403 403 f32:301x403:0..1")]
)
def test_fast_math_parallelises_a_float_sum(name, args):
    done = run(compiled("serial", name, fast_math=True), name, arguments_of(args), "sim")
    assert done.outcome == pytest.approx(done.arguments[-1].sum(dtype=np.float64), rel=1e-5)
    assert done.parallelism > 100


def test_tf32_runs_a_float_matmul_on_tensor_cores():
    program = compiled("products", "ijk_f32", tf32=True)
    done = run(program, "ijk_f32", arguments_of(CASES["products"]["ijk_f32"]), "sim")
    a, b, c = done.arguments[3:]
    assert done.stats.mma > 0
    assert 1e-5 < np.abs(c - a.astype(np.float64) @ b).max() < 23 * 2.0**-10


@pytest.mark.parametrize(("tolerance", "matches"), [({}, True), ({"rtol": 1e-6, "atol": 1e-6}, False)])
def test_compare_allows_for_tf32(tolerance, matches):
    arguments = arguments_of(CASES["products"]["ijk_f32"])
    report = tw.compare(FOLDER / "products.wasm", "ijk_f32", *arguments, device="sim", tf32=True, **tolerance)
    assert (report.match, report.exact) == (matches, False)


@pytest.mark.parametrize("kind", ["add", "sub"])
@pytest.mark.parametrize(("type", "dtype"), [("f32", np.float32), ("f64", np.float64)])
def test_fast_math_parallelises_a_float_histogram(type, dtype, kind):
    size = np.dtype(dtype).itemsize
    module = f"""(module (memory 1)
      (func (export "f") (param $n i32) (param $keys i32) (param $weights i32) (param $sums i32) (local $bin i32)
        (loop
          (local.set $bin (i32.add (local.get $sums) (i32.mul (i32.load8_u (local.get $keys)) (i32.const {size}))))
          ({type}.store (local.get $bin)
            ({type}.{kind} ({type}.load (local.get $bin)) ({type}.load (local.get $weights))))
          (local.set $keys (i32.add (local.get $keys) (i32.const 1)))
          (local.set $weights (i32.add (local.get $weights) (i32.const {size})))
          (br_if 0 (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))))"""
    with pytest.warns(tw.errors.TensorWasmWarning, match="f is serial"):
        tw.compile(module)

    # Eighths add up exactly in any order, so one lost update would show.
    rng, count = np.random.default_rng(0), 20_001
    keys, weights = rng.integers(0, 40, count, np.uint8), (rng.integers(1, 99, count) / 8).astype(dtype)
    done = run(tw.compile(module, fast_math=True), "f", [count, keys, weights, np.full(41, 0.5, dtype)], "sim")
    sums = np.bincount(keys, weights if kind == "add" else -weights, minlength=41)
    assert done.arguments[-1].tolist() == (0.5 + sums).tolist()
    assert done.parallelism > 100 and not done.warnings
