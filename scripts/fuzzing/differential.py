"""Makes a case's calls under wasmtime and on a device, and compares all that they leave behind after each."""

from __future__ import annotations

import contextlib
import dataclasses
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random
from unittest import mock

import numpy as np

from tensorwasm import pipeline, wasm
from tensorwasm.abi import traps
from tensorwasm.abi.declarations import VALUE_BYTES, Declarations
from tensorwasm.abi.manifest import CompiledFunction, Request
from tensorwasm.errors import Trap
from tensorwasm.options import Options
from tensorwasm.program import Program
from tensorwasm.runtime.loops.runner import LoopRunner
from tensorwasm.runtime.machine import Machine
from tensorwasm.runtime.ptx_machine import PtxMachine

from . import choices, edges
from .case import Call, Case
from .plain import Plain
from .values import memory_image

_REFERENCE_SECONDS = 5.0
AMPLE_SECONDS = 3600.0
LIMITS = (traps.TIMEOUT, traps.STACK_EXHAUSTED)  # each side gets as far as it happens to

State = dict[str, object]


class Mismatch(Exception):
    pass


class Race(Exception):
    """The case is at fault, as it may be after shrinking."""


@dataclass
class Outcome:
    program: Program
    returned: int = 0  # calls that ran to the end
    trapped: int = 0
    parallel: int = 0  # calls that ran iterations of a loop on the grid. To launch only its inspector does not count
    multiplied: bool = False  # some call ran a nest on tensor cores
    launches: int = 0
    proven: int = 0  # launches that passed their tests
    edges: int = 0  # more that only just did, and were compared with the checked entry
    cut_short: bool = False  # wasmtime met a limit, so the remaining calls were not made


def check(case: Case, device: str = "sim", verifies: bool = True) -> Outcome:
    """Raises Mismatch, or whatever the compiler or the device does.

    If it `verifies` the IR after each pass, a pass that breaks it is named even where the results come out right.
    """
    with choices.at_random(case.order):
        return _check(case, device, verifies)


def _check(case: Case, device: str, verifies: bool) -> Outcome:
    module, options = wasm.load(case.module), Options(timeout=AMPLE_SECONDS if case.timed else None)
    compiled = pipeline.build(pipeline.lower_module(module), options, verify=verifies)
    program = Program(compiled.ptx, compiled.manifest, options, module)
    outcome, proven = Outcome(program), list[Call]()
    timed = dataclasses.replace(program, options=Options(timeout=_REFERENCE_SECONDS))
    with contextlib.ExitStack() as owned:
        iterations = owned.enter_context(_parallel_iterations())
        theirs, ours = _states(timed, "wasmtime", case, owned), _states(program, device, case, owned)
        for step, (expected, _) in zip(["instantiation", *case.calls], theirs, strict=False):
            if expected["the trap"] in LIMITS:
                outcome.cut_short = True
                break
            iterations.clear()
            with warnings.catch_warnings():
                if isinstance(step, Call) and step.how == "call":  # only the compiler's own code has shared memory
                    warnings.filterwarnings("error", "the simulator saw a race")
                got, machine = next(ours)
            compare(f"{step!s:.200}", got, expected)
            if isinstance(step, Call) and machine:
                outcome.trapped += bool(got["the trap"])
                outcome.returned += not got["the trap"]
                stats = machine.stats
                outcome.parallel += any(iterations)
                outcome.multiplied |= stats is not None and stats.mma > 0
                if step.how == "launch" and isinstance(machine, PtxMachine):
                    outcome.launches += 1
                    proven += [step] * edges.is_proven(machine, _function(program, step), step)
    outcome.proven = len(proven)
    outcome.edges = _check_edges(program, device, case, proven) if proven else 0
    return outcome


@contextlib.contextmanager
def _parallel_iterations() -> Iterator[list[int]]:
    """A list that grows by how many iterations ran in parallel, each time that serial code asks for a loop."""
    counts, run = list[int](), LoopRunner.run

    def counted(runner: LoopRunner, request: Request, args: Sequence[int]) -> int:
        done = run(runner, request, args)
        counts.append(0 if request.loop_launch and request.loop_launch.is_serial else done)
        return done

    with mock.patch.object(LoopRunner, "run", counted):
        yield counts


