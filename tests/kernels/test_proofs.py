"""The proven entry: each kind of proof is used, and a launch just past its edge gets the checks back and traps."""

import re
from typing import NamedTuple

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm.abi.host_programs import evaluator
from tensorwasm.runtime.shapes import LaunchShape

from ..modules import OUT_OF_BOUNDS, PAGE, entry_text, module, traps

T, WIDTH = "(call $thread_id.x)", "(call $block_dim.x)"
P, N, K, I = (f"(local.get ${name})" for name in "pnki")  # noqa: E741
PLACE = f"(i32.add {T} (i32.mul (call $block_id.x) {WIDTH}))"
THREADS = f"(i32.mul {WIDTH} (call $grid_dim.x))"
AREA = "(call $shared (i32.const 0) (i32.const 256))"
STACK = "(global $__stack_pointer (mut i32) (i32.const 4096))"


def op(name, *operands):
    return f"(i32.{name} {' '.join(f'(i32.const {x})' if isinstance(x, int) else x for x in operands)})"


def store(index, array=P):
    return op("store", op("add", array, op("shl", index, 2)), 7)


def when(condition, body):
    return f"(if {condition} (then {body}))"


def loop(start, later, test, end, body=None):
    """Tests after each iteration, as LLVM has it."""
    again = op(test, f"(local.tee $i {later})", end)
    return f"(local.set $i {op('add', start, 0)}) (loop {body or store(I)} (br_if 0 {again}))"


def kernel(body, memory="(memory 1)", params="(param $p i32) (param $n i32) (param $k i32)", **options):
    text = f'{STACK} (func (export "k") {params} (local $i i32) (drop {T}) {body})'
    return tw.compile(module(text, memory), **options)


def unproved(program):
    proved, checks = re.search(r"(\d+) of its (\d+) checks", program.manifest.functions[0].verdict).groups()
    return int(checks) - int(proved)


class Launches:
    """Launches a program's one kernel, and says which entry that took."""

    def __init__(self, program, device, grid=2, block=32):
        self.instance, self.kernel = program.instantiate(device), program.manifest.functions[0]
        self.shape = LaunchShape.of(grid, block)

    def is_proven(self, *args):
        bits = [arg % 2**64 for arg in args]
        return (
            self.instance.machine.entry_for(self.kernel, self.shape.grid, self.shape.block, bits) is self.kernel.proven
        )

    def run(self, *args):
        self.instance.exports.k[self.shape.grid, self.shape.block](*args)

    def passes(self, *args):
        assert self.is_proven(*args)
        self.run(*args)

    def fails(self, *args, kind=OUT_OF_BOUNDS):
        assert not self.is_proven(*args)
        with traps(kind):
            self.run(*args)

    def words(self, start, count):
        content = bytearray(4 * count)
        self.instance.machine.read(0, start, memoryview(content))
        return np.frombuffer(content, np.int32).tolist()


class Edge(NamedTuple):
    """With these arguments and two blocks of 32 threads, the kernel's stores reach so many words."""

    body: str
    words: int
    n: int = 0
    k: int = 0
    spare: int = 0  # words more that the tests ask for, since the prover divides without rounding


