"""The guest toolchains. A missing one is a skip, and in CI a failure."""

import os
import shlex
import shutil
import subprocess
import sys

import pytest

from tensorwasm.cli import main

from .. import tools


def first_program(*names):
    return next(filter(None, map(shutil.which, names)), None)


def builds(*command):
    return subprocess.run(command, input="", capture_output=True, text=True, check=False).returncode == 0


@pytest.fixture(scope="session")
def clang(tmp_path_factory):
    path = first_program("clang", *(f"clang-{version}" for version in range(25, 15, -1)))
    out = tmp_path_factory.mktemp("clang") / "empty.wasm"
    if not path or not builds(path, "--target=wasm32", "-nostdlib", "-Wl,--no-entry", "-xc", "-", "-o", out):
        tools.require("no clang that links for wasm32 is installed")
    return path


@pytest.fixture(scope="session")
def rustc():
    return tools.require_rustc()


@pytest.fixture
def shell(request, tmp_path, monkeypatch, capsys):
    """Runs a manual's commands in an empty folder, and gives what the `tensorwasm` ones print."""
    monkeypatch.chdir(tmp_path)

    def run(lines):
        ours = [line for line in lines if line.startswith("tensorwasm ")]
        if building := [line for line in lines if line not in ours]:
            programs = {"tensorwasm": [sys.executable, "-m", "tensorwasm"]}
            for tool in {"clang", "rustc"} & {line.split()[0] for line in building}:
                programs[tool] = [request.getfixturevalue(tool)]
            functions = [f'{name}() {{ command {shlex.join(words)} "$@"; }}' for name, words in programs.items()]
            done = subprocess.run(["sh", "-ec", os.linesep.join(functions + building)], capture_output=True, text=True)
            assert (done.returncode, done.stderr) == (0, "")
        for line in ours:  # in this process, which is much faster
            assert main(shlex.split(line)[1:]) == 0, capsys.readouterr()
        return capsys.readouterr().out

    return run