def _check_edges(program: Program, device: str, case: Case, starts: list[Call]) -> int:
    """The checked entry is the judge here. Unlike wasmtime, it knows where the windows end."""
    functions = tuple(dataclasses.replace(function, proven=None) for function in program.manifest.functions)
    checked = dataclasses.replace(program, manifest=dataclasses.replace(program.manifest, functions=functions))
    with contextlib.ExitStack() as owned:
        machine, rng = owned.enter_context(program.instantiate(device)).machine, Random(case.order)
        assert isinstance(machine, PtxMachine)
        calls = [near for call in starts for near in edges.launches_near(machine, _function(program, call), call, rng)]
        case = dataclasses.replace(case, calls=tuple(calls))
        sides = (_states(side, device, case, owned, names_traps=False) for side in (checked, program))
        for step, (expected, _), (got, _) in zip(["instantiation", *calls], *sides, strict=True):
            compare(str(step), got, expected, "with every check")
    return len(calls)


def _states(
    program: Program, device: str, case: Case, owned: contextlib.ExitStack, names_traps: bool = True
) -> Iterator[tuple[State, Machine | None]]:
    try:
        machine = owned.enter_context(program.instantiate(device, seed=case.order)).machine
    except Trap as trap:
        yield {"the trap": trap.kind}, None
        return
    yield {"the trap": None} | _stored(program, machine), machine
    _fill_memories(program, machine)
    for call in case.calls:
        before = _stored(program, machine) if call.how == "map" else None
        try:
            state: State = {"the trap": None, **_results(program, machine, call)}
        except Trap as trap:
            # Which of several threads is reported is outside the promise.
            is_named = names_traps and (call.how != "map" or trap.kind in LIMITS)
            state = {"the trap": trap.kind if is_named else "some trap"}
            if call.how == "launch":  # and so is how far the others got
                _fill_memories(program, machine)
        after = _stored(program, machine)
        if device == "wasmtime" and before not in (None, after):
            raise Race("the elements of a map store to memory that they share")
        yield state | after, machine


def _fill_memories(program: Program, machine: Machine) -> None:
    for memory in range(len(program.manifest.declarations.memories)):
        machine.write(memory, 0, memory_image()[: machine.memory_size(memory)])


def _function(program: Program, call: Call) -> CompiledFunction:
    return list(program.manifest.exported_functions().values())[call.export]


def _results(program: Program, machine: Machine, call: Call) -> State:
    function = _function(program, call)
    if call.how == "call":
        return {f"result {n}": hex(bits) for n, bits in enumerate(machine.call(function.index, call.args))}
    if call.how == "launch":
        machine.launch(function.index, call.grid, call.block, call.args)
        return {}
    params = function.signature.params
    columns = [np.array(call.args[at :: len(params)], f"u{VALUE_BYTES[type]}") for at, type in enumerate(params)]
    results = machine.map(function.index, len(columns[0]), columns)
    return {f"result {n}[{at}]": hex(bits) for n, column in enumerate(results) for at, bits in enumerate(column)}


def _stored(program: Program, machine: Machine) -> State:
    declarations = program.manifest.declarations
    state: State = {f"global {index}": hex(machine.get_global(index)) for index in range(len(declarations.globals))}
    return state | memories(declarations, machine)


def memories(declarations: Declarations, machine: Machine | Plain) -> State:
    state: State = {}
    for index in range(len(declarations.memories)):
        content = bytearray(machine.memory_size(index))
        machine.read(index, 0, memoryview(content))
        state |= {f"the size of memory {index}": len(content), f"memory {index}": content}
    return state


def compare(step: str, got: State, expected: State, judge: str = "under wasmtime") -> None:
    for what, theirs in expected.items():
        if (ours := got[what]) == theirs:
            continue
        if isinstance(ours, bytearray) and isinstance(theirs, bytearray):
            at = int(np.argmax(np.asarray(ours) != np.asarray(theirs))) & -16
            what, ours, theirs = f"{what} at {at:#x}", ours[at : at + 16].hex(" ", 4), theirs[at : at + 16].hex(" ", 4)
        raise Mismatch(f"{what}: {ours}, but {judge} {theirs}, after {step}")
