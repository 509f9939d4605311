"""A module's functions on their way from text to host code, and the linking of an entry with all that it calls.

A function is lowered when an entry that can reach it is first launched, so errors do not depend on the path taken. It
is compiled when a thread first enters it, without optimisation, and again with it once that would have paid off.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass

from . import jit
from .errors import PtxError
from .lower import Lowered, lower_function
from .lower.builder import Routine, parameter_offsets
from .native import library, scheduler
from .native.dialect import Array, Record
from .native.emitter import DECLARATIONS
from .native.state import LOCAL_START, SHARED_START, Function
from .parser import Body, Definition, Index, Signature, Variable, at_line
from .profile import ROUTINES
from .segments import Plan, plan_segments

# Optimising takes about as long as running this many instructions unoptimised: so many, and so many more for each one
# in the function. Past a certain size LLVM's time stops being linear.
HOT_BASE = 5_000_000
HOT_PER_INSTRUCTION = 150_000
MAX_OPTIMISED = 4000


class Unit:
    """One entry or function."""

    def __init__(self, program: Program, definition: Definition) -> None:
        self.definition = definition
        self.signature = definition.parse_signature(program.index.scope)
        self.record = Function()
        self.lowered: Lowered | None = None
        self.plan = Plan()

    @functools.cached_property
    def parameters(self) -> list[tuple[int, int]]:
        variables = self.signature.parameters
        return [(offset, v.size) for offset, v in zip(parameter_offsets(variables), variables, strict=True)]


@dataclass
class Kernel:
    """An entry, with everything that a launch needs to know."""

    entry: Unit
    units: list[Unit]
    routines: list[Routine]
    symbols: Array[int]
    instructions: int
    transfer_size: int
    stack_size: int
    local_size: int
    static_shared_size: int  # up to where the dynamic part starts


class Program:
    def __init__(self, index: Index, profile: bool, *, is_lone: bool = False) -> None:
        """A lone program is profiled in a faster way, which serves only blocks of one thread."""
        self._profile, self.is_lone = profile, is_lone
        self.index = index
        self.target = self.index.settings["target"]
        self.architecture = int(self.target.removeprefix("sm_").rstrip("af"))
        self._arena = jit.CodeArena()
        self._records: list[Record] = []  # that code in the arena points to
        self._units: dict[str, Unit] = {}
        self._by_record: dict[int, Unit] = {}
        self._kernels: dict[str, Kernel] = {}
        self._symbols: dict[Variable, int] = {}
        self._bodies: dict[Unit, Body] = {}

    def unit(self, name: str, *, is_entry: bool) -> Unit:
        definition = self.index.definitions.get(name)
        if definition is None or definition.is_entry != is_entry:
            raise PtxError(f"the module has no {'entry' if is_entry else 'function'} named {name}")
        if name not in self._units:
            unit = Unit(self, definition)
            self._by_record[unit.record.address] = unit
            self._units.setdefault(name, unit)
        return self._units[name]

    def callee(self, name: str) -> tuple[Function, Signature]:
        unit = self.unit(name, is_entry=False)
        return unit.record, unit.signature

    def symbol_index(self, variable: Variable) -> int:
        return self._symbols.setdefault(variable, len(self._symbols))

    # Linking

    def kernel(self, name: str) -> Kernel:
        if name not in self._kernels:
            self._kernels[name] = self._link(self.unit(name, is_entry=True))
        return self._kernels[name]

    def _link(self, entry: Unit) -> Kernel:
        depths = self._stack_sizes(entry)
        parts = [self._lowered(unit) for unit in depths]
        addresses, ends = _place([*{variable: None for part in parts for variable in part.variables}])
        table = [0] * len(self._symbols)
        for variable, address in addresses.items():
            table[self._symbols[variable]] = address
        routines = [scheduler.run, *{routine: None for part in parts for routine in part.routines}]
        library.require([scheduler.run])
        return Kernel(
            entry,
            list(depths),
            routines + ROUTINES if self._profile and not self.is_lone else routines,
            Array.of(table),
            instructions=sum(part.instructions for part in parts),
            transfer_size=max(part.transfer_size for part in parts),
            stack_size=depths[entry],
            local_size=ends["local"] - LOCAL_START,
            static_shared_size=ends["shared"] - SHARED_START,
        )

    def _stack_sizes(self, entry: Unit) -> dict[Unit, int]:
        """For each function that the entry reaches, the frames of its deepest chain of calls."""
        sizes: dict[Unit, int] = {}
        path = {entry: iter(self._callees(entry))}
        while path:
            unit = next(reversed(path))
            callee = next(path[unit], None)
            if callee is None:
                del path[unit]
                sizes[unit] = unit.record.frame_size + max((sizes[c] for c in self._callees(unit)), default=0)
            elif callee in path:
                raise at_line(callee.definition.line, f"{callee.definition.name} is recursive, which is not supported")
            elif callee not in sizes:
                path[callee] = iter(self._callees(callee))
        return sizes

    def _callees(self, unit: Unit) -> list[Unit]:
        return [self._units[name] for name in self._lowered(unit).callees]

    def _lowered(self, unit: Unit) -> Lowered:
        if unit.lowered is None:
            body = unit.definition.parse_body(unit.signature)
            if self._profile:
                unit.plan = plan_segments(body)
            lowered = self._lower(unit, body, optimise=False)
            if lowered.instructions <= MAX_OPTIMISED:
                self._bodies[unit] = body
            unit.record.frame_size = lowered.frame_size
            unit.lowered = lowered
        return unit.lowered

    def _lower(self, unit: Unit, body: Body, *, optimise: bool) -> Lowered:
        is_entry = unit.definition.is_entry
        return lower_function(self, unit.signature, body, unit.plan, is_entry=is_entry, optimise=optimise)

    # Compiling

    def compile(self, function: Function) -> None:
        unit = self._by_record[function.address]
        lowered = self._lowered(unit)
        self._compile(unit, lowered, optimise=False)
        lowered.text = ""

    def optimise_hot(self, kernel: Kernel) -> None:
        for unit in kernel.units:
            body = self._bodies.get(unit)
            if body and unit.record.heat > HOT_BASE + HOT_PER_INSTRUCTION * len(body.instructions):
                self._compile(unit, self._lower(unit, body, optimise=True), optimise=True)
                del self._bodies[unit]

    def _compile(self, unit: Unit, lowered: Lowered, *, optimise: bool) -> None:
        library.require(lowered.routines)
        self._records += lowered.records
        symbol = jit.unique("ptx")
        parts = [*lowered.declarations | DECLARATIONS, f"define i64 @{symbol}{lowered.text}"]
        text = "\n".join(parts + library.inline_definitions(lowered.inlined))
        (unit.record.code,) = self._arena.compile(text, [symbol], optimise=optimise)


def _place(variables: list[Variable]) -> tuple[dict[Variable, int], dict[str, int]]:
    """The address of each variable, and the end of each space. External arrays all start at the end of theirs."""
    addresses, ends = {}, {"shared": SHARED_START, "local": LOCAL_START}
    for variable in sorted(variables, key=lambda variable: (variable.external, -variable.align)):
        address = addresses[variable] = -(-ends[variable.space] // variable.align) * variable.align
        ends[variable.space] = address + (0 if variable.external else variable.size)
    return addresses, ends
