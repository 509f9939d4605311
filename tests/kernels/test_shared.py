"""Shared memory and barriers."""

import numpy as np
import pytest

import tensorwasm as tw

from ..modules import OUT_OF_BOUNDS, instantiate, module, per_thread, traps

pytestmark = [
    pytest.mark.usefixtures("either_entry"),
    pytest.mark.filterwarnings("error"),  # the simulator warns of a race
]

BODY = """
    (func $cell (param i32) (result PTR) (call $word (call $shared (i32.const 0) (i32.const 4096)) (local.get 0)))
    (func $opposite (result i32) (i32.sub (i32.sub (call $block_dim.x) (i32.const 1)) (call $thread)))
    (func $publish (i32.store (call $cell (call $thread)) (call $global_thread)))

    (func (export "reverse") (param PTR)
      (call $publish) (call $barrier) (call $put (local.get 0) (i32.load (call $cell (call $opposite)))))

    ;; Counts the words that are not zero, then dirties them for the next block.
    (func (export "dirt") (param PTR) (local $i i32) (local $dirty i32)
      (loop
        (local.set $dirty (i32.add (local.get $dirty) (i32.ne (i32.load (call $cell (local.get $i))) (i32.const 0))))
        (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 1024))))
      (call $put (local.get 0) (local.get $dirty))
      (call $barrier)
      (if (i32.eqz (call $thread)) (then (memory.fill (call $cell (i32.const 0)) (i32.const 1) (PTR.const 4096)))))

    (func (export "areas") (param PTR)
      (i32.store8 offset=2 (call $shared (i32.const 7) (i32.const 3)) (i32.const 1))
      (i64.store (call $shared (i32.const 8) (i32.const 8)) (i64.const 0x0202020202020202))
      (call $put (local.get 0) (i32.add
        (i32.shl (i32.load16_u offset=1 (call $shared (i32.const 7) (i32.const 3))) (i32.const 8))
        (i32.load8_u (call $shared (i32.const 8) (i32.const 8))))))

    (func (export "early_exit") (param PTR) (param $stay i32)
      (call $publish)
      (br_if 0 (i32.ge_u (call $thread) (local.get $stay)))
      (call $barrier)
      (call $put (local.get 0) (i32.load (call $cell (call $opposite)))))

    (func (export "two_sites") (param PTR)
      (if (i32.rem_u (call $thread) (i32.const 3))
        (then (call $publish) (call $barrier) (call $put (local.get 0) (i32.load (call $cell (call $opposite)))))
        (else
          (i32.store (call $cell (call $thread)) (i32.const 5000))
          (call $barrier)
          (call $put (local.get 0) (i32.sub (i32.const 0) (i32.load (call $cell (call $opposite))))))))

    ;; Thread t stays for t + 1 rounds, and the last thread counts the rounds.
    (func (export "dwindle") (param PTR) (local $round i32)
      (loop
        (if (i32.eqz (call $opposite))
          (then (i32.store (call $cell (i32.const 0)) (i32.add (local.get $round) (i32.const 100)))))
        (call $barrier)
        (call $put (local.get 0) (i32.load (call $cell (i32.const 0))))
        (call $barrier)
        (br_if 0 (i32.le_u (local.tee $round (i32.add (local.get $round) (i32.const 1))) (call $thread)))))

    (func $wait (param i32)
      (if (local.get 0) (then (call $wait (i32.sub (local.get 0) (i32.const 1)))) (else (call $barrier))))
    (func (export "within_recursion") (param PTR)
      (call $publish) (call $wait (call $lane_id)) (call $put (local.get 0) (i32.load (call $cell (call $opposite)))))

    ;; The pointer goes through linear memory, so nothing says where it leads.
    (func (export "escaped") (param PTR) (param $slots PTR) (local $slot PTR)
      (local.set $slot (call $word (local.get $slots) (i32.shl (call $global_thread) (i32.const 1))))
      (PTR.store (local.get $slot) (call $cell (call $opposite)))
      (call $publish)
      (call $barrier)
      (call $put (local.get 0) (i32.load (PTR.load (local.get $slot)))))

    (func (export "either_space") (param PTR) (param $linear PTR)
      (call $publish)
      (call $put (local.get 0)
        (i32.load (select (call $cell (call $thread)) (local.get $linear) (i32.and (call $thread) (i32.const 1))))))

    (func (export "copy_through") (param $data PTR) (param $at PTR) (local $p PTR)
      (local.set $p (PTR.add (call $cell (i32.const 0)) (local.get $at)))
      (memory.copy (local.get $p) (local.get $data) (PTR.const 24))
      (v128.store offset=24 (local.get $p) (v128.load offset=8 (local.get $p)))
      (i64.store offset=40 (local.get $p) (i64.load (local.get $p)))
      (memory.copy (local.get $data) (PTR.add (local.get $p) (PTR.const 24)) (PTR.const 24)))

    (func (export "peek") (param PTR) (param $at PTR)
      (call $put (local.get 0) (i32.load (PTR.add (call $cell (i32.const 0)) (local.get $at)))))
    (func (export "past_the_end") (param PTR) (i32.store offset=4093 (call $cell (i32.const 0)) (i32.const 1)))
"""