BYTE = op("load8_u", T)
MERGE = f"(if (result i32) {op('lt_s', PLACE, N)} (then (drop {BYTE}) {PLACE}) (else {K}))"
PAIR = when(op("lt_s", T, I), store(op("add", T, I)))
EARLIER = when(op("ge_s", T, I), store(op("sub", T, I)))
BY_WARP = op("store", op("add", P, op("shr_u", PLACE, 3)), 7)
EDGES = {
    "the thread's place": Edge(store(PLACE), 64),
    "the lane": Edge(store("(call $lane_id)"), 32),
    "a stride": Edge(store(op("mul", PLACE, N)), 190, n=3),
    "a signed guard": Edge(when(op("lt_s", PLACE, N), store(PLACE)), 50, n=50),
    "an unsigned guard": Edge(when(op("lt_u", op("sub", PLACE, K), N), store(op("sub", PLACE, K))), 50, n=50, k=3),
    "a guard that excludes one": Edge(when(T, store(op("sub", 31, op("sub", T, 1)))), 32),
    "a guard on negative numbers": Edge(
        when(op("lt_s", PLACE, N), when(op("le_u", op("sub", PLACE, N), -4), store(op("add", PLACE, 3)))), 50, n=50
    ),
    "a quotient": Edge(store(op("div_s", PLACE, N)), 13, n=5, spare=1),
    "a remainder": Edge(store(op("rem_u", PLACE, N)), 5, n=5),
    "a shift": Edge(store(op("shr_u", PLACE, 2)), 16, spare=1),
    "a mask": Edge(store(op("and", PLACE, 7)), 8),
    "rounding down": Edge(store(op("or", op("and", PLACE, -4), 3)), 64, spare=3),
    "a narrow value": Edge(store(op("extend8_s", PLACE)), 64),
    "a minimum": Edge(store(f"(select {PLACE} {N} {op('lt_s', PLACE, N)})"), 41, n=40),
    "a select": Edge(store(f"(select {PLACE} {K} {op('lt_s', PLACE, N)})"), 40, n=40, k=3),
    "a merge": Edge(store(MERGE), 45, n=40, k=44),
    "a loop that counts up": Edge(loop(0, op("add", I, 1), "lt_s", N), 10, n=10),
    "a loop that counts down": Edge(loop(N, op("sub", I, 1), "ge_s", 0), 11, n=10),
    "a loop that ends on equality": Edge(loop(0, op("add", I, 3), "ne", N), 10, n=12),
    "a grid-stride loop": Edge(when(op("lt_s", PLACE, N), loop(PLACE, op("add", I, THREADS), "lt_s", N)), 999, n=999),
    "a counter after its loop": Edge(loop(0, op("add", I, 1), "lt_s", N, f"(drop {BYTE})") + store(I), 11, n=10),
    "a stride that halves": Edge(loop(op("shr_u", WIDTH, 1), op("shr_u", I, 1), "ne", 0, PAIR), 32),
    "a stride that doubles": Edge(loop(1, op("shl", I, 1), "lt_s", N, EARLIER), 31, n=9),
    "the first lane of each warp": Edge(when(op("eqz", op("and", PLACE, 31)), BY_WARP), 2, spare=1),
    "what the host derives": Edge(store(op("add", T, op("xor", op("rem_s", N, K), -4))), 34, n=-12, k=5),
}


@pytest.mark.parametrize("edge", EDGES.values(), ids=EDGES)
def test_the_last_word_of_memory_passes_and_the_next_traps(device, edge):
    program = kernel(edge.body)
    assert not unproved(program)
    launches, start = Launches(program, device), PAGE - 4 * edge.words
    launches.passes(start - 4 * edge.spare, edge.n, edge.k)
    assert launches.words(PAGE - 4 - 4 * edge.spare, 1) == [7]
    launches.fails(start + 4, edge.n, edge.k)


def test_a_misaligned_pointer_gets_the_checks_and_works(device):
    launches = Launches(kernel(store(PLACE)), device)
    assert not launches.is_proven(2, 0, 0)
    launches.run(2, 0, 0)
    assert launches.words(2, 65) == [7] * 64 + [0]


def test_a_shift_is_only_as_aligned_as_the_bits_that_were_tested():
    assert unproved(kernel(when(op("eqz", op("and", PLACE, 15)), BY_WARP) + store(T))) == 1


TREES = {
    "by remainder": when(op("eqz", op("rem_u", T, op("shl", I, 1))), store(op("add", T, I), AREA)),
    "by product": when(op("lt_u", op("mul", T, op("shl", I, 1)), WIDTH), store(op("mul", T, op("shl", I, 1)), AREA)),
}


@pytest.mark.parametrize("pair", TREES.values(), ids=TREES)
def test_a_tree_that_cannot_be_proved_keeps_that_check_alone(device, pair):
    program = kernel(store(T, AREA) + "(call $barrier)" + loop(1, op("shl", I, 1), "lt_u", WIDTH, pair))
    assert unproved(program) == 1
    assert Launches(program, device, block=64).is_proven(0, 0, 0)


def test_a_loaded_byte_needs_room_for_any_byte(device):
    launches = Launches(kernel(store(BYTE)), device)
    assert [launches.is_proven(PAGE - 4 * words, 0, 0) for words in (256, 255)] == [True, False]


