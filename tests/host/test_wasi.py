"""The WASI of a compiled instance."""

import contextlib
import io
import struct
import time

import numpy as np
import pytest
import wasmtime

import tensorwasm as tw
from tensorwasm.abi.wasi import PARAMETERS

from ..modules import OUT_OF_BOUNDS, PAGE

BADF, INVAL, IO, NOTDIR, NOTSOCK, SPIPE = 8, 28, 29, 54, 57, 70


def forwarding(parameters, module="wasi_snapshot_preview1"):
    """A module that exports a caller of each function."""
    imports, callers = [], []
    for name, letters in parameters.items():
        params = " ".join("i32" if letter == "i" else "i64" for letter in letters)
        type_ = f"(param {params}) (result {'' if name == 'proc_exit' else 'i32'})"
        args = " ".join(f"(local.get {i})" for i in range(len(letters)))
        imports.append(f'(import "{module}" "{name}" (func ${name} {type_}))')
        callers.append(f'(func (export "{name}") {type_} (call ${name} {args}))')
    return f'(module {" ".join(imports)} (memory (export "memory") 1) {" ".join(callers)})'


@pytest.fixture(scope="module")
def program():
    return tw.compile(forwarding(PARAMETERS), "sm_75")


@pytest.fixture
def wasi(program, device):
    """The functions, with a vector at 0 for the five bytes at 100."""
    instance = program.instantiate(device, wasi=tw.Wasi(["app", "é"], {"A": "b=c"}))
    instance.memory.write(0, struct.pack("<II", 100, 5))
    instance.memory.write(100, b"hello")
    return instance.exports


def numbers(exports, address, layout):
    return struct.unpack(f"<{layout}", exports.memory.read(address, struct.calcsize(f"<{layout}")))


def test_the_types_and_the_layout_of_strings_are_wasmtimes(wasi):
    config, store = wasmtime.WasiConfig(), wasmtime.Store()
    config.argv, config.env = ["app", "é"], [("A", "b=c")]
    store.set_wasi(config)
    linker = wasmtime.Linker(store.engine)
    linker.define_wasi()
    theirs = linker.instantiate(store, wasmtime.Module(store.engine, forwarding(PARAMETERS))).exports(store)
    calls = {"args_sizes_get": (200, 204), "args_get": (208, 220), "environ_sizes_get": (240, 244)}
    calls |= {"environ_get": (248, 260), "fd_prestat_get": (3, 300), "fd_seek": (1, 0, 0, 300), "sched_yield": ()}
    for name, args in calls.items():
        assert wasi[name](*args) == theirs[name](store, *args), name
    assert wasi.memory.read(200, 200) == theirs["memory"].read(store, 200, 400)


def test_nothing_is_given_by_default(program, monkeypatch):
    monkeypatch.setenv("SECRET", "1")
    exports = program.instantiate("sim").exports
    exports.memory.write(0, b"\xff" * 16)
    assert exports.args_sizes_get(0, 4) == exports.environ_sizes_get(8, 12) == 0
    assert exports.memory.read(0, 16) == bytes(16)


def test_output_goes_to_pythons_streams_in_order_and_as_bytes(wasi, capsysbinary):
    print("first", end=" ")
    wasi.memory.write(8, struct.pack("<4I", 0xFFFFFFF0, 0, 105, 1))
    wasi.memory.write(105, b"\xff")
    assert wasi.fd_write(1, 0, 3, 200) == 0 and numbers(wasi, 200, "I") == (6,)
    assert wasi.fd_write(2, 0, 1, 200) == 0
    assert capsysbinary.readouterr() == (b"first hello\xff", b"hello")


def test_a_stream_of_text_takes_a_character_in_two_writes(wasi):
    wasi.memory.write(100, "abcdé".encode())
    with contextlib.redirect_stdout(io.StringIO()) as out:
        wasi.fd_write(1, 0, 1, 200)
        wasi.memory.write(0, struct.pack("<II", 105, 1))
        wasi.fd_write(1, 0, 1, 200)
        assert out.getvalue() == "abcdé"
        out.close()
        assert wasi.fd_write(1, 0, 1, 200) == IO


@pytest.mark.parametrize("stream", [lambda text: io.TextIOWrapper(io.BytesIO(text.encode())), io.StringIO])
def test_input_is_read_in_pieces_to_its_end(wasi, monkeypatch, stream):
    monkeypatch.setattr("sys.stdin", stream("ééé\nabc"))
    wasi.memory.write(0, struct.pack("<4I", 100, 2, 102, 3))
    content = b""
    while wasi.fd_read(0, 0, 2, 200) == 0 and (size := numbers(wasi, 200, "I")[0]):
        content += wasi.memory.read(100, size)
    assert content.decode() == "ééé\nabc"


