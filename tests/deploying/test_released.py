"""What the release wrote still loads and runs."""

import re
import warnings
from pathlib import Path

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm.runtime.launcher import Launcher
from tensorwasm.runtime.sim_device import SimDevice

FOLDER = Path(__file__).parent / "released"
READERS = {"plain.ptx": tw.load, "plain.ir": lambda path: tw.compile(tw.parse_ir(path.read_text()))}


@pytest.mark.parametrize("name", READERS)
def test_every_way_to_run_works(name, device):
    exports = READERS[name](FOLDER / name).instantiate(device).exports
    x, a, c = np.arange(50_000, dtype=np.int32), np.arange(9, dtype="f4").reshape(3, 3), np.zeros((3, 3), "f4")
    assert exports.sum(x.size, x) == x.sum() + 42
    assert (exports.grow(2), exports.gain.value, exports.scale.map([1, 2]).tolist()) == (1, 2, [2, 4])
    exports.square(3, a, c)
    assert (c == a @ a).all()
    exports.mark[1, 2](np.int32([3, 1]), 4, marks := np.zeros(4, np.int32))
    assert marks.tolist() == [0, 1, 0, 1]
    with pytest.raises(tw.Trap, match="out of bounds"):
        exports.sum(x.size, 2**31)


def test_its_proven_entries_are_never_used(monkeypatch):
    program, launched, launch = tw.load(FOLDER / "plain.ptx"), [], Launcher.launch
    monkeypatch.setattr(Launcher, "launch", lambda *args: (launched.append(args[1].name), launch(*args)))
    program.instantiate("sim").exports.mark[1, 2](np.int32([3, 1]), 4, np.zeros(4, np.int32))
    assert "mark$7$launch$proven" in program.ptx and launched[-1] == "mark$7$launch"


def test_the_assembler_is_kept_from_unrolling_its_loops(monkeypatch, sass):
    program, loaded, load = tw.load(FOLDER / "nest.ptx"), [], SimDevice.load
    monkeypatch.setattr(SimDevice, "load", lambda *args: loaded.append(args[1]) or load(*args))
    program.instantiate("sim").exports.fill(100, 5, 6, out := np.zeros(100, np.int32))
    assert (out == np.arange(100) * 31 ^ 5).all()
    multiplications = [len(re.findall(r"IMAD \S+ \S+ 0x1f,", sass(ptx))) for ptx in (loaded[0], program.ptx)]
    assert 0 < multiplications[0] < multiplications[1] / 2


def test_arrays_are_not_put_where_its_allocator_would_see_them(device):
    instance = tw.load(FOLDER / "measuring.ptx").instantiate(device)
    with pytest.raises(tw.Unsupported, match="compile the module again"):
        instance.exports.first(np.int32([7]))
    assert instance.exports.reserve(1) == 2
    assert instance.exports.first(instance.array(np.int32([7]), at=65536)) == 7


@pytest.mark.parametrize("kind", ["ptx", "ir"])
def test_its_imports_trap_and_cannot_be_supplied(kind, device):
    with warnings.catch_warnings(record=True, action="always") as caught:
        program = READERS[f"plain.{kind}"](FOLDER / f"importing.{kind}")
    assert any("lower the module again: env.log" in str(each.message) for each in caught) == (kind == "ir")
    first = program.instantiate(device).exports.first
    assert first(np.int32([7]), 0) == 7
    for how, name in enumerate(["log", "emscripten_resize_heap", "sched_yield"], start=1):
        with pytest.raises(tw.Trap, match=f"unresolved import .*{name}"):
            first(0, how)
    for supplied in ({"imports": {"env": {"log": print}}}, {"wasi": tw.Wasi(["app"])}):
        with pytest.raises(tw.Unsupported, match=r"cannot be supplied.* compile the module again"):
            program.instantiate(device, **supplied)
