"""The cost model sees what span does not, and its constants can be replaced."""

import json

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm.abi.costs import A100, H100, Gpu
from tensorwasm.runtime.costs.cost_model import estimate

from ..sim.harness import run
from ..sim.test_profile import F32, F64, OWN, loop
from .test_timeline import MODULE

WORDS = np.zeros(1 << 21, np.uint32)
FULL = {"grid": 8 * A100.multiprocessors, "block": 256}


def record(body, **shape):
    return run(body, WORDS, profile=True, **(shape or FULL))


def kernel_seconds(launch, gpu=A100):
    seconds, limit, _ = estimate(launch, gpu)
    return seconds - gpu.launch_seconds, limit


def test_a_loop_that_streams_100_mb_is_bound_by_bandwidth():
    count = 100_000_000 // 8  # each word is read and written
    with tw.compile(MODULE, exports=["double"], arch="sm_90").instantiate("sim", profile=True) as instance:
        instance.exports.double(count, instance.array(np.zeros(count, np.int32)))
        seconds, [kernel, _] = instance.stats.estimated_seconds, instance.timeline.events
    assert kernel.limit == "memory bandwidth" and 1 <= seconds / (100e6 / 3.35e12) <= 2
    assert 1 <= estimate(kernel.launch, A100).seconds / (100e6 / 2.04e12) <= 1.5


def test_a_tiny_launch_costs_its_overhead():
    seconds, limit, _ = estimate(record(F32, grid=1, block=32), H100)
    assert limit == "launch overhead" and seconds == pytest.approx(H100.launch_seconds, rel=0.05)


def test_idle_multiprocessors_do_no_work():
    body = loop(8 * F64, 100)
    (few, _), (many, _) = (kernel_seconds(record(body, grid=grid, block=4096 // grid)) for grid in (4, 16))
    assert few == pytest.approx(4 * many, rel=0.01)


def test_one_slow_block_is_not_shared_out():
    body = "setp.eq.u32 %p0, %r62, 0; selp.u32 %r1, 2000, 1, %p0;" + loop(8 * F64, "%r1")
    alone, among_many = (kernel_seconds(record(body, grid=grid, block=256))[0] for grid in (1, 216))
    assert among_many == pytest.approx(alone, rel=0.01)


def test_uncoalesced_loads_cost_more_for_the_same_bytes_and_instructions():
    def reading(thread_step, step):
        body = "".join(f"ld.global.u32 %r1, [%rd1+{index * step}];" for index in range(32))
        return record(f"mad.wide.u32 %rd1, %r0, {thread_step}, %rd0; {body}", grid=108, block=512)

    together, apart = reading(4, 4 * 108 * 512), reading(128, 4)
    assert (together.span, together.work.sectors_read) == (apart.span, apart.work.sectors_read)
    assert kernel_seconds(apart)[0] > 2.5 * kernel_seconds(together)[0] and kernel_seconds(apart)[1] == "L1 cache"


def test_redundant_threads_cost_time_although_the_span_is_the_same():
    body = loop(8 * "xor.b32 %r1, %r0, %r20;", 20)
    once, four_times = (record(body, grid=copies * 432, block=256) for copies in (1, 4))
    assert once.span == four_times.span
    assert kernel_seconds(four_times) == (pytest.approx(4 * kernel_seconds(once)[0]), "instruction issue")


def test_arithmetic_runs_at_the_cards_published_rates():
    trips, each = 2, 32
    for instruction, limit, peaks in (F32, "f32 arithmetic", (19.5, 66.9)), (F64, "f64 arithmetic", (9.7, 33.5)):
        for gpu, teraflops in zip((A100, H100), peaks, strict=True):
            launch = record(loop(each * instruction, trips), grid=4 * gpu.multiprocessors, block=256)
            flops = 2 * trips * each * 4 * gpu.multiprocessors * 256
            assert flops / estimate(launch, gpu).limits[limit] == pytest.approx(teraflops * 1e12, rel=0.01)


def test_atomics_on_one_address_take_turns():
    one, own = (record(f"{OWN} red.global.add.f32 [{address}], %r0;") for address in ("%rd0", "%rd1"))
    assert kernel_seconds(one)[1] == "atomics" and kernel_seconds(one)[0] > 50 * kernel_seconds(own)[0]


def test_a_lone_thread_waits_for_each_load():
    chase = loop("ld.global.u32 %r1, [%rd0]; add.u32 %r1, %r1, 128; mad.wide.u32 %rd0, %r1, 1, %rd0;", 1000)
    seconds, limit = kernel_seconds(record(chase, grid=1, block=1))
    assert limit == "latency" and seconds == pytest.approx(1000 * A100.memory_cycles / A100.hertz, rel=0.06)


def test_a_file_replaces_constants(tmp_path, monkeypatch):
    program = tw.compile(MODULE, exports=["number"], arch="sm_90")
    (path := tmp_path / "card.json").write_text(json.dumps({"launch_seconds": 2}))
    monkeypatch.setenv("TENSORWASM_COSTS", str(path))
    assert Gpu.of("sm_90").hertz == H100.hertz
    instance = program.instantiate("sim", profile=True)
    instance.exports.number[1, 1](0)
    assert instance.stats.estimated_seconds == pytest.approx(2, rel=1e-3)
    A100.write(path)
    assert Gpu.of("sm_90") == A100


@pytest.mark.parametrize(
    ("text", "complaint"),
    [("[]", "JSON object"), ("{", "Expecting"), ('{"herz": 1}', "no constant 'herz'"), ('{"hertz": 0}', "positive")],
)
def test_a_bad_file_is_refused(tmp_path, monkeypatch, text, complaint):
    (path := tmp_path / "card.json").write_text(text)
    monkeypatch.setenv("TENSORWASM_COSTS", str(path))
    with pytest.raises(tw.UsageError, match=f"TENSORWASM_COSTS.*{complaint}"):
        Gpu.of("sm_80")
