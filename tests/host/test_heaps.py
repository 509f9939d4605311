"""No allocator of a module reaches the caller's arrays."""

from pathlib import Path

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm.cli import main
from tensorwasm.runtime.arrays.arena import Arena

BUILT = sorted((Path(__file__).parent / "modules").glob("mirror_*.wasm"))

# "take" fills a new block of the heap with ones. Each allocator assumes that all below the end of memory is its own.
TEMPLATE = """(module
  (memory (export "memory") {limits})
  (global $break (mut i32) (i32.const 1024)) (global $pages (mut i32) (i32.const 1))
  (func (export "take") (param $size i32) (param $array i32) (result i32) (local $missing i32)
    (local.set $missing (i32.sub
      (i32.shr_u (i32.add (i32.add (global.get $break) (local.get $size)) (i32.const 0xffff)) (i32.const 16))
      {pages}))
    (if (i32.gt_s (local.get $missing) (i32.const 0)) (then
      (drop (memory.grow (local.get $missing)))
      (global.set $pages (i32.add (global.get $pages) (local.get $missing)))))
    (memory.fill (global.get $break) (i32.const 1) (local.get $size))
    (global.set $break (i32.add (global.get $break) (local.get $size)))
    {pages})
  (func (export "byte") (param i32) (result i32) (i32.load8_u (local.get 0))))"""
WAYS_TO_MEASURE = ["(memory.size)", "(memory.grow (i32.const 0))", "(global.get $pages)"]
BUMP = TEMPLATE.format(limits="1", pages="(memory.size)")


def ramp(n):
    return np.arange(n, dtype=np.float32)


@pytest.mark.parametrize("module", BUILT, ids=lambda path: path.stem)
def test_a_real_allocator_leaves_arguments_and_resident_arrays_alone(start, module):
    instance = start(module, exports=("mirror",))
    resident = instance.array(ramp(30_000))
    for n in (100_000, 1000, 300_000):
        x, y = ramp(n), np.zeros(n, np.float32)
        instance.exports.mirror(n, x, y)
        assert (y == n - 1).all() and (x == ramp(n)).all()
    assert (resident.numpy() == ramp(30_000)).all()


def test_a_stripped_module_with_malloc_compiles_runs_and_compares_in_parallel(tmp_path):
    module, ptx, n = str(BUILT[-1]), str(tmp_path / "out.ptx"), 1_000_000
    call = ["mirror", str(n), f"f32:{n}:iota", f"f32:{n}:zeros"]
    assert main(["compile", module, "--require-parallel", "-o", ptx]) == 0
    assert main(["run", ptx, *call, "--save", str(tmp_path)]) == 0
    assert (np.load(tmp_path / "arg2.npy") == n - 1).all()
    report = tw.compare(module, "mirror", n, ramp(n), np.zeros(n, np.float32), device="sim")
    assert report.exact and report.stats.span < n // 100


@pytest.mark.parametrize("pages", WAYS_TO_MEASURE)
def test_a_module_is_shown_only_its_own_pages(start, pages):
    instance = start(TEMPLATE.format(limits="1", pages=pages))
    resident, argument = instance.array(np.full(70_000, 7, np.uint8)), np.full(70_000, 8, np.uint8)
    assert [instance.exports.take(size, argument) for size in (0, 200_000, 3_000_000)] == [1, 4, 49]
    assert instance.memory.size == 49 * 65536
    assert (resident.numpy() == 7).all() and (argument == 8).all()
    assert instance.memory.read(resident.ptr, 1) == b"\7"
    with pytest.raises(tw.UsageError, match="out of bounds"):
        instance.memory.read(instance.memory.size, 1)


def test_threads_are_shown_the_same_size(start):
    instance = start("""(module (import "tensorwasm" "thread_id.x" (func $thread (result i32))) (memory 3)
        (func (export "kernel") (param i32) (i32.store (local.get 0) (i32.add (call $thread) (memory.size))))
        (func (export "element") (param i32) (result i32) (i32.add (i32.load (local.get 0)) (memory.size))))""")
    out = instance.array(np.zeros(1, np.int32))
    instance.exports.kernel[1, 1](out)
    assert instance.exports.element.map(out) == 6


@pytest.mark.parametrize("limits", ["2 2", "2 2 shared", '(import "env" "memory") 2 2'])
def test_a_module_whose_memory_is_fixed_takes_arrays_beyond_it(start, limits):
    instance = start(TEMPLATE.format(limits=limits, pages="(memory.size)"))
    assert instance.exports.byte(np.uint8([9])) == 9
    assert (instance.exports.take(130_000, np.uint8([9])), instance.memory.grow(1)) == (2, -1)


def test_a_heap_that_meets_the_arrays_is_an_error_and_changes_none(start):
    instance = start(BUMP, heap_size="1M")
    resident, argument = instance.array(np.full(9, 7, np.uint8)), np.full(9, 8, np.uint8)
    assert instance.exports.take(1_000_000, argument) == 16
    for grow in (lambda: instance.exports.take(100_000, argument), lambda: instance.memory.grow(1)):
        with pytest.raises(tw.OutOfMemory, match=r"arrays lie at 1,048,576; .* heap_size"):
            grow()
    assert (resident.numpy() == 7).all() and (argument == 8).all()

    resident.free()
    assert instance.memory.grow(2) == 16
    assert not any(instance.memory.read(1 << 20, 2 * 65536))  # new pages are zeros, even where arrays lay


def test_with_no_array_left_an_access_past_the_size_traps_again(device):
    exports = tw.compile(BUMP).instantiate(device).exports
    assert exports.byte(np.uint8([9])) == 9
    with pytest.raises(tw.Trap, match="out of bounds"):
        exports.byte(65536)


def test_the_memory_limit_counts_the_heap_and_the_arrays_together(start):
    instance = start(BUMP, max_memory="1M")
    arrays = [instance.array(np.full(3 * 65536, number, np.uint8)) for number in range(4)]
    assert instance.exports.take(3 * 65536, 0) == 4
    with pytest.raises(tw.UsageError, match="cannot grow past 1,048,576"):
        instance.array(np.zeros(1))
    assert [set(array.numpy().tolist()) for array in arrays] == [{0}, {1}, {2}, {3}]


def test_an_allocator_that_runs_off_the_end_of_memory_is_an_error(start):
    unchecked = """(module (memory 1)
        (func (export "take") (param i32 i32) (memory.fill (i32.const 0) (i32.const 1) (local.get 0))))"""
    argument = np.zeros(70_000, np.uint8)
    with pytest.raises(tw.UsageError, match="stored before the start of argument 1"):
        start(unchecked).exports.take(100_000, argument)
    assert not argument.any()


def test_compare_catches_arrays_that_lie_in_the_heap(monkeypatch):
    argument = np.zeros(70_000, np.uint8)
    assert tw.compare(BUMP, "take", 100_000, argument, device="sim").exact
    monkeypatch.setattr(Arena, "_hide_pages", Arena._add_pages)
    report = tw.compare(BUMP, "take", 100_000, argument, device="sim")
    assert not report.match and not report.mismatches
    assert "argument 1 lies in memory that the module was told is its own" in str(report)


def test_compare_catches_a_store_between_the_heap_and_the_arrays():
    stray = """(module (memory 1)
        (func (export "f") (param i32) (i32.store offset=8 (i32.shl (memory.size) (i32.const 16)) (i32.const 1))))"""
    report = tw.compare(stray, "f", np.zeros(1), device="sim")
    assert not report.match and "stored at 0x10008" in str(report)
