"""What comes back to the caller's arrays: only what a run stored, and nothing after an overrun."""

import os

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm.runtime.function import Function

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
