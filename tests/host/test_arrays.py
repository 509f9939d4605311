"""Arrays, as they are copied in and out of linear memory or left there."""

import time
import timeit

import ml_dtypes
import numpy as np
import pytest

import tensorwasm as tw

TEMPLATE = """(module
  (memory (export "memory") {limits})
  (func (export "address") (param i32) (result i32) (local.get 0))
  (func (export "distance") (param i32 i32) (result i32) (i32.sub (local.get 1) (local.get 0)))
  (func (export "grow") (result i32) (memory.grow (i32.const 1)))
  (func (export "poke then trap") (param i32) (i32.store (local.get 0) (i32.const 9)) unreachable)
  ;; to[i] = from[i] + i, in order
  (func (export "ramp") (param $n i32) (param $from i32) (param $to i32) (local $i i32)
    (loop $each
      (i32.store (i32.add (local.get $to) (i32.shl (local.get $i) (i32.const 2)))
        (i32.add (local.get $i) (i32.load (i32.add (local.get $from) (i32.shl (local.get $i) (i32.const 2))))))
      (br_if $each (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))))"""
MODULE = TEMPLATE.format(limits="1")
WITHOUT_GROWTH = ("address", "distance", "poke then trap", "ramp")  # then it can have no allocator


def without_growth(limits="1"):
    return TEMPLATE.format(limits=limits).replace("(memory.grow (i32.const 1))", "(i32.const -1)")


