"""Old drivers and old bindings. scripts/with_cuda_12.py runs this folder's tests under cuda-bindings 12.9 too."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import tensorwasm as tw
from scripts.with_cuda_12 import BINDINGS
from tensorwasm.runtime.cuda.driver import bindings
from tensorwasm.runtime.devices import why_no_gpu

from .. import tools
from .test_commands import CALL, SAMPLE
from .test_cuda import in_child

# A driver of that time has no cuGetProcAddress_v2.
CUDA_11_DRIVER = """
int cuInit(unsigned flags) { return 0; }
int cuDriverGetVersion(int *version) { *version = 11080; return 0; }
"""


def test_the_requirement_admits_what_pytorch_pins():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))["project"]
    [ours] = [each for each in map(Requirement, project["dependencies"]) if each.name == "cuda-bindings"]
    assert BINDINGS in ours.specifier and "13.0.3" in ours.specifier


@in_child(STAND_IN_DRIVER=12010)
def test_a_driver_that_is_too_old_is_named(driver):
    reason = r"the NVIDIA driver is for CUDA 12\.1, and TensorWasm needs one for CUDA 12\.2 \(release 535\)"
    program = tw.compile(SAMPLE)
    with pytest.raises(tw.DeviceError, match=reason):
        program.instantiate("cuda")
    with pytest.warns(tw.TensorWasmWarning, match=f"simulator.*{reason}"):
        assert program.instantiate("auto").device == "sim"


def test_a_cuda_11_driver_is_not_taken_for_a_missing_one(stand_in_folder, tmp_path, monkeypatch):
    build = [tools.require_program("cc"), "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(build, input=CUDA_11_DRIVER, text=True, check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    command = [sys.executable, "-m", "tensorwasm", "run", *CALL, "--device", "cuda"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode and "TensorWasm needs one for CUDA 12.2" in done.stderr, done.stderr


@in_child()
def test_bindings_that_are_too_old_are_named(driver):
    bindings().CUDA_VERSION = 11080
    bindings.cache_clear()
    assert why_no_gpu() == "cuda-bindings is version 11.8, and TensorWasm needs 12.9 or later"


def test_the_oldest_driver_runs_with_managed_memory(on_stand_in):
    done = on_stand_in("-m", "tensorwasm", "compare", *CALL, "--device", "cuda", "--json", STAND_IN_DRIVER=12020)
    assert json.loads(done.stdout)["exact"], done.stderr


def test_the_oldest_driver_times_kernels_or_names_the_bindings_that_can(on_stand_in):
    """Bindings 13 know only the cuEventElapsedTime of CUDA 12.8."""
    done = on_stand_in("-m", "tensorwasm", "bench", *CALL, "--device", "cuda", "--runs=1", STAND_IN_DRIVER=12020)
    if bindings().CUDA_VERSION < 13000:
        assert done.returncode == 0, done.stderr
    else:
        assert "lacks cuEventElapsedTime; update it, or run `pip install 'cuda-bindings<13'`" in done.stderr