def test_there_are_no_files_or_sockets(wasi):
    for name, letters in PARAMETERS.items():
        if name.startswith(("fd_", "path_", "sock_")):
            assert wasi[name](*[3] * len(letters)) == BADF, name
    assert wasi.path_open(1, *[0] * 8) == NOTDIR and wasi.sock_accept(1, 0, 0) == NOTSOCK
    assert wasi.fd_tell(0, 0) == SPIPE and wasi.fd_prestat_get(0, 0) == BADF
    assert wasi.fd_write(0, 0, 1, 200) == wasi.fd_read(1, 0, 1, 200) == BADF


def test_closing_a_stream_closes_it_for_that_instance_only(wasi, program, capsys):
    assert wasi.fd_renumber(2, 1) == 0 and wasi.fd_write(1, 0, 1, 200) == 0
    assert (wasi.fd_close(1), wasi.fd_close(1), wasi.fd_write(1, 0, 1, 200)) == (0, BADF, BADF)
    assert program.instantiate("sim").exports.fd_write(1, 0, 0, 0) == 0
    assert capsys.readouterr() == ("", "hello")


def test_a_wild_pointer_traps_before_anything_is_printed(wasi, capsys):
    wasi.memory.write(8, struct.pack("<II", PAGE - 1, 2))
    for name, *args in [("fd_write", 1, 0, 2, 200), ("fd_write", 1, 0, 1, PAGE - 3), ("random_get", 1, -1)]:
        with pytest.raises(tw.Trap, match=OUT_OF_BOUNDS):
            wasi[name](*args)
    assert capsys.readouterr().out == ""


def test_clocks_sleep_and_random_bytes(wasi):
    assert wasi.clock_time_get(0, 0, 200) == 0 and abs(numbers(wasi, 200, "Q")[0] / 1e9 - time.time()) < 60
    wasi.memory.write(400, struct.pack("<QB7xI4xQQH6x", 77, 0, 1, 50_000_000, 0, 0))
    assert wasi.clock_time_get(1, 0, 200) == wasi.poll_oneoff(400, 500, 1, 216) == wasi.clock_time_get(1, 0, 208) == 0
    before, after, events = numbers(wasi, 200, "QQI")
    assert after - before >= 49_000_000 and events == 1 and numbers(wasi, 500, "QHB") == (77, 0, 0)
    assert wasi.clock_time_get(4, 0, 200) == wasi.clock_res_get(4, 200) == wasi.poll_oneoff(0, 0, 0, 0) == INVAL
    assert wasi.random_get(x := np.zeros(64, np.uint8), 64) == 0 and len(set(x)) > 20


def test_a_timeout_ends_a_sleep(start):
    exports = start(forwarding({"poll_oneoff": "iiii"}), timeout=0.2).exports
    exports.memory.write(0, struct.pack("<QB7xI4xQQH6x", 0, 0, 1, 2**63, 0, 0))
    with pytest.raises(tw.Trap, match="timeout"):
        exports.poll_oneoff(0, 100, 1, 200)


def test_an_i64_may_come_in_halves_and_any_other_type_is_no_wasi(start):
    exports = start(forwarding({"clock_time_get": "iiii"}, "wasi_unstable")).exports
    assert exports.clock_time_get(0, 1, 2, 16) == 0 and numbers(exports, 0, "QQQ") > (0, 0, 0)
    with pytest.warns(tw.TensorWasmWarning, match="wasi_snapshot_preview1.fd_close"):
        program = tw.compile(forwarding({"fd_close": "I"}))
    with pytest.raises(tw.Trap, match="unresolved import"):
        program.instantiate("sim").exports.fd_close(1)


def test_only_status_0_from_the_start_of_a_command_is_a_return(start):
    source = forwarding({"proc_exit": "i"}).replace('(export "proc_exit")', '(export "_start") (export "other")')
    exports = start(source).exports
    assert exports._start(0) is None
    for name, status in [("_start", 3), ("_start", -1), ("other", 0)]:
        with pytest.raises(tw.Exit) as exit_:
            exports[name](status)
        assert exit_.value.status == status


def test_a_supplied_function_replaces_ours_and_folders_are_refused(program, tmp_path):
    assert program.instantiate("sim", {"wasi_snapshot_preview1": {"fd_close": lambda _: 99}}).exports.fd_close(1) == 99
    with pytest.raises(tw.UsageError, match=r"no files.* tw\.instantiate"):
        program.instantiate("sim", wasi=tw.Wasi(dirs={tmp_path: "."}))
    with pytest.raises(tw.UsageError, match=r"wasi is a tw\.Wasi"):
        program.instantiate("sim", wasi=["app"])