WRAPS = {
    "a product": (store(op("mul", PLACE, N)), (0, 3, 0), (0, 2**29, 0)),
    "a negative stride": (store(op("mul", PLACE, N)), (0, 3, 0), (0, -1, 0)),
    "a negative index": (when(op("lt_s", op("add", T, K), N), store(op("add", T, K))), (0, 9, 0), (0, 9, -1)),
    "a guard": (when(op("lt_s", op("add", T, K), N), store(op("add", T, K))), (0, 9, 5), (PAGE, 9, 2**31 - 2)),
    "a negative length": (when(op("lt_u", op("mul", T, K), N), store(op("mul", T, K))), (0, 9, PAGE), (0, -1, PAGE)),
    "an end that is stepped over": (loop(0, op("add", I, 3), "ne", N), (0, 12, 0), (0, 13, 0)),
    "an end that is behind": (loop(K, op("add", I, 1), "ne", N), (0, 5, 4), (0, 5, 5)),
    "a counter that passes zero": (loop(K, op("sub", I, 2), "gt_u", N), (0, 1, 5), (0, 0, 5)),
    "a negative dividend": (store(op("div_u", op("add", T, K), N)), (0, 5, 0), (0, 5, -1)),
}


@pytest.mark.parametrize(("body", "tame", "wild"), WRAPS.values(), ids=WRAPS)
def test_what_would_wrap_gets_the_checks(device, body, tame, wild):
    launches = Launches(kernel(body), device)
    launches.passes(*tame)
    launches.fails(*wild)


def test_a_divisor_that_is_only_congruent_to_a_constant_shrinks_nothing(device):
    half = op("add", T, 2**31 - 1)
    minus_one = op("add", op("sub", op("add", half, op("sub", half, T)), T), 1)
    launches = Launches(kernel(loop(N, op("div_s", I, minus_one), "lt_s", 0) + store(T)), device)
    with traps(OUT_OF_BOUNDS):
        launches.run(0, 5, 0)


def test_a_base_may_not_wrap_at_4_gib():
    """The loop follows the base with a pointer, and takes 8 bytes off that."""
    shifted = op("store", op("add", op("add", op("shl", P, 2), op("mul", I, K)), -8), 7)
    launches = Launches(kernel(loop(0, op("add", I, WIDTH), "lt_s", N, shifted), "(memory 65536)"), "sim", 1, 1)
    launches.passes(2**30 - 1, 9, 0)
    launches.run(2**30, 9, 0)
    assert launches.words(2**32 - 12, 3) == [7, 7, 0]


def test_a_memory_above_2_gib_moves_the_windows():
    copy = op("store", op("add", P, op("shl", T, 2)), op("load", op("add", AREA, op("shl", op("add", T, K), 2))))
    launches = Launches(kernel(store(T, AREA) + "(call $barrier)" + copy, "(memory 49152)"), "sim", grid=1)
    launches.passes(3 * 2**30 - 128, 0, 1)
    assert launches.words(3 * 2**30 - 128, 32) == [7] * 31 + [0]
    launches.fails(3 * 2**30 - 124, 0, 0)
    launches.fails(0, 0, 33)


def test_memory64(device):
    address = f"(i64.add (local.get 0) (i64.shl (i64.extend_i32_s {op('add', PLACE, K)}) (i64.const 2)))"
    program = kernel(f"(i32.store {address} (i32.const 7))", "(memory i64 1)", "(param i64) (param $k i32)")
    launches = Launches(program, device)
    launches.passes(PAGE - 256, 0)
    launches.passes(4, -1)
    for args in ((PAGE - 252, 0), (0, -1), (2**32, 0), (-4, 0)):
        launches.fails(*args)


def test_the_tests_see_memory_as_it_is_now(device):
    launches = Launches(kernel(store(PLACE), '(import "env" "memory" (memory 1))'), device)
    launches.fails(PAGE, 0, 0)
    launches.instance.machine.grow_memory(0, 1)
    launches.passes(PAGE, 0, 0)


def test_shared_memory(device):
    launches = Launches(kernel(store(op("add", T, K), AREA)), device)
    launches.passes(0, 0, 32)
    launches.fails(0, 0, 33)
    launches.fails(0, 0, -1)


