"""Launches and maps in a hosted instance. The export is compiled whole at its first use, and runs on the mirror."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from .. import wasm
from ..errors import Trap, Unsupported, printable
from ..runtime.machine import Linkage
from ..wasm.code import instructions_of
from .imports import is_per_thread
from .offloader import Offloader
from .process import Process
from .sites import CUSTOM_OPS

if TYPE_CHECKING:
    from ..runtime.ptx_machine import PtxMachine

# The device has the tables and segments as they start, and only the first memory.
_UNMIRRORED = ("table.set", "table.grow", "table.fill", "table.copy", "table.init", "data.drop", "elem.drop")


def find_kernels(process: Process) -> set[int]:
    """The functions that reach a per-thread import by direct calls."""
    module = process.module
    functions = list(enumerate(module.declarations.functions))
    pending = [i for i, f in functions if f.imported and f.imported.module == CUSTOM_OPS and is_per_thread(process, f)]
    if not pending:
        return set()
    callers: dict[int, set[int]] = {}
    for index, function in functions:
        for _, opcode, callee in instructions_of(module.binary, function):
            if opcode.name in ("call", "return_call"):
                callers.setdefault(callee, set()).add(index)
    found = set(pending)
    for index in pending:
        pending += callers.get(index, set()) - found
        found.update(pending)
    return found


class Threads:
    def __init__(self, process: Process, offloader: Offloader, linkage: Linkage) -> None:
        self._process = process
        self._offloader = offloader
        self._linkage = linkage
        self._machines: dict[str, PtxMachine] = {}

    def _machine(self, export: str) -> PtxMachine:
        from ..program import compile_module

        if export not in self._machines:
            if self._offloader.device == "wasmtime":
                raise Unsupported(f"a launch or map of {printable(export)} needs a device: give device='cuda' or 'sim'")
            module = wasm.load(self._process.module.binary)
            options = replace(self._offloader.options, exports=(export,), serial=True, no_maps=False)
            program = compile_module(module, options)
            if len(module.declarations.memories) > 1 or _changes_tables(module):
                raise Unsupported(
                    f"a hosted instance cannot launch or map {printable(export)}, since the module has several "
                    "memories, or changes its tables or segments; use tw.compile"
                )
            linkage = replace(self._linkage, functions={})
            self._machines[export] = self._offloader.backend.load(program.ptx, program.manifest, linkage)
        return self._machines[export]

    @contextmanager
    def running(self, export: str) -> Iterator[PtxMachine]:
        process, machine = self._process, self._machine(export)
        backend, globals_ = self._offloader.backend, process.module.declarations.globals
        backend.deadline = process.deadline  # outside a call there is none, and the machine keeps its own timeout
        machine.linkage = replace(machine.linkage, timeout=self._linkage.timeout)
        with backend.counting(machine):
            backend.mirror.upload()
            for index, declared in enumerate(globals_):
                if declared.mutable and not declared.type.endswith("ref"):
                    machine.set_global(index, process.get_global(index))
            machine.show_memory(process.shown_bytes)
            backend.mirror.note_untracked_stores()
            try:
                yield machine
            except Trap:
                backend.mirror.commit()
                raise
            backend.mirror.commit()


def _changes_tables(module: wasm.Module) -> bool:
    bodies = (instructions_of(module.binary, f) for f in module.declarations.functions)
    return any(opcode.name in _UNMIRRORED for body in bodies for _, opcode, _ in body)
