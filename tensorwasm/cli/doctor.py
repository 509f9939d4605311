"""`tensorwasm doctor`. It has to work where nothing else does, so each check imports what it needs."""

from __future__ import annotations

import functools
import importlib
import importlib.metadata
import itertools
import os
import platform
from collections.abc import Callable
from pathlib import Path

from .._version import __version__
from ..errors import DeviceError, Error, printable
from .progress import show_progress

# Each distribution, and a module that loads it, with any native code.
_PACKAGES = {
    "wasmtime": "wasmtime",
    "numpy": "numpy",
    "ml_dtypes": "ml_dtypes",
    "llvmlite": "llvmlite.binding",
    "pyelftools": "elftools",
    "demangle": "demangle",
}

_TRIAL = """(module (memory 1) (func (export "double") (param $n i32) (param $x i32)
  (loop $next
    (f32.store (local.get $x) (f32.mul (f32.load (local.get $x)) (f32.const 2)))
    (local.set $x (i32.add (local.get $x) (i32.const 4)))
    (br_if $next (local.tee $n (i32.sub (local.get $n) (i32.const 1)))))))"""
_TRIAL_ELEMENTS = 1000


def doctor_command() -> bool:
    """Says if modules can be run. A GPU, other compilers and the cache are not needed for that."""
    checks: list[tuple[str, Callable[[], str], bool]] = [
        ("tensorwasm", _installation, True),
        *((name, functools.partial(_package, name, module), True) for name, module in _PACKAGES.items()),
        ("cuda-bindings", functools.partial(_package, "cuda-bindings", "cuda.bindings.driver"), False),
        ("GPU", _gpus, False),
        ("assembler", _assembler, False),
        ("C, C++, Zig", _zig, False),
        ("Rust", _rust, False),
        ("cache", _cache, False),
        ("device", _device, True),
        ("trial run", _trial_run, True),
    ]
    healthy = True
    for name, check, needed in checks:
        try:
            with show_progress(f"checking: {name}"):
                mark, text = "ok", check()
        except Exception as error:  # a broken library may raise anything
            mark = "FAIL" if needed else "note"
            text = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
            healthy &= not needed
        print(f"{mark:6}{name:15}{printable(text)}", flush=True)
    return healthy


def _installation() -> str:
    return f"{__version__} in {Path(__file__).parent.parent}, on Python {platform.python_version()}"


def _package(name: str, module: str) -> str:
    try:
        importlib.import_module(module)
        return importlib.metadata.version(name)
    except Exception as error:
        raise Error(f"missing or broken ({error}); run `pip install --force-reinstall {name}`") from None


def _gpus() -> str:
    from ..runtime.devices import describe_device, why_no_gpu

    if reason := why_no_gpu():
        cure = (
            "The device cuda needs a card of sm_75 or later, and a driver for CUDA 12.2 or later "
            "under which `nvidia-smi` lists it"
        )
        hidden = os.environ.get("CUDA_VISIBLE_DEVICES")
        raise DeviceError(f"{reason}. {cure}" + ("" if hidden is None else f"; CUDA_VISIBLE_DEVICES is {hidden!r}"))
    ordinals = itertools.takewhile(lambda ordinal: not why_no_gpu(ordinal), itertools.count())
    return "; ".join(describe_device(f"cuda:{ordinal}") for ordinal in ordinals)


def _assembler() -> str:
    from ..ptx.assembler import why_no_assembler

    if reason := why_no_assembler():
        raise Error(f"{reason}. Only `--emit cubin` and the registers in `inspect` need it")
    return "ptxas"


def _zig() -> str:
    from ..wasm.toolchains import zig

    zig.identify()
    return f"ziglang {importlib.metadata.version('ziglang')}"


def _rust() -> str:
    from ..wasm.toolchains import rust

    if not rust.has_target(rust.LIBRARY_TARGET):
        raise Error(f"rustc cannot build Wasm; run `rustup target add {rust.LIBRARY_TARGET}`")
    if not rust.has_target(rust.PROGRAM_TARGET):
        return f"{rust.version()}; a file with a main needs `rustup target add {rust.PROGRAM_TARGET}`"
    return rust.version()


def _cache() -> str:
    from ..support import cache

    if (home := cache.folder()) is None:
        return "off"
    nearest = next(path for path in (home, *home.absolute().parents) if os.path.exists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise Error(f"{home} cannot be written, so nothing new is kept; set TENSORWASM_CACHE to another folder")
    used = sum(status.st_size for _, status in cache.files_in(home)) if nearest == home else 0
    return f"{home}, {used / 2**20:.1f} of {cache.MOST_BYTES >> 20} MiB used"


def _device() -> str:
    from ..runtime.devices import is_auto, resolve_device, resolve_memory

    device, memory = resolve_device(None), resolve_memory(None)
    chooser = "auto" if is_auto(None) else "TENSORWASM_DEVICE"
    return f"{device}, chosen by {chooser}" + (f", with {memory} memory" if device.startswith("cuda") else "")


def _trial_run() -> str:
    import numpy as np

    from .. import wasm
    from ..program import compile_for_export
    from ..runtime.devices import resolve_device

    device, x = resolve_device(None), np.arange(_TRIAL_ELEMENTS, dtype=np.float32)
    expected = 2 * x
    with compile_for_export(wasm.load(_TRIAL), "double", device, {}).instantiate(device) as instance:
        instance.exports["double"](x.size, x)
    if (x != expected).any():
        raise Error(f"a loop gave the wrong answer on {device}; this is a bug in TensorWasm or the driver")
    return f"a loop gave the right answer on {device}"
