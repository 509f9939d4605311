"""What each thread has to itself: its globals, its C stack and its recursion."""

import numpy as np
import pytest

import tensorwasm as tw

from ..modules import OUT_OF_BOUNDS, instantiate, module, per_thread, traps

pytestmark = pytest.mark.usefixtures("either_entry")

EXHAUSTED = "call stack exhausted"


def framed(size, body):
    """A function body as clang writes it, with the frame's address in $frame."""
    return f"""(local $frame PTR)
        (global.set $sp (local.tee $frame (PTR.sub (global.get $sp) (PTR.const {size}))))
        {body}
        (global.set $sp (PTR.add (local.get $frame) (PTR.const {size})))"""


def fills_its_frame(size):
    body = f"""(call $fill (local.get $frame) (i32.const {size // 4}) (call $global_thread))
        (call $barrier)
        (call $put (local.get 0) (call $sum (local.get $frame) (i32.const {size // 4})))"""
    return f'(func (export "frame_{size}") (param PTR) {framed(size, body)})'


def reads_its_fresh_frame(size):
    body = f"""(call $put (local.get 0) (call $sum (local.get $frame) (i32.const {size // 4})))
        (memory.fill (local.get $frame) (i32.const 1) (PTR.const {size}))"""
    return f'(func (export "fresh_{size}") (param PTR) {framed(size, body)})'


def peeks(size):
    body = "(call $put (local.get 0) (i32.load (PTR.add (local.get $frame) (local.get 1))))"
    return f'(func (export "peek_{size}") (param PTR PTR) {framed(size, body)})'


ESCAPE = """(i32.store offset=8 (local.get $frame) (call $global_thread))
    (PTR.store (call $word (local.get 1) (i32.shl (call $thread) (i32.const 1))) (local.get $frame))
    (call $barrier)
    (call $put (local.get 0) (i32.load offset=8 (PTR.load (local.get 1))))"""
NEST = """(i32.store offset=12 (local.get $frame) (local.get 0))
    (if (result i32) (local.get 0) (then (call $nest (i32.sub (local.get 0) (i32.const 1)))) (else (i32.const 0)))
    (i32.add (i32.load offset=12 (local.get $frame)))"""
SIZES = [64, 16384]  # in local memory, and in the scratch buffer

STACKS = f"""
    (global $sp (export "sp") (mut PTR) (PTR.const 65536))
    (func $fill (param $p PTR) (param $n i32) (param $first i32)
      (loop
        (local.set $n (i32.sub (local.get $n) (i32.const 1)))
        (i32.store (call $word (local.get $p) (local.get $n)) (i32.add (local.get $first) (local.get $n)))
        (br_if 0 (local.get $n))))
    (func $sum (param $p PTR) (param $n i32) (result i32) (local $sum i32)
      (loop
        (local.set $n (i32.sub (local.get $n) (i32.const 1)))
        (local.set $sum (i32.add (local.get $sum) (i32.load (call $word (local.get $p) (local.get $n)))))
        (br_if 0 (local.get $n)))
      (local.get $sum))
    {"".join(write(size) for write in (fills_its_frame, reads_its_fresh_frame, peeks) for size in SIZES)}
    (func (export "escape") (param PTR PTR) {framed(16, ESCAPE)})
    (func $nest (export "nest") (param i32) (result i32) {framed(32, NEST)})

    (func (export "alloca") (param PTR) (param $n i32) (local $old PTR) (local $p PTR)
      (local.set $old (global.get $sp))
      (global.set $sp (local.tee $p (PTR.sub (local.get $old) (PTR.shl (local.get $n) WIDEN (PTR.const 2)))))
      (call $fill (local.get $p) (local.get $n) (call $thread))
      (call $put (local.get 0) (call $sum (local.get $p) (local.get $n)))
      (global.set $sp (local.get $old)))
"""


@pytest.fixture(scope="module", params=["(memory 1)", "(memory i64 1)"], ids=["memory32", "memory64"])
def stacks(request, device):
    return instantiate(module(STACKS, request.param), device)  # the stack pointer is recognised by its use


@pytest.mark.parametrize("size", SIZES)
def test_each_thread_has_its_own_stack(stacks, size):
    words = size // 4
    assert per_thread(stacks.exports[f"frame_{size}"], 2, 40) == [sum(range(t, t + words)) for t in range(80)]
    assert stacks.exports.sp.value == 65536


def test_threads_leave_the_stack_in_linear_memory_alone(stacks):
    stacks.memory.write(0, bytes([7]) * 65536)
    per_thread(stacks.exports.frame_64, 1, 8)
    stacks.exports.nest.map(np.arange(8))
    assert stacks.memory.read(0, 65536) == bytes([7]) * 65536


@pytest.mark.parametrize("size", SIZES)
def test_a_stack_shows_nothing_that_other_threads_left(stacks, size):
    for _ in range(2):
        assert per_thread(stacks.exports[f"fresh_{size}"], 3, 8) == [0] * 24


def test_another_threads_stack_pointer_leads_to_ones_own_stack(stacks):
    assert per_thread(stacks.exports.escape, 1, 40, np.zeros(320, np.uint8)) == list(range(40))


@pytest.mark.parametrize("size", SIZES)
def test_a_stack_has_bounds_at_both_ends(stacks, size):
    peek = stacks.exports[f"peek_{size}"]
    for at in (size - 3, size, 2 * size):
        with traps(OUT_OF_BOUNDS):
            per_thread(peek, 1, 4, at)
    for at in (-1, -4, -16, -size):
        with traps(EXHAUSTED):
            per_thread(peek, 1, 4, at)
    assert per_thread(peek, 1, 4, size - 4) == per_thread(peek, 1, 4, 0) == [0] * 4


