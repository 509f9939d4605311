"""Python values in and out of exports and globals."""

import math
import re

import numpy as np
import pytest

import tensorwasm as tw

from .conftest import compiled_only

MODULE = """(module
  (global $count (export "count") (mut i64) (i64.const 5))
  (global (export "pi") f32 (f32.const 3.25))
  (func (export "i32") (param i32) (result i32) (local.get 0))
  (func (export "i64") (param i64) (result i64) (local.get 0))
  (func (export "f32") (param f32) (result f32) (local.get 0))
  (func (export "f32 bits") (param f32) (result i32) (i32.reinterpret_f32 (local.get 0)))
  (func (export "f64 bits") (param f64) (result i64) (i64.reinterpret_f64 (local.get 0)))
  (func (export "v128") (param v128) (result v128) (i8x16.add (local.get 0) (local.get 0)))
  (func (export "swap") (param i32 f64) (result f64 i32) (local.get 1) (local.get 0))
  (func (export "extern") (param externref) (result externref) (local.get 0))
  (func $bump (export "bump") (global.set $count (i64.add (global.get $count) (i64.const 1))))
  (func (export "pick") (result funcref) (ref.func $bump))
  (func (export "is null") (param funcref) (result i32) (ref.is_null (local.get 0))))"""


def test_integers_go_in_signed_or_unsigned_and_come_back_signed(start):
    exports = start(MODULE).exports
    assert [exports.i32(x) for x in (7, -1, 2**32 - 1, 2**31, np.uint8(200), True)] == [7, -1, -1, -(2**31), 200, 1]
    assert exports.i64(2**64 - 2) == -2


def test_numpy_floats_keep_their_bits(start):
    exports = start(MODULE).exports
    assert exports["f32 bits"](np.uint32(0x7F800001).view(np.float32)) == 0x7F800001
    assert exports["f64 bits"](np.uint64(0x7FF0000000000001).view(np.float64)) == 0x7FF0000000000001
    assert exports.f32(0.1) == float(np.float32(0.1))
    assert math.copysign(1, exports.f32(-0.0)) == -1


def test_no_result_is_none_several_are_a_tuple_and_a_vector_is_bytes(start):
    exports = start(MODULE).exports
    assert exports.bump() is None
    assert exports.swap(-3, 1.5) == (1.5, -3)
    assert exports.v128(bytes(range(16))) == bytes(range(0, 32, 2))


def test_an_externref_is_any_object(start):
    exports, thing = start(MODULE).exports, object()
    assert exports.extern(thing) is thing
    assert exports.extern(None) is None


@compiled_only
def test_a_funcref_is_a_function_of_the_instance(start):
    exports = start(MODULE).exports
    assert exports.pick() == exports.bump
    assert (exports["is null"](exports.bump), exports["is null"](None)) == (0, 1)


def test_globals_are_read_and_written(start):
    exports = start(MODULE).exports
    exports.bump()
    assert (exports.count.value, exports.pi.value) == (6, 3.25)
    exports.count.value = -10
    exports.bump()
    assert exports.count.value == -9
    with pytest.raises(tw.UsageError, match="immutable"):
        exports.pi.value = 3


@pytest.mark.parametrize(
    ("export", "args", "message"),
    [
        ("i32", (), "takes 1 argument, not 0"),
        ("i32", (1.5,), "argument 0: an i32 is an integer, not 1.5"),
        ("i32", (2**32,), "4294967296 does not fit in an i32"),
        ("i32", (np.zeros(3),), "the module has no memory"),
        ("f32", (1e39,), "does not fit in an f32"),
        ("f32", ("1",), "an f32 is a number, not the str '1'"),
        ("f32", (np.zeros(3),), "not an array, f64[3]"),
        ("v128", (b"short",), "a v128 is 16 bytes"),
        ("is null", (print,), "a funcref is a function of this instance"),
    ],
)
def test_a_wrong_argument_is_named(export, args, message):
    with pytest.raises(tw.UsageError, match=re.escape(message)):
        tw.compile(MODULE, exports=[export]).instantiate("wasmtime").exports[export](*args)
