"""What comes back to the caller's arrays: only what a run stored, and nothing after an overrun."""

import os

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm.runtime.arrays import staging
from tensorwasm.runtime.function import Function
from tensorwasm.runtime.sim_device import SimDevice

from .test_arrays import LAYOUTS, numbers

MODULE = """(module (memory 1)
  ;; n copies of x[0], from out[first] on
  (func (export "spread") (param $out i32) (param $x i32) (param $first i32) (param $n i32) (local $value i32)
    (local.set $value (i32.load (local.get $x)))
    (loop $each
      (i32.store (i32.add (local.get $out) (i32.shl (local.get $first) (i32.const 2))) (local.get $value))
      (local.set $first (i32.add (local.get $first) (i32.const 1)))
      (br_if $each (local.tee $n (i32.sub (local.get $n) (i32.const 1))))))
  (func (export "poke") (param i32 i32) (i32.store8 (i32.add (local.get 0) (local.get 1)) (i32.const 1))))"""

SCATTER = """(module (import "env" "between" (func $between)) (memory 1)
  (func $set (export "set") (param i32 i32)
    (i64.store (i32.add (local.get 0) (i32.shl (local.get 1) (i32.const 3))) (i64.const -1)))
  (func (export "scatter") (param i32) (param $out i32) (param $at i32) (param $n i32)
    (loop $each
      (call $set (local.get $out) (i32.load (local.get $at)))
      (call $between)
      (local.set $at (i32.add (local.get $at) (i32.const 4)))
      (br_if $each (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))))"""
LARGE = 1 << 18


@pytest.fixture(autouse=True, params=["by size", "always"])
def baseline(request, monkeypatch):
    """Small arrays too are compared on the device, where every guarantee must hold as well."""
    if request.param == "always":
        monkeypatch.setattr(staging, "_LEAST_BASELINE_BYTES", 0)


def meanwhile(monkeypatch, action):
    """Stands for another thread, which acts while the arrays are in linear memory."""
    run = Function._run_for_bits
    monkeypatch.setattr(Function, "_run_for_bits", lambda *args: (action(), run(*args))[1])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_what_others_store_meanwhile_is_kept(start, monkeypatch, layout):
    out = LAYOUTS[layout](numbers())
    meanwhile(monkeypatch, lambda: out[2].fill(-1))
    start(MODULE).exports.spread(out, np.int32([7]), 2, 4)
    assert out.tolist() == [[100, 101, 7, 7], [7, 7, 106, 107], [-1] * 4]


def test_so_is_another_field_of_the_same_record(start, monkeypatch):
    records = np.zeros(2, [("flag", "u1"), ("rest", "u1", 3)])
    meanwhile(monkeypatch, lambda: records["rest"].fill(9))
    start(MODULE).exports.poke(records, 4)
    assert records.tobytes() == bytes([0, 9, 9, 9, 1, 9, 9, 9])


def test_a_mapped_file_that_is_only_read_is_not_written(start, tmp_path):
    numbers().tofile(path := tmp_path / "x.bin")
    os.utime(path, ns=(0, 0))
    mapped = np.memmap(path, np.int32, "r+")
    start(MODULE).exports.spread(np.zeros(1, np.int32), mapped, 0, 1)
    start(MODULE).exports.spread(mapped, mapped, 0, 1)  # which stores what is there
    mapped.flush()
    assert path.stat().st_mtime_ns == 0


@pytest.mark.parametrize(
    ("first", "count", "message"),
    [
        (0, 1000, r"past the end of argument 0, i32\[500\]"),
        (-10, 20, "before the start of argument 0"),
        (3000, 1, r"into argument 1, i32\[9000\], which it only reads"),
    ],
)
def test_an_overrun_is_an_error_and_changes_no_array(start, first, count, message):
    out, x = np.zeros(500, np.int32), np.arange(1, 9001, dtype=np.int32)
    with pytest.raises(tw.UsageError, match=message):
        start(MODULE).exports.spread(out, x, first, count)
    assert not out.any() and (x == np.arange(1, 9001)).all()


