"""Launches a kernel from a PTX file with only cuda-bindings, as a host in any language could.

docs/internals/abi.md describes what it does.

tensorwasm compile wat_samples/block_sum.wat -o out.ptx
python examples/launch_ptx.py out.ptx
"""

from __future__ import annotations

import base64
import ctypes
import json
import math
import struct
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from cuda.bindings import driver as cu

MARKER = "// tensorwasm-manifest "
FORMATS = {"i32": "i", "i64": "q", "f32": "f", "f64": "d"}


def call(function: Any, *args: Any) -> Any:
    status, *values = function(*args)
    if status:
        raise RuntimeError(f"{function.__name__} gave {status.name}")
    return values[0] if values else None


def constant(expression: list[Any]) -> int:
    [(step, bits)] = expression
    if step != "const":
        raise ValueError("this host evaluates only plain constants")
    return int(bits)


class Host(ExitStack):
    """An instance of a module with one 32-bit memory at most, no table or passive segment, and no start-up code."""

    def __init__(self, ptx: str, memory_bytes: int) -> None:
        super().__init__()
        version, _, body = ptx.partition(MARKER)[2].partition("\n")[0].split(" ", 2)
        if version != "1":
            raise ValueError(f"this host reads format 1, not {version}")
        self.manifest = json.loads(body)
        declared = self.manifest["declarations"]
        self.exports = {export["name"]: export["index"] for export in declared.get("exports", [])}
        if declared.keys() & {"tables", "start"} or "_initialize" in self.exports:
            raise ValueError("this host sets up no tables, and runs no start-up code")

        call(cu.cuInit, 0)
        card = call(cu.cuDeviceGet, 0)
        call(cu.cuCtxPushCurrent, call(cu.cuDevicePrimaryCtxRetain, card))
        self.callback(cu.cuDevicePrimaryCtxRelease, card)
        self.callback(cu.cuCtxPopCurrent)
        log, jit = bytearray(4096), cu.CUjit_option
        options = [jit.CU_JIT_ERROR_LOG_BUFFER, jit.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        status, self.module = cu.cuModuleLoadDataEx(ptx.encode() + b"\0", 2, options, [log, len(log)])
        if status:
            raise RuntimeError(f"{status.name}: {log.decode().rstrip(chr(0))}")
        self.callback(cu.cuModuleUnload, self.module)

        self.memory, self.memory_bytes = self.allocate(memory_bytes), memory_bytes
        for data in declared.get("data", []):
            start, content = constant(data["offset"]), base64.b64decode(data["content"])
            if start + len(content) > memory_bytes:
                raise ValueError("a data segment lies outside the memory")
            self.write(self.memory + start, content)
        self.context = self.allocate(self.manifest["context_bytes"])
        for index, variable in enumerate(declared.get("globals", [])):
            slot = self.context + self.manifest["globals_offset"] + 16 * index
            self.write(slot, constant(variable["initial"]).to_bytes(16, "little"))

    def allocate(self, size: int) -> int:
        address = call(cu.cuMemAlloc, size)
        self.callback(cu.cuMemFree, address)
        call(cu.cuMemsetD8, address, 0, size)
        return int(address)

    def write(self, address: int, content: bytes) -> None:
        call(cu.cuMemcpyHtoD, address, content, len(content))

    def read(self, address: int, size: int) -> bytes:
        content = bytearray(size)
        call(cu.cuMemcpyDtoH, content, address, size)
        return bytes(content)

    def run(self, export: str, role: str, blocks: int, threads: int, args: Sequence[float]) -> None:
        """Runs the export's "launch" or "map" entry on a one-dimensional grid, and waits for it."""
        entry = next(f[role] for f in self.manifest["functions"] if f["index"] == self.exports[export])
        ambients = {
            "context": self.context,
            "memory0": self.memory,
            "memory0_size": self.memory_bytes,
            "windows": 0x7D5A_0000,
            "timeout": int(self.manifest.get("timeout", 0) * 1e9),
            "first_block": 0,
            "grid_dim_x": blocks,
            "grid_dim_y": 1,
            "grid_dim_z": 1,
        }
        if "scratch_bytes" in entry:
            ambients["scratch"] = self.allocate(entry["scratch_bytes"] * blocks * threads)
        values = [ambients[name] for name in entry.get("ambients", [])]
        layout = "Q" * len(values) + "".join(FORMATS[type_] for type_ in entry.get("params", []))
        packed = struct.pack(layout, *values, *args)  # struct aligns each value to its size, as PTX does
        params, size = ctypes.create_string_buffer(packed), ctypes.c_size_t(len(packed))
        # CU_LAUNCH_PARAM_BUFFER_POINTER, CU_LAUNCH_PARAM_BUFFER_SIZE and CU_LAUNCH_PARAM_END
        extra = (ctypes.c_void_p * 5)(1, ctypes.addressof(params), 2, ctypes.addressof(size), 0)

        shared = entry.get("shared_bytes", 0)
        if "warp_shared_bytes" in entry:
            shared = 128 * math.ceil(shared / 128) + entry["warp_shared_bytes"] * math.ceil(threads / 32)
        function = call(cu.cuModuleGetFunction, self.module, entry["name"].encode())
        most_shared = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        call(cu.cuFuncSetAttribute, function, most_shared, shared)

        self.write(self.context, bytes(32))  # clears the trap record
        call(cu.cuLaunchKernel, function, blocks, 1, 1, threads, 1, 1, shared, 0, 0, ctypes.addressof(extra))
        code, offset, *place = struct.unpack("<8I", self.read(self.context, 32))  # the copy waits for the kernel
        if code:
            kind = self.manifest["traps"][code - 1]
            raise RuntimeError(f"trap: {kind} at offset {offset:#x}, block {place[:3]}, thread {place[3:]}")


def main(path: str) -> None:
    n, blocks = 1000, 4
    x, sums = 1024, 8192  # Wasm addresses, which count from the start of linear memory
    with Host(Path(path).read_text(encoding="ascii"), memory_bytes=65536) as host:
        host.write(host.memory + x, struct.pack(f"{n}f", *range(n)))
        host.run("block_sum", "launch", blocks, 256, [n, x, sums])
        print(*struct.unpack(f"{blocks}f", host.read(host.memory + sums, 4 * blocks)))


if __name__ == "__main__":
    main(*sys.argv[1:])