@pytest.mark.parametrize("pops", [True, False], ids=["local", "scratch"])
def test_the_stack(device, pops):
    frame = f"(global.set $__stack_pointer (local.tee $p {op('sub', '(global.get $__stack_pointer)', 64)}))"
    pop = f"(global.set $__stack_pointer {op('add', P, 64)})"
    launches = Launches(kernel(frame + store(op("add", op("and", T, 7), K)) + pop * pops), device)
    assert bool(launches.kernel.proven.scratch_bytes) != pops
    launches.passes(0, 0, 8)
    launches.fails(0, 0, 9)
    lowest = (64 - launches.kernel.stack_bytes) // 4
    launches.passes(0, 0, lowest)
    launches.fails(0, 0, lowest - 1, kind="call stack exhausted")


def test_a_stack_that_is_not_there_costs_no_other_proof(device):
    stray = when(op("eq", T, 99), store(op("sub", N, K), "(global.get $__stack_pointer)"))
    Launches(kernel(store(T) + stray), device).passes(0, 0, 0)


def test_atomics(device):
    launches = Launches(kernel(f"(drop {op('atomic.rmw.add', op('add', P, op('shl', T, 2)), 1)})"), device)
    launches.passes(PAGE - 128, 0, 0)
    assert launches.words(PAGE - 128, 32) == [2] * 32
    launches.fails(PAGE - 124, 0, 0)
    launches.fails(2, 0, 0, kind="unaligned atomic")


def test_fragments(device):
    fragment = f"(call $frag.load.c.m16n16k16.f32.row {P} {N})"
    program = kernel(f"(call $frag.store.m16n16k16.f32.row {K} (i32.const 16) {fragment})")
    assert not unproved(program)
    assert "vote" not in entry_text(program, "proven")
    launches = Launches(program, device, grid=1)
    launches.passes(PAGE - 1024, 16, 0)
    launches.fails(PAGE - 992, 16, 0)
    launches.fails(PAGE - 1024, 20, 0)
    assert not any(launches.is_proven(*args) for args in ((16, 16, 0), (0, 17, 0), (0, -16, 0)))
    assert not Launches(program, device, block=48).is_proven(0, 16, 0)


@pytest.mark.parametrize("guard", [K, op("gt_s", K, 0), op("and", K, 1), op("or", op("gt_u", K, 0), op("lt_s", N, 0))])
def test_a_need_that_no_thread_reaches_is_waived(device, guard):
    """The loop is unrolled and the division loses its trap, and neither asks anything of such a launch."""
    quotient = store(op("div_u", T, N))
    launches = Launches(kernel(when(guard, quotient + loop(T, op("add", I, N), "lt_s", 99))), device)
    launches.passes(PAGE + 1, 0, 0)
    launches.passes(0, 32, 1)
    launches.fails(PAGE, 32, 1)


def test_an_arm_of_a_merge_that_no_thread_takes_is_waived(device):
    launches = Launches(kernel(store(f"(select {op('add', T, N)} {T} {K})")), device)
    launches.passes(0, PAGE, 0)
    launches.fails(0, PAGE, 1)


def test_a_division_by_an_argument_has_no_trap(device):
    program = kernel(op("store", op("shl", T, 2), op("div_s", op("sub", P, T), N)))
    assert ["bra" in entry_text(program, role) for role in ("launch", "proven")] == [True, False]
    launches = Launches(program, device, grid=1)
    launches.passes(9, -2, 0)
    assert launches.words(0, 2) == [-4, -4]
    launches.fails(9, 0, 0, kind="integer divide by zero")
    launches.fails(-(2**31), -1, 0, kind="integer overflow")


def test_a_trap_that_only_the_windows_place_causes_stays(device):
    divisor = op("lt_u", AREA, PAGE)
    launches = Launches(kernel(f"(drop {op('div_u', T, divisor)}) {store(T)}"), device)
    launches.fails(0, 0, 0, kind="integer divide by zero")


