"""`instantiate`: an instance whose code runs on the CPU, with its hot loops on the GPU."""

from __future__ import annotations

from typing import Any

from .. import wasm
from ..abi.wasi import Wasi
from ..runtime.imports.linking import Imports, link
from ..runtime.instance import Instance
from .machine import HostedMachine
from .offloader import Offloader
from .settings import Settings


class HostedInstance(Instance):
    def __init__(self, machine: HostedMachine, offloader: Offloader) -> None:
        super().__init__(machine.manifest, machine, offloader.options.heap_size)
        self._offloader = offloader
        self.sampler = machine.sampler

    def report(self) -> dict[str, Any]:
        """What ran where since the instance was made, and why, as `tensorwasm exec --report` writes it."""
        with self._store.lock:
            return self._offloader.report()


def instantiate(
    source: wasm.Source,
    device: str | None = None,
    imports: Imports | None = None,
    wasi: Wasi | None = None,
    offload: str = "auto",
    *,
    exact_nans: bool = False,
    seed: int = 0,
    profile: bool = False,
    cflags: wasm.Flags = (),
    **options: Any,
) -> HostedInstance:
    """Runs the start function, and a reactor's `_initialize`. `options` are those of `compile`."""
    settings = Settings(device, Wasi() if wasi is None else wasi, offload, exact_nans, seed, options, profile=profile)
    return start(wasm.read_binary(source, cflags), settings, {} if imports is None else imports)


def start(binary: bytes, settings: Settings, imports: Imports) -> HostedInstance:
    has_timeout = settings.options.get("timeout") is not None
    process, offloader = settings.make(binary, takes_arrays=True, is_interruptible=has_timeout, is_reported=False)
    try:
        machine = HostedMachine(process, offloader, link(process.module.declarations, imports, offloader.options))
        instance = HostedInstance(machine, offloader)
        machine.start()
    except BaseException:
        offloader.close()
        raise
    return instance
