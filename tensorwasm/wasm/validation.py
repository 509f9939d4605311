"""Validation by wasmtime, and the naming of proposals that it knows and we do not."""

from __future__ import annotations

import functools
import re

import wasmtime

from ..abi.limits import MODULE_BYTES
from ..errors import InvalidModule, Unsupported, printable
from .decoder import first_foreign_instruction

_SUPPORTED = (
    "wasm_simd",
    "wasm_relaxed_simd",
    "wasm_bulk_memory",
    "wasm_multi_value",
    "wasm_reference_types",
    "wasm_threads",
    "wasm_memory64",
    "wasm_multi_memory",
    "wasm_tail_call",
)

# A proposal may build on those before it.
_UNSUPPORTED = {
    "wasm_wide_arithmetic": "wide arithmetic",
    "wasm_custom_page_sizes": "custom page sizes",
    "wasm_exceptions": "exceptions",
    "wasm_function_references": "typed function references",
    "wasm_gc": "GC",
    "wasm_stack_switching": "stack switching",
}

_COMPONENT_VERSION = b"\x01\x00"


def supported_config(extra_proposals: int = 0) -> wasmtime.Config:
    """A wasmtime configuration with exactly the proposals that the compiler takes."""
    config = wasmtime.Config()
    for proposal in _SUPPORTED:
        setattr(config, proposal, True)
    for position, proposal in enumerate(_UNSUPPORTED):
        setattr(config, proposal, position < extra_proposals)
    return config


def validate(binary: bytes) -> None:
    if len(binary) > MODULE_BYTES:
        raise Unsupported(f"the module has {len(binary):,} bytes, and the limit is {MODULE_BYTES >> 20} MiB")
    if binary[6:8] == _COMPONENT_VERSION:
        raise Unsupported("components are not supported; compile the core module inside it")
    complaint = _complaint(binary, _engine(0))
    if complaint is None:
        return
    for count, proposal in enumerate(_UNSUPPORTED.values(), start=1):
        if _complaint(binary, _engine(count)) is None:
            raise _refusal(binary, proposal)
    if "legacy" in complaint and "exception" in complaint:  # wasmtime cannot validate the first design at all
        raise _refusal(binary, "exceptions")
    raise InvalidModule(f"invalid module: {complaint}")


def validate_for(engine: wasmtime.Engine, binary: bytes) -> None:
    """For a module that wasmtime is to run itself."""
    if binary[6:8] == _COMPONENT_VERSION:
        raise Unsupported("components are not supported; build a core module, as the target wasm32-wasip1 does")
    if (complaint := _complaint(binary, engine)) is None:
        return
    if "legacy" in complaint and "exception" in complaint:
        raise Unsupported("wasmtime cannot run the first design of exceptions; build with the one that has try_table")
    raise InvalidModule(f"wasmtime cannot run this module: {complaint}")


def _refusal(binary: bytes, proposal: str) -> Unsupported:
    if found := first_foreign_instruction(binary):
        name, own_proposal, function, offset = found
        also = "" if own_proposal == proposal else f" (nor is {proposal})"
        return Unsupported(f"the {own_proposal} proposal is not supported{also}: {name}", function, offset)
    return Unsupported(f"the module uses the {proposal} proposal, which is not supported")


def _complaint(binary: bytes, engine: wasmtime.Engine) -> str | None:
    try:
        wasmtime.Module.validate(engine, binary)
    except wasmtime.WasmtimeError as error:
        return printable(re.sub(r"\s+", " ", str(error)).strip())[:300]
    return None


@functools.cache
def _engine(extra_proposals: int) -> wasmtime.Engine:
    config = supported_config(extra_proposals)
    config.parallel_compilation = False  # its thread pool does not survive a fork
    return wasmtime.Engine(config)
