"""Finds the outside programs that some tests need. A missing one is a visible skip, and in CI a failure."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

_WHEEL_FOLDERS = [sysconfig.get_path("scripts"), str(Path(sysconfig.get_path("platlib"), "nvidia", "cu13", "bin"))]


def require(why_missing):
    if why_missing and os.environ.get("CI") == "true":
        pytest.fail(why_missing, pytrace=False)
    if why_missing:
        pytest.skip(why_missing)


def require_program(name):
    """The path of a program that came in a wheel or is on PATH."""
    path = shutil.which(name, path=os.pathsep.join([*_WHEEL_FOLDERS, *os.get_exec_path()]))
    require(None if path else f"{name} is not installed")
    return path


def require_rustc():
    path = require_program("rustc")
    ask = [path, "--target", "wasm32-unknown-unknown", "--print", "target-libdir"]
    folder = subprocess.run(ask, capture_output=True, text=True, check=False).stdout.strip()
    require(None if os.path.isdir(folder) else "rustc lacks the target wasm32-unknown-unknown")
    return path


def target_of(ptx):
    return re.search(r"^\s*\.target\s+(\w+)", ptx, re.MULTILINE)[1]
