"""docs/internals/abi.md is enough: examples/launch_ptx.py follows it with only cuda-bindings, on the stand-in."""

import ast
import dataclasses
import re
import sys
from pathlib import Path

import tensorwasm as tw
from tensorwasm.abi.manifest import Entry

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "launch_ptx.py"

# "deep" has a C stack too large for local memory, so it needs scratch.
MODULE = """(module
  (import "tensorwasm" "thread_id.x" (func $thread (result i32)))
  (import "tensorwasm" "block_id.x" (func $block (result i32)))
  (memory 1) (data (i32.const 16) "\\05")
  (global $__stack_pointer (mut i32) (i32.const 32768))
  (global $bias (mut i64) (i64.const 1000))
  (func (export "scale") (param i32 f64) (result f64)
    (f64.add (f64.convert_i64_s (global.get $bias))
      (f64.mul (local.get 1) (f64.convert_i32_s (i32.div_s (i32.load (i32.const 16)) (local.get 0))))))
  (func (export "deep") (param $out i32) (param $add i64) (local $frame i32)
    (global.set $__stack_pointer (local.tee $frame (i32.sub (global.get $__stack_pointer) (i32.const 8192))))
    (i32.store8 (i32.add (local.get $frame) (call $thread)) (i32.add (call $block) (i32.wrap_i64 (local.get $add))))
    (i32.store8 (i32.add (local.get $out) (i32.add (i32.mul (call $block) (i32.const 2)) (call $thread)))
      (i32.load8_u (i32.add (local.get $frame) (i32.and (local.get $out) (i32.const 1)))))
    (global.set $__stack_pointer (i32.add (local.get $frame) (i32.const 8192)))))"""

USER = """
import pathlib, runpy, struct, sys
with runpy.run_path(sys.argv[1])["Host"](pathlib.Path(sys.argv[2]).read_text(), 65536) as host:
    divisors, factor, results = (host.allocate(32) for _ in range(3))
    host.write(factor, struct.pack("d", 0.5))
    for values in ((1, 0, 5), (1, 2, 5)):
        host.write(divisors, struct.pack("3i", *values))
        try:
            host.run("scale", "map", 1, 256, [3, divisors, 4, factor, 0, results])
            print(*struct.unpack("3d", host.read(results, 24)))
        except RuntimeError as error:
            print(error)
    host.run("deep", "launch", 3, 2, [64, 7])
    print(*host.read(host.memory + 64, 6))
"""


def test_the_example_imports_only_the_bindings():
    nodes = list(ast.walk(ast.parse(EXAMPLE.read_text())))
    names = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    names += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    assert {name.split(".")[0] for name in names} - sys.stdlib_module_names == {"cuda"}


def test_the_example_launches_a_kernel(on_stand_in, tmp_path):
    (tmp_path / "out.ptx").write_text(tw.compile(ROOT / "wat_samples" / "block_sum.wat").ptx)
    done = on_stand_in(EXAMPLE, tmp_path / "out.ptx")
    sums = [sum(range(1000)[start : start + 256]) for start in range(0, 1000, 256)]
    assert list(map(float, done.stdout.split())) == sums, done.stderr


def test_a_map_a_trap_data_globals_and_scratch(on_stand_in, tmp_path):
    program = tw.compile(MODULE, timeout=60)
    assert program.manifest.exported_functions()["deep"].launch.scratch_bytes
    (tmp_path / "out.ptx").write_text(program.ptx)
    done = on_stand_in("-c", USER, EXAMPLE, tmp_path / "out.ptx")
    assert done.returncode == 0, done.stderr
    trap, *outputs = done.stdout.splitlines()
    assert re.fullmatch(r"trap: integer divide by zero at offset 0x\w\w+, block \[0, 0, 0\], thread \[1, 0, 0\]", trap)
    assert outputs == ["1002.5 1001.0 1000.5", "7 0 8 0 9 0"]


def test_the_page_names_each_field_and_ambient_of_an_entry():
    programs = tw.compile(MODULE, timeout=60), tw.compile(ROOT / "tests" / "workloads" / "kernels.wasm")
    entries = [entry for p in programs for f in p.manifest.functions for entry in (f.launch, f.map) if entry]
    names = {field.name for field in dataclasses.fields(Entry)} | {name for e in entries for name in e.ambients}
    assert names - set(re.findall(r"`(\w+)`", (ROOT / "docs/internals/abi.md").read_text("utf-8"))) == set()
