"""Runs one export on a device and under wasmtime, each from a fresh instance, and holds them to the promise."""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from .. import wasm
from ..abi import traps
from ..abi.wasi import Wasi
from ..errors import Trap, UsageError, printable
from ..program import Pass, Program, choose_device, compile_for_export, instantiate
from ..runtime.arrays.array import Array
from ..runtime.imports.linking import Imports
from ..runtime.instance import Instance
from ..runtime.machine import Machine
from ..runtime.shapes import LaunchShape
from ..runtime.values import NDArray, as_array
from .differences import Differences
from .machine import WasmtimeMachine
from .matmul_checks import MatmulChecks
from .replay import Diverged, Replay
from .report import Mismatch, Report
from .tolerance import FAST_MATH, TF32, Tolerance, check_given

_RESOURCE_TRAPS = (traps.STACK_EXHAUSTED, traps.TIMEOUT)  # each side gets as far as it happens to


@dataclass
class _Outcome:
    trap: Trap | None = None
    results: list[NDArray] = field(default_factory=list)
    arrays: Mapping[int, Array] = field(default_factory=dict)
    overrun: str | None = None


def compare(
    source: wasm.Source | Program,
    export: str,
    /,
    *args: Any,
    grid: Any = None,
    block: Any = None,
    map: bool = False,
    device: str | None = None,
    imports: Imports | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    seed: int = 0,
    passes: Sequence[Pass] = (),
    wasi: Wasi | None = None,
    cflags: wasm.Flags = (),
    **options: Any,
) -> Report:
    """Checks results, traps, host calls, globals and memory. The arrays among `args` are left as they are.

    `options` are those of `compile`. On a GPU, the architecture defaults to its own.
    """
    check_given(rtol=rtol, atol=atol)
    shape = LaunchShape.if_given(grid, block, map)
    device = choose_device(device)
    if not isinstance(source, Program):
        module = wasm.load(source, cflags)
        program = compile_for_export(module, export, device, {"no_maps": not map} | options, passes)
    elif options or passes or cflags:
        raise UsageError("this program is already compiled, so it takes no options or passes")
    else:
        program = source

    report = Report(export, device)
    matmuls, replay = MatmulChecks(report, program.manifest), Replay(report, program.manifest.declarations)

    def prepare_device(machine: Machine) -> Machine:
        matmuls.keep_from(machine)
        return replay.record_on(machine)

    def prepare_reference(machine: Machine) -> Machine:
        matmuls.settle_on(machine)
        return replay.replay_on(machine)

    with contextlib.ExitStack() as owned, _noting_divergence(report):
        sides: list[Instance | Trap] = []
        for name, prepare in ((device, prepare_device), ("wasmtime", prepare_reference)):
            try:
                instance = instantiate(program, name, imports, seed=seed, wasi=wasi, prepare=prepare)
                sides.append(owned.enter_context(instance))
            except Trap as trap:
                sides.append(trap)
        ours, theirs = sides
        if isinstance(ours, Trap) or isinstance(theirs, Trap):
            _compare_traps(report, *(side if isinstance(side, Trap) else None for side in sides))
            report.notes.append("the trap came while instantiating, so the export was not run")
            return report

        run = functools.partial(_run, owned, export=export, args=args, shape=shape, mapped=map)
        got = run(ours)
        report.trap = got.trap
        report.stats = copy.copy(ours.stats)
        report.outputs = {f"arg{position}": array.numpy() for position, array in got.arrays.items()}
        report.outputs |= {f"result{index}": result for index, result in enumerate(got.results)}
        if got.arrays and ours.memory.hidden:  # where they start depends on the room that the device has
            theirs.hide_arrays_from(ours.memory.hidden.start)
        expected = run(theirs)

        reference = cast(WasmtimeMachine, theirs.machine)
        if not expected.trap:
            report.faults += _faults_of_placement(reference, expected)
        reached = reference.graph.reach(ours.function(export).index).imports
        tolerance = Tolerance.of(
            reached | {name for name in (FAST_MATH, TF32) if getattr(program.manifest, name)}, rtol, atol
        )
        if tolerance is None and (rtol is not None or atol is not None):
            report.notes.append("rtol and atol were not used: the export reaches nothing that they apply to")
        differences = Differences(report, tolerance, program.manifest.exported_functions()[export].parameters)
        if not _compare_traps(report, got.trap, expected.trap):
            return report
        if not (got.trap and got.trap.kind in _RESOURCE_TRAPS):
            replay.conclude()
        threaded = map or ours.function(export).is_kernel
        if got.trap and (exception := _exception_after(got.trap, threaded)):
            report.notes.append(f"memory and globals were not compared: {exception}")
            return report

        matmuls.conclude()
        for index, results in enumerate(zip(got.results, expected.results, strict=True)):
            differences.arrays(f"result {index}", *results)
        _compare_state(differences, program, ours, theirs, got.arrays)
    return report