def test_recursion_keeps_a_frame_for_each_level(stacks):
    depths = np.array([0, 1, 5, 300, 1000])
    assert stacks.exports.nest.map(depths).tolist() == (depths * (depths + 1) // 2).tolist()
    assert stacks.exports.nest(1000) == 500500
    with traps(EXHAUSTED) as trap:
        stacks.exports.nest.map([3, 10**6, 3])
    assert trap.value.element == 1


def test_a_frame_may_be_sized_at_run_time(stacks):
    assert per_thread(stacks.exports.alloca, 1, 3, 1000) == [sum(range(t, t + 1000)) for t in range(3)]
    with traps(EXHAUSTED):
        per_thread(stacks.exports.alloca, 1, 3, 100_000)


def test_stack_size_sets_the_room(device):
    alloca = instantiate(module(STACKS), device, stack_size="128K", exports=["alloca"]).exports.alloca
    assert per_thread(alloca, 1, 1, 32768) == [sum(range(32768))]
    with traps(EXHAUSTED):
        per_thread(alloca, 1, 1, 32769)


def test_a_grid_whose_stacks_do_not_fit_at_once_runs_in_waves():
    instance = instantiate(module(STACKS), "sim", stack_size="8M")
    assert per_thread(instance.exports.frame_64, (3, 2), 64) == [sum(range(t, t + 16)) for t in range(384)]
    assert instance.stats.launches > 1
    assert per_thread(instance.exports.fresh_64, 5, 64) == [0] * 320

    room_for_five_blocks = instance.memory.size - 5 * 64 * 4
    with traps(OUT_OF_BOUNDS) as trap:
        instance.exports.frame_64[(3, 2), 64](room_for_five_blocks)
    assert trap.value.block == (2, 1, 0)

    depths = np.arange(600) % 7
    assert instance.exports.nest.map(depths).tolist() == (depths * (depths + 1) // 2).tolist()
    assert instance.stats.launches > 1
    with traps(EXHAUSTED) as trap:
        instance.exports.nest.map(np.r_[depths, -1])
    assert trap.value.element == 600


def test_stack_pointer_names_a_global_that_is_not_recognised(device):
    wat = module("""(global $top (mut i32) (i32.const 1024))
        (func (export "push") (param i32)
          (global.set $top (i32.sub (global.get $top) (i32.const 4)))
          (i32.store (global.get $top) (call $thread))
          (call $barrier)
          (call $put (local.get 0) (i32.load (global.get $top))))""")
    assert per_thread(instantiate(wat, device, stack_pointer="top").exports.push, 1, 9) == list(range(9))
    with pytest.raises(tw.UsageError, match="stack pointer bottom"):
        tw.compile(wat, stack_pointer="bottom")


GLOBALS = module("""
    (global $count (export "count") (mut i32) (i32.const 10))
    (global $wide (mut i64) (i64.const 0x100000000))
    (global $real (mut f64) (f64.const 0.5))
    (global $lanes (mut v128) (v128.const i32x4 1 2 3 4))
    (global $setting (export "setting") (mut i32) (i32.const 0))

    ;; Recursive, so that it stays a call.
    (func $bump (param $times i32)
      (br_if 0 (i32.eqz (local.get $times)))
      (call $bump (i32.sub (local.get $times) (i32.const 1)))
      (global.set $count (i32.add (global.get $count) (i32.const 1)))
      (global.set $wide (i64.add (global.get $wide) (i64.const 0x100000000)))
      (global.set $real (f64.add (global.get $real) (f64.const 1)))
      (global.set $lanes (i32x4.add (global.get $lanes) (v128.const i32x4 0 0 0 1))))
    (func $total (export "total") (param i32) (result i32)
      (global.set $count (i32.add (global.get $count) (global.get $setting)))
      (call $bump (local.get 0))
      (i32.add (global.get $count) (i32.wrap_i64 (i64.shr_u (global.get $wide) (i64.const 32))))
      (i32.add (i32.trunc_f64_s (global.get $real)))
      (i32.add (i32x4.extract_lane 3 (global.get $lanes))))
    (func (export "kernel") (param i32) (call $put (local.get 0) (call $total (call $global_thread))))

    (func $even (param i32) (result i32)
      (if (result i32) (local.get 0)
        (then (i32.add (call $odd (i32.sub (local.get 0) (i32.const 1))) (call $block_id.x)))
        (else (i32.const 0))))
    (func $odd (param i32) (result i32)
      (if (result i32) (local.get 0)
        (then (i32.add (call $even (i32.sub (local.get 0) (i32.const 1))) (i32.const 1000)))
        (else (i32.const 0))))
    (func (export "mutual") (param i32 i32)
      (call $put (local.get 0) (call $even (i32.mul (call $thread) (local.get 1)))))
""")


@pytest.fixture(scope="module")
def globals_(device):
    return instantiate(GLOBALS, device).exports


def test_each_thread_changes_its_own_copy_of_the_globals(globals_):
    for count, setting in ((10, 0), (200, 3000)):
        globals_.count.value, globals_.setting.value = count, setting
        expected = [count + setting + 5 + 4 * t for t in range(80)]
        assert per_thread(globals_.kernel, 2, 40) == expected
        assert globals_.total.map(np.arange(80)).tolist() == expected
        assert globals_.count.value == count


def test_threads_recurse_a_thousand_deep_and_trap_beyond_their_limit(globals_):
    assert per_thread(globals_.mutual, 2, 3, 500) == [0, 250_000, 500_000, 0, 250_250, 500_500]
    with traps(EXHAUSTED) as trap:
        per_thread(globals_.mutual, 1, 2, 10**6)
    assert trap.value.thread == (1, 0, 0)
