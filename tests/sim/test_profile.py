"""The record of a launch's work, on kernels small enough to count by eye."""

import numpy as np
import pytest

from tensorwasm.sim import Chain, Fault, Pipe, Simulator, program
from tensorwasm.sim.pipes import pipe_of, tensor_work

from .harness import launch, module_text, run

SHARED = ".shared .align 16 .b8 s[4096];"
OWN = "add.u64 %rd1, %rd0, %rd8;"  # the thread's own word
F32, F64 = "add.rn.f32 %r9, %r9, %r9;", "add.rn.f64 %rd9, %rd9, %rd9;"


def work(body, words=1 << 16, block=32, top=SHARED, **options):
    return run(body, np.zeros(words, np.uint32), block=block, top=top, profile=True, **options).work


def loop(body, trips, name="L", counter="%r20"):
    step = f"add.u32 {counter}, {counter}, 1; setp.lt.u32 %p9, {counter}, {trips}; @%p9 bra {name};"
    return f"mov.u32 {counter}, 0; {name}: {body} {step}"


def loads(chain: Chain):
    return chain.l1_loads, chain.l2_loads, chain.memory_loads


@pytest.mark.parametrize(
    ("opcode", "pipe"),
    {
        "ld.param.u64": "move",
        "cvt.u64.u32": "move",
        "cvt.rn.f32.s32": "special",
        "ex2.approx.f32": "special",
        "mad.wide.u32": "integer",
        "selp.f64": "wide integer",
        "setp.lt.f64": "f64",
        "div.rn.f32": "division",
        "sqrt.rn.f64": "wide division",
        "red.global.add.f64": "memory",
        "rem.u32": "division",
        "wgmma.fence.sync.aligned": "control",
    }.items(),
)
def test_pipes(opcode, pipe):
    assert pipe_of(opcode) == pipe


def test_tensor_products_are_counted_by_the_width_of_their_inputs():
    product = "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%r1, %r2}, {%r3}, {%r4}, {%r1, %r2};"
    assert work(3 * product, block=64).tensor_products == {8: 2 * 3 * 8 * 8 * 16}
    assert tensor_work("wmma.mma.sync.aligned.row.row.m16n16k16.f32.f32") == (16, 4096)
    assert tensor_work("wgmma.mma_async.sync.aligned.m64n128k8.f32.tf32.tf32") == (32, 16 * 128 * 8)


@pytest.mark.parametrize(("threshold", "f32", "f64"), [(0, 0, 2), (5, 1, 2), (32, 1, 1), (64, 2, 0)])
def test_a_warp_that_splits_runs_both_sides(threshold, f32, f64):
    body = f"setp.lt.u32 %p0, %r0, {threshold}; @%p0 bra A; {F64} bra B; A: {F32} B: popc.b32 %r1, %r0;"
    pipes = work(body, block=64).pipes
    assert (pipes[Pipe.F32], pipes[Pipe.F64], pipes[Pipe.SPECIAL]) == (f32, f64, 2)


def test_lanes_meet_again_in_each_iteration_wherever_the_rare_side_lies():
    """One lane in turn leaves the loop's text. The loop outlasts several time slices, so the lanes drift apart too."""
    rare = "and.b32 %r1, %r20, 31; setp.eq.u32 %p0, %r1, %r0; @%p0 bra RARE; BACK:"
    step = f"{F32} ld.global.u32 %r2, [%rd1]; add.u64 %rd1, %rd1, 128;"
    counted = work(f"{OWN} {loop(rare + step, 2000)} ret; RARE: {F64 * 9} bra BACK;")
    assert (counted.pipes[Pipe.F32], counted.pipes[Pipe.F64]) == (2000, 9 * 2000)
    assert counted.requests == counted.lines == 2000


def test_an_inner_loop_lasts_as_long_as_its_slowest_lane_each_time():
    trips = "xor.b32 %r1, %r0, %r21; setp.eq.u32 %p0, %r1, 0; selp.u32 %r1, 10, 1, %p0;"
    assert work(loop(trips + loop(F32, "%r1"), 8, "OUTER", "%r21")).pipes[Pipe.F32] == 8 * 10


def test_lanes_that_skip_a_call_wait_for_it():
    top = f".func f() {{ .reg .b64 %rd9; {F64} ret; }}"
    pipes = work(loop(f"setp.eq.u32 %p0, %r0, %r20; @%p0 call f; {F32}", 4), top=top).pipes
    assert (pipes[Pipe.F32], pipes[Pipe.F64]) == (4, 4)


