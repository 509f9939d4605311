"""TensorWasm compiles WebAssembly to PTX: the same bits as on the CPU, still sandboxed.

Each public name is imported on first use, so compiling never pays for NumPy, the simulator or the CUDA bindings.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from ._version import __version__
from .support import sources as _sources  # noqa: F401 - it must see the files before any of them is imported

if TYPE_CHECKING:
    from . import ir
    from .abi.wasi import Wasi
    from .blueprint import Blueprint
    from .blueprint.stack_ops import Constant, Dup
    from .diagnostics.remarks import Remark, advice_for
    from .errors import (
        BuildError,
        DeviceError,
        Error,
        Exit,
        InvalidModule,
        OutOfMemory,
        TensorWasmWarning,
        Trap,
        Unsupported,
        UsageError,
    )
    from .guest import get_include
    from .hosted.instance import instantiate
    from .ir import Barrier, ElemType, LoadUnified, MatMul, StoreUnified, TensorWasmOp, VecAdd, VecFma, VecMul, parse_ir
    from .linker import define_imports
    from .matmul.features import MatmulFeatures
    from .matmul.layouts import LaneLayout
    from .matmul.tile import WmmaTile
    from .pipeline import emit, lower
    from .program import Program, compile, load
    from .reference.compare import compare
    from .reference.report import Report
    from .runtime.arrays.array import Array
    from .runtime.imports.host_functions import caller
    from .runtime.instance import Instance
    from .runtime.machine import ImportedMemory, ImportedTable
    from .wasm.toolchains import build

__all__ = [
    "Array",
    "Barrier",
    "Blueprint",
    "BuildError",
    "Constant",
    "DeviceError",
    "Dup",
    "ElemType",
    "Error",
    "Exit",
    "ImportedMemory",
    "ImportedTable",
    "Instance",
    "InvalidModule",
    "LaneLayout",
    "LoadUnified",
    "MatMul",
    "MatmulFeatures",
    "OutOfMemory",
    "Program",
    "Remark",
    "Report",
    "StoreUnified",
    "TensorWasmOp",
    "TensorWasmWarning",
    "Trap",
    "Unsupported",
    "UsageError",
    "VecAdd",
    "VecFma",
    "VecMul",
    "Wasi",
    "WmmaTile",
    "__version__",
    "advice_for",
    "build",
    "caller",
    "compare",
    "compile",
    "define_imports",
    "emit",
    "get_include",
    "instantiate",
    "ir",
    "load",
    "lower",
    "parse_ir",
]

_NAMES_BY_MODULE = {
    "blueprint": "Blueprint",
    "blueprint.stack_ops": "Constant Dup",
    "errors": "BuildError DeviceError Error Exit InvalidModule OutOfMemory "
    "TensorWasmWarning Trap Unsupported UsageError",
    "guest": "get_include",
    "hosted.instance": "instantiate",
    "ir": "Barrier ElemType LoadUnified MatMul StoreUnified TensorWasmOp VecAdd VecFma VecMul parse_ir",
    "linker": "define_imports",
    "matmul.features": "MatmulFeatures",
    "matmul.layouts": "LaneLayout",
    "matmul.tile": "WmmaTile",
    "pipeline": "emit lower",
    "program": "Program compile load",
    "reference.compare": "compare",
    "reference.report": "Report",
    "diagnostics.remarks": "Remark advice_for",
    "runtime.arrays.array": "Array",
    "runtime.imports.host_functions": "caller",
    "runtime.instance": "Instance",
    "runtime.machine": "ImportedMemory ImportedTable",
    "abi.wasi": "Wasi",
    "wasm.toolchains": "build",
}

if not TYPE_CHECKING:  # or a type checker would accept every misspelt name

    def __getattr__(name):
        if name == "ir":
            return importlib.import_module(".ir", __name__)
        for module, names in _NAMES_BY_MODULE.items():
            if name in names.split():
                return getattr(importlib.import_module(f".{module}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
