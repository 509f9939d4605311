"""What the command line does to help: doctor, --help, progress, and messages that name what is there."""

import contextlib
import os
import pty
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tensorwasm.cli import help, main, progress
from tensorwasm.ptx.assembler import why_no_assembler

from .. import tools

SAMPLES = Path(__file__).parents[2] / "wat_samples"


def rows(out):
    return {line[6:21].strip(): (line[:6].strip(), line[21:]) for line in out.splitlines()}


def test_doctor_on_a_sound_installation(cli, monkeypatch):
    monkeypatch.setenv("TENSORWASM_CACHE", "fresh/cache")
    done = cli("doctor")
    found = rows(done.out)
    assert (done.status, done.err) == (0, "")
    assert found["device"] == ("ok", "sim, chosen by TENSORWASM_DEVICE")
    assert found["cache"] == ("ok", "fresh/cache, 0.0 of 256 MiB used")
    assert found["C, C++, Zig"][0] == "ok" and found["C, C++, Zig"][1].startswith("ziglang 0.")
    assert found["trial run"] == ("ok", "a loop gave the right answer on sim")


def test_doctor_names_each_wrong_setting(cli, monkeypatch):
    monkeypatch.setenv("TENSORWASM_CACHE", "m.wat/cache")
    monkeypatch.setenv("TENSORWASM_DEVICE", "gpu")
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "ziglang", None)
    done = cli("doctor")
    found = rows(done.out)
    assert done.status == 2
    assert found["device"][0] == "FAIL" and "'gpu' (from TENSORWASM_DEVICE); choose" in found["device"][1]
    assert found["cache"][0] == "note" and "set TENSORWASM_CACHE" in found["cache"][1]
    assert found["C, C++, Zig"][0] == "note" and "tensorwasm[c]" in found["C, C++, Zig"][1]
    assert found["Rust"][0] == "note" and "rustup target add" in found["Rust"][1]


def test_doctor_works_with_no_dependency_installed():
    command = [sys.executable, "-S", "-m", "tensorwasm", "doctor"]
    done = subprocess.run(command, env=os.environ | {"PATH": ""}, capture_output=True, text=True)
    found = rows(done.stdout)
    assert done.returncode == 2, done.stderr
    for name in ("wasmtime", "numpy", "llvmlite"):
        assert found[name][0] == "FAIL" and f"pip install --force-reinstall {name}" in found[name][1]
    assert "cubin" in found["assembler"][1]


def test_every_example_in_the_help_runs(cli, capsys):
    tools.require(why_no_assembler())
    shutil.copytree(SAMPLES, ".", dirs_exist_ok=True)
    for command in ("", *help.EXAMPLES):
        with pytest.raises(SystemExit, match="0"):
            main([*shlex.split(command), "--help"])
        lines = re.findall(r"^  tensorwasm (.*)", capsys.readouterr().out, re.MULTILINE)
        assert lines
        for line in lines:
            done = cli(line)
            assert done.status == 0, (line, done)


@pytest.mark.parametrize("file", ["m.wat", "m.ptx"])
def test_mistakes_show_signatures_and_traps_show_names(cli, file):
    cli("compile m.wat -o m.ptx")
    assert "\n  square(f32) -> (f32)\n" in cli(f"run {file} sqare 1").err
    assert "mix(i32, f32, i64) -> (i32, f32, i64) takes 3 arguments, not 1" in cli(f"run {file} mix 1").err
    assert "out of bounds memory access in function copy at offset" in cli(f"run {file} copy -1 0").err


def test_ptx_keeps_its_timeout(cli):
    cli("compile m.wat --export spin --timeout 0.05 -o m.ptx")
    done = cli("run m.ptx spin")
    assert done.status == 1 and done.err.startswith("tensorwasm: trap: timeout")


def test_a_long_run_shows_progress_on_a_terminal_and_then_erases_it(cli, monkeypatch):
    screen, terminal = pty.openpty()
    with open(terminal, "w") as stderr, monkeypatch.context() as patch:
        patch.setattr(progress, "QUIET_SECONDS", 0.1)
        patch.setattr(sys, "stderr", stderr)
        assert cli("run m.wat spin --timeout 0.4") == (1, "", "")
    shown = b""
    with contextlib.suppress(OSError), open(screen, "rb", buffering=0) as reader:  # a terminal ends with an error
        while more := reader.read(4096):
            shown += more
    shown = shown.decode()
    assert re.search(r"\rtensorwasm: running on sim, \d+ s\r +\rtensorwasm: trap: timeout", shown), repr(shown)


def test_a_pipe_gets_no_progress(cli, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0.01)
    assert re.fullmatch(r"tensorwasm: trap: timeout[^\r\n]*\n", cli("run m.wat spin --timeout 0.1").err)
