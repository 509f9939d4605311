"""scripts/bench.py: that its counts are right where they can be worked out by hand, and that its check can fail."""

import math
import struct
from collections import Counter
from dataclasses import replace
from functools import partial

import pytest

import tensorwasm as tw
from scripts.benchmarks import chart, corpus, counts, estimates, flows, lines, page, record, sass, sizes, targets, twins
from scripts.benchmarks.cases import CASES, COUNTED
from tensorwasm.abi.costs import A100, H100
from tensorwasm.ptx.assembler import why_no_assembler
from tensorwasm.runtime.sim_device import SimDevice

from . import tools

THREADS, TRIPS = 64, 100

# Each trip has two loads that depend on each other, and one more that does not. Nobody takes the branch to $cold.
CHASE = """.version 7.0
.target sm_80
.address_size 64
.visible .entry chase(.param .u64 table, .param .u32 trips)
{
    .reg .b64 %base, %at; .reg .b32 %left, %index, %other, %sum; .reg .pred %p;
    ld.param.u64 %base, [table];
    ld.param.u32 %left, [trips];
    mov.u32 %sum, %tid.x;
$loop:
    PRAGMA
    mad.wide.u32 %at, %sum, 4, %base;
    ld.global.u32 %index, [%at];
    ld.global.u32 %other, [%at+4];
    mad.wide.u32 %at, %index, 4, %base;
    ld.global.u32 %index, [%at];
    add.u32 %sum, %sum, %index;
    add.u32 %sum, %sum, %other;
    sub.u32 %left, %left, 1;
    setp.gt.s32 %p, %left, 0;
    @%p bra $loop;
    setp.gt.u32 %p, %sum, 1000;
    @%p bra $cold;
    st.global.u32 [%base+1024], %sum;
    ret;
$cold:
    div.u32 %sum, %sum, %index;
    rem.u32 %sum, %sum, %other;
    st.global.u32 [%base+1028], %sum;
    ret;
}
"""


def chase(pragma):
    tools.require(why_no_assembler())
    tools.require_program("nvdisasm")
    ptx = CHASE.replace("PRAGMA", pragma)

    def run(profile):
        device = SimDevice(profile=profile)
        table = device.allocate(2048)
        device.load(ptx).launch("chase", (1, 1, 1), (THREADS, 1, 1), struct.pack("QI", table.address, TRIPS), 0)
        return device.stats, []

    side = counts.measure(ptx, run)
    rows = [row.split(maxsplit=2) for row in side.listing.splitlines()[2:] if not row.endswith(":")]
    return side.figures, [(float(runs), text) for runs, _, text in rows]


def test_a_loop_counts_each_trip_and_cold_code_not_at_all():
    figures, rows = chase('.pragma "nounroll";')
    assert {runs for runs, _ in rows} == {1, TRIPS}
    assert [runs for runs, text in rows if "LDG" in text] == [TRIPS] * 3
    assert not any("MUFU" in text for _, text in rows)
    assert figures["machine_instructions"] == THREADS * sum(runs for runs, _ in rows)
    assert figures["memory_waits"] == 2 * THREADS * TRIPS


def test_unrolled_copies_share_the_trips():
    _, rows = chase("")
    loads = [runs for runs, text in rows if "LDG" in text]
    assert len(loads) > 3
    assert sum(loads) == pytest.approx(3 * TRIPS, abs=1)


def test_a_guarded_copy_does_not_excuse_the_others():
    """The loop is unrolled four times, and its counter alone would suggest 50 turns."""
    load, step = sass.Instruction("LDG.E R0, [R2.64]", 1), sass.Instruction("IADD3 R4, R4, 0x4, RZ", 2)
    end = sass.Block(code=[sass.Instruction(f"@P0 {load.text}", 1), step, sass.Instruction("EXIT", 0)])
    loop = sass.Block(code=[*[load] * 4, step])
    loop.successors = [loop, end]
    runs = lines.Executions(1, Counter({1: TRIPS, 2: TRIPS}))
    assert flows.fit([loop, end], {1: "ld.global.u32", 2: "add.s32"}, runs)[loop, loop] == pytest.approx(24, abs=0.5)


def test_the_check_fails_on_any_figure_that_is_worse():
    recorded = record.read()
    figures = recorded["counts"]["saxpy"]["ours"]
    assert not list(record.regressions("saxpy", figures, recorded))
    for name, value in figures.items():
        (complaint,) = record.regressions("saxpy", figures | {name: math.floor(value * 1.03) + 1}, recorded)
        assert name.replace("_", " ") in complaint
    assert list(record.regressions("new", figures, recorded)) == ["new has no record"]


