"""What the emitted PTX looks like. Other tests run it."""

import os
import re
import subprocess
import sys

import pytest
from fuzzing.tools import wasm_tools

import tensorwasm as tw

from ..modules import text_of
from .corpus import TESTS


def blocks_under(ptx, comment):
    """The mnemonics under each comment that matches, up to the next comment or the end of the main path."""
    found = re.findall(rf"^\t// {comment}.*\n((?:\t[^/].*\n)*)", ptx, re.MULTILINE)
    return [re.findall(r"^\t(?:@\S+ )?([\w.]+)", text, re.MULTILINE) for text in found]


def test_output_does_not_depend_on_the_hash_seed():
    names = ("kernels", "layers", "quicksort", "polar", "simd")
    paths = [*(TESTS / "workloads" / f"{name}.wasm" for name in names), TESTS / "edges" / "calls.wat"]
    # The ballast moves objects to other addresses, which is what orders a set of them.
    script = (
        "import sys, tensorwasm as tw; ballast = [[0] * (n % 9) for n in range(int(sys.argv[1]) * 9973)][::3]\n"
        "for path in sys.argv[2:]: print(tw.compile(path).ptx)"
    )
    outputs = []
    for seed in "12":
        environment = {**os.environ, "PYTHONHASHSEED": seed, "TENSORWASM_TEST_PTX_FOLDER": ""}
        command = [sys.executable, "-c", script, seed, *paths]
        outputs.append(subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stdout)
    assert outputs[0].count(".address_size") == len(paths)
    assert outputs[0].splitlines() == outputs[1].splitlines()


KERNEL = """(module
  (import "tensorwasm" "barrier" (func $barrier))
  (memory 1)
  (func (export "f") (param $p i32) (param $v v128)
    (v128.store (local.get $p)
      (f32x4.relaxed_madd
        (f32x4.add (v128.load (local.get $p)) (local.get $v)) (f32x4.mul (local.get $v) (local.get $v)) (local.get $v)))
    (call $barrier)))"""


@pytest.mark.parametrize(
    ("wasm_name", "op", "instruction", "count"),
    [
        ("v128.load", r"LoadUnified\(f32, 4", "ld.global.v4.b32", 1),
        ("f32x4.add", r"VecAdd\(f32, 4", "add.rn.f32", 4),
        ("f32x4.mul", r"VecMul\(f32, 4", "mul.rn.f32", 4),
        ("f32x4.relaxed_madd", r"VecFma\(f32, 4", "fma.rn.f32", 4),
        ("v128.store", r"StoreUnified\(f32, 4", "st.global.v4.b32", 1),
        ("call", "Barrier", "barrier.sync", 1),
    ],
)
def test_each_op_is_under_a_comment_with_its_wasm_offset(wasm_name, op, instruction, count):
    listing = wasm_tools("print", "--print-offsets", stdin=KERNEL.encode()).decode()
    (offset,) = re.findall(rf"\(;@(\w+) *;\) +{re.escape(wasm_name)}\b", listing)
    blocks = blocks_under(tw.compile(KERNEL).ptx, rf"{op}.* @0x{offset}\b")
    # The checked entry has a run of accesses once with checks and once without. The proven entry has it once.
    copies = 2 if op == "Barrier" else 3
    assert [block.count(instruction) for block in blocks] == [count] * copies


def test_an_aligned_parallel_loop_moves_vectors_whole_and_unchecked():
    wat = """(module (memory 1) (func (export "f") (param $at i32) (param $end i32) (param $far i32)
      (loop $next
        (v128.store (i32.add (local.get $at) (local.get $far)) (i32x4.neg (v128.load (local.get $at))))
        (br_if $next (i32.ne (local.tee $at (i32.add (local.get $at) (i32.const 16))) (local.get $end))))))"""
    program = tw.compile(wat)
    (request,) = program.manifest.requests
    entry = text_of(program, request.entries[0])
    assert re.findall(r"(?:ld|st)\.global\S*", entry) == ["ld.global.v4.b32", "st.global.v4.b32"]
    assert not any("bra" in block for block in blocks_under(entry, "(?:Load|Store)Unified"))


# The instruction, its operands, the packed instruction that it must use, and the most that it may take in all.
@pytest.mark.parametrize(
    ("instruction", "operands", "packed", "most"),
    [
        ("i8x16.shuffle 0 16 1 17 2 18 3 19 4 20 5 21 6 22 7 23", 2, "prmt", 4),
        ("i8x16.swizzle", 2, "prmt", 64),
        ("i16x8.extend_low_i8x16_s", 1, "prmt", 4),
        ("i32x4.extend_high_i16x8_u", 1, "prmt", 4),
        ("i8x16.add", 2, "lop3", 20),
        ("i16x8.sub", 2, "lop3", 20),
        ("v128.bitselect", 3, "lop3", 4),
        ("i32x4.extadd_pairwise_i16x8_s", 1, "dp2a", 4),
        ("i32x4.dot_i16x8_s", 2, "prmt", 24),
        ("i16x8.extadd_pairwise_i8x16_u", 1, "dp4a", 12),
        ("i16x8.relaxed_dot_i8x16_i7x16_s", 2, "dp4a", 20),
        ("i32x4.relaxed_dot_i8x16_i7x16_add_s", 3, "dp4a", 4),
    ],
)
def test_narrow_lanes_use_packed_instructions(instruction, operands, packed, most):
    pushes = " ".join(f"local.get {number}" for number in range(operands))
    source = f'(module (func (export "f") (param v128 v128 v128) (result v128) {pushes} {instruction}))'
    (function,) = tw.lower(source).functions.values()
    inst = function.entry.insts[0]
    (block,) = blocks_under(tw.compile(source).ptx, rf"{type(inst.op).__name__}.* @{inst.offset:#x}")
    assert packed in {mnemonic.partition(".")[0] for mnemonic in block}
    assert len(block) <= most
