"""Every entry of a vector loop or a kernel fits 64 registers, so that a multiprocessor holds 1,024 threads of it."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm.ptx.assembler import assemble, why_no_assembler
from tensorwasm.runtime.ptx_text import PtxText

from ..kernels.conftest import either_entry  # noqa: F401 - a fixture
from ..tools import require
from ..workloads.check import CASES, compiled
from .test_examples import ROOT, whole_numbers

HERE, INCLUDE = Path(__file__).parent, ROOT / "tensorwasm/guest"
pytestmark = pytest.mark.no_assemble


def check_registers(program):
    """A panic's entry runs only on the way to a trap."""
    require(why_no_assembler())
    text = PtxText(program.ptx)
    names = [name for name in re.findall(r"\.entry (\S+)\(", program.ptx) if name != "$panic$call"]
    entries = {name: assemble(text.for_entry(name), program.manifest.arch).entries[name] for name in names}
    assert entries and not {name: used for name, used in entries.items() if used.registers > 64 or used.spill_stores}


@pytest.fixture(scope="module")
def from_c(clang, tmp_path_factory):
    out = tmp_path_factory.mktemp("c") / "tiles.wasm"
    flags = ["--target=wasm32", "-O3", "-nostdlib", "-Wl,--no-entry", f"-I{INCLUDE}"]
    subprocess.run([clang, *flags, HERE / "tiles.c", "-o", out], check=True)
    return tw.compile(out, "sm_90")


@pytest.fixture(scope="module")
def from_rust(rustc, tmp_path_factory):
    out = tmp_path_factory.mktemp("rust") / "tiles.wasm"
    flags = ["--edition=2021", "--target=wasm32-unknown-unknown", "--crate-type=cdylib", "-Copt-level=3"]
    flags += ["-Cstrip=symbols", "-Ctarget-feature=+simd128"]
    environment = os.environ | {"TENSORWASM_INCLUDE": str(INCLUDE)}
    subprocess.run([rustc, *flags, HERE / "tiles.rs", "-o", out], check=True, env=environment)
    return tw.compile(out, "sm_90")


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case["group"] in ("simd", "kernel")])
def test_the_workloads(name):
    check_registers(compiled(CASES[name], "sm_90"))


@pytest.mark.parametrize("language", ["from_c", "from_rust"])
def test_tiles_in_shared_memory(request, language):
    check_registers(request.getfixturevalue(language))


@pytest.mark.usefixtures("either_entry")
def test_the_c_kernels_are_right(from_c):
    exports = from_c.instantiate("sim").exports
    a, weights, out = whole_numbers((32, 32), "f4"), whole_numbers((7, 7), "f4"), np.zeros((32, 32), "f4")
    exports.matmul[1, (32, 32)](32, a, a.T, out)
    assert (out == a @ a.T).all()
    exports.filter[(2, 2), (16, 16)](32, a, weights, out)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(a, 3), (7, 7))
    assert (out == (windows * weights).sum(axis=(2, 3))).all()
    exports.coarse_matmul[1, (16, 16)](32, a, a.T, out)
    assert (out == a @ a.T).all()


@pytest.mark.usefixtures("either_entry")
def test_the_rust_kernel_is_right_and_a_panic_is_a_trap_in_its_own_code(from_rust):
    matmul = from_rust.instantiate("sim").exports.matmul
    a, out = whole_numbers((32, 32), "f4"), np.zeros((32, 32), "f4")
    matmul[(2, 2), (16, 16)](32, a, a.T, out)
    assert (out == a @ a.T).all()
    with pytest.raises(tw.Trap) as caught:
        matmul[(2, 2), (17, 16)](32, a, a, out)
    assert (caught.value.kind, caught.value.function, caught.value.thread[0]) == ("unreachable", "matmul", 16)


def test_a_call_s_panic_leaves_wasmtime_s_memory(from_rust):
    report = tw.compare(from_rust, "square", 1001, 1000, whole_numbers(1000, "f4"), np.zeros(1000, "f4"), device="sim")
    assert report.match and report.trap.kind == "unreachable"
