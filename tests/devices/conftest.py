"""Builds the stand-in driver, and runs processes against it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tensorwasm.ptx.assembler import why_no_assembler

from .. import tools

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def stand_in_folder(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("the stand-in driver is for Linux")
    tools.require(why_no_assembler())
    compiler = tools.require_program("cc")
    folder = tmp_path_factory.mktemp("stand-in")
    flags = ["-shared", "-fPIC", "-O1", "-Wall", "-pthread", "-Wl,-soname,libcuda.so.1"]
    subprocess.run([compiler, *flags, HERE / "libcuda.c", "-o", folder / "libcuda.so.1"], check=True)
    shutil.copy(HERE / "libcuda_backend.py", folder)
    return folder


@pytest.fixture
def on_stand_in(stand_in_folder, tmp_path):
    """Runs Python in a child whose libcuda is the stand-in, and checks that the stand-in had no complaint."""
    log = tmp_path / "complaints.txt"

    def python(*args, complaint="", **variables):
        log.write_text("")
        environment = {name: value for name, value in os.environ.items() if name != "TENSORWASM_MEMORY"}
        environment |= {"STAND_IN_LOG": str(log), **{name: str(value) for name, value in variables.items()}}
        for name in ("LD_LIBRARY_PATH", "PYTHONPATH"):
            environment[name] = os.pathsep.join(filter(None, [str(stand_in_folder), os.environ.get(name)]))
        command = [sys.executable, *args]
        child = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300, check=False)
        complaints = log.read_text()
        assert complaint in complaints if complaint else not complaints, complaints + child.stderr
        return child

    return python
