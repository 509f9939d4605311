"""Tuning, on the stand-in driver. Its timings mean nothing, so the clock is one that favours a chosen tile."""

import json

SCRIPT = """
import json, os, types
import numpy as np
import tensorwasm as tw
from tensorwasm.matmul import plan
from tensorwasm.runtime.matmul import multiplier, tuning
from tensorwasm.runtime.devices import native_arch
from tests.kernels.test_matmul import source

plan._TILES["wgmma"][2] = "64x128x64:4x1 64x64x64:4x1"
tuning.WORK, tuning._RUNS = range(64 * 64 * 64, 1 << 30), 2
launches, clock, launch = [], [0.0], multiplier.Multiplier._queue
tuning.time = types.SimpleNamespace(perf_counter=lambda: clock[0])

def recorded(self, kernel, job):
    launches.append([kernel.tile[1], "C" if job.c[0] == instance.machine.memory_base(0) + c.ptr else "scratch"])
    clock[0] += 1 / kernel.tile[1]
    launch(self, kernel, job)

multiplier.Multiplier._queue = recorded
instance = tw.compile(source("f16.f32.nn"), native_arch("cuda:0")).instantiate("cuda")
ones, c = instance.array(np.ones((128, 128), np.float16)), instance.array(np.zeros((128, 64), np.float32))
expected = np.zeros((128, 64))

def multiply(m):
    launches.clear()
    instance.exports.f(m, 64, 128, ones, 128, ones, 128, c, 64, 1)
    expected[:m] += 128
    assert (c.numpy() == expected).all()
    print(json.dumps(launches))

for m in (8, 64, 40):  # too small, the first of its class, and another of that class
    multiply(m)
tuning._known.clear()  # as in a new process
for m in (50, 65):
    multiply(m)
os.environ["TENSORWASM_TUNE"] = "off"
multiply(64)
"""
CHECK, TRIALS = ([[128, "scratch"], [64, "scratch"]] * rounds for rounds in (4, 2))
DEFAULT, FASTEST = [[64, "C"]], [[128, "C"]]


def test_a_class_of_shapes_is_tuned_once_beside_c_and_remembered(on_stand_in, tmp_path):
    child = on_stand_in("-c", SCRIPT, STAND_IN_CAPABILITY=90, TENSORWASM_CACHE=tmp_path / "cache", TENSORWASM_TUNE="")
    assert child.returncode == 0, child.stderr
    launches = [json.loads(line) for line in child.stdout.splitlines()]
    assert launches == [CHECK + DEFAULT, TRIALS + FASTEST, FASTEST, FASTEST, TRIALS + FASTEST, DEFAULT]
