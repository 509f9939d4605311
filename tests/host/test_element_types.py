"""An array of the wrong type is refused before it is placed, and one that may be right is not."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import tensorwasm as tw

from .producers import Tensor

TYPES = ["u1", "bool", "i2", "i4", "u4", "f4", ">f4", "c8", "i8", "f8", "S4", "U1", "i4,f4"]
ANYTHING_BUT_TEXT = [name for name in TYPES if name != "U1"]
FLOATS = ["u1", "bool", "u4", "f4", ">f4", "c8", "i4,f4"]
INTEGERS = [*FLOATS, "i4", "S4"]  # integer code may be after the bits of floats
TAKES = {
    "sum_f32": FLOATS,
    "write_f32": FLOATS,
    "through_call": FLOATS,
    "sum_f64": ["u1", "bool", "f8", "i4,f4"],
    "sum_i32": INTEGERS,
    "histogram": INTEGERS,
    "sum_i64": ["u1", "bool", "i8", "f8", "S4", "i4,f4"],
    "reverse": TYPES,
    "records": TYPES,
    "copy_words": ANYTHING_BUT_TEXT,
    "hash": ANYTHING_BUT_TEXT,
    "exponents": ANYTHING_BUT_TEXT,
}

MODULE = """(module
  (import "tensorwasm" "matmul.f16.f32.nn" (func $matmul (param i32 i32 i32 i32 i32 i32 i32 i32 i32 i32)))
  (memory 1)
  (func (export "double") (param i32) (result f32) (f32.add (f32.load (local.get 0)) (f32.load (local.get 0))))
  (func (export "count") (param i32 i32) (i32.store (local.get 0) (i32.mul (local.get 1) (i32.const 3))))
  (func (export "letter") (param i32) (result i32) (i32.load8_u offset=1024 (local.get 0)))
  ;; It copies x[0], and reaches y as LLVM may: x + (y - x).
  (func (export "rebased") (param $x i32) (param $y i32)
    (i64.store (i32.const 0) (i64.load (local.get $x)))
    (f32.store (i32.add (local.get $x) (i32.sub (local.get $y) (local.get $x))) (f32.const 1)))
  ;; Both keep a float in a stack slot, as unoptimised code does.
  (func (export "spilled") (param $x i32) (param $sp i32)
    (f32.store offset=8 (local.get $sp) (f32.sqrt (f32.convert_i32_u (local.get $sp))))
    (f32.store (local.get $x) (f32.load offset=8 (local.get $sp))))
  (func (export "reloaded") (param $x i32) (param $sp i32) (result f32)
    (f32.store offset=8 (local.get $sp) (f32.load (local.get $x)))
    (f32.sqrt (f32.load offset=8 (local.get $sp))))
  (func (export "product") (param i32 i32)
    (call $matmul (i32.const 1) (i32.const 1) (i32.const 1)
      (local.get 0) (i32.const 1) (local.get 0) (i32.const 1) (local.get 1) (i32.const 1) (i32.const 0))))"""


@pytest.fixture(scope="module")
def exports():
    return tw.compile(MODULE).instantiate("wasmtime").exports


def takes(function, *args):
    try:
        function(*args)
    except tw.UsageError as error:
        assert "but the export" in str(error)
        return False
    return True


@pytest.mark.filterwarnings("ignore:.* is serial")
@pytest.mark.parametrize("level", ["O0", "Os", "O3"])
def test_what_each_c_function_takes(level):
    exports = (
        tw.compile(Path(__file__).parent / f"modules/pointees_{level}.wasm", serial=True)
        .instantiate("wasmtime")
        .exports
    )
    found = {name: {type_ for type_ in TYPES if takes(exports[name], 2, np.zeros(64, type_))} for name in TAKES}
    assert found == {name: set(types) for name, types in TAKES.items()}


@pytest.mark.parametrize("name", ["spilled", "reloaded"])
def test_a_value_is_followed_through_a_stack_slot(exports, name):
    assert [takes(exports[name], np.ones(2, type_), 16) for type_ in ("f4", "f8")] == [True, False]


def test_the_error_names_both_types_and_the_cure(exports):
    message = r"argument 0: the array is f64 \(float64\), but the export reads it as f32 .* astype\(np.float32\)"
    for array in (np.ones(2), Tensor(np.ones(2))):
        with pytest.raises(tw.UsageError, match=message):
            exports.double(array)
    assert exports.double(np.float32([1.5]).view(np.uint8)) == 3


def test_a_resident_array_is_checked_each_time_and_in_a_map():
    instance = tw.load(tw.compile(MODULE, exports=["double"]).ptx).instantiate("sim")
    right, wrong, double = instance.array(np.float32([1.5])), instance.array(np.ones(2)), instance.exports.double
    assert [double(right), double(right), double.map(right), double(wrong.ptr)] == [3, 3, 3, 0]
    assert not any(takes(run, wrong) for run in (double, double, double.map))


def test_a_single_result_needs_an_array_of_its_own_width(exports):
    assert takes(exports.count, np.zeros(1, np.int32), 1) and not takes(exports.count, np.zeros(1, np.int64), 1)


def test_a_pointer_that_cancels_out_is_not_blamed(exports):
    assert takes(exports.rebased, np.zeros(1), y := np.zeros(1, np.float32)) and y[0] == 1


def test_a_matmul_types_its_matrices(exports):
    c = np.zeros(1, np.float32)
    found = [takes(exports.product, np.ones(1, type_), c) for type_ in ("f2", "u2", ml_dtypes.bfloat16, "f4")]
    assert found == [True, True, False, False] and not takes(exports.product, np.ones(1, "f2"), np.zeros(1))


def test_a_0_d_integer_is_a_number_or_an_address_as_the_export_uses_it(exports):
    for wrap in (np.asarray, Tensor):
        exports.count(wrap(out := np.array(0, np.int32)), wrap(np.array(5)))
        assert out == 15
    with pytest.raises(tw.UsageError, match=r"its value or for its address; pass int\(x\) .* x.reshape\(1\)"):
        exports.letter(np.array(5, np.int32))
    with pytest.raises(tw.UsageError, match="an i32 is an integer"):
        exports.count(out, np.array(2.5))
