"""Turns the user's choices into a process and its offloader."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..abi.wasi import Streams, Wasi, configure
from ..errors import UsageError, warn
from ..options import Options
from ..runtime import devices
from .hooking import Hooking
from .offloader import Offloader
from .policy import Policy
from .process import Engine, Process

OFFLOAD = ("auto", "always", "never")


@dataclass(frozen=True)
class Settings:
    """`options` are the compiler's. A `policy` replaces the one that `offload` names."""

    device: str | None = None
    wasi: Wasi = field(default_factory=Wasi)
    offload: str = "auto"
    exact_nans: bool = False
    seed: int = 0
    options: Mapping[str, Any] = field(default_factory=dict)
    policy: Policy | None = None
    streams: Streams | None = None
    profile: bool = False
    is_sampled: bool = False

    def __post_init__(self) -> None:
        if self.offload not in OFFLOAD:
            raise UsageError(f"offload is one of {', '.join(OFFLOAD)}, not {self.offload!r:.60}")
        if not isinstance(self.wasi, Wasi):
            raise UsageError(f"wasi is a tw.Wasi, not {self.wasi!r:.60}")
        if not isinstance(self.exact_nans, bool):
            raise UsageError(f"exact_nans is True or False, not {self.exact_nans!r:.60}")
        if not isinstance(self.seed, numbers.Integral):
            raise UsageError(f"a seed is an integer, not {self.seed!r:.60}")
        options = Options.of(**self.options)
        if options.require_parallel or options.exports is not None:
            name = "--require-parallel" if options.require_parallel else "exports"
            raise UsageError(f"{name} is for compiling ahead of time; a hosted module runs whole, parallel or not")
        devices.resolve_memory(options.memory)

    def make(
        self, binary: bytes, takes_arrays: bool, is_interruptible: bool, is_reported: bool
    ) -> tuple[Process, Offloader]:
        """Each of the three switches costs the CPU some speed."""
        device = self._choose_device()
        options = Options.of(**{"arch": devices.native_arch(device) or Options.arch} | dict(self.options))
        offloader = Offloader(device, options, int(self.seed), self.policy or self.offload, bool(self.profile))
        offloads = device != "wasmtime" and self.offload != "never" and not options.serial
        if not offloads:
            offloader.failure = "offloading is off" if device != "wasmtime" or self.device else "there is no GPU"
        hooking = Hooking(
            offloads,
            offloader.policy.guards_all,
            offloader.policy.guards_headers,
            is_reported,
            takes_arrays,
            self.is_sampled,
        )
        engine = Engine(self.exact_nans, is_reported and device == "sim" and not self.is_sampled, is_interruptible)
        return Process(binary, engine, hooking, configure(self.wasi, self.streams), options.max_memory), offloader

    def _choose_device(self) -> str:
        if not devices.is_auto(self.device):
            return devices.resolve_device(self.device)
        if self.offload == "never":
            return "wasmtime"
        if reason := devices.why_no_gpu():
            warn(f"running on the CPU alone, as there is no GPU: {reason}")
        return "wasmtime" if reason else "cuda:0"