def test_a_division_that_leaves_its_loop_may_be_by_zero(device):
    body = when(op("lt_s", op("add", I, T), 0), op("store", 0, op("div_s", op("add", T, K), op("sub", N, T))))
    Launches(kernel(loop(0, op("add", I, 1), "lt_s", 3, body + store(I))), device).passes(0, 0, -(2**31))


@pytest.mark.parametrize("down", [False, True])
def test_a_loop_with_a_stride_from_the_launch_is_unrolled(device, down):
    address = op("add", P, op("shl", I, 2))
    body = op("store", address, op("add", op("load", address), op("add", I, 1)))
    start, later = (op("sub", op("sub", N, 1), T), op("sub", I, WIDTH)) if down else (T, op("add", I, WIDTH))
    program = kernel(when(op("lt_s", T, N), loop(start, later, *(("ge_s", 0) if down else ("lt_s", N)), body)))
    assert entry_text(program, "proven").count("st.global") == 5
    launches = Launches(program, device, grid=1, block=3)
    for count in range(1, 32):
        launches.passes(256 * count, count, 0)
        assert launches.words(256 * count - 4, count + 2) == [0, *range(1, count + 1), 0]


def test_an_unrolled_loop_does_not_look_ahead_past_the_largest_integer(device):
    count = op("store", P, op("add", op("load", P), 1))
    launches = Launches(kernel(loop(K, op("add", I, WIDTH), "lt_s", N, count)), device, grid=1, block=1)
    launches.passes(0, 2**31 - 4, 2**31 - 13)
    assert not launches.is_proven(4, 2**31 - 1, 2**31 - 10)
    launches.run(4, 2**31 - 1, 2**31 - 10)
    assert launches.words(0, 2) == [9, 9]


def test_a_loop_carries_a_pointer(device):
    place = op("add", P, op("shl", op("add", op("mul", I, K), T), 2))
    body = op("store", place, I) + when(I, op("store", op("add", place, -8), op("add", I, 10)))
    program = kernel(loop(0, op("add", I, 1), "lt_s", N, body))
    assert not unproved(program)
    iteration = re.search(r"(?ms)^(\S+):$.*bra(\.uni)? \1;", entry_text(program, "proven"))[0]
    assert "mad.wide" not in iteration
    launches = Launches(program, device, grid=1, block=2)
    launches.passes(PAGE - 40, 3, 4)
    assert launches.words(PAGE - 40, 10) == [0, 0, 11, 11, 1, 1, 12, 12, 2, 2]
    launches.fails(PAGE - 36, 3, 4)


SHUFFLE = op("store", op("shl", "(call $thread)", 2), "(call $shuffle.xor.i32 (call $thread) (i32.const 17))")
UNIFORM = {
    "everywhere": (SHUFFLE, (16, 2), (24, 1)),
    "under an argument": (when(N, SHUFFLE), (8, 4), (33, 1)),
    "after lanes have met again": (when(op("and", T, 1), store(op("add", T, 99))) + SHUFFLE, (32, 1), (31, 1)),
    "under the warp's number": (when(op("lt_s", op("div_s", T, 32), N), SHUFFLE), (64, 1), (16, 2)),
    "under a bound between warps": (when(op("le_u", T, 31), SHUFFLE), (64, 1), (48, 2)),
    "under the row": (when(op("eqz", "(call $thread_id.y)"), SHUFFLE), (32, 2), (16, 2)),
}


@pytest.mark.parametrize(("body", "whole", "partial"), UNIFORM.values(), ids=UNIFORM)
def test_whole_warps_need_no_convergence_vote(device, body, whole, partial):
    program = kernel(body)
    assert ["vote" in entry_text(program, role) for role in ("launch", "proven")] == [True, False]
    launches = Launches(program, device, 1, whole)
    launches.passes(0, 1, 0)
    assert launches.words(0, 32) == [lane ^ 17 for lane in range(32)]
    assert not Launches(program, device, 1, partial).is_proven(0, 1, 0)


