"""Input as people save it gives what the clean form gives, and names from a module stay inert."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import wasmtime

from .conftest import MODULE

BINARY = bytes(wasmtime.wat2wasm(MODULE))


def custom_section(name, content):
    body = bytes([len(name)]) + name + content
    return bytes([0, len(body)]) + body


FORMS = {
    "bom.wat": MODULE.encode("utf-8-sig"),
    "crlf.wat": f";; a comment\n{MODULE}".replace("\n", "\r\n").encode(),
    "comments.wat": f";; größe 行列 .target\n(; ✓ ;){MODULE}".encode(),
    "text.wasm": MODULE.encode(),
    "binary.wat": BINARY,
    "module.ptx": BINARY,
    "naïve copy (2)": BINARY,
    "debug.wasm": BINARY[:8] + custom_section(b".debug_info", b"\xff" * 40) + BINARY[8:] + custom_section(b"", b""),
    "damaged names.wasm": BINARY + custom_section(b"name", b"\1\x7f\xff\xff"),
}

HOSTILE = "../\x1b]0;x\x07\x9b2J\r\n\u202e*/ trap; //"
SPELT = "".join(f"\\{byte:02x}" for byte in HOSTILE.encode())
HOSTILE_MODULE = f"""(module
  (import "{SPELT}" "{SPELT}" (func $foreign))
  (global $"{SPELT}" (import "{SPELT}" "g{SPELT}") i32)
  (memory 1)
  (func $"{SPELT}" (export "{SPELT}") (param i32) (result i32)
    (if (i32.eqz (local.get 0)) (then (call $foreign)))
    (i32.const 1)))"""
ITS_GLOBAL = ["--global", f"{HOSTILE}.g{HOSTILE}=1"]


@pytest.mark.parametrize("name", FORMS)
def test_a_module(cli, name):
    Path(name).write_bytes(FORMS[name])
    assert cli("compare", name, "square", "3", "--save", "out").status == 0
    assert np.load("out/result0.npy") == 9


@pytest.mark.parametrize("lay_out", [np.asfortranarray, lambda array: array.astype(">i4"), np.ascontiguousarray])
def test_an_array(cli, lay_out):
    with open("x.NPY", "wb") as file:
        np.save(file, lay_out(np.arange(6, dtype=np.int32).reshape(2, 3)))
    assert cli("run m.wat copy @1+4 x.NPY").out == "arg1: i32[2x3] = [1, 1, 2, 3, 4, 5]\n"
    assert cli("run m.wat square --map x.NPY").out == "f32[2x3] = [0.0, 1.0, 4.0, 9.0, 16.0, 25.0]\n"


@pytest.mark.parametrize(
    ("line", "status"),
    [
        (["compile"], 0),
        (["compile", "--emit", "ir"], 0),
        (["compile", "--export", "absent"], 2),
        (["run", "absent"], 2),
        (["run", HOSTILE], 2),
        (["run", HOSTILE, "0"], 2),
        (["run", HOSTILE, "0", "--global", "absent=1"], 2),
        (["run", HOSTILE, "0", *ITS_GLOBAL], 1),
        (["compare", HOSTILE, "0", *ITS_GLOBAL], 1),
        (["compare", HOSTILE, "1", "--json", *ITS_GLOBAL], 0),
    ],
)
def test_names_cannot_steer_the_terminal(cli, line, status):
    Path("h.wat").write_text(HOSTILE_MODULE)
    done = cli(line[0], "h.wat", *line[1:])
    assert done.status == status, done.err
    assert "2J" in done.out + done.err
    assert re.sub("[\n\t]", "", done.out + done.err).isprintable()


def test_names_never_become_file_names(cli):
    Path("h.wat").write_text(HOSTILE_MODULE)
    done = cli("compare h.wat --save out --json", HOSTILE, "u8:1", *ITS_GLOBAL)
    assert json.loads(done.out)["export"] == HOSTILE
    assert sorted(map(str, Path().rglob("*"))) == ["h.wat", "m.wat", "out", "out/arg0.npy", "out/result0.npy"]