LAYOUTS = {
    "plain": lambda array: array.copy(),
    "fortran": np.asfortranarray,
    "other byte order": lambda array: array.astype(array.dtype.newbyteorder()),
    "strided": lambda array: np.repeat(array, 2, axis=1)[:, ::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "misaligned": lambda array: np.frombuffer(bytearray(b"?" + array.tobytes()), array.dtype, offset=1).reshape(3, 4),
}


def numbers():
    return np.arange(100, 112, dtype=np.int32).reshape(3, 4)


def read_only(array):
    array.flags.writeable = False
    return array


def test_every_layout_is_row_major_in_memory_and_takes_the_stores(start):
    ramp = start(MODULE).exports.ramp
    for name, lay_out in LAYOUTS.items():
        source, target = lay_out(numbers()), lay_out(0 * numbers())
        ramp(12, source, target)
        assert target.ravel().tolist() == list(range(100, 124, 2)), name
        assert source.tolist() == numbers().tolist(), name


def test_a_read_only_array_can_be_read_and_a_store_to_one_is_an_error(start):
    ramp, target = start(MODULE).exports.ramp, np.zeros(12, np.int32)
    ramp(12, read_only(numbers()), target)
    assert target[11] == 122
    ramp(12, np.broadcast_to(np.int32(5), 12), target)
    assert target.tolist() == list(range(5, 17))
    with pytest.raises(tw.UsageError, match="argument 2 is read-only"):
        ramp(12, target, read_only(numbers()))


def test_one_array_is_one_address_and_overlapping_views_overlap(start):
    exports, array = start(MODULE).exports, np.zeros(8, np.int32)
    assert exports.distance(array, array) == exports.distance(array[::2], array[::2]) == 0
    assert exports.distance(array[3:], array[1:5]) == -8
    exports.ramp(7, array[:-1], array[1:])
    assert array.tolist() == [0, 0, 1, 3, 6, 10, 15, 21]


def test_a_store_to_an_overlap_that_cannot_be_kept_is_an_error(start):
    array = np.zeros(8, np.int32)
    with pytest.raises(tw.UsageError, match="argument 2 overlaps argument 1"):
        start(MODULE).exports.ramp(4, array[::2], array)


def test_arrays_lie_in_added_pages_which_later_calls_reuse(start):
    instance = start(without_growth())
    assert (instance.exports.address(1), instance.memory.size) == (1, 65536)
    [address] = {instance.exports.address(np.zeros(9000)) for _ in range(3)}
    assert 65536 <= address < 2 * 65536 and address % 256 == 0
    assert instance.exports.distance(np.zeros(1, np.uint8), np.zeros(0)) > 0
    assert instance.memory.size == 3 * 65536


@pytest.mark.parametrize("can_grow", [True, False])
@pytest.mark.parametrize("limits", ["0", "0 2"])
def test_no_array_lies_at_address_0(start, limits, can_grow):
    assert start(TEMPLATE.format(limits=limits) if can_grow else without_growth(limits)).array(numbers()).ptr >= 256


def test_pages_that_the_host_adds_are_left_to_it(start):
    instance = start(without_growth())
    instance.array(numbers())
    assert instance.memory.grow(1) == 2
    assert instance.array(np.zeros(65536, np.uint8)).ptr == 3 * 65536


def test_a_placed_array_stays_and_is_passed_whole_or_by_address(start):
    instance = start(MODULE)
    placed = instance.array(np.zeros(4, np.int32))
    instance.exports.ramp(4, placed, placed)
    instance.exports.ramp(3, numbers(), placed.ptr + 4)
    assert placed.numpy().tolist() == np.asarray(placed).tolist() == [0, 100, 102, 104]
    assert instance.memory.read(placed.ptr + 4, 4) == (100).to_bytes(4, "little")
    with pytest.raises(tw.UsageError, match="another instance"):
        start(MODULE).exports.address(placed)


def test_narrow_floats_keep_their_type(start):
    halves = np.array([[1.5, -2]], ml_dtypes.bfloat16)
    placed = start(MODULE).array(halves)
    assert (placed.numpy().dtype, placed.numpy().tolist(), placed.nbytes) == (halves.dtype, [[1.5, -2]], 4)


def test_where_memory_cannot_grow_the_error_gives_the_cure(start):
    instance = start(without_growth("1 1"))
    with pytest.raises(tw.UsageError, match=r"cannot grow.*at=address"):
        instance.exports.address(numbers())
    assert instance.exports.address(instance.array(numbers(), at=64)) == 64
    with pytest.raises(tw.UsageError, match="out of bounds"):
        instance.array(numbers(), at=65536 - 47)


def test_an_address_that_an_export_gives_as_negative_can_be_used(start):
    instance = start(TEMPLATE.format(limits="32770"))
    address = instance.exports.address(2**31 + 256)
    placed = instance.array(numbers(), at=address)
    assert address < 0 and placed.ptr == 2**31 + 256
    instance.memory.write(address, b"\7")
    assert instance.memory.read(address, 5) == b"\7\0\0\0e" and placed.numpy()[0, 0] == 7
    with pytest.raises(tw.UsageError, match="out of bounds"):
        instance.memory.read(-4, 4)


def test_placing_arrays_does_not_slow_down_with_the_gaps_between_them():
    def seconds(count):
        instance, small, large = tw.compile("(module (memory 1))").instantiate("sim"), np.ones(1), np.ones(40)
        for array in [instance.array(small) for _ in range(2 * count)][::2]:
            array.free()
        return min(timeit.repeat(lambda: instance.array(large), timer=time.process_time, number=200))

    assert seconds(4000) < 4 * seconds(10)


def test_stores_before_a_trap_are_copied_back(start):
    array = numbers()
    with pytest.raises(tw.Trap, match="unreachable"):
        start(MODULE).exports["poke then trap"](array)
    assert array[0].tolist() == [9, 101, 102, 103]


def test_objects_are_refused(start):
    with pytest.raises(tw.UsageError, match="Python objects"):
        start(MODULE).exports.address(np.array([None]))
    with pytest.raises(tw.UsageError, match="this list is not an array"):
        start(MODULE).array([[1], [1, 2]])


def test_a_64_bit_memory_passes_64_bit_addresses(start):
    load = '(module (memory i64 1) (func (export "load") (param i64) (result i32) (i32.load offset=4 (local.get 0))))'
    assert start(load).exports.load(numbers()) == 101
