"""A module's functions on their way from text to host code, and the linking of an entry with all that it calls.

A function is lowered when an entry that can reach it is first launched, so errors do not depend on the path taken. It
is compiled when a thread first enters it, without optimisation, and again with it once that would have paid off.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass, field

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


@dataclass
class Version:
    """Host code for a function. A profile has a second, faster one, for a thread that is the last of its warp."""

    unit: Unit
    is_lone: bool
    record: Function = field(default_factory=Function)
    lowered: Lowered | None = None
    is_optimised: bool = False


class Unit:
    """One entry or function."""

    def __init__(self, program: Program, definition: Definition) -> None:
        self.definition = definition
        self.signature = definition.parse_signature(program.index.scope)
        self.versions = Version(self, is_lone=False), Version(self, is_lone=True)
        self.record = self.versions[False].record
        self.record.lone = self.versions[True].record
        self.body: Body | None = None  # for as long as it may be lowered again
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
    symbols: Array[int]
    instructions: int
    transfer_size: int
    stack_size: int
    local_size: int
    static_shared_size: int  # up to where the dynamic part starts

    @property
    def versions(self) -> list[Version]:
        return [version for unit in self.units for version in unit.versions if version.record.code]


class Program:
    def __init__(self, index: Index, profile: bool) -> None:
        self._profile = profile
        self.index = index
        self.target = self.index.settings["target"]
        self.architecture = int(self.target.removeprefix("sm_").rstrip("af"))
        self._arena = jit.CodeArena()
        self._records: list[Record] = []  # that code in the arena points to
        self._units: dict[str, Unit] = {}
        self._by_record: dict[int, Version] = {}
        self._kernels: dict[str, Kernel] = {}
        self._symbols: dict[Variable, int] = {}

    def unit(self, name: str, *, is_entry: bool) -> Unit:
        definition = self.index.definitions.get(name)
        if definition is None or definition.is_entry != is_entry:
            raise PtxError(f"the module has no {'entry' if is_entry else 'function'} named {name}")
        if name not in self._units:
            unit = Unit(self, definition)
            self._by_record |= {version.record.address: version for version in unit.versions}
            self._units.setdefault(name, unit)
        return self._units[name]

    def callee(self, name: str) -> tuple[Function, Signature]:
        unit = self.unit(name, is_entry=False)
        return unit.record, unit.signature

    def symbol_index(self, variable: Variable) -> int:
        return self._symbols.setdefault(variable, len(self._symbols))

    # Linking

    def kernel(self, name: str, *, is_lone: bool = False) -> Kernel:
        """Either version tells what a launch needs, so the one that will run first is lowered."""
        if name not in self._kernels:
            self._kernels[name] = self._link(self.unit(name, is_entry=True), is_lone and self._profile)
        return self._kernels[name]

    def _link(self, entry: Unit, is_lone: bool) -> Kernel:
        depths = self._stack_sizes(entry, is_lone)
        parts = [self._lowered(unit.versions[is_lone]) for unit in depths]
        addresses, ends = _place([*{variable: None for part in parts for variable in part.variables}])
        table = [0] * len(self._symbols)
        for variable, address in addresses.items():
            table[self._symbols[variable]] = address
        library.require([scheduler.run])
        return Kernel(
            entry,
            list(depths),
            Array.of(table),
            instructions=sum(part.instructions for part in parts),
            transfer_size=max(part.transfer_size for part in parts),
            stack_size=depths[entry],
            local_size=ends["local"] - LOCAL_START,
            static_shared_size=ends["shared"] - SHARED_START,
        )

    def _stack_sizes(self, entry: Unit, is_lone: bool) -> dict[Unit, int]:
        """For each function that the entry reaches, the frames of its deepest chain of calls."""

        def callees(unit: Unit) -> list[Unit]:
            return [self._units[name] for name in self._lowered(unit.versions[is_lone]).callees]

        sizes: dict[Unit, int] = {}
        path = {entry: iter(callees(entry))}
        while path:
            unit = next(reversed(path))
            callee = next(path[unit], None)
            if callee is None:
                del path[unit]
                sizes[unit] = unit.record.frame_size + max((sizes[c] for c in callees(unit)), default=0)
            elif callee in path:
                raise at_line(callee.definition.line, f"{callee.definition.name} is recursive, which is not supported")
            elif callee not in sizes:
                path[callee] = iter(callees(callee))
        return sizes

    def _lowered(self, version: Version) -> Lowered:
        if version.lowered is None:
            unit = version.unit
            if unit.body is None:
                body = unit.definition.parse_body(unit.signature)
                unit.body, unit.plan = body, plan_segments(body) if self._profile else Plan()
            version.lowered = self._lower(version, optimise=False)
            unit.record.frame_size = version.record.frame_size = version.lowered.frame_size
            if version.lowered.instructions > MAX_OPTIMISED and not self._profile:
                unit.body = None
        return version.lowered

    def _lower(self, version: Version, *, optimise: bool) -> Lowered:
        unit = version.unit
        assert unit.body
        options = {"is_entry": unit.definition.is_entry, "is_lone": version.is_lone, "optimise": optimise}
        return lower_function(self, unit.signature, unit.body, unit.plan, **options)

    # Compiling

    def compile(self, function: Function) -> None:
        version = self._by_record[function.address]
        lowered = self._lowered(version)
        self._compile(version, lowered, optimise=False)
        lowered.text = ""

    def optimise_hot(self, kernel: Kernel, seconds: float) -> None:
        """It has run for so much longer."""
        routines: list[Routine] = [scheduler.run]
        for version in kernel.versions:
            lowered = self._lowered(version)
            routines += [*lowered.routines, *(ROUTINES if self._profile and not version.is_lone else ())]
            is_hot = version.record.heat > HOT_BASE + HOT_PER_INSTRUCTION * lowered.instructions
            if is_hot and not version.is_optimised and lowered.instructions <= MAX_OPTIMISED:
                self._compile(version, self._lower(version, optimise=True), optimise=True)
                version.is_optimised = True
        library.credit(dict.fromkeys(routines), seconds)

    def _compile(self, version: Version, lowered: Lowered, *, optimise: bool) -> None:
        library.require(lowered.routines)
        self._records += lowered.records
        symbol = jit.unique("ptx")
        parts = [*lowered.declarations | DECLARATIONS, f"define i64 @{symbol}{lowered.text}"]
        text = "\n".join(parts + library.inline_definitions(lowered.inlined))
        (version.record.code,) = self._arena.compile(text, [symbol], optimise=optimise)


def _place(variables: list[Variable]) -> tuple[dict[Variable, int], dict[str, int]]:
    """The address of each variable, and the end of each space. External arrays all start at the end of theirs."""
    addresses, ends = {}, {"shared": SHARED_START, "local": LOCAL_START}
    for variable in sorted(variables, key=lambda variable: (variable.external, -variable.align)):
        address = addresses[variable] = -(-ends[variable.space] // variable.align) * variable.align
        ends[variable.space] = address + (0 if variable.external else variable.size)
    return addresses, ends