@pytest.fixture(scope="module", params=["(memory 1)", "(memory i64 1)"], ids=["memory32", "memory64"])
def kernels(request, device):
    return instantiate(module(BODY, request.param), device).exports


def reversed_blocks(grid, block):
    return np.arange(grid * block).reshape(grid, block)[:, ::-1].ravel().tolist()


@pytest.mark.parametrize("block", [1, 31, 96, 1024])
def test_a_barrier_publishes_what_the_block_wrote(kernels, block):
    assert per_thread(kernels.reverse, 3, block) == reversed_blocks(3, block)


@pytest.mark.parametrize("block", [1, 7, (3, 5, 4)])
def test_shared_memory_starts_as_zeros_in_every_block_and_launch(kernels, block):
    for _ in range(2):
        assert set(per_thread(kernels.dirt, 3, block)) == {0}


def test_each_id_has_one_area_of_its_own(kernels):
    assert per_thread(kernels.areas, 2, 1) == [0x010002] * 2


@pytest.mark.parametrize("stay", [1, 20, 32, 70])
def test_threads_that_returned_count_as_arrived(kernels, stay):
    assert per_thread(kernels.early_exit, 1, 96, stay) == [95 - t if t < stay else -1 for t in range(96)]


def test_barriers_pair_up_across_call_sites(kernels):
    written = [t if t % 3 else 5000 for t in range(70)]
    assert per_thread(kernels.two_sites, 1, 70) == [written[69 - t] * (1 if t % 3 else -1) for t in range(70)]


def test_threads_may_leave_a_loop_of_barriers_one_by_one(kernels):
    assert per_thread(kernels.dwindle, 2, 40) == [*range(100, 140)] * 2


def test_barriers_pair_up_across_depths_of_recursion(kernels):
    assert per_thread(kernels.within_recursion, 2, 40) == reversed_blocks(2, 40)


def test_a_pointer_that_went_through_memory_still_works(kernels):
    assert per_thread(kernels.escaped, 2, 50, np.zeros(800, np.uint8)) == reversed_blocks(2, 50)


def test_one_load_may_reach_shared_or_linear_memory(kernels):
    assert per_thread(kernels.either_space, 1, 6, np.array([77], np.int32)) == [77, 1, 77, 3, 77, 5]


@pytest.mark.parametrize("at", [0, 1, 4, 4048])
def test_wide_and_bulk_accesses_work_at_any_alignment(kernels, at):
    data = np.arange(24, dtype=np.uint8)
    kernels.copy_through[1, 1](data, at)
    assert data.tolist() == [*range(8, 24), *range(8)]


@pytest.mark.parametrize("at", [-1, -4, 4093, 4096, 65536, 1 << 24])
def test_shared_memory_has_bounds(kernels, at):
    with traps(OUT_OF_BOUNDS):
        per_thread(kernels.peek, 1, 1, at)
    assert per_thread(kernels.peek, 1, 1, 4092) == [0]


def test_a_constant_offset_is_held_to_the_bounds_too(kernels):
    with traps(OUT_OF_BOUNDS):
        per_thread(kernels.past_the_end, 1, 1)


def test_a_block_may_have_more_than_48_kib(device):
    wat = module("""(func (export "f") (param i32)
      (if (i32.eqz (call $thread))
        (then (i32.store offset=65532 (call $shared (i32.const 0) (i32.const 65536)) (i32.const 5))))
      (call $barrier)
      (call $put (local.get 0) (i32.load offset=65532 (call $shared (i32.const 0) (i32.const 65536)))))""")
    assert per_thread(instantiate(wat, device).exports.f, 2, 64) == [5] * 128


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("(local.get 0) (i32.const 16)", "must be constants"),
        ("(i32.const 0) (local.get 0)", "must be constants"),
        ("(i32.const 0) (i32.const 200000)", "200,000 bytes of shared memory, and sm_80 has 166,912"),
        ("(i32.const 0) (i32.const -1)", "bytes of shared memory"),
    ],
)
def test_an_impossible_area_is_a_compile_error(arguments, message):
    wat = module(f'(func $kernel (export "f") (param i32) (i32.store (call $shared {arguments}) (i32.const 1)))')
    with pytest.raises(tw.Unsupported, match=message) as caught:
        tw.compile(wat)
    assert caught.value.function == "kernel"