@contextlib.contextmanager
def _noting_divergence(report: Report) -> Iterator[None]:
    try:
        yield
    except Diverged:
        report.notes.append("nothing after that call was compared: the host had answered only the device's calls")
        if report.trap and report.trap.kind in _RESOURCE_TRAPS:
            report.notes.append(f"the device stopped at a limit that wasmtime reaches elsewhere: {report.trap}")


def _run(
    owned: contextlib.ExitStack,
    instance: Instance,
    export: str,
    args: Sequence[Any],
    shape: LaunchShape | None,
    mapped: bool,
) -> _Outcome:
    """The arrays stay in linear memory for as long as `owned` lasts."""
    function, outcome = instance.function(export), _Outcome()
    try:
        if mapped:
            outcome.results = function.map_columns(args)
        else:
            staging, run_for_bits = owned.enter_context(function.staged(args, shape))
            outcome.arrays = staging.arrays
            typed = zip(function.signature.results, run_for_bits(), strict=False)
            outcome.results = [as_array(type_, bits) for type_, bits in typed]
            outcome.overrun = staging.overrun()
    except Trap as trap:
        outcome.trap = trap
    return outcome


def _faults_of_placement(reference: WasmtimeMachine, outcome: _Outcome) -> Iterator[str]:
    """Both sides lay out the arrays alike, so they would agree on what a module did to arrays that were in its way."""
    if outcome.overrun:
        yield f"under wasmtime, {outcome.overrun}"
    for position, array in outcome.arrays.items():
        if reference.has_measured and array.ptr < reference.memory_size(0):
            yield f"argument {position} lies in memory that the module was told is its own, where its heap may be"
    if reference.hidden and (address := reference.stray_store()) is not None:
        yield f"under wasmtime, it stored at {address:#x}, which is past the size of its memory and in no array"


def _compare_traps(report: Report, ours: Trap | None = None, theirs: Trap | None = None) -> bool:
    report.trap = ours
    kinds = [trap.kind if trap else None for trap in (ours, theirs)]
    if kinds[0] == kinds[1]:
        if ours and ours.kind.startswith(traps.UNRESOLVED_IMPORT):
            report.faults.append(
                f"both sides only stopped at an import that was not supplied, or that a thread cannot call: {ours}"
            )
        return True
    report.mismatches.append(Mismatch("the trap", str(ours or "none"), str(theirs or "none")))
    if not set(kinds).isdisjoint(_RESOURCE_TRAPS):
        report.notes.append("the call depth and the timeout are limits that the two sides reach at different points")
    elif ours and theirs and (ours.thread, ours.element) != (theirs.thread, theirs.element):
        report.notes.append("these are different threads; of several that trap, any may be the one reported")
    return False


def _exception_after(trap: Trap, threaded: bool) -> str | None:
    """Why the state after this trap is outside the promise, if it is."""
    if threaded:
        return "other threads may or may not have run before the trap"
    if trap.kind in _RESOURCE_TRAPS:
        return "the two sides reach this limit at different points"
    return None


def _compare_state(
    differences: Differences, program: Program, ours: Instance, theirs: Instance, arrays: Mapping[int, Array]
) -> None:
    for index, declared in enumerate(program.manifest.declarations.globals):
        if declared.mutable:
            where = f"global {index}" + (f" ({printable(declared.name)})" if declared.name else "")
            values = (as_array(declared.type, side.machine.get_global(index)) for side in (ours, theirs))
            differences.arrays(where, *values)
    for memory, reference in zip(ours.memories, theirs.memories, strict=True):
        differences.memories(memory, reference, arrays if memory.index == 0 else {})
