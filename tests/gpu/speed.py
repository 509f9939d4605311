"""The GPU half of scripts/bench.py, as cases whose notes are the times. Each checks its answers first."""

import os
from functools import partial
from pathlib import Path

from scripts.benchmarks import gpu, hopper, products
from scripts.benchmarks.calibration import fitting
from scripts.benchmarks.cases import CASES, COUNTED
from tensorwasm.runtime.devices import native_arch

from . import hosted


def twins(names, small, device):
    return gpu.report(gpu.measure(device, names, small))


def wgmma(type, shapes, tiles, device):
    if native_arch(device) != "sm_90a":
        return "nothing to time, since this GPU has no wgmma"
    return hopper.sweep(type, shapes, tiles, device)


def costs(small, device):
    path = Path(os.environ.get("GPU_CHECK_COSTS", "costs.json"))
    return fitting.refit(device, path.with_stem(f"{path.stem}_small") if small else path, small)


CHECKS = {
    "costs": partial(costs, False),
    "costs_small": partial(costs, True),  # a rehearsal, whose constants mean nothing
    "twins_small": partial(twins, ["saxpy", "pair_sums"], True),  # which a stand-in driver can run too
    "twins": partial(twins, COUNTED, False),
    "twins_tuned": partial(twins, [name for name, case in CASES.items() if case.is_tuned], False),
    **{f"matmul_{size}": partial(products.compare_engines, size) for size in products.SIZES},
    "hosted": hosted.time_programs,
    "wgmma_small": partial(wgmma, "bf16", [(64, 128, 192)], hopper.TILES[-2:-1]),
    **{f"wgmma_{type}": partial(wgmma, type, hopper.SHAPES, hopper.TILES) for type in hopper.TYPES},
}


def check(name, device):
    return CHECKS[name](device)
