"""The imports by which Emscripten's libc copies memory and grows its heap."""

import numpy as np
import pytest

import tensorwasm as tw

from ..modules import OUT_OF_BOUNDS, PAGE

COPY = """(module
  (import "tensorwasm" "thread_id.x" (func $thread (result i32)))
  (import "env" "NAME" (func $copy (param i32 i32 i32) RESULT))
  (memory 1)
  (global $__stack_pointer (mut i32) (i32.const 4096))
  (func (export "copy") (param i32 i32 i32) RESULT (call $copy (local.get 0) (local.get 1) (local.get 2)))
  (func (export "through the stack") (param $x i32) (local $frame i32)
    (local.set $frame (i32.sub (global.get $__stack_pointer) (i32.const 16)))
    (local.set $x (i32.add (local.get $x) (i32.shl (call $thread) (i32.const 3))))
    (block (call $copy (local.get $frame) (local.get $x) (i32.const 4)) (br 0))
    (block (call $copy (i32.add (local.get $x) (i32.const 4)) (local.get $frame) (i32.const 4)) (br 0))))"""

# An allocator that takes all that it is told of, and never uses `memory.size` or `memory.grow`.
HEAP = """(module
  (import "env" "emscripten_resize_heap" (func $resize (param i32) (result i32)))
  (import "env" "emscripten_get_heap_size" (func $size (result i32)))
  (import "env" "emscripten_get_heap_max" (func $max (result i32)))
  (import "env" "emscripten_notify_memory_growth" (func $notify (param i32)))
  (memory 1 8)
  (func (export "max") (result i32) (call $max))
  (func (export "take") (param $bytes i32) (param $x i32) (result i32 i32 i32)
    (call $resize (local.get $bytes))
    (call $notify (i32.const 0))
    (memory.fill (i32.const 0) (i32.const 0xff) (call $size))
    (call $size)
    (i32.load (local.get $x))))"""


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("name", "result"), [("emscripten_memcpy_big", "(result i32)"), ("_emscripten_memcpy_js", "")])
def test_a_copy_is_memory_copy_in_calls_and_in_kernels(start, name, result):
    instance = start(COPY.replace("NAME", name).replace("RESULT", result))
    x, y = np.arange(5000, dtype=np.int32), instance.array(np.zeros(5000, np.int32))
    assert instance.exports.copy(y, x, x.nbytes) == (y.ptr if result else None)
    assert (y.numpy() == x).all()
    instance.exports.copy(y.ptr + 4, y, 12)
    assert y.numpy()[:5].tolist() == [0, 0, 1, 2, 4]
    instance.exports["through the stack"][1, 2](pairs := np.int32([5, 0, 6, 0]))
    assert pairs.tolist() == [5, 5, 6, 6]
    with pytest.raises(tw.Trap, match=OUT_OF_BOUNDS) as trap:
        instance.exports.copy(0, 1, -1)
    assert trap.value.function == "copy"


@pytest.mark.filterwarnings("error")
def test_the_heap_grows_to_its_limit_and_never_over_an_array(start):
    exports, x = start(HEAP).exports, np.int32([7])
    assert exports.max() == 8 * PAGE
    assert exports.take(3 * PAGE + 1, x) == (1, 4 * PAGE, 7)
    assert exports.take(10, x) == (1, 4 * PAGE, 7)
    assert exports.take(8 * PAGE + 1, x) == (0, 4 * PAGE, 7)


def test_minified_names_can_be_supplied(start):
    def resize(size):
        memory = tw.caller().memory
        return memory.grow(-(-(size - memory.size) // PAGE)) >= 0

    source = HEAP.replace('"env"', '"a"')
    for old, new in zip(["resize_heap", "get_heap_size", "get_heap_max", "notify_memory_growth"], "abcd", strict=True):
        source = source.replace(f"emscripten_{old}", new)
    with pytest.warns(tw.TensorWasmWarning, match="unless a host function is supplied: a.a, a.b, a.c, a.d$"):
        tw.compile(source)
    exports = start(source, {"a": {"a": resize, "b": lambda: tw.caller().memory.size, "d": lambda _: None}}).exports
    assert exports.take(2 * PAGE, np.int32([7])) == (1, 2 * PAGE, 7)