def test_each_target_can_be_missed():
    twin = {"machine_instructions": 100, "memory_waits": 10, "registers": 30, "spill_bytes": 0, "sectors": 1000}
    at_the_limit = twin | {"machine_instructions": 115, "memory_waits": 20, "registers": 38}
    beyond = {"machine_instructions": 116, "memory_waits": 21, "registers": 39, "spill_bytes": 4, "sectors": 1017}
    for name, first in (("block_sum", "instructions"), ("histogram", "waits")):
        assert not list(targets.misses(CASES[name], {"ours": at_the_limit, "twin": twin}))
        missed = targets.misses(CASES[name], {"ours": beyond, "twin": twin})
        assert list(missed) == [first, "registers", "spills", "sectors"]


def test_the_page_and_its_chart_show_the_record():
    recorded, text = record.read(), page.PAGE.read_text("utf-8")
    assert recorded["counts"].keys() == set(COUNTED) and recorded["estimates"].keys() == CASES.keys()
    assert page.filled(text, recorded) == text
    assert chart.svg(recorded["counts"]) == page.CHART.read_text("utf-8")


@pytest.mark.parametrize("name", CASES)
def test_a_large_case_has_the_same_parameters_and_outgrows_the_cache(name):
    small, case = CASES[name], sizes.enlarged(name)
    types = [[text.partition(":")[0] if ":" in text else "." in text for text in each.args] for each in (small, case)]
    assert types[0] == types[1]
    assert sum(case.array_bytes()) >= 256 << 20 or name.endswith(("gemm", "matmul"))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.is_tuned and not case.fast_math])
def test_a_tuned_twin_gives_the_answer_of_the_c_code(name):
    """At a size that leaves its last tiles and warps partly empty."""
    case = CASES[name]
    args = case.arguments()
    twin = twins.Twin(case, SimDevice(), args)
    twin()
    with pytest.raises(AssertionError, match="unlike the twin's"):
        case.require_agreement(args, twin.arguments())
    with case.compile(serial=True).instantiate("wasmtime") as instance:
        case.function(instance)(*args)
    case.require_agreement(args, twin.arguments())


def test_each_side_of_a_stream_pays_for_its_bytes_a_launch_and_a_wait():
    n = 1 << 19
    case = sizes.enlarged("saxpy", sizes.SIMULATED._replace(stream=n))
    measured = estimates.compare(case)
    for gpu in A100, H100:
        streaming = 12 * n / (gpu.memory_bytes_per_second * gpu.memory_efficiency)
        expected = 1e6 * (streaming + gpu.launch_seconds + gpu.wait_seconds)
        for side in "ours", "twin", "roofline":
            run = measured[gpu.name][side]
            assert run["microseconds"] == pytest.approx(expected, rel=0.05)
            assert (run["launches"], run["waits"], run["copies"]) == (1, 1, 0)


def test_a_twin_that_disagrees_gets_no_estimate():
    with pytest.raises(AssertionError, match="unlike the twin's"):
        estimates.compare(replace(CASES["add_f32"], twin="mul_i32"))


@pytest.mark.parametrize("card", estimates.CARDS)
def test_the_check_fails_on_an_estimate_that_is_worse(card):
    recorded, measured = record.read(), record.read()["estimates"]["matvec"]
    assert not list(estimates.regressions("matvec", measured, recorded))
    measured[card]["ours"]["microseconds"] *= 1.01
    (complaint,) = estimates.regressions("matvec", measured, recorded)
    assert f"the estimate for the {card} rose" in complaint
    assert list(estimates.regressions("new", measured, recorded)) == ["new has no recorded estimate"]


def test_no_recorded_estimate_beats_the_roofline():
    for name, cards in record.read()["estimates"].items():
        for runs in cards.values():
            least = min(runs[side]["microseconds"] for side in ("ours", "twin"))
            assert least >= 0.995 * runs["roofline"]["microseconds"], name


def test_the_corpus_has_a_record_that_a_serial_run_would_break(monkeypatch):
    name, recorded = "workloads/saxpy", corpus.read_record()
    assert recorded.keys() == corpus.CASES.keys()
    assert not list(corpus.regressions(name, corpus.measure(name), recorded))
    monkeypatch.setattr(tw, "compile", partial(tw.compile, serial=True))
    lost, slower = corpus.regressions(name, corpus.measure(name), recorded)
    assert "parallelism" in lost and "first call" in slower


@pytest.mark.parametrize("figure", ["first", "again"])
def test_the_corpus_allows_a_tenth_more_time(figure):
    name, recorded = "workloads/igemm", corpus.read_record()
    before = recorded[name]
    changes = [{figure: getattr(before, figure) * factor} for factor in (1.09, 1.11)] + [{"tensor_instructions": 0}]
    assert [len(list(corpus.regressions(name, before._replace(**change), recorded))) for change in changes] == [0, 1, 1]
