"""Runs a WASI command from start to end, as `wasmtime run` does."""

from __future__ import annotations

import time
from typing import Any

from ..abi import wasi
from ..errors import Exit, UsageError
from .sampling import Sample
from .settings import Settings

_ENTRIES = ("", "_start")  # the first is an older name for the second


class Command:
    """With `is_interruptible`, wasmtime itself keeps the timeout. Otherwise the caller must end the process."""

    def __init__(self, binary: bytes, settings: Settings, is_interruptible: bool, is_reported: bool) -> None:
        self._process, self._offloader = settings.make(binary, False, is_interruptible, is_reported)
        self._timeout = self._offloader.options.timeout if is_interruptible else None
        self.linker = self._process.linker
        self._instance: object = None
        self._is_ready = False
        self.offloads = self._offloader.offloads
        self.counts = self._offloader.counts
        self.seconds = 0.0  # of the run, without compiling the module

    def run(self) -> int:
        """Gives the exit status. A trap is raised."""
        process, offloader = self._process, self._offloader
        signatures = process.module.declarations.exported_signatures()
        entry = next((name for name in _ENTRIES if name in signatures), None)
        if entry is None and process.module.declarations.start is None and "_initialize" not in signatures:
            raise UsageError("the module is no command, as it exports no _start; run an export with `tensorwasm run`")
        if entry is not None and signatures[entry].params:
            raise UsageError(f"the module is no command, as its _start takes arguments: {signatures[entry]}")
        self._link()
        self._is_ready, start = True, time.perf_counter()
        try:
            offloader.begin_call(self._timeout)
            process.start(self._timeout)
            if entry is not None:
                process.call(entry, signatures[entry], (), self._timeout)
        except Exit as ending:
            return ending.status
        finally:
            self.seconds = time.perf_counter() - start
        return 0

    @property
    def samples(self) -> list[Sample]:
        return self._process.sampler.samples if self._process.sampler else []

    def _link(self) -> None:
        process, offloader = self._process, self._offloader
        declared = process.module.declarations
        items = [*declared.functions, *declared.memories, *declared.tables, *declared.globals]
        if all(not item.imported or item.imported.module in wasi.MODULES for item in items):  # type: ignore[attr-defined]
            process.instantiate(offloader.on_guard)
            offloader.attach(process)
            return
        from ..runtime.imports.linking import link  # these need NumPy, which takes long to import
        from .instance import HostedInstance
        from .machine import HostedMachine

        self._instance = HostedInstance(
            HostedMachine(process, offloader, link(declared, {}, offloader.options)), offloader
        )

    def report(self) -> dict[str, Any] | None:
        """None if the module was never instantiated."""
        if not self._is_ready:
            return None
        counts_operators = self._process.settings.counts_operators
        return self._offloader.report() | ({"cpu_operators": self._process.operators} if counts_operators else {})

    def close(self) -> None:
        self._offloader.close()
        self._process.store.close()  # and with it the program's files
