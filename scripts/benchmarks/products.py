"""Times both matmul engines beside cuBLAS, on the same f16 matrices in device memory, and checks each answer."""

from __future__ import annotations

import ctypes
import sys
from pathlib import Path

import numpy as np

import tensorwasm as tw
from tensorwasm.runtime.cuda.driver import call, find_card
from tensorwasm.runtime.cuda.events import Stopwatch
from tensorwasm.runtime.devices import native_arch
from tensorwasm.runtime.values import NDArray

from .gpu import device_seconds

SMALL, *LARGE = SIZES = 64, 4096, 8192
_CUDA_TYPES = {"f32": 0, "f16": 2, "bf16": 14}
_COMPUTE_F32, _ANY_ALGORITHM = 68, -1
_PARAMS, _ARGS = f"(param{' i32' * 10})", "".join(f"(local.get {number})" for number in range(10))


def module_of(product: str) -> str:
    return f"""(module (import "tensorwasm" "matmul.{product}" (func $multiply {_PARAMS})) (memory 1)
      (func (export "f") {_PARAMS} (call $multiply {_ARGS})))"""


def compare_engines(size: int, device: str) -> str:
    cublas = find_cublas()
    a, b = (2 * np.random.default_rng(0).random((2, size, size), np.float32) - 1).astype(np.float16)
    seconds = _time_engine("wmma", device, a, b, None) | _time_engine("mma", device, a, b, cublas)

    def shown(who: str) -> str:
        share = f", {seconds['cuBLAS'] / seconds[who]:.0%} of cuBLAS" if cublas and who != "cuBLAS" else ""
        return f"{who} {seconds[who] * 1e3:.3f} ms ({2 * size**3 / seconds[who] / 1e12:.1f} TFLOP/s{share})"

    return "; ".join([*map(shown, seconds), *([] if cublas else ["cuBLAS was not found"])])


def find_cublas() -> ctypes.CDLL | None:
    """The system's, or the one that PyTorch's wheels bring."""
    in_wheels = [path for folder in sys.path for path in Path(folder).glob("nvidia/*/lib/libcublas.so.*")]
    for name in ("libcublas.so.13", "libcublas.so.12", *in_wheels):
        try:
            return ctypes.CDLL(str(name))
        except OSError:
            continue
    return None


def _time_engine(engine: str, device: str, a: NDArray, b: NDArray, cublas: ctypes.CDLL | None) -> dict[str, float]:
    """Seconds for the engine, and for cuBLAS if it is given."""
    size = len(a)
    program = tw.compile(module_of("f16.f32.nn"), native_arch(device) or "", engine=engine, memory="device")
    rows = slice(None, None, size // 8 + 1)
    expected = a[rows].astype(np.float32) @ b.astype(np.float32)
    with program.instantiate(device) as instance:
        left, right, c = (instance.array(x) for x in (a, b, np.zeros(a.shape, np.float32)))

        def check_answer(who: str) -> None:
            np.testing.assert_allclose(c.numpy()[rows], expected, atol=size * 1e-5, err_msg=f"{who} is wrong")
            instance.memory.write(c.ptr, bytes(4 * size))

        args = size, size, size, left, size, right, size, c, size, 0
        seconds = {engine: device_seconds(device, lambda _: instance.exports.f(*args))[0]}
        check_answer(engine)
        if cublas:
            addresses = [instance.machine.memory_base(0) + x.ptr for x in (left, right, c)]
            seconds["cuBLAS"] = time_cublas(cublas, device, (size,) * 3, ("f16", "f32"), addresses)
            check_answer("cuBLAS")
    return seconds


def time_cublas(
    cublas: ctypes.CDLL, device: str, sizes: tuple[int, ...], types: tuple[str, str], addresses: list[int]
) -> float:
    """`types` are of the inputs and of C."""
    (m, n, k), (inputs, output) = sizes, map(_CUDA_TYPES.get, types)
    card = find_card(int(device.partition(":")[2]))
    handle, one, zero = ctypes.c_void_p(), ctypes.c_float(1), ctypes.c_float(0)
    a, b, c = map(ctypes.c_void_p, addresses)

    def multiply(stopwatch: Stopwatch) -> None:
        # cuBLAS is column-major, so it makes C transposed, of B and A.
        operands = ctypes.byref(one), b, inputs, n, a, inputs, k, ctypes.byref(zero), c, output, n
        with stopwatch.span():
            status = cublas.cublasGemmEx(handle, 0, 0, n, m, k, *operands, _COMPUTE_F32, _ANY_ALGORITHM)
        assert status == 0, f"cublasGemmEx gave status {status}"

    call("cuCtxPushCurrent", call("cuDevicePrimaryCtxRetain", card.handle))
    try:
        assert cublas.cublasCreate_v2(ctypes.byref(handle)) == 0, "cuBLAS did not start"
        return device_seconds(device, multiply)[0]
    finally:
        cublas.cublasDestroy_v2(handle)
        call("cuCtxPopCurrent")
        call("cuDevicePrimaryCtxRelease", card.handle)
