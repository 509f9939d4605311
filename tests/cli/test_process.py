"""What only a real process shows: signals and pipes."""

import os
import signal
import subprocess
import sys

import pytest

from .conftest import MODULE

# Announces the run once it has had a second to get going.
ANNOUNCING = """
import sys, threading
from tensorwasm.cli import main
from tensorwasm.runtime.function import Function

def announce_and_run(*args, run=Function.run):
    threading.Timer(1, print, ["running"], {"flush": True}).start()
    return run(*args)

Function.run = announce_and_run
sys.exit(main())
"""


@pytest.mark.parametrize("name", ["sim", "wasmtime"])
def test_ctrl_c_stops_a_run(name, tmp_path):
    (tmp_path / "m.wat").write_text(MODULE)
    command = [sys.executable, "-c", ANNOUNCING, "run", tmp_path / "m.wat", "spin", "--device", name]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **streams) as child:
        try:
            assert child.stdout.readline() == "running\n"
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=20) == ("", "")
        finally:
            child.kill()
    assert child.returncode == 130


def test_a_closed_pipe_ends_it_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "tensorwasm", "compile", "-"]
    done = subprocess.run(command, input=MODULE, stdout=writer, stderr=subprocess.PIPE, text=True, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")
