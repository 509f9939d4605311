"""Makes a module with no Wasm, for another frontend: one memory, and functions that are exported by name."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import cast, get_args

from ..abi import declarations
from ..errors import UsageError
from . import ops
from .builder import Builder
from .core import Function, Module, Traits
from .function_builder import FunctionBuilder, lend
from .types import type_of
from .verifier import verify

_MAX_PAGES = 65536
_NUMBER_TYPES = [name for name in get_args(declarations.ValueType) if not name.endswith("ref")]


class ModuleBuilder:
    """The memory starts with `pages` of 64 KiB, has 32-bit addresses, and is exported as "memory"."""

    def __init__(self, pages: int = 1) -> None:
        if not isinstance(pages, int) or not 0 <= pages <= _MAX_PAGES:
            raise UsageError(f"a memory has from 0 to {_MAX_PAGES} pages, not {pages!r}")
        memory, export = declarations.Memory(pages), declarations.Export("memory", "memory", 0)
        self._module = Module(declarations.Declarations(memories=(memory,), exports=(export,)))
        self._unfinished: list[str] = []

    @contextmanager
    def function(
        self, name: str, params: Iterable[str] = (), results: Iterable[str] = (), *, export: bool = True
    ) -> Iterator[FunctionBuilder]:
        """The body of the `with` builds it. It is a kernel if it reaches a per-thread op."""
        function = self._declare(name, declarations.Signature(_types(params), _types(results)), export)
        code = Builder(self._module, function)
        code.offset = len(self._module.declarations.functions)
        self._unfinished.append(name)
        with lend(code) as b:
            yield b
        last = code.block
        code.end(ops.Return())
        code.finish()
        if function.results and last in function.blocks:
            raise UsageError(f"{name!r} has results, so every path through it must end with return_")
        # It stays a kernel even if the op's result is never used.
        function.traits = replace(function.traits, per_thread=any(inst.op.per_thread for inst in function.insts()))
        self._unfinished.remove(name)

    def finish(self) -> Module:
        """The verified module."""
        if self._unfinished:
            raise UsageError(f"the function {self._unfinished[0]!r} was not built to its end")
        verify(self._module)
        return self._module

    def _declare(self, name: str, signature: declarations.Signature, export: bool) -> Function:
        known = self._module.declarations
        if not isinstance(name, str) or name in ("memory", *(function.name for function in known.functions)):
            raise UsageError(f"a function needs a name that the memory and other functions do not have, not {name!r}")
        index = len(known.functions)
        # A trap finds its function by offset, so each gets one: its number, from 1.
        declared = declarations.Function(name, signature, index + 1, index + 2)
        exports = (*known.exports, declarations.Export(name, "function", index)) if export else known.exports
        self._module.declarations = replace(known, functions=(*known.functions, declared), exports=exports)
        params, results = map(type_of, signature.params), map(type_of, signature.results)
        return self._module.add(Function(symbol(name, index), params, results, Traits(index=index)))


def symbol(name: str, index: int) -> str:
    """Safe in IR text and in PTX, whatever the name holds; the index makes it unique and no PTX keyword."""
    stem = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")[:48]
    return f"{stem if stem[:1].isalpha() else 'f' + stem}${index}"


def _types(given: Iterable[str]) -> tuple[declarations.ValueType, ...]:
    names = tuple(map(str, given))
    if not set(names) <= set(_NUMBER_TYPES):
        raise UsageError(f"parameters and results are lists of {', '.join(_NUMBER_TYPES)}, not {given!r:.80}")
    return cast(tuple[declarations.ValueType, ...], names)
