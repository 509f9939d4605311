"""Modules from `wasm-tools smith`, which knows corners of the language that our generators do not."""

from __future__ import annotations

from random import Random

from tensorwasm import wasm

from .case import Call, Case
from .tools import ToolFailure, wasm_tools
from .values import TYPES, random_bits

_ATTEMPTS = 20
_PROPOSALS = {
    "true": "bulk-memory extended-const memory64 multi-value reference-types relaxed-simd simd tail-call threads",
    "false": "compact-imports custom-descriptors custom-page-sizes exceptions gc shared-everything-threads "
    "wide-arithmetic",
}
# Every memory and table has a small maximum, since the size at which growth fails is outside the promise.
_SETTINGS = {
    **{f"{name}-enabled": enabled for enabled, names in _PROPOSALS.items() for name in names.split()},
    "fuel": 200,
    "export-everything": "true",
    "max-imports": 0,
    "min-types": 2,
    "max-types": 5,
    "min-funcs": 1,
    "max-funcs": 3,
    "max-globals": 5,
    "max-memories": 2,
    "memory-max-size-required": "true",
    "max-memory32-bytes": 4 << 16,
    "max-memory64-bytes": 4 << 16,
    "max-tables": 2,
    "table-max-size-required": "true",
    "max-table-elements": 40,
    "max-data-segments": 3,
    "max-element-segments": 3,
    "max-elements": 8,
}
_ONLY_HOSTED = ("exceptions", "gc", "wide-arithmetic")
_HOSTED = {"max-types": 12, "max-funcs": 8, "limit-arrays-in-const-exprs": "true"}
_MIXES = ("numeric,variable,control,parametric", "vector,numeric,variable,memory", "reference,table,control,variable")


def generate(rng: Random, is_hosted: bool = False) -> Case:
    settings = _SETTINGS | {
        "disallow-traps": rng.choice(("true", "false")),
        "generate-custom-sections": rng.choice(("true", "false")),
        "min-uleb-size": rng.choice((1, 1, 2, 5)),
        "min-memories": rng.choice((0, 1, 1)),
        "max-instructions": rng.choice((30, 80)),
    }
    if rng.random() < 0.4:
        settings["allowed-instructions"] = rng.choice(_MIXES)
    if is_hosted:
        settings |= _HOSTED | {f"{name}-enabled": rng.choice(("true", "false")) for name in _ONLY_HOSTED}
    binary = _smith(rng, [f"--{name}={value}" for name, value in settings.items()])
    signatures = list(wasm.decode(binary).declarations.exported_signatures().values())
    calls = (
        Call(export, tuple(random_bits(rng, type) for type in signature.params))
        for export, signature in [*enumerate(signatures)] * 3
        if not is_hosted or all(type in TYPES for type in signature.params + signature.results)
    )
    return Case(binary, tuple(calls))


def _smith(rng: Random, options: list[str]) -> bytes:
    attempts = _ATTEMPTS
    while True:
        try:
            return wasm_tools("smith", "--ensure-termination", *options, stdin=rng.randbytes(8192))
        except ToolFailure:  # some inputs give no module, but a wrong option fails every time
            if not (attempts := attempts - 1):
                raise
