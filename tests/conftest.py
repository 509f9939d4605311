"""What every test shares: the device, and NVIDIA's assembler as a judge of all the PTX that the compiler emits."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from tensorwasm.ptx.assembler import assemble, why_no_assembler
from tensorwasm.runtime.devices import resolve_device

from . import tools
from .startup import ptx_recorder as recorder

ROOT = Path(__file__).parent.parent
CHILD_STARTUP = Path(__file__).parent / "startup"

# Read once: while tests run the variable says "sim", so that only those that ask for `device` run on this one.
DEVICE = os.environ.get("TENSORWASM_DEVICE") or "sim"

# Set before collection, which may compile. A hit would also hide its PTX from the assembler.
os.environ["TENSORWASM_CACHE"] = "off"

# A shell starts background jobs with SIGINT ignored, and children inherit that. They do not inherit a handler.
signal.signal(signal.SIGINT, signal.default_int_handler)

_accepted = set()


def pytest_configure(config):
    config.addinivalue_line("markers", "no_assemble: this test's PTX is too large to give to the assembler")
    config.addinivalue_line("markers", "on_device: set on each test that uses the `device` fixture")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "device" in item.fixturenames:
            item.add_marker("on_device")


@pytest.fixture(scope="session")
def device():
    """The name of the device in TENSORWASM_DEVICE, or "sim"."""
    return resolve_device(DEVICE)


@pytest.fixture
def shared_cache(tmp_path_factory, monkeypatch):
    """The cache is on, and is the same for every test that asks."""
    monkeypatch.setenv("TENSORWASM_CACHE", str(tmp_path_factory.getbasetemp() / "hosted-cache"))


@pytest.fixture(scope="session")
def sass(tmp_path_factory):
    """A function from PTX to its disassembled machine code."""
    tools.require(why_no_assembler())
    nvdisasm = tools.require_program("nvdisasm")
    cubin = tmp_path_factory.mktemp("sass") / "module.cubin"

    def disassemble(ptx):
        cubin.write_bytes(assemble(ptx, tools.target_of(ptx)).image)
        return subprocess.run([nvdisasm, "-c", cubin], check=True, capture_output=True, text=True).stdout

    return disassemble


@pytest.fixture(scope="session", autouse=True)
def emitted_ptx(tmp_path_factory):
    """The folder where this process and its Python children leave each PTX text that they emit."""
    folder = tmp_path_factory.mktemp("emitted")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TENSORWASM_DEVICE", "sim")
        patch.setenv(recorder.FOLDER_VARIABLE, str(folder))
        inherited = filter(None, [os.environ.get("PYTHONPATH")])
        patch.setenv("PYTHONPATH", os.pathsep.join([str(CHILD_STARTUP), str(ROOT), *inherited]))
        recorder.install()
        yield folder


@pytest.fixture(autouse=True)
def assembler_accepts_emitted_ptx(request, emitted_ptx):
    yield
    texts = {}
    for path in emitted_ptx.glob("*.ptx"):
        texts[path.stem] = path.read_text()
        path.unlink()
    if request.node.get_closest_marker("no_assemble") or why_no_assembler():
        return  # test_assembler.py makes a missing assembler a visible skip, and a failure in CI
    for digest, ptx in texts.items():
        if digest not in _accepted:
            assemble(ptx, tools.target_of(ptx))
            _accepted.add(digest)
