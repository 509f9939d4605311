"""Ordinary C and Rust gives wasmtime's bits, and runs on the grid, or as a matmul, where it can be."""

import os

import pytest

from .check import CASES, arguments_of, compiled, run_checked, verdict_of

MATMULS = {*CASES["products"], "batched_product", "indexed_product", "syrk"}
ON_TENSOR_CORES = {name for name, args in CASES["products"].items() if " i8:" in args or " u8:" in args}

# The whole corpus takes over a minute with the assembler, so `.ci/run` does that after the other tests.
# By default nothing is assembled, and costly near relatives of other cases are left out.
EVERYTHING = bool(os.environ.get("TENSORWASM_ALL_LOOPS"))
COSTLY = {
    "gemver",
    "fdtd_2d",
    "heat_3d",
    "max_pool",
    "zipped",
    "indexed_product",
    "batched_product",
    *CASES["products"],
}
COSTLY -= {"ijk_f32", "ijk_i8_accumulating", "ijk_bias_relu", "ikj_f32"}
CHOSEN = [(module, name) for module in CASES for name in CASES[module] if EVERYTHING or name not in COSTLY]
pytestmark = [] if EVERYTHING else [pytest.mark.no_assemble]


@pytest.mark.parametrize(("module", "name"), CHOSEN)
def test_it_matches_and_is_as_parallel_as_its_remarks_say(module, name, device):
    done = run_checked(module, name, CASES[module][name], device)
    assert verdict_of(module, name).startswith("parallel")
    assert bool(compiled(module, name).manifest.matmuls) == (name in MATMULS)
    assert not done.warnings
    if device == "sim":
        assert done.parallelism > 100
        assert (done.stats.mma > 0) == (name in ON_TENSOR_CORES)


def test_a_wavefront_can_be_profiled():
    """Its blocks wait for each other, so the simulator starts several at once."""
    with compiled("polybench", "atax").instantiate("sim", profile=True) as instance:
        instance.exports.atax(*arguments_of(CASES["polybench"]["atax"]))
        assert instance.stats.estimated_seconds > 0
