"""The CUDA driver API with every return code checked, and what the driver knows of each card."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

from ...errors import DeviceError, OutOfMemory, counted

# Versions are numbered as the driver does it: 12020 is CUDA 12.2.
_OLDEST_DRIVER = 12020  # the first whose cuMemPrefetchAsync has the signature that both series of bindings offer
_OLDEST_BINDINGS = 12090
_DRIVER_NEEDED = "TensorWasm needs one for CUDA 12.2 (release 535) or later"

# Calls are written as in CUDA 13, and these took other arguments before. cuEventElapsedTime changed too, but not its
# arguments, and the older one is in every driver.
_NAMES_IN_CUDA_12 = {"cuMemPrefetchAsync": "cuMemPrefetchAsync_v2"}

# After one of these, every later call in the process fails.
_RUINOUS = {
    "ILLEGAL_ADDRESS",
    "LAUNCH_TIMEOUT",
    "ASSERT",
    "HARDWARE_STACK_ERROR",
    "ILLEGAL_INSTRUCTION",
    "MISALIGNED_ADDRESS",
    "INVALID_ADDRESS_SPACE",
    "INVALID_PC",
    "LAUNCH_FAILED",
    "ECC_UNCORRECTABLE",
    "CONTAINED",
    "TENSOR_MEMORY_LEAK",
    "MPS_CLIENT_TERMINATED",
}

_ADVICE = {
    "NO_DEVICE": "the NVIDIA driver sees no GPU",
    "STUB_LIBRARY": "libcuda is the CUDA toolkit's stub, not a driver; take its folder out of LD_LIBRARY_PATH",
    "SYSTEM_DRIVER_MISMATCH": "libcuda and the kernel's NVIDIA driver differ in version; a reboot often fixes this",
    "NOT_INITIALIZED": "CUDA does not work in a process forked after its first use; start workers with 'spawn'",
    "UNSUPPORTED_PTX_VERSION": "this PTX is newer than the driver; update the driver, or compile for an older --arch",
    "JIT_COMPILER_NOT_FOUND": "the driver's PTX compiler (libnvidia-ptxjitcompiler) is not installed",
    "LAUNCH_TIMEOUT": "the display's watchdog ended a long launch",
}


class CudaError(DeviceError):
    """The driver refused a call. `status` is the code's name without its CUDA_ERROR_ prefix."""

    def __init__(self, message: str, status: str = "UNKNOWN") -> None:
        super().__init__(message)
        self.status = status


class ContextRuined(CudaError):
    """A kernel faulted, and CUDA refuses all work until the process restarts."""


@dataclass(frozen=True, slots=True)
class Card:
    ordinal: int
    handle: Any
    name: str
    capability: int  # 86 for 8.6
    driver_version: int
    has_managed_memory: bool
    can_prefetch: bool
    shared_bytes: int  # the most that one block can opt in to
    multiprocessors: int

    def __str__(self) -> str:
        return f"{self.name}, sm_{self.capability}, driver for CUDA {_dotted(self.driver_version)}"


def _dotted(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


@functools.cache
def bindings() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise DeviceError(f"the cuda-bindings package is missing or broken: {error}") from None
    if driver.CUDA_VERSION < _OLDEST_BINDINGS:
        found, needed = _dotted(driver.CUDA_VERSION), _dotted(_OLDEST_BINDINGS)
        raise DeviceError(f"cuda-bindings is version {found}, and TensorWasm needs {needed} or later")
    return driver


def _binding_of(function: str) -> Any:
    driver = bindings()
    name = _NAMES_IN_CUDA_12.get(function, function) if driver.CUDA_VERSION < 13000 else function
    return getattr(driver, name)


def call(function: str, *args: Any) -> Any:
    """Calls the driver and gives what it returned: nothing, one value or several."""
    try:
        result, *values = _binding_of(function)(*args)
    except RuntimeError as error:  # the bindings found no such library or function
        raise DeviceError(_why_missing(function, error)) from error
    if result:
        raise error_of(function, result)
    return values[0] if len(values) == 1 else tuple(values)


def function_address(function: str, version: int) -> int:
    """For a call through ctypes, with the signature that it had in that version of CUDA."""
    address, _ = call("cuGetProcAddress", function.encode(), version, 0)
    if not address:
        raise DeviceError(f"the NVIDIA driver lacks {function}")
    return int(address)


def _why_missing(function: str, error: RuntimeError) -> str:
    if function != "cuInit":
        return f"the NVIDIA driver lacks {function}; update it, or run `pip install 'cuda-bindings<13'`"
    if "cuGetProcAddress" in str(error):  # the bindings find every function through this one, which came with CUDA 12
        return f"the NVIDIA driver is older than CUDA 12, and {_DRIVER_NEEDED}"
    return "no NVIDIA driver is installed"


def find_card(ordinal: int) -> Card:
    call("cuInit", 0)
    if (version := call("cuDriverGetVersion")) < _OLDEST_DRIVER:
        raise DeviceError(f"the NVIDIA driver is for CUDA {_dotted(version)}, and {_DRIVER_NEEDED}")
    count = call("cuDeviceGetCount")
    if ordinal >= count:
        raise DeviceError(f"the NVIDIA driver sees {counted(count, 'GPU') if count else 'no GPU'}")
    handle = call("cuDeviceGet", ordinal)

    def attribute(name: str) -> int:
        which = getattr(bindings().CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(call("cuDeviceGetAttribute", which, handle))

    return Card(
        ordinal,
        handle,
        name=call("cuDeviceGetName", 256, handle).partition(b"\0")[0].decode(errors="replace"),
        capability=10 * attribute("COMPUTE_CAPABILITY_MAJOR") + attribute("COMPUTE_CAPABILITY_MINOR"),
        driver_version=version,
        has_managed_memory=bool(attribute("MANAGED_MEMORY")),
        can_prefetch=bool(attribute("CONCURRENT_MANAGED_ACCESS")),
        shared_bytes=attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
        multiprocessors=attribute("MULTIPROCESSOR_COUNT"),
    )


def error_of(function: str, result: Any) -> DeviceError:
    status = result.name.removeprefix("CUDA_ERROR_")
    message = f"{function} gave CUDA_ERROR_{status}"
    if status in _ADVICE:
        message = f"{_ADVICE[status]} ({message})"
    if status == "OUT_OF_MEMORY":
        return OutOfMemory(f"the GPU is out of memory ({message})")
    if status in _RUINOUS:
        return ContextRuined(f"a fault on the GPU ruined the CUDA context; restart the process: {message}", status)
    return CudaError(message, status)