def test_a_lane_that_gets_far_ahead_loses_no_count():
    """The others are still in the first loop when lane 0 has logged more than a log may keep."""
    body = f"setp.eq.u32 %p0, %r0, 0; @%p0 bra SECOND; {loop(F32, 100_000)} ret; SECOND: {loop(F64, 100_000, 'M')}"
    pipes = work(body).pipes
    assert (pipes[Pipe.F32], pipes[Pipe.F64]) == (100_000, 100_000)


def test_sectors_are_counted_once_however_often_they_are_used():
    counted = work(OWN + 3 * "ld.global.u32 %r1, [%rd1];" + 2 * "st.global.u32 [%rd1+4096], %r1;", grid=2, block=64)
    assert (counted.sectors_read, counted.sectors_written) == (16, 16)
    assert (counted.requests, counted.l2_sectors) == (4 * 5, 16 + 2 * 16)  # every store goes through to L2


def test_what_was_written_is_not_read_from_memory():
    counted = work(f"{OWN} st.global.u32 [%rd1], 1; ld.volatile.global.u32 %r1, [%rd1];")
    assert (counted.sectors_read, counted.sectors_written, loads(counted.slowest_block)) == (0, 4, (0, 1, 0))


@pytest.mark.parametrize(("stride", "lines", "passes"), [(0, 1, 1), (1, 1, 1), (2, 2, 2), (32, 32, 32), (33, 32, 8)])
def test_lines_and_passes_of_a_strided_load(stride, lines, passes):
    counted = work(f"mad.wide.u32 %rd1, %r0, {4 * stride}, %rd0; ld.global.u32 %r1, [%rd1];")
    assert (counted.requests, counted.lines, counted.l1_passes) == (1, lines, passes)


def test_a_generic_request_is_split_by_space_and_leaves_out_guarded_lanes():
    body = f"""{OWN} cvta.shared.u64 %rd2, s; mad.wide.u32 %rd2, %r0, 128, %rd2; setp.lt.u32 %p0, %r0, 8;
        selp.b64 %rd1, %rd1, %rd2, %p0; setp.lt.u32 %p0, %r0, 11; @%p0 ld.u32 %r1, [%rd1];"""
    counted = work(body)
    assert (counted.sectors_read, counted.shared_passes) == (1, 3)


@pytest.mark.parametrize(("lines", "expected"), [(500, (500, 0, 500)), (1500, (0, 1500, 1500))])
def test_a_second_pass_comes_from_the_cache_that_holds_it(lines, expected):
    sweep = "mov.u64 %rd1, %rd0;" + loop("ld.global.u32 %r1, [%rd1]; add.u64 %rd1, %rd1, 128;", lines)
    assert loads(work(loop(sweep, 2, "OUTER", "%r21")).slowest_block) == expected


@pytest.mark.parametrize(
    ("between", "rounds"),
    [
        ("", 1),
        ("mad.wide.u32 %rd1, %r1, 4, %rd1;", 2),  # the address depends on the first load
        ("st.global.u32 [%rd1], %r1;", 2),
        ("setp.ne.u32 %p0, %r1, 0; @%p0 ret;", 2),
        ("setp.eq.u32 %p0, %r0, 99; @%p0 ret;", 1),  # as a bounds check is
    ],
)
def test_only_dependent_loads_are_waited_for_in_turn(between, rounds):
    counted = work(f"{OWN} ld.global.u32 %r1, [%rd1]; {between} ld.global.u32 %r2, [%rd1+4096];", grid=3)
    assert (loads(counted.slowest_block), loads(counted.all_blocks)) == ((0, 0, rounds), (0, 0, 3 * rounds))


@pytest.mark.parametrize(("stride", "contention", "sectors"), [(0, 256, 8), (4, 1, 32), (32, 1, 256)])
def test_atomics_contend_for_an_address(stride, contention, sectors):
    counted = work(f"mad.wide.u32 %rd1, %r0, {stride}, %rd0; red.global.add.u32 [%rd1], 1;", grid=4, block=64)
    assert (counted.atomic_contention, counted.atomic_sectors) == (contention, sectors)


def test_lanes_share_a_shared_word_for_a_load_but_not_for_an_atomic():
    assert work("ld.shared.u32 %r1, [s];").shared_passes == 1
    assert work("red.shared.add.u32 [s], 1;").shared_passes == 32


def test_asynchronous_copies_count_their_bytes():
    copy = "mov.u32 %r1, s; mad.lo.u32 %r1, %r0, 16, %r1; mad.wide.u32 %rd1, %r0, 16, %rd0;"
    counted = work(f"{copy} cp.async.cg.shared.global [%r1], [%rd1], 16; cp.async.wait_all;")
    assert (counted.async_bytes, counted.sectors_read, counted.shared_passes) == (512, 16, 4)


