"""A value that each iteration flips with an xor is computed from the iteration's number."""

import numpy as np
import pytest

import tensorwasm as tw

MODULE = """(module (memory 1)
  (func (export "f") (param $n i32) (param $out i32) (param $flag {0}) (param $mask {0}) (result {0})
    (loop
      ({0}.store (local.get $out) (local.get $flag))
      (local.set $flag ({0}.xor {1}))
      (local.set $out (i32.add (local.get $out) (i32.const 8)))
      (br_if 0 (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))
    (local.get $flag)))"""


@pytest.mark.parametrize(
    ("type_", "operands"),
    [("i32", "(local.get $flag) (i32.const 1)"), ("i64", "(local.get $mask) (local.get $flag)")],
)
def test_a_toggle_needs_no_scan(type_, operands):
    program = tw.compile(MODULE.format(type_, operands))
    assert [remark.reason for remark in program.remarks()] == ["is parallel"]
    for n in (1000, 1001):
        report = tw.compare(program, "f", n, np.zeros(8 * n, "u1"), 0x1234, -77, device="sim")
        assert report.exact and report.stats.span < n
