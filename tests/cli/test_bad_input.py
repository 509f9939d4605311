"""A bad file or argument gives one clear message and status 2, and changes no file."""

from pathlib import Path

import numpy as np
import pytest
import wasmtime

from .conftest import MODULE

BAD_MODULES = {
    "empty": (b"", "the module is empty"),
    "truncated": (bytes(wasmtime.wat2wasm(MODULE))[:70], "invalid module"),
    "misspelt": (b"(module\n  (func i32.ad))", "line 2, column 9"),
    "ill-typed": (b"(module (func (result i32)))", "type mismatch"),
    "utf-16": (MODULE.encode("utf-16"), "save it as UTF-8"),
    "elf": (b"\x7fELF\2\1\1\0\xff", "not a Wasm binary"),
    "component": (b"\0asm\x0d\0\1\0", "components are not supported"),
    "gc": (b"(module (type (struct)))", "GC"),
    "unknown op": (
        b'(module (import "tensorwasm" "barier" (func)) (func (export "f") (call 0)))',
        "nearest is barrier",
    ),
}

BAD_LINES = {
    "": "required: COMMAND",
    "compil m.wat": "invalid choice",
    "compile absent.wat -o out": "cannot read absent.wat: No such file",
    "compile . -o out": "Is a directory",
    "compile m.wat -o m.wat": "would overwrite the input",
    "compile m.wat -o absent/out": "cannot write absent/out",
    "compile m.wat -o out --arch sm_1": "choose one of sm_75",
    "compile m.wat -o out --tile 3x3": "is not a tile",
    "compile m.wat -o out --max-memory lots": "is not a size",
    "compile m.wat -o out --timeout -1": "positive number of seconds",
    "compile m.wat -o out --fast": "unrecognized arguments: --fast",
    "compile m.wat -o out --emit ir --export square": "takes no --export",
    "run m.wat square": "takes 1 argument, not 0",
    "run m.wat square 1 2": "takes 1 argument, not 2",
    "run m.wat square 1,5": "argument 0, '1,5': this is not a number",
    "run m.wat square 1e999": "does not fit",
    "run m.wat square f32:4": "use --map",
    "run m.wat square 1 --device gpu": "unknown device 'gpu'",
    "run m.wat square 1 --save out": "cannot make the folder out",
    "run m.wat square 1 --grid 1 --block 1": "is not a kernel",
    "run m.wat copy 1.5 0": "an i32 is an integer",
    "run m.wat copy f33:4 0": "there is no type f33",
    "run m.wat copy f32:4,4 0": "a shape is written as",
    "run m.wat copy f32:4:random 0": "a fill is zeros",
    "run m.wat copy u8:4:0..256 0": "within 0..255",
    "run m.wat copy f32:99999999999x99999999999 0": "no room",
    "run m.wat copy @1 0": "argument 1, which is not an array",
    "run m.wat copy absent.npy 0": "cannot read it: No such file",
    "run m.wat copy m.wat 0": "not a usable .npy file",
    "run m.wat copy pickled.npy 0": "not a usable .npy file",
    "run m.wat number 0": "--grid and --block",
    "run m.wat number 0 --grid 1": "both a grid and a block",
    "run m.wat number 0 --grid 2x2 --block 1": "is not X, X,Y or X,Y,Z",
    "run m.wat number 0 --grid 1 --block 1025": "from 1 to 1024",
    "run m.wat square 1 --global env.x=1": "the module imports no such global; it imports none",
    "run m.wat square 1 --global 3": "it is written MODULE.NAME=VALUE",
    "run foreign.ptx f": "no TensorWasm manifest",
    "compare foreign.ptx f": "compare needs the Wasm module",
    "compile foreign.ptx -o out": "this is already PTX",
    "compare m.wat square 1 --rtol -1": "rtol is a number from 0 up",
}


def files():
    return {path: path.read_bytes() for path in Path().iterdir()}


def assert_refused(cli, line, message):
    Path("out").write_text("precious")
    before, done = files(), cli(line)
    assert (done.status, done.out) == (2, ""), done
    assert done.err.startswith("tensorwasm: error: ") and done.err.count("\n") == 1, done.err
    assert message in done.err
    assert files() == before


@pytest.mark.parametrize("name", BAD_MODULES)
def test_a_bad_module(cli, name):
    content, message = BAD_MODULES[name]
    Path("bad.wasm").write_bytes(content)
    for line in ("compile bad.wasm -o out", "run bad.wasm f", "compare bad.wasm f"):
        assert_refused(cli, line, message)


@pytest.mark.parametrize("line", BAD_LINES)
def test_a_bad_command_line(cli, line):
    np.save("pickled.npy", np.array([None]))
    Path("foreign.ptx").write_text(".version 7.0\n.target sm_80\n")
    assert_refused(cli, line, BAD_LINES[line])


@pytest.mark.parametrize("args", ["square", "square x", "copy 1.5 0", "number 0", "square f32:4"])
def test_the_choice_of_device_is_not_announced_before_a_refusal(cli, args, monkeypatch):
    monkeypatch.delenv("TENSORWASM_DEVICE")
    assert_refused(cli, f"run m.wat {args}", "")


def test_compiled_ptx_cannot_be_compiled_otherwise(cli):
    cli("compile m.wat --export square -o m.ptx")
    assert_refused(cli, "run m.ptx square 1 --serial", "give --serial to `tensorwasm compile`")
    assert_refused(cli, "run m.ptx square 1 --timeout 1", "compile it with one")
    assert_refused(cli, "run m.ptx square 1 --device wasmtime", "wasmtime runs Wasm, not PTX")


@pytest.mark.parametrize(
    ("kept", "message"), [(200, "manifest of this PTX is damaged"), (-20, "this PTX is truncated")]
)
def test_ptx_that_was_cut_short(cli, kept, message):
    Path("m.ptx").write_text(cli("compile m.wat --export square").out[:kept])
    assert_refused(cli, "run m.ptx square 1", message)


def test_a_wrong_export_is_answered_with_the_right_ones(cli):
    done = cli("run m.wat sqare 1")
    assert done.status == 2
    assert "no function is exported as 'sqare'" in done.err and "\n  square(f32) -> (f32)\n" in done.err
