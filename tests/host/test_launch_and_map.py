"""`f[grid, block](...)` and `f.map(...)`."""

import re

import numpy as np
import pytest

import tensorwasm as tw

MODULE = """(module
  (import "tensorwasm" "thread_id.x" (func $x (result i32)))
  (import "tensorwasm" "thread_id.y" (func $y (result i32)))
  (import "tensorwasm" "block_id.z" (func $z (result i32)))
  (memory 1)
  (global $calls (export "calls") (mut i32) (i32.const 10))
  ;; out[z][y][x] = 100z + 10y + x, in a 2x3x4 array
  (func (export "number") (param $out i32)
    (i32.store
      (i32.add (local.get $out) (i32.add (i32.mul (call $z) (i32.const 48))
        (i32.add (i32.mul (call $y) (i32.const 16)) (i32.mul (call $x) (i32.const 4)))))
      (i32.add (i32.mul (call $z) (i32.const 100)) (i32.add (i32.mul (call $y) (i32.const 10)) (call $x)))))
  (func (export "scale") (param f32 i64) (result f32) (f32.mul (local.get 0) (f32.convert_i64_s (local.get 1))))
  (func (export "divide") (param i32 i32) (result i32 i32)
    (i32.div_s (local.get 0) (local.get 1)) (i32.rem_s (local.get 0) (local.get 1)))
  (func (export "look up") (param i32 i32) (result i32) (i32.load8_u (i32.add (local.get 0) (local.get 1))))
  (func (export "private") (param i32) (result i32)
    (global.set $calls (i32.add (global.get $calls) (local.get 0)))
    (i32.add (global.get $calls) (memory.grow (i32.const 1))))
  (func (export "vector") (param v128)))"""


def test_a_launch_runs_every_thread(start):
    out = np.zeros((2, 3, 4), np.int32)
    assert start(MODULE).exports.number[(1, 1, 2), (4, 3)](out) is None
    assert out.tolist() == np.fromfunction(lambda z, y, x: 100 * z + 10 * y + x, out.shape).tolist()


def test_a_trap_in_a_launch_names_its_thread_and_the_instance_still_works(start):
    instance = start(MODULE)
    launch = instance.exports.number[(1, 1, 2), (4, 3)]
    with pytest.raises(tw.Trap, match="out of bounds memory access") as caught:
        launch(65536 - 92)
    assert (caught.value.block, caught.value.thread) == ((0, 0, 1), (3, 2, 0))
    launch(65536 - 96)
    assert instance.memory.read(65532, 1) == bytes([123])


def test_a_map_broadcasts_and_casts(start):
    scale = start(MODULE).exports.scale
    result = scale.map(np.array([[0.5], [1.5]]), np.arange(6, dtype=">i2")[::2])
    assert (result.dtype, result.tolist()) == (np.float32, [[0, 1, 2], [0, 3, 6]])
    assert scale.map([1, 2], -3).tolist() == [-3, -6]
    assert scale.map(2, 3) == 6 and np.ndim(scale.map(2, 3)) == 0
    assert scale.map(np.zeros((0, 2)), 1).shape == (0, 2)


def test_a_long_map_gives_an_array_for_each_result(start):
    numbers = np.arange(70_001)
    quotients, remainders = start(MODULE).exports.divide.map(numbers, 7)
    assert np.array_equal([quotients, remainders], divmod(numbers, 7))


def test_a_map_takes_integers_signed_or_unsigned(start):
    assert start(MODULE).exports.divide.map([-(2**31), 2**32 - 1], 1)[0].tolist() == [-(2**31), -1]


@pytest.mark.parametrize("side", [10**6, 10**10])
def test_a_map_that_cannot_fit_says_so(start, side):
    column, row = np.broadcast_to(np.int64(1), (side, 1)), np.broadcast_to(np.int64(1), side)
    with pytest.raises(tw.OutOfMemory, match=f"shape \\({side}, {side}\\) .* map it in parts"):
        start(MODULE).exports.divide.map(column, row)


@pytest.mark.parametrize("grid", [0, (3, 0), (2, 2, 0)])
def test_an_empty_grid_runs_nothing(start, grid):
    instance, out = start(MODULE), np.full(64, -1, np.int32)
    instance.exports.number[grid, 32](out)
    instance.exports.number[grid, 32](2**31)
    assert (out == -1).all()


def test_a_trap_in_a_map_names_its_element(start):
    with pytest.raises(tw.Trap, match="divide by zero") as caught:
        start(MODULE).exports.divide.map(1, np.arange(70_001) - 69_000)
    assert caught.value.element == 69_000


def test_a_placed_array_is_a_map_s_table(start):
    instance = start(MODULE)
    table = instance.array(np.array([5, 6, 7], np.uint8))
    assert instance.exports["look up"].map(table, [2, 0]).tolist() == [7, 5]


def test_each_element_has_its_own_globals_and_cannot_grow_memory(start):
    instance = start(MODULE)
    assert instance.exports.private.map([1, 2, 3]).tolist() == [10, 11, 12]
    assert (instance.exports.calls.value, instance.memory.size) == (10, 65536)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda exports: exports.number(0), "launch it with f[grid, block]"),
        (lambda exports: exports.number.map([0]), "is a kernel"),
        (lambda exports: exports.number[4](0), "a launch is written f[grid, block]"),
        (lambda exports: exports.number[-1, 1](0), "a grid's x is from 0 to 2147483647"),
        (lambda exports: exports.number[(1, 65536), 1](0), "a grid's y is from 0 to 65535"),
        (lambda exports: exports.number[1, 0](0), "a block's x is from 1"),
        (lambda exports: exports.divide.map([1, 2**32], 1), "argument 0: 4294967296 does not fit in an i32"),
        (lambda exports: exports.divide.map(1, np.array([-(2**31) - 1])), "-2147483649 does not fit in an i32"),
        (lambda exports: exports.divide.map(np.uint64([2**63]), 1), "does not fit in an i32"),
        (lambda exports: exports.scale.map([np.inf, -1e39], 1), "1e+39 does not fit in an f32"),
        (lambda exports: exports.number[1.0, 1](0), "a grid is an integer"),
        (lambda exports: exports.number[1, (64, 32)](0), "at most 1024 threads"),
        (lambda exports: exports.scale[1, 1](0, 0), "is not a kernel"),
        (lambda exports: exports.scale.map([1, 2], [1, 2, 3]), "do not broadcast"),
        (lambda exports: exports.scale.map(1, [0.5]), "argument 1: float64 is not cast to i64"),
        (lambda exports: exports.vector.map(0), "cannot be mapped"),
    ],
)
def test_misuse_is_explained(misuse, message):
    exports = tw.compile(MODULE).instantiate("wasmtime").exports
    with pytest.raises(tw.Error, match=re.escape(message)):
        misuse(exports)