DIVERGENT = {
    "an early return": f"(br_if 0 {op('ge_u', T, N)}) {SHUFFLE}",
    "a bound within a warp": when(op("le_u", T, 32), SHUFFLE),
    "half the warp's number": when(op("shr_u", T, 4), SHUFFLE),
    "an offset": when(op("shr_u", op("add", T, N), 5), SHUFFLE),
    "a load": when(BYTE, SHUFFLE),
    "a merge of constants": f"{when(op('and', T, 1), store(T) + '(local.set $k (i32.const 1))')} {when(K, SHUFFLE)}",
    "the count of a loop's iterations": loop(0, op("add", I, 1), "lt_s", T) + when(op("and", I, 1), SHUFFLE),
    "a barrier that some miss": when(op("and", T, 1), "(call $barrier)") + SHUFFLE,
}


@pytest.mark.no_assemble
@pytest.mark.parametrize("body", DIVERGENT.values(), ids=DIVERGENT)
def test_a_warp_that_may_split_keeps_its_convergence_vote(body):
    assert "vote" in entry_text(kernel(body), "proven")


@pytest.mark.parametrize(
    "meeting",
    [
        SHUFFLE,
        f"(call $frag.store.m16n16k16.f32.row {P} (i32.const 16) (call $frag.fill.c.m16n16k16.f32 (f32.const 1)))",
    ],
    ids=["shuffle", "fragment"],
)
def test_a_lane_of_a_whole_warp_may_trap(device, meeting):
    launches = Launches(kernel(f"(drop {op('load', op('rotl', op('eq', T, 5), N))}) {meeting}"), device, grid=1)
    assert launches.is_proven(0, 20, 0)
    with traps(OUT_OF_BOUNDS) as caught:
        launches.run(0, 20, 0)
    assert caught.value.thread == (5, 0, 0)


def test_a_proven_entry_watches_the_clock(device):
    launches = Launches(kernel(f"(loop {SHUFFLE} (br_if 0 {N}))", timeout=0.05), device, grid=1)
    assert launches.is_proven(0, 1, 0)
    with traps("timeout"):
        launches.run(0, 1, 0)


def test_arguments_that_are_no_integers_keep_their_places(device):
    params = "(param f32 v128) (param $r externref) (param $p i32) (param f64)"
    launches = Launches(kernel(when("(ref.is_null (local.get $r))", store(T)), params=params), device)
    assert [launches.is_proven(2**31, 1, 0, p, 2**63) for p in (PAGE - 128, PAGE - 124)] == [True, False]
    program = kernel(when(op("eqz", "(ref.is_null (local.get $r))"), store(T)), params=params)
    assert [Launches(program, device).is_proven(0, 0, r, PAGE, 0) for r in (0, 1)] == [True, False]


def test_a_loaded_ptx_file_makes_the_same_choice(device):
    edge = EDGES["what the host derives"]
    program = kernel(edge.body)
    loaded = tw.load(program.ptx)
    assert loaded.manifest == program.manifest
    launches = Launches(loaded, device)
    launches.passes(PAGE - 4 * edge.words, edge.n, edge.k)
    launches.fails(PAGE - 4 * edge.words + 4, edge.n, edge.k)


def test_an_access_below_a_carried_pointer_needs_no_local_memory():
    pair = store(op("add", op("mul", I, 2), 1)) + store(op("mul", I, 2))
    program = kernel("(global.set 0 (global.get 0))" + loop(0, op("add", I, 1), "lt_s", N, pair))
    assert "+-4]" in program.ptx
    assert ".local" not in program.ptx


HOSTILE = {
    "merges": when(op("lt_u", I, N), f"(local.set $i {op('add', I, 3)})"),
    "quotients": f"(local.set $i {op('mul', K, op('div_u', op('add', I, P), op('add', N, K)))})",
    "powers": loop(op("add", I, op("mul", N, K)), op("add", I, P), "lt_s", N, store(op("mul", op("mul", I, I), I))),
    "derived values": f"(local.set $k {op('xor', N, op('shr_u', K, 1))}) {store(K)}",
}


@pytest.mark.no_assemble
@pytest.mark.parametrize("step", HOSTILE.values(), ids=HOSTILE)
def test_a_long_chain_gives_tests_of_bounded_size(step):
    manifest = kernel(f"(local.set $i {T})" + (step + store(I)) * 130).manifest
    assert len(manifest.to_comment()) < 100_000
    (function,) = manifest.functions
    assert evaluator(function.launch_test)([1] * 6 + [0, PAGE, PAGE, 1, 1]) == (False,)
