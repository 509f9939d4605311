"""Time loops give wasmtime's bits with about one launch for each sweep, and few waits. See time_loops.c."""

import functools
import warnings
from pathlib import Path

import numpy as np

import tensorwasm as tw
from tensorwasm.runtime.devices import native_arch

from .skipped import Skipped

MODULE = Path(__file__).with_suffix(".wasm")
STEPS = 40
# For each export: its n, the elements of its arrays, their type, and its sweeps.
CASES = {
    "swapped": (1031, 1031, np.float32, STEPS),
    "called": (1031, 1031, np.float32, 2 * STEPS),
    "plane": (37, 37 * 37, np.float32, STEPS),
    "converge": (1031, 1031, np.int32, STEPS + 1),
    "in_place": (100, 100 * 100, np.float32, STEPS),
    "drifting": (4099, 4099, np.int32, STEPS),
    "eliminated": (100, 100 * 100, np.float32, STEPS),
    "running_sums": (2000, 2000, np.uint32, STEPS),
    "scattered": (2000, 2000, np.int32, STEPS),
    "products": (64, 64 * 64, np.float32, STEPS),
}
KERNELS = {"running_sums": 4, "scattered": 5, "products": 2}  # of a sweep that has more than one


@functools.cache
def compiled(export, device, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*unless a host function is supplied")
        return tw.compile(MODULE, native_arch(device) or "sm_90", exports=[export], **options)


def arrays(size, dtype):
    return [(100 * np.random.default_rng(seed).random(size)).astype(dtype) for seed in (1, 2)]


def check(export, device, **options):
    n, size, dtype, sweeps = CASES[export]
    program, ours, theirs = compiled(export, device, **options), arrays(size, dtype), arrays(size, dtype)
    with program.instantiate(device) as instance, program.instantiate("wasmtime") as reference:
        assert instance.exports[export](n, STEPS, *ours) == reference.exports[export](n, STEPS, *theirs)
        assert [array.tobytes() for array in ours] == [array.tobytes() for array in theirs], "the bits differ"
        if not instance.machine.backend.has_loop_graphs:
            raise Skipped("this driver has no conditional graph nodes")
        launches, waits = instance.machine.launches_and_waits
    assert sweeps <= launches <= sweeps * KERNELS.get(export, 1) + 10, f"{launches} launches for {sweeps} sweeps"
    tests = 4 * (export == "scattered")  # its first sweeps each wait for one more
    assert waits <= tests + (10 if device == "sim" else sweeps // 2), f"{waits} waits for {sweeps} sweeps"
    return f"{launches} launches and {waits} waits for {sweeps} sweeps"
