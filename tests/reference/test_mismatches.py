"""Compare fails when the PTX is wrong, and says where."""

import dataclasses
import json
import re

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm.runtime.devices import native_arch

from ..workloads.check import CASES, compiled, make_arguments

# Each export does one thing with the number 12345, which a test can find and change in the PTX.
MODULE = """(module
  (memory 1)
  (global $total (mut i32) (i32.const 0))
  (func (export "result") (param i32) (result i32) (i32.xor (local.get 0) (i32.const 12345)))
  (func (export "global") (global.set $total (i32.const 12345)))
  (func (export "store") (param i32) (i32.store offset=20 (local.get 0) (i32.const 12345)))
  (func (export "trap") (param i32) (if (i32.eq (local.get 0) (i32.const 12345)) (then unreachable)))
  (func (export "store then trap") (i32.store (i32.const 4) (i32.const 12345)) unreachable)
  (func (export "grow") (param i32) (drop (memory.grow (i32.xor (local.get 0) (i32.const 12345))))))"""


def corrupted(program, pattern, replacement):
    """Changes the instructions, and leaves the comments and the manifest in them."""
    lines = program.ptx.splitlines(keepends=True)
    ptx = "".join(line if line.lstrip().startswith("//") else re.sub(pattern, replacement, line) for line in lines)
    assert ptx != program.ptx, f"the PTX has no {pattern}"
    return dataclasses.replace(program, ptx=ptx)


def off_by_one(export, *args, device, **how):
    program = tw.compile(MODULE, native_arch(device) or "sm_80", exports=[export])
    assert tw.compare(program, export, *args, device=device, **how).exact
    wrong = corrupted(program, r"\b(12345|0x0*3039)\b", "12344")
    return tw.compare(wrong, export, *args, device=device, **how)


def test_a_mismatch_names_the_array_the_index_and_both_values(device):
    array = np.zeros((2, 4), np.int32)
    report = off_by_one("store", array, device=device)
    assert not report.match and not report.exact and not report
    assert [" ".join(line.split()) for line in str(report).splitlines()] == [
        f"MISMATCH: store on {device} differs from wasmtime",
        "argument 0, i32[2x4], at index [1, 1]",
        f"{device}: 12344 (0x00003038)",
        "wasmtime: 12345 (0x00003039)",
    ]
    assert json.loads(json.dumps(report.to_plain()))["mismatches"][0]["index"] == [1, 1]
    assert not array.any()


@pytest.mark.parametrize(
    ("export", "args", "where", "reference"),
    [
        ("result", [0], "result 0", "12345 (0x00003039)"),
        ("global", [], "global 0 (total)", "12345 (0x00003039)"),
        ("store", [0], "memory 0, the byte at 0x14", "57 (0x39)"),
        ("store", [np.zeros(5, np.int32)], "memory 0, the byte at 0x10414", "57 (0x39)"),
        ("store then trap", [], "memory 0, the byte at 0x4", "57 (0x39)"),
        ("trap", [12344], "the trap", "none"),
        ("trap", [12345], "the trap", "unreachable"),
        ("grow", [12345], "the size of memory 0", "65,536 bytes"),
    ],
)
def test_each_kind_of_difference_is_found(export, args, where, reference, device):
    [mismatch] = off_by_one(export, *args, device=device).mismatches
    assert mismatch.where == where
    assert mismatch.reference.startswith(reference)


def test_a_wrong_map_is_found(device):
    [mismatch] = off_by_one("result", np.arange(5), map=True, device=device).mismatches
    assert (mismatch.where, mismatch.index, mismatch.count) == ("result 0", (0,), 5)


@pytest.mark.parametrize(
    ("name", "pattern", "replacement", "where"),
    [
        ("add_f32", r"\badd\.rn\.f32", "sub.rn.f32", "argument 3, f32[40003]"),
        ("rust_block_max", r"\b(max|setp\.[gl][te])\.s32", r"\1.u32", "argument 2, i32[12]"),
        ("block_sum", r"shfl\.sync\.(down|bfly|idx)", "shfl.sync.up", "argument 2, f32[1]"),
        ("fragment_matmul", r"(wmma\.store\S*)\.row", r"\1.col", "argument 5, f32[48x80]"),
        ("mlp", r"(mma\.sync\S* \{[^}]*\}, \{)(%\w+), (%\w+)", r"\1\3, \2", "C of float matmul number 1"),
        ("linear_i8", r"(mma\.\S*)\.s8(\.s8)?", lambda found: found[0].replace("s8", "u8"), "argument 5"),
    ],
)
def test_a_corrupted_workload_fails(name, pattern, replacement, where):
    case = CASES[name]
    shape = {key: case[key] for key in ("grid", "block") if key in case}
    report = tw.compare(corrupted(compiled(case), pattern, replacement), case["export"], *make_arguments(case), **shape)
    assert not report.match
    assert report.mismatches[0].where.startswith(where), report


def test_a_tolerance_excuses_nothing_in_exact_code(device):
    report = off_by_one("result", 0, rtol=1, atol=1, device=device)
    assert not report.match
    assert "rtol and atol were not used" in str(report)


def test_a_trap_while_instantiating_is_compared(device):
    report = tw.compare('(module (func (export "f") unreachable) (start 0))', "f", device=device)
    assert report.match and report.trap.kind == "unreachable"
    assert "while instantiating" in str(report)
