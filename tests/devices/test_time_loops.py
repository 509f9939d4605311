"""Requests that repeat are served by the device alone, and all else is as if the host had served them."""

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm.runtime.time_loops.periods import coming_period
from tensorwasm.sim import Fault, Simulator

from ..gpu import time_loops
from ..gpu.time_loops import arrays, compiled
from .test_cuda import in_child

N = 1031


@pytest.mark.parametrize(
    ("history", "period"),
    [
        ("AAAA", "A"),
        ("ABABA", "AB"),
        ("AABAA", "ABA"),
        ("XYABCA", "ABC"),
        ("ABCD", ""),
        ("ABCDEFGHIJKLMNOPQRA", "ABCDEFGHIJKLMNOPQR"),
        ("B" * 20 + "CAB", ""),
        ("ABACA", "ABAC"),
        ("ABBBCA", "ABBBC"),
        ("A-A-A", ""),
        ("AB-ABA", "AB"),
    ],
)
def test_the_period_that_comes_next(history, period):
    assert "".join(coming_period([None if item == "-" else item for item in history])) == period


@pytest.mark.parametrize("export", time_loops.CASES)
def test_a_time_loop_takes_a_launch_for_each_sweep_and_few_waits(export):
    time_loops.check(export, "sim")


def both(export, steps, imports=lambda: None, **options):
    """The instance on the simulator, once it has done as wasmtime does."""
    outcomes = []
    for device in ("wasmtime", "sim"):
        instance, data = compiled(export, "sim").instantiate(device, imports=imports(), **options), arrays(N, "f4")
        try:
            result = instance.exports[export](N, steps, *data)
        except tw.Trap as trap:
            result = trap.kind
        outcomes.append((result, [array.tobytes() for array in data]))
    assert outcomes[0] == outcomes[1]
    assert instance.machine.launches_and_waits == (instance.stats.launches, instance.stats.waits)
    return instance


def test_a_trap_ends_the_graph_and_leaves_memory_as_it_was_then():
    assert both("trapping", 30).stats.waits <= 10


def test_other_counts_go_back_to_the_host_and_then_to_another_graph():
    stats = both("shrinking", 60).stats
    assert stats.waits <= 12 and stats.launches <= 120 + 14


def test_a_host_function_is_called_between_graphs():
    reports = []
    instance = both("reporting", 60, lambda: {"env": {"report": lambda *args: reports.append(args)}})
    assert len(reports) == 6 and reports[:3] == reports[3:]
    assert instance.stats.waits <= 20


def test_a_profile_charges_each_sweep_to_its_loop():
    events = both("called", 20, profile=True).timeline.events
    offsets = [event.offset for event in events if event.name == "$chained"]
    assert len(offsets) > 30 and None not in offsets


def test_a_timeout_ends_a_time_loop_that_is_in_a_graph():
    time_loops.check("swapped", "sim", timeout=60)
    instance = tw.load(compiled("swapped", "sim", timeout=60).ptx, timeout=1).instantiate("sim")
    with pytest.raises(tw.Trap, match="timeout"):
        instance.exports.swapped(N, 2**31 - 1, *arrays(N, "f4"))
    assert instance.stats.waits <= 10


def test_the_host_uploads_nothing_between_resident_calls_of_a_reduction():
    instance = compiled("total", "sim").instantiate("sim", profile=True)
    u, v = arrays(N, "i4")
    resident = instance.array(u), instance.array(v)
    for _ in range(2):
        assert instance.exports.total(N, 5, *resident) == 5 + np.sum(u ^ v)
        assert "upload" not in [event.kind for event in instance.timeline.events]


def test_a_condition_can_be_set_only_while_its_graph_runs():
    ptx = """.version 7.0 .target sm_80 .address_size 64
    .extern .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value);
    .entry clear(.param .b64 p) {
        .reg .b64 %h; ld.param.b64 %h, [p]; call cudaGraphSetConditional, (%h, 0); ret;
    }"""
    simulator, one = Simulator(), (1, 1, 1)
    module, condition = simulator.load(ptx), simulator.condition()
    condition.start()
    assert condition.is_set
    module.launch("clear", one, one, condition.handle.to_bytes(8, "little"))
    assert not condition.is_set
    condition.end()
    with pytest.raises(Fault):
        module.launch("clear", one, one, condition.handle.to_bytes(8, "little"))


@in_child()
def test_the_driver_runs_a_time_loop_as_a_graph_or_says_why_not(driver):
    time_loops.check("swapped", "cuda:0")
    assert driver.calls("cuGraphInstantiateWithFlags") and driver.holdings() == 0

    instance, data = compiled("swapped", "cuda:0").instantiate("cuda"), arrays(N, "f4")
    driver.fail_next("cuGraphAddNode", 801)
    with pytest.warns(tw.TensorWasmWarning, match="refused their graph.*NOT_SUPPORTED"):
        assert instance.exports.swapped(N, 12, *data) == 12
    assert instance.machine.launches_and_waits[1] >= 12
