"""Under `compare` the host runs once, and both sides get its answers."""

import json

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm.cli import main
from tensorwasm.runtime.devices import native_arch

from .test_mismatches import corrupted

pytestmark = pytest.mark.filterwarnings("ignore:a call of these imports", "ignore:.* is serial")

MODULE = """(module
  (import "env" "ask" (func $ask (param i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "random_get" (func $random (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "clock_time_get" (func $time (param i32 i64 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (memory 1)
  (global (export "g") (mut i32) (i32.const 0))
  (data (i32.const 0) "\\10\\00\\00\\00\\02\\00\\00\\00")
  (func (export "ask") (param i32) (result i32) (call $ask (local.get 0)))
  (func (export "constant") (drop (call $ask (i32.const 12345))))
  (func (export "if equal") (param i32) (if (i32.eq (local.get 0) (i32.const 12345)) (then (call $exit (i32.const 1)))))
  (func (export "count") (param i32)
    (if (i32.eq (local.get 0) (i32.const 12345)) (then (drop (call $ask (i32.const 1))))))
  (func (export "inner") (param i32) (result i32) (i32.xor (local.get 0) (i32.const 12345)))
  (func (export "store") (param i32 i32) (i32.store (local.get 0) (local.get 1)))
  (func $print (export "print") (drop (call $random (i32.const 32) (i32.const 16)))
    (drop (call $time (i32.const 0) (i64.const 0) (i32.const 48)))
    (i32.store (i32.const 16) (i32.const 12345))  ;; "90"
    (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))
    (i32.store (i32.const 16) (i32.const 0)))
  (func (export "_start") (call $print) (call $exit (i32.const 0))))"""


@pytest.fixture(scope="module")
def program(device):
    return tw.compile(MODULE, native_arch(device) or "sm_80")


def test_output_is_printed_once_and_clocks_and_random_bytes_agree(program, device, capsys):
    report = tw.compare(program, "_start", device=device)
    assert report.exact and not report.trap and capsys.readouterr().out == "90"


def test_all_that_the_host_does_to_the_instance_is_replayed(program, device):
    calls = []

    def ask(address):
        calls.append(address)
        if len(calls) > 1:
            return 5
        caller = tw.caller()
        caller.memory.write(address, np.int32([caller.exports.ask(0)]))
        caller.memory.write(caller.memory.grow(1) * 65536, b"new")
        caller.exports.g.value = int(caller.exports.inner.map([1, 2]).sum())
        caller.exports.store(np.int32([0]), 9)
        with pytest.raises(tw.Trap):
            caller.exports.store(-1, 0)
        return 6

    report = tw.compare(program, "ask", np.int32([0, 1]), imports={"env": {"ask": ask}}, device=device)
    assert report.exact and len(calls) == 2
    assert (report.outputs["arg0"].tolist(), report.outputs["result0"]) == ([5, 1], 6)


def test_an_exit_is_a_trap_of_both_sides_and_an_exception_comes_out(program, device):
    report = tw.compare(program, "if equal", 12345, device=device)
    assert report.match and report.trap.status == 1 and json.dumps(report.to_plain())
    with pytest.raises(ZeroDivisionError):
        tw.compare(program, "constant", imports={"env": {"ask": lambda _: 1 // 0}}, device=device)


@pytest.mark.parametrize(
    ("export", "args", "where", "ours", "theirs"),
    [
        ("constant", [], "host call number 1", "env.ask(12344)", "env.ask(12345)"),
        ("count", [12344], "host call number 1", "env.ask(1)", "no such call"),
        ("count", [12345], "host call number 1", "no such call", "env.ask(1)"),
        ("ask", [0], "host call number 1, env.ask(0), its call of 9", "[12344]", "[12345]"),
        ("print", [], "fd_write(1, 0, 1, 8), what it read at 0x10", "b'80'", "b'90'"),
    ],
)
def test_other_calls_arguments_or_bytes_are_a_mismatch(program, device, export, args, where, ours, theirs):
    imports = {"env": {"ask": lambda x: x or tw.caller().exports.inner(0)}}
    assert tw.compare(program, export, *args, imports=imports, device=device).exact
    wrong = corrupted(program, r"\b(12345|0x0*3039)\b", "12344")
    (mismatch,) = tw.compare(wrong, export, *args, imports=imports, device=device).mismatches
    assert mismatch.where.endswith(where) and (mismatch.device, mismatch.reference) == (ours, theirs)


def test_the_command_line_prints_once_and_keeps_json_apart(tmp_path, capsys):
    (path := tmp_path / "m.wat").write_text(MODULE)
    for command, after in [("run", ""), ("compare", "match"), ("bench", "match")]:
        assert main([command, str(path), "_start"]) == 0
        out = capsys.readouterr().out
        assert out.startswith(f"90{after}") and "9090" not in out and "\n90" not in out
    for command in ("compare", "bench"):
        assert main([command, str(path), "_start", "--json"]) == 0
        out, err = capsys.readouterr()
        assert json.loads(out)["match"] and err == "90"