def test_a_long_launch_samples_its_requests_but_not_its_sectors():
    counted = work(f"{OWN} ld.global.u32 %r1, [%rd1];", words=1 << 19, grid=1 << 11, block=256)
    assert 1 << 14 <= counted.requests <= 1.004 * (1 << 14)
    assert counted.sectors_read == 1 << 16


def test_blocks_that_wait_for_each_other_keep_their_own_logs():
    spin = "L: ld.volatile.global.u32 %r1, [%rd0]; setp.lt.u32 %p0, %r1, 128; @%p0 bra L;"
    pipes = work(f"{F64} red.global.add.u32 [%rd0], 1; {spin} {F32}", grid=4).pipes
    assert pipes[Pipe.F64] == 4 <= pipes[Pipe.F32]


def test_neither_a_launch_nor_a_fault_leaves_anything_for_the_next():
    sim = Simulator(profile=True)
    module = sim.load(module_text(f"{OWN} atom.global.add.u32 %r1, [%rd0], 1; bar.sync 0; ld.global.u32 %r1, [%rd1];"))
    data = sim.allocate(256)
    first = launch(sim, module, "k", [data.address], block=64).work
    with pytest.raises(Fault):
        launch(sim, module, "k", [data.address], block=128)
    assert launch(sim, module, "k", [data.address], block=64).work == first
    assert (first.sectors_read, first.atomic_contention) == (8, 64)


@pytest.mark.parametrize("optimised", [False, True])
def test_a_thread_that_has_its_warp_to_itself_is_counted_as_a_replay_would_count_it(optimised, monkeypatch):
    """It keeps no log. The loop outlasts the exact counts, a time slice and the L1 cache."""
    top = f"{SHARED} .func f(.reg .b64 %a) {{ .reg .b32 %v; ld.u32 %v, [%a]; st.u32 [%a+4], %v; ret; }}"
    step = """mad.lo.u32 %r1, %r1, 1664525, 1013904223; shr.u32 %r2, %r1, 18; mad.wide.u32 %rd1, %r2, 16, %rd0;
        setp.lt.s32 %p0, %r1, 0; @%p0 ld.global.u32 %r3, [%rd1]; ld.global.u32 %r4, [%rd0]; st.shared.u32 [s], %r4;
        @!%p0 ld.shared.u32 %r5, [s]; cvta.shared.u64 %rd2, s; selp.b64 %rd2, %rd1, %rd2, %p0; call f, (%rd2);
        @%p0 bra SKIP; atom.global.add.u32 %r6, [%rd1+8], 1; cp.async.ca.shared.global [s+16], [%rd1], 8;
        cp.async.wait_all; SKIP: ld.volatile.global.u32 %r7, [%rd1+12];"""
    if optimised:
        monkeypatch.setattr(program, "HOT_BASE", -(10**12))

    body = f"""mov.u32 %r1, %ctaid.x; mov.u32 %r2, %tid.x; setp.ne.u32 %p0, %r2, 0; @%p0 bra OTHER;
        {loop(step, 5000)} barrier.sync 0; ret; OTHER: setp.ne.u64 %p0, %rd1, 0; @%p0 barrier.sync 0;"""

    def counted(threads, other_stays):
        sim = Simulator(profile=True)
        module = sim.load(module_text(body, arrays=2, top=top))
        for _ in range(2):
            stats = launch(sim, module, "k", [np.zeros(1 << 16, np.uint32), other_stays], grid=2, block=threads)
            module._program.optimise_hot(kernel := module._program.kernel("k"), 0)
        return stats, {version.is_lone for version in kernel.versions}

    (stats, logged), (alone, both) = counted(2, True), counted(2, False)
    assert (logged, both, counted(1, False)[1]) == ({False}, {False, True}, {True})
    assert stats == alone
    assert all(stats.work.slowest_block) and stats.work.async_bytes and stats.work.atomic_contention


@pytest.mark.parametrize("address", ["0", "8", "%rd0+1048576", "%rd0+-1048576", "0xfffffffffffffff8"])
def test_a_block_of_one_thread_faults_on_a_stray_address(address):
    with pytest.raises(Fault, match="in no allocation"):
        work(f"ld.global.u32 %r1, [%rd0]; red.global.add.u32 [{address}], 1;", words=64, block=1)


def test_a_block_of_one_thread_faults_where_there_is_no_memory_at_all():
    sim = Simulator(profile=True)
    with pytest.raises(Fault, match="in no allocation"):
        launch(sim, sim.load(module_text("ld.global.u32 %r1, [%rd0];")), "k", [4096])
