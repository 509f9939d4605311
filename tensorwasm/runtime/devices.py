"""Chooses a device by name and opens it. Neither the CUDA bindings nor the simulator is imported until needed."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING

from ..abi.targets import TARGETS, Target
from ..errors import DeviceError, UsageError
from ..options import Options
from .cuda import driver

if TYPE_CHECKING:
    from .device import Device

_CUDA = re.compile(r"cuda(?::([0-9]{1,6}))?")


def resolve_device(name: str | None) -> str:
    """Gives "sim", "cuda:N" or "wasmtime". Only "auto" settles for the simulator when there is no GPU."""
    name, origin = _setting(name, "TENSORWASM_DEVICE", "auto")
    if name in ("sim", "wasmtime"):
        return name
    if name == "auto":
        return "sim" if why_no_gpu() else "cuda:0"
    cuda = _CUDA.fullmatch(name) if isinstance(name, str) else None
    if not cuda:
        raise UsageError(f"unknown device {name!r}{origin}; choose auto, cuda, cuda:N, sim or wasmtime")
    ordinal = int(cuda[1] or 0)
    if reason := why_no_gpu(ordinal):
        raise DeviceError(f"cannot use {name}{origin}: {reason}")
    return f"cuda:{ordinal}"


def is_auto(name: str | None) -> bool:
    return _setting(name, "TENSORWASM_DEVICE", "auto")[0] == "auto"


def resolve_memory(memory: str | None) -> str:
    """Gives "managed" or "device": where a GPU keeps linear memory."""
    memory, origin = _setting(memory, "TENSORWASM_MEMORY", "managed")
    if memory not in ("managed", "device"):
        raise UsageError(f"memory is 'managed' or 'device', not {memory!r}{origin}")
    return memory


def why_no_gpu(ordinal: int = 0) -> str | None:
    """None if that GPU can run our code."""
    try:
        _native_target(driver.find_card(ordinal))
    except DeviceError as error:
        return str(error)
    return None


def native_arch(resolved: str) -> str | None:
    """The architecture to compile for on this device, if it is a GPU."""
    return _native_target(_card(resolved)).name if resolved.startswith("cuda:") else None


def describe_device(resolved: str) -> str:
    return f"{resolved} ({_card(resolved)})" if resolved.startswith("cuda:") else resolved


def open_device(
    resolved: str, memory: str | None = None, profile: bool = False, seed: int = 0, arch: str = Options.arch
) -> Device:
    """`memory` matters only to a GPU, and `seed` only to the simulator, which estimates times for `arch`."""
    managed = resolve_memory(memory) == "managed"
    if resolved == "sim":
        from .sim_device import SimDevice

        return SimDevice(seed, profile, arch)
    if not resolved.startswith("cuda:"):
        raise UsageError(f"the device {resolved!r} does not run PTX; choose cuda or sim")
    from .cuda.device import CudaDevice

    return CudaDevice(_card(resolved), managed, profile)


def _setting(value: str | None, variable: str, default: str) -> tuple[str, str]:
    """The value, and words for an error message if it came from the environment."""
    if value is not None:
        return value, ""
    return (os.environ[variable], f" (from {variable})") if os.environ.get(variable) else (default, "")


def _card(resolved: str) -> driver.Card:
    return driver.find_card(int(resolved.removeprefix("cuda:")))


def _native_target(card: driver.Card) -> Target:
    target = Target.for_capability(card.capability)
    if target is None:
        raise DeviceError(f"the {card.name} is sm_{card.capability}, and the oldest target is {next(iter(TARGETS))}")
    return target
