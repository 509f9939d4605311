"""The rule that NVIDIA's assembler must accept all PTX that a test emits can fail a test."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tensorwasm.ptx.assembler import why_no_assembler

from . import tools

HERE = Path(__file__).parent

# The emitter's own result is recorded, so the damage is done beneath the recorder: a PTX version that does not exist.
TESTS = """
import subprocess, sys
import pytest

EMIT = '''
import dataclasses, unittest.mock
import tensorwasm
from tensorwasm.abi.targets import TARGETS
with unittest.mock.patch.dict(TARGETS, sm_80=dataclasses.replace(TARGETS["sm_80"], ptx_version={version})):
    tensorwasm.compile("(module)")
'''
SOUND, DAMAGED = EMIT.format(version=(7, 0)), EMIT.format(version=(99, 0))

def test_sound(): exec(SOUND, {})
def test_damaged(): exec(DAMAGED, {})
def test_damaged_in_a_child(): subprocess.run([sys.executable, "-c", DAMAGED], check=True)

@pytest.mark.no_assemble
def test_exempt(): exec(DAMAGED, {})
"""


def test_ptx_that_does_not_assemble_fails_its_test(tmp_path):
    tools.require(why_no_assembler())
    shutil.copytree(HERE / "startup", tmp_path / "suite" / "startup")
    for name in ("__init__.py", "conftest.py", "tools.py"):
        shutil.copy(HERE / name, tmp_path / "suite")
    (tmp_path / "suite" / "test_it.py").write_text(TESTS)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--tb=no", "-rE"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(HERE.parent)},
        capture_output=True,
        text=True,
    )
    *lines, summary = done.stdout.splitlines()
    in_process, in_child = (line for line in lines if line.startswith("ERROR suite/"))
    assert in_process.startswith("ERROR suite/test_it.py::test_damaged "), done.stdout
    assert in_child.startswith("ERROR suite/test_it.py::test_damaged_in_a_child")
    assert summary.startswith("4 passed, 2 errors")