def test_an_overrun_that_ends_in_a_trap_changes_no_array(start):
    out, x = np.zeros(500, np.int32), np.int32([1, 2])
    with pytest.raises(tw.Trap, match=r"(?s)out of bounds.*nothing was copied back"):
        start(MODULE).exports.spread(out, x, 0, 100_000)
    assert not out.any() and x.tolist() == [1, 2]


def test_an_overrun_of_the_last_array_is_an_error_or_a_trap_with_its_stores(start):
    spread, out = start(MODULE).exports.spread, np.zeros(8, np.int32)
    with pytest.raises(tw.UsageError, match="past the end of argument 0"):
        spread(out, 0, 0, 200)
    out[0] = 5
    with pytest.raises(tw.Trap, match="out of bounds"):
        spread(out, out, 0, 100_000)
    assert (out == 5).all()


def test_a_vector_that_runs_a_little_past_the_end_harms_nothing(start):
    out, x = np.zeros(64, np.int32), np.int32([1, 2])
    start(MODULE).exports.spread(out, x, 0, 64 + 15)
    assert out.all() and x.tolist() == [1, 2]


def test_compare_does_not_call_an_overrun_a_match(device):
    report = tw.compare(MODULE, "spread", np.zeros(500, np.int32), np.ones(900, np.int32), 0, 1000, device=device)
    assert not report.match and "past the end of argument 0" in str(report)


def test_only_the_parts_that_changed_come_to_the_host():
    instance = tw.compile(MODULE).instantiate("sim")
    x, expected = np.full(LARGE, 7, np.int32), np.zeros(LARGE, np.int32)
    expected[1000:3000] = 7
    for out in np.zeros(LARGE, np.int32), np.zeros(2 * LARGE, np.int32)[::2]:
        instance.exports.spread(out, x, 1000, 2000)
        assert (out == expected).all() and 8000 <= instance.stats.bytes_to_host <= 8000 + 512
    instance.exports.spread(out, x, 1000, 2000)
    assert instance.stats.bytes_to_host == 0


@pytest.mark.filterwarnings("ignore::tensorwasm.TensorWasmWarning")
@pytest.mark.parametrize("stores", [[0], [LARGE - 1], [63, 64, 20_000, 100_000, LARGE - 1]])
def test_scattered_stores_come_back_from_views_that_straddle_lines(start, stores):
    """The second view starts an odd number of bytes into the first, and a host function runs between the stores."""
    instance = start(SCATTER, {"env": {"between": lambda: instance.exports.set(inner, 5)}})
    inner, whole = np.zeros(LARGE, np.int64), np.zeros(8 * LARGE + 3, np.uint8)
    words = whole[3:].view(np.int64)
    instance.exports.scatter(whole[:8], words, np.int32(stores), len(stores))
    assert np.flatnonzero(words).tolist() == stores and (words[stores] == -1).all()
    assert np.flatnonzero(inner).tolist() == [5]


def test_a_store_to_a_read_only_array_is_found_but_not_one_to_its_padding(start):
    poke, x = start(MODULE).exports.poke, np.zeros(1001, np.uint8)
    x.flags.writeable = False
    poke(x, 1001)
    with pytest.raises(tw.UsageError, match="argument 0 is read-only"):
        poke(x, 1000)


def test_memory_grows_once_for_all_arguments_and_a_second_call_allocates_nothing(monkeypatch):
    instance, sizes, allocate = tw.compile(MODULE).instantiate("sim"), [], SimDevice.allocate
    monkeypatch.setattr(SimDevice, "allocate", lambda device, *args: sizes.append(args) or allocate(device, *args))
    for _ in range(2):
        instance.exports.spread(np.zeros(LARGE, np.int32), np.ones(LARGE, np.int32), 0, 1)
        assert [args[1:] for args in sizes] == [(True,), ()]  # linear memory, and the baseline


def test_a_device_with_no_room_for_a_baseline_sends_everything(monkeypatch):
    instance, out = tw.compile(MODULE).instantiate("sim"), np.zeros(LARGE, np.int32)
    monkeypatch.setattr(SimDevice, "free_bytes", lambda _: 3 * out.nbytes // 2)
    instance.exports.spread(out, np.int32([7]), 5, 1)
    assert out.sum() == out[5] == 7 and instance.stats.bytes_to_host >= out.nbytes
