"""Choosing a device, the contract that each keeps, and what the simulator adds to it."""

import struct
from contextlib import closing

import pytest

from tensorwasm.errors import DeviceError, TensorWasmWarning, UsageError
from tensorwasm.runtime.device import Stats
from tensorwasm.runtime.devices import native_arch, open_device, resolve_device

from . import contract
from .contract import ONE
from .kernels import KERNELS


@pytest.mark.parametrize("check", contract.CHECKS)
def test_contract(device, check):
    with closing(open_device(device)) as opened:
        check(opened)


def test_the_environment_sets_the_default(monkeypatch):
    monkeypatch.setenv("TENSORWASM_DEVICE", "wasmtime")
    assert (resolve_device(None), resolve_device("sim")) == ("wasmtime", "sim")
    assert native_arch("sim") is None


@pytest.mark.parametrize("name", ["", "gpu", "cuda:", "cuda:-1", "cuda:x", "cuda:0\n", "CUDA", 0])
def test_a_bad_name_is_a_usage_error(name):
    with pytest.raises(UsageError, match="unknown device"):
        resolve_device(name)


def test_a_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("TENSORWASM_DEVICE", "gpu")
    monkeypatch.setenv("TENSORWASM_MEMORY", "pinned")
    with pytest.raises(UsageError, match="from TENSORWASM_DEVICE"):
        resolve_device(None)
    with pytest.raises(UsageError, match="from TENSORWASM_MEMORY"):
        open_device("sim")


def test_asking_for_an_absent_gpu_never_falls_back():
    with pytest.raises(DeviceError, match="cannot use cuda:999"):
        resolve_device("cuda:999")


@pytest.mark.parametrize("profile", [False, True])
def test_simulated_launches_add_up(profile):
    device = open_device("sim", profile=profile)
    module, buffer = device.load(KERNELS), device.allocate(256)
    module.launch("nothing", ONE, ONE, b"", 0)
    device.stats = Stats()
    for _ in range(2):
        module.launch("add_one", (2, 1, 1), (32, 1, 1), struct.pack("<Q", buffer.address), 0)
    instructions, sectors = 11, 2 * 256 // 32  # of add_one: it loads and stores every word
    profiled = (2 * sectors, 0) if profile else (None, None)
    seconds = pytest.approx(sum(event.seconds for event in device.timeline.events[2:])) if profile else None
    assert device.stats == Stats(2 * 64 * instructions, 2 * instructions, 2, 0, *profiled, 2, 0, 0, seconds)


def test_a_simulated_fault_is_a_device_error():
    device = open_device("sim")
    with pytest.raises(DeviceError, match="the simulator stopped"):
        device.load(KERNELS).launch("add_one", ONE, ONE, struct.pack("<Q", 0), 0)
    with pytest.raises(DeviceError, match="frobnicate"):
        device.load(KERNELS.replace("add.u32", "frobnicate.u32")).launch("add_one", ONE, ONE, bytes(8), 0)


def test_a_simulated_race_is_a_warning():
    device = open_device("sim")
    out = device.allocate(4)
    with pytest.warns(TensorWasmWarning, match="race"):
        device.load(KERNELS).launch("through_shared", ONE, (64, 1, 1), struct.pack("<IxxxxQ", 0, out.address), 4)
