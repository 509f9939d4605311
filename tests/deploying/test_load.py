"""PTX that was compiled ahead of time, and what travels between processes."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm.abi.manifest import FORMAT_VERSION, PROTOCOL
from tensorwasm.support.records import changed

ROOT = Path(__file__).parents[2]
MODULE = """(module
  (memory 1) (data (i32.const 8) "\\2a") (global $calls (mut i32) (i32.const 0))
  (func $start (global.set $calls (i32.const 100))) (start $start)
  (func $divide (param i32) (result i32) (i32.div_u (i32.load (i32.const 8)) (local.get 0)))
  (func (export "f") (param i32) (result i32) (i32.add (global.get $calls) (call $divide (local.get 0))))
  (func (export "grow") (param i32) (result i32) (memory.grow (local.get 0)))
  (func (export "spin") (loop (br 0))))"""


@pytest.fixture(scope="module")
def ptx():
    return tw.compile(MODULE).ptx


def test_a_source_is_a_path_bytes_or_text(ptx, tmp_path):
    path = tmp_path / "out.ptx"
    path.write_text(ptx)
    assert {tw.load(source).ptx for source in (path, str(path), ptx.encode(), ptx)} == {ptx}


def test_it_runs_with_no_wasm_even_as_windows_saves_it(ptx, device):
    exports = tw.load(ptx.replace("\n", "\r\n").encode("utf-8-sig")).instantiate(device).exports
    assert exports.f(2) == 121
    with pytest.raises(tw.Trap, match="integer divide by zero in function divide at offset"):
        exports.f(0)


def test_the_limits_that_it_was_compiled_with_still_apply(device):
    limited = tw.compile(MODULE, timeout=0.2, max_memory="128K").ptx
    exports = tw.load(limited).instantiate(device).exports
    assert (exports.grow(2), exports.grow(1)) == (-1, 1)
    with pytest.raises(tw.Trap, match="timeout"):
        exports.spin()


def test_options_replace_those_limits(device):
    limited = tw.compile(MODULE, timeout=3600, max_memory="128K").ptx
    exports = tw.load(limited, timeout=0.2, max_memory="1M").instantiate(device).exports
    assert exports.grow(2) == 1
    with pytest.raises(tw.Trap, match="timeout"):
        exports.spin()


def test_a_newer_format_is_named_as_such(ptx):
    newer = re.sub(r"manifest \d+ .*", f"manifest {FORMAT_VERSION + 1} in a form not yet thought of", ptx)
    with pytest.raises(tw.Unsupported, match=f"format version {FORMAT_VERSION + 1}, .* upgrade TensorWasm"):
        tw.load(newer)


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ("absent.ptx", tw.InvalidModule, "cannot read absent.ptx"),
        (b"\0asm\1\0\0\0", tw.UsageError, "this is Wasm"),
        (MODULE, tw.InvalidModule, "no TensorWasm manifest"),
        (b"\x7fELF\xff", tw.InvalidModule, "no TensorWasm manifest"),
    ],
)
def test_what_is_not_our_ptx(source, error, message):
    with pytest.raises(error, match=message):
        tw.load(source)


def test_a_timeout_needs_code_that_watches_the_clock(ptx):
    with pytest.raises(tw.UsageError, match="compile it with one"):
        tw.load(ptx, timeout=1)


def test_programs_pickle(ptx):
    for program, device in ((tw.load(ptx), "sim"), (tw.compile(MODULE, tile="64x64x32:2x2", timeout=9), "wasmtime")):
        program.instantiate(device).close()  # a used program too
        copy = pickle.loads(pickle.dumps(program))
        assert copy == program
        assert copy.instantiate(device).exports.f(2) == 121


def error_classes(base=tw.Error):
    return [base, *(each for child in base.__subclasses__() for each in error_classes(child))]


def test_every_error_pickles_with_its_fields(ptx):
    import tensorwasm.ptx.assembler  # noqa: F401 - it defines two

    exports = tw.load(ptx).instantiate("sim").exports
    errors = [cls("a message") for cls in error_classes()]
    errors += [tw.Unsupported("no", "f", 7), tw.Trap("unreachable", "f", 7, (1, 0, 0), (2, 0, 0))]
    for fail in (lambda: exports.absent, lambda: exports.f(), lambda: exports.f.map(np.array([1, 0]))):
        with pytest.raises(tw.Error) as caught:
            fail()
        errors.append(caught.value)
    for error in errors:
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))


def test_the_manual_s_examples_run(tmp_path, monkeypatch):
    (tmp_path / "wat_samples").symlink_to(ROOT / "wat_samples")
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/devices.md").read_text("utf-8"), re.M | re.S)
    assert any("assert" in example for example in examples)
    exec("\n".join(examples), {})


@pytest.mark.parametrize(
    ("protocol", "message"), [(PROTOCOL + 1, f"protocol {PROTOCOL + 1}, .* upgrade TensorWasm"), (2, "unreleased")]
)
def test_a_protocol_that_is_newer_or_was_never_released_is_named_as_such(ptx, protocol, message):
    manifest = tw.load(ptx).manifest
    other = ptx.replace(manifest.to_comment(), changed(manifest, protocol=protocol).to_comment())
    with pytest.raises(tw.Unsupported, match=message):
        tw.load(other)


def test_a_file_that_is_cut_after_any_line_is_refused(ptx):
    for end in re.finditer("\n(?=.)", ptx[ptx.index("\n.version") - 1 :]):
        with pytest.raises(tw.InvalidModule, match="truncated"):
            tw.load(ptx[: ptx.index("\n.version") + end.start()])
