"""What only shows at run time: overlaps, traps and panics leave the bits that serial code would."""

import functools

import numpy as np
import pytest

import tensorwasm as tw

from .check import CASES, arguments_of, run, run_checked, views

OVERLAP = "ran in order, because one iteration may write what another reads or writes"


@pytest.mark.parametrize(("start", "is_safe"), [(0, True), (1, False), (4999, False), (5000, True)])
def test_only_a_harmful_overlap_is_a_warning(start, is_safe):
    done = run_checked("serial", "increment", lambda: [5000, *views(5000, 0, start)])
    assert [warning.partition(" in increment ")[2] for warning in done.warnings] == ([] if is_safe else [OVERLAP])
    assert (done.parallelism > 100) == is_safe


def test_a_nest_warns_once_for_each_loop(device):
    done = run_checked("shapes", "clamped_blur", lambda: [9, 500, *views(3 * 4500, 0, 0, dtype=np.uint8)], device)
    assert done.warnings and len(set(done.warnings)) == len(done.warnings)
    assert all(warning.endswith(OVERLAP) for warning in done.warnings)


def test_a_loop_that_leaves_memory_is_exact(device):
    done = run_checked("serial", "increment", "1000000 i32:5000 i32:5000", device)
    assert done.outcome == "out of bounds memory access"


@pytest.mark.parametrize(
    ("module", "name", "position", "index", "value", "kind"),
    [
        ("shapes", "divide", 2, 30_000, 0, "integer divide by zero"),
        ("shapes", "gather", 1, 30_001, 1 << 28, "out of bounds memory access"),
        ("slices", "look_up", 2, 12_345, 500, "unreachable"),
    ],
)
def test_a_trap_in_the_middle_leaves_only_the_earlier_stores(module, name, position, index, value, kind, device):
    def make():
        arguments = arguments_of(CASES[module][name])
        arguments[position][index] = value
        return arguments

    done = run_checked(module, name, make, device)
    assert done.outcome == kind
    assert (done.arguments[-1] != make()[-1])[:index].all() and (done.arguments[-1] == make()[-1])[index:].all()
    assert device != "sim" or done.parallelism > 100


def test_a_panic_in_the_middle_of_a_nest(device):
    done = run_checked("slices", "laplacian", "101 131 9000 f32:101x131 f32:101x131:zeros", device)
    assert done.outcome == "unreachable"
    assert np.flatnonzero(done.arguments[-1])[-1] == 9000 - 131 - 1


@pytest.mark.parametrize("count", [37 * 99, 37 * 99 + 1, 37 * 100 - 1])
def test_the_last_chunk_may_be_whole_or_short(count, device):
    assert not run_checked("slices", "centre_chunks", f"{count} 37 f32:4000", device).warnings


def test_a_search_stops_at_its_first_match(device):
    def make():
        values = np.zeros(50_000, np.int32)
        values[[31_234, 40_000]] = 7
        return [len(values), values, 7]

    assert run_checked("shapes", "first_match", make, device).outcome == 31_234


@pytest.mark.parametrize(
    ("check", "step", "edge"), [("lt_u", 3, 0), ("lt_s", 3, 2**31), ("gt_u", -3, -1), ("gt_s", -3, 2**31 - 1)]
)
@pytest.mark.parametrize("room", [3000, 3001, 3002, 90_000])
def test_an_overflow_check_is_a_side_exit_where_the_value_wraps(check, step, edge, room):
    program, start = overflow_checked(check, step), (edge - room * step // 3) % 2**32
    ours, theirs = (run(program, "f", [start, np.zeros(5000, np.int32)], device) for device in ("sim", "wasmtime"))
    assert ours.outcome == theirs.outcome == ("unreachable" if room < 15_000 else None)
    assert (ours.arguments[1] == theirs.arguments[1]).all() and ours.parallelism > 10


@functools.cache
def overflow_checked(check, step):
    """As Zig's safe builds have it: the value is compared with where it started."""
    return tw.compile(f"""(module (memory 1) (func (export "f") (param $start i32) (param $out i32)
      (local $i i32) (local $value i32)
      (loop
        (local.set $value (i32.add (local.get $start) (i32.mul (local.get $i) (i32.const {step}))))
        (if (i32.{check} (local.get $value) (local.get $start)) (then unreachable))
        (i32.store (i32.add (local.get $out) (i32.shl (local.get $i) (i32.const 2))) (local.get $value))
        (br_if 0 (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 5000))))))""")
