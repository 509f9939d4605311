"""Data stays on the device, and nothing is lost when the device gives up."""

import os

import numpy as np
import pytest
import wasmtime

import tensorwasm as tw
from tensorwasm.hosted import mirror, writes
from tensorwasm.hosted.process import Engine
from tensorwasm.runtime.ptx_machine import PtxMachine
from tensorwasm.runtime.sim_device import SimDevice

from ..modules import OUT_OF_BOUNDS, traps
from .library import DATA, PAGE, WORDS, counting, device_runs, library, shares_compiles, words

pytestmark = shares_compiles

OTHER = DATA + 4 * WORDS


@pytest.fixture(params=[writes.KernelWrites, writes.ShadowWrites])
def tracker(request, monkeypatch):
    try:
        request.param()
    except OSError as error:
        pytest.skip(f"this system does not track writes: {error}")
    monkeypatch.setattr(mirror, "watcher", request.param)


def pages_moved(instance):
    return instance.stats.bytes_to_device // PAGE, instance.stats.bytes_to_host // PAGE


def test_only_what_the_cpu_wrote_goes_up_and_only_what_a_nest_wrote_comes_back(tracker):
    instance = library("sim")
    instance.exports.add(WORDS, DATA, OTHER)
    assert pages_moved(instance) == (16, 16)
    instance.exports.add(WORDS // 4, OTHER, DATA)
    assert pages_moved(instance) == (0, 4)
    instance.exports.poke(OTHER + 5 * PAGE, -7)
    instance.exports.add(WORDS, OTHER, DATA)
    assert pages_moved(instance) == (1, 16)
    assert words(instance)[5 * 1024 - 1 :][:3].tolist() == [5 * 1024 + 2, -6, 5 * 1024 + 4]


def test_a_nest_sees_every_kind_of_write_since_the_last(tracker):
    instance = library("sim")
    view = np.asarray(instance.array(counting(), at=DATA), copy=False)
    changes = [
        lambda: instance.exports.random(DATA + PAGE - 8, 16),
        lambda: instance.memory.write(DATA + 3 * PAGE, bytes(PAGE)),
        lambda: view.__setitem__(-1, 9),
        lambda: os.readv(os.open(__file__, os.O_RDONLY), [view[8000:8010]]),
        lambda: instance.exports.grow(300),
    ]
    for number, change in enumerate([lambda: None, *changes], start=1):
        change()
        instance.exports.add(WORDS, DATA, OTHER)
        assert device_runs(instance) == number and (words(instance, OTHER) == words(instance) + 1).all()


def test_a_host_function_sees_the_nest_before_it_and_is_seen_by_the_next(device):
    def host(address):
        assert (words(instance) == counting(2)).all()
        instance.memory.write(address + PAGE, np.int32([-5]))
        instance.exports.step.value = 10

    instance = library(device, host)
    instance.exports["add around the host"](WORDS, DATA)
    assert words(instance)[1023:1026].tolist() == [1035, 5, 1037] and device_runs(instance) == 2


def test_when_the_system_stops_tracking_a_shadow_takes_over(monkeypatch):
    def refuse(*_):
        raise OSError

    instance = library("sim")
    instance.exports.add(WORDS, DATA, OTHER)
    monkeypatch.setattr(writes.KernelWrites, "_control", refuse)
    instance.memory.write(DATA, bytes(4 * WORDS))
    instance.exports.add(WORDS, DATA, OTHER)
    assert (words(instance, OTHER) == 1).all() and device_runs(instance) == 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_tracks_its_own_writes_and_leaves_the_parents():
    instance = library("sim")
    instance.exports.add(WORDS, DATA, OTHER)
    instance.exports.poke(DATA, 50)
    if (child := os.fork()) == 0:
        status = 1
        try:
            instance.exports.poke(DATA + PAGE, 70)
            instance.exports.add(WORDS, DATA, OTHER)
            tw.instantiate("(module (func) (func))", "sim")  # wasmtime's compiler threads are gone
            status = words(instance, OTHER)[[0, 1024]].tolist() != [51, 71]
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    instance.exports.add(WORDS, DATA, OTHER)
    assert words(instance, OTHER)[[0, 1024]].tolist() == [51, 1026]


def test_a_memory_may_move_as_it_grows(monkeypatch):
    """A 64-bit one does so beyond 4 GiB."""
    config = wasmtime.Config()
    config.memory_reservation = config.memory_reservation_for_growth = 0
    monkeypatch.setattr(Engine, "make", lambda _: wasmtime.Engine(config))
    monkeypatch.setenv("TENSORWASM_CACHE", "off")
    instance = library("sim")
    instance.exports.add(WORDS, DATA, OTHER)
    before = instance.machine.memory_base(0)
    instance.exports.poke(OTHER, 0)
    instance.exports.grow(1)
    instance.exports.add(WORDS, OTHER, DATA)
    assert words(instance)[:2].tolist() == [1, 4] and device_runs(instance) == 2
    assert instance.machine.memory_base(0) != before


def test_a_stray_store_is_gone_when_the_memory_grows_over_it(tracker):
    instance, end = library("sim"), 4 * 65536
    instance.array(counting())  # so the addresses beyond the end do not trap
    instance.exports.add(WORDS, DATA, end)
    instance.exports.add(WORDS, DATA, OTHER)
    instance.exports.grow(1)
    instance.exports.add(WORDS, end, OTHER)
    assert (words(instance, OTHER) == 1).all() and device_runs(instance) == 3


def test_a_failed_test_of_overlap_leaves_the_loop_to_the_cpu(device):
    instance = library(device)
    instance.exports.poke(DATA, 5)
    instance.exports.add(WORDS - 1, DATA, DATA + 4)
    assert (words(instance) == counting(5)).all() and not device_runs(instance)
    assert "one iteration may write what another reads" in instance.report()["nests"][0]["why"]


def test_a_trap_leaves_the_stores_before_it_and_none_after(device):
    instance, expected = library(device), counting()
    instance.exports.poke(DATA + 4 * 9000, 0)
    with traps("integer divide by zero") as trap:
        instance.exports.divide(WORDS, DATA)
    expected[:9000], expected[9000] = 1000 // expected[:9000], 0
    assert (words(instance) == expected).all() and trap.value.function == "divide"
    with traps(OUT_OF_BOUNDS):
        instance.exports.add(3 * WORDS, DATA, OTHER + 4 * WORDS)
    assert (words(instance, OTHER + 4 * WORDS) == expected + 1).all()


def fail_after_a_run(monkeypatch, error):
    """Once, when the device has made its stores."""
    call = PtxMachine.call

    def call_and_fail(*args):
        monkeypatch.setattr(PtxMachine, "call", call)
        call(*args)
        raise error

    monkeypatch.setattr(PtxMachine, "call", call_and_fail)


def test_what_an_interrupted_run_stored_is_forgotten(tracker, monkeypatch):
    instance = library("sim")
    fail_after_a_run(monkeypatch, KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        instance.exports.add(WORDS, DATA, DATA)
    assert (words(instance) == counting()).all()
    instance.exports.add(WORDS, DATA, OTHER)
    assert (words(instance, OTHER) == counting(2)).all() and device_runs(instance) == 1


@pytest.mark.parametrize("successes", range(5))
def test_a_card_may_be_full_at_any_allocation(monkeypatch, successes):
    allocate, outcomes = SimDevice.allocate, iter([True] * successes + [False])

    def allocate_or_fail(*args, **keywords):
        if not next(outcomes, True):
            raise tw.OutOfMemory("the card is full")
        return allocate(*args, **keywords)

    monkeypatch.setattr(SimDevice, "allocate", allocate_or_fail)
    instance = library("sim")
    instance.exports.divide(WORDS, DATA)
    instance.exports.add(WORDS, DATA, DATA)
    instance.exports.divide(WORDS, DATA)
    assert (words(instance) == 1000 // (1000 // counting() + 1)).all()
    reasons = [nest["why"] for nest in instance.report()["nests"]]
    assert device_runs(instance) and sum("the card is full" in why for why in reasons) == 1, reasons


def test_a_fault_in_the_compiler_leaves_the_loop_to_the_cpu(monkeypatch):
    monkeypatch.setattr("tensorwasm.hosted.compiling.compile_nest", lambda *_: 1 // 0)
    instance = library("sim")
    with pytest.warns(tw.TensorWasmWarning, match="the compiler failed on it: ZeroDivisionError"):
        instance.exports.add(WORDS, DATA, DATA)
    assert (words(instance) == counting(2)).all()


def test_after_a_device_error_the_rest_runs_on_the_cpu(monkeypatch):
    instance = library("sim")
    fail_after_a_run(monkeypatch, tw.DeviceError("it fell off the bus"))
    with pytest.warns(tw.TensorWasmWarning, match="the rest runs on the CPU.* it fell off the bus"):
        instance.exports["add around the host"](WORDS, DATA)
    assert (words(instance) == counting(3)).all() and not device_runs(instance)
