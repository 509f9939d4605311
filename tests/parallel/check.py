"""Runs an export of one of the modules here, and holds it to wasmtime."""

import functools
import json
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tensorwasm as tw
from tensorwasm.runtime.devices import native_arch

from ..workloads.check import assert_same_bits, make_arguments

FOLDER = Path(__file__).parent
CASES = json.loads((FOLDER / "cases.json").read_text(encoding="utf-8"))


class Run(NamedTuple):
    outcome: object  # the result, or the kind of trap
    arguments: list
    stats: object
    warnings: list

    @property
    def parallelism(self):
        """How many threads were busy, on average."""
        return self.stats.instructions / self.stats.span


def compiled(module, export, arch="sm_80", **options):
    return _compile(module, export, arch, **options)


@functools.cache
def _compile(module, export, arch, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return tw.compile(FOLDER / f"{module}.wasm", arch, exports=[export], **options)


def arguments_of(text):
    return make_arguments({"args": text.split()})


def views(count, *starts, dtype=np.int32):
    whole = np.arange(count + max(starts)).astype(dtype)
    return [whole[start : start + count] for start in starts]


def run(program, export, arguments, device):
    with program.instantiate(device=device) as instance, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            outcome = instance.exports[export](*arguments)
        except tw.Trap as trap:
            outcome = trap.kind
        return Run(outcome, arguments, instance.stats, [str(warning.message) for warning in caught])


def run_checked(module, export, make, device="sim", **options):
    """`make` is the text of the arguments, or a function that gives them."""
    make = functools.partial(arguments_of, make) if isinstance(make, str) else make
    program = compiled(module, export, native_arch(device) or "sm_80", **options)
    ours, theirs = (run(program, export, make(), where) for where in (device, "wasmtime"))
    assert ours.outcome == theirs.outcome
    for position, pair in enumerate(zip(ours.arguments, theirs.arguments, strict=True)):
        if isinstance(pair[0], np.ndarray):
            assert_same_bits(f"argument {position}", *pair)
    return ours


def run_on_memory(program, args, contents=b""):
    """Calls the export `f` of a module that exports its memory, which starts with `contents`."""
    runs = []
    for device in ("sim", "wasmtime"):
        with program.instantiate(device) as instance, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            instance.memory.write(0, contents)
            try:
                outcome = instance.exports["f"](*args)
            except tw.Trap as trap:
                outcome = trap.kind
            memory = bytearray(instance.memory.read(0, instance.memory.size))
            runs.append(Run(outcome, [memory], instance.stats, [str(warning.message) for warning in caught]))
    ours, theirs = runs
    assert repr(ours.outcome) == repr(theirs.outcome)
    assert_same_bits("memory", *ours.arguments, *theirs.arguments)
    return ours


def verdict_of(module, export, **options):
    return compiled(module, export, **options).manifest.exported_functions()[export].verdict
