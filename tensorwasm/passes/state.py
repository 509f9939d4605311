"""What the passes of one compilation know and find out, besides the IR itself."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..abi import ContextLayout
from ..abi.host_programs import HostProgram
from ..abi.loop_launch import LoopLaunch
from ..abi.manifest import LoopRemark, MatmulKernels
from ..diagnostics.places import Places
from ..errors import Unsupported
from ..ir import ops
from ..ir.builder import Builder
from ..ir.core import Function, Inst, Module, Traits
from ..ir.types import ValueType
from ..options import Options
from ..support.records import Record, changed

KERNEL_REMARK = "a kernel: every thread of the grid runs it"


class FunctionRemark(Record):
    """How parallel an export is, in one line, and what became of its loops."""

    summary: str
    loops: tuple[LoopRemark, ...]
    is_serial: bool = False  # in its main work


@dataclass(eq=False)
class Compilation:
    module: Module
    options: Options
    source_map: Places | None = None
    stack_pointer: int | None = None
    has_windows: bool = False  # some thread may have shared memory or a C stack
    private_globals: dict[int, int] = field(default_factory=dict)  # each with its offset from `abi.PRIVATE`
    mappable: list[Function] = field(default_factory=list)  # an entry of each export that a map would suit
    no_map_reasons: dict[int, str] = field(default_factory=dict)
    requests: list[tuple[ops.HostRequest, int | None]] = field(default_factory=list)  # each with its offset
    matmuls: list[MatmulKernels] = field(default_factory=list)
    reads_memory_size: bool = False  # of memory 0
    remarks: dict[int, FunctionRemark] = field(default_factory=dict)  # by function
    prologues: dict[int, HostProgram | None] = field(default_factory=dict)  # by function
    launch_tests: dict[str, HostProgram] = field(default_factory=dict)  # by proven entry
    callees: dict[int, set[int]] = field(default_factory=dict)  # by function, from before any was inlined
    loop_launches: list[LoopLaunch] = field(default_factory=list)  # by the index of a loop's request

    def __post_init__(self) -> None:
        self.layout = ContextLayout(self.module.declarations)
        self.places = self.source_map or Places(self.module.declarations)

    @cached_property
    def is_offloaded(self) -> bool:
        """Whether it is a nest of a hosted run, whose serial code the CPU can take back."""
        return any(function.has(ops.Checkpoint) for function in self.functions())

    def functions(self) -> list[Function]:
        """A snapshot, so that a pass may add more."""
        return list(self.module.functions.values())

    def entries(self, *roles: str) -> list[Function]:
        return [function for function in self.module.functions.values() if function.traits.role in roles]

    def refuse(self, message: str, inst: Inst) -> Unsupported:
        return Unsupported(message, self.module.declarations.function_at(inst.offset), inst.offset)

    def support(
        self,
        name: str,
        params: Iterable[ValueType],
        results: Iterable[ValueType],
        body: Callable[..., None],
        threaded: bool = False,
    ) -> ops.Call:
        """A call of a function of the runtime's own. The first time, `body(builder, *parameters)` builds it."""
        name = f"${name}{'_threaded' if threaded else ''}"
        if name not in self.module.functions:
            function = self.module.add(Function(name, params, results, Traits(threaded=threaded)))
            builder = Builder(self.module, function)
            body(builder, *function.params)
            builder.finish()
        return ops.Call(name)


def update_traits(function: Function, **changes: Any) -> None:
    function.traits = changed(function.traits, **changes)
