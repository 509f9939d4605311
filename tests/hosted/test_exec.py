"""`tensorwasm exec`, and `compare --exec`."""

import io
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import wasmtime

from tensorwasm.cli import main
from tensorwasm.hosted.mirror import Mirror

from .library import shares_compiles

pytestmark = shares_compiles

HEAD = """
  (import "wasi_snapshot_preview1" "args_get" (func $args (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "environ_get" (func $variables (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_read" (func $fd_read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $fd_write (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "path_open"
    (func $path_open (param i32 i32 i32 i32 i32 i64 i64 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "clock_time_get" (func $clock (param i32 i64 i32) (result i32)))
  (import "wasi_snapshot_preview1" "random_get" (func $random (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "sock_accept" (func $accept (param i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (import "wasi_snapshot_preview1" "poll_oneoff" (func $poll (param i32 i32 i32 i32) (result i32)))
  (import "env" "missing" (func $missing))
  (memory (export "memory") 1)
  ;; Reads and writes use the 256 bytes at 1024.
  (data (i32.const 0) "\\00\\04\\00\\00\\00\\01\\00\\00")
  (func $read (param i32) (drop (call $fd_read (local.get 0) (i32.const 0) (i32.const 1) (i32.const 8))))
  (func $write (param i32) (drop (call $fd_write (local.get 0) (i32.const 0) (i32.const 1) (i32.const 8))))
  ;; Opens or creates the path at 512 in the first folder. A failure is the exit status.
  (func $open (param $length i32) (result i32) (local $error i32)
    (local.set $error (call $path_open (i32.const 3) (i32.const 1) (i32.const 512) (local.get $length)
      (i32.const 1) (i64.const 66) (i64.const 0) (i32.const 0) (i32.const 8)))
    (if (local.get $error) (then (call $exit (local.get $error))))
    (i32.load (i32.const 8)))
  ;; Adds one to each of those bytes, in a parallel loop.
  (func $bump (local $i i32)
    (loop $each
      (i32.store8 offset=1024 (local.get $i) (i32.add (i32.load8_u offset=1024 (local.get $i)) (i32.const 1)))
      (br_if $each (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 256)))))"""
PRINT = "(call $write (i32.const 1))"
BADF, PERM = 8, 63


def program(code, fields=""):
    Path("app.wat").write_text(f'(module {HEAD} {fields} (func (export "_start") {code}))')


def opening(path):
    return f"(call $open (i32.const {len(path)}))", f'(data (i32.const 512) "{path}")'


@pytest.fixture(autouse=True)
def in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("given").mkdir()
    Path("given/file").write_text("inside")
    Path("secret").write_text("outside")


@pytest.fixture
def cli(capfd, monkeypatch):
    """Gives the status, the output without its last null bytes, and the errors."""

    def run(line, stdin=b""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        status = main(shlex.split(line))
        out, err = capfd.readouterr()
        return status, out.rstrip("\0"), err

    return run


def test_all_after_the_program_is_its_own(cli):
    program(f"(drop (call $args (i32.const 64) (i32.const 1024))) {PRINT}")
    status, out, err = cli("exec --offload=never -- ./app.wat --help -- '' --dir é")
    assert (status, out.split("\0"), err) == (0, ["app.wat", "--help", "--", "", "--dir", "é"], "")


def test_it_gets_only_the_variables_that_are_given(cli, monkeypatch):
    monkeypatch.setenv("MINE", "1")
    program(f"(drop (call $variables (i32.const 64) (i32.const 1024))) {PRINT}")
    assert cli("exec app.wat") == (0, "", "")
    assert cli("exec --env A=b=c --env MINE --env=UNSET app.wat")[1].split("\0") == ["A=b=c", "MINE=1"]


@pytest.mark.parametrize(
    ("flags", "path", "status", "out"),
    [
        ("--dir given", "file", 0, "inside"),
        ("--dir=given::/elsewhere --dir given::/twice", "file", 0, "inside"),
        ("", "secret", BADF, ""),
        ("--dir given", "../secret", PERM, ""),
        ("--dir given", "link", PERM, ""),
    ],
)
def test_it_gets_only_the_folders_that_are_given(cli, flags, path, status, out):
    Path("given/link").symlink_to("../secret")
    descriptor, data = opening(path)
    program(f"(call $read {descriptor}) {PRINT}", data)
    assert cli(f"exec {flags} app.wat") == (status, out, "")


@pytest.mark.parametrize(
    ("code", "status", "message"),
    [
        ("(call $exit (i32.const 3))", 3, ""),
        ("(call $exit (i32.const 200))", 200, ""),
        ("(call $exit (call $accept (i32.const 3) (i32.const 0) (i32.const 8)))", BADF, ""),
        ("(result i32) (i32.const 7)", 0, ""),
        ("unreachable", 134, "trap: unreachable in function _start at offset"),
        ("(call $missing)", 134, "trap: call to unresolved import env.missing"),
        ("(call $deeper)", 134, "trap: call stack exhausted"),
        ("(throw $error)", 134, "trap: uncaught exception"),
        ("(drop (call $args (i32.const -4) (i32.const 0)))", 134, "trap: .*out of bounds"),
    ],
)
def test_how_it_ends(cli, code, status, message):
    program(code, "(tag $error) (func $deeper (call $deeper))")
    done = cli("exec --report report.json app.wat")
    assert done[0] == status and (re.match(f"tensorwasm: {message}", done[2]) if message else not done[2])
    assert json.loads(Path("report.json").read_text())["launches"] == 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"int main() {}", "not valid WAT"),
        (bytes(wasmtime.wat2wasm('(module (func (export "_start")))'))[:-2], "unexpected end"),
        (b"(component)", "components are not supported"),
        (b"(module)", "exports no _start"),
        (b'(module (func (export "_start") (param i32)))', "takes arguments"),
        (b'(module (func (export "_start") try catch_all end))', "first design of exceptions"),
        (b'(module (type $f (func)) (type (cont $f)) (func (export "_start")))', "stack switching"),
        (b'(module (import "a" "b" (tag)) (func (export "_start")))', "cannot instantiate"),
        (b'(module (memory i64 0x1000000000000) (func (export "_start")))', "cannot instantiate"),
    ],
)
@pytest.mark.parametrize("command", ["exec", "compare --exec"])
def test_what_cannot_run_gets_one_line(cli, command, content, message):
    Path("app.wasm").write_bytes(content)
    status, out, err = cli(f"{command} app.wasm")
    assert (status, out, err.count("\n")) == (2, "", 1) and message in err


def test_every_proposal_runs_beside_a_nest(cli):
    fields = """(type $box (struct (field (mut i32)))) (tag $error (param i32)) (memory $wide i64 1)
      (memory $shared 1 1 shared) (func $last (param i32) (return_call $exit (local.get 0)))"""
    code = """(local $box (ref $box)) (local $i i32)
      (local.set $box (struct.new $box (i32.const 1)))
      (i32.store $wide (i64.const 0) (block $caught (result i32)
        (try_table (catch $error $caught)
          (loop $each
            (i32.store8 offset=1024 (local.get $i) (local.get $i))
            (if (i32.eq (local.get $i) (i32.const 100)) (then (throw $error (local.get $i))))
            (br_if $each (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 200)))))
        (i32.const 0)))
      (i32.atomic.store $shared (i32.const 0) (struct.get $box 0 (local.get $box)))
      (call $write (i32.const 1))
      (call $last (i32.add (i32.load $wide (i64.const 0)) (i32.atomic.load $shared (i32.const 0))))"""
    program(code, fields)
    assert cli("exec --offload always --report report.json app.wat") == (101, bytes(range(101)).decode(), "")
    assert json.loads(Path("report.json").read_text())["nests"][0]["device_runs"] == 1


def test_with_no_gpu_it_says_so_once_and_runs(cli, monkeypatch):
    monkeypatch.setenv("TENSORWASM_DEVICE", "")
    monkeypatch.setattr("tensorwasm.runtime.devices.why_no_gpu", lambda: "none was found")
    program(f"(call $bump) {PRINT}")
    warning = "tensorwasm: warning: running on the CPU alone, as there is no GPU: none was found\n"
    assert cli("exec --offload always app.wat") == (0, "\1" * 256, warning)


# Only the program's own process shows these.
ENDLESS = {
    "loop": "(loop (br 0))",
    "read": "(call $read (i32.const 0))",
    "nest": """(local $i i32) (loop $each
      (loop $for_ever (br_if $for_ever (i32.eqz (i32.load8_u offset=2048 (local.get $i)))))
      (br_if $each (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (i32.const 256))))""",
}


def spawn(line, **settings):
    command, streams = [sys.executable, "-m", "tensorwasm", *line.split()], ("stdin", "stdout", "stderr")
    return subprocess.Popen(command, **dict.fromkeys(streams, subprocess.PIPE), **settings)


def ending(child):
    with child:
        try:
            return child.wait(30), child.stderr.read()
        finally:
            child.kill()


@pytest.mark.parametrize("where", ["loop", "read"])
def test_a_timeout_ends_it(where):
    program(ENDLESS[where])
    assert ending(spawn("exec --timeout 0.05 app.wat")) == (134, b"tensorwasm: trap: timeout\n")


def test_a_timeout_ends_a_nest(cli):
    program(ENDLESS["nest"])
    status, _, err = cli("exec --offload always --timeout 1 --report report.json app.wat")
    assert (status, err) == (134, "tensorwasm: trap: timeout\n")


def test_it_has_standard_input_and_ctrl_c_ends_it():
    program(f"(call $read (i32.const 0)) {PRINT} {ENDLESS['loop']}")
    child = spawn("exec app.wat")
    child.stdin.write(b"hello"), child.stdin.flush()
    echo = child.stdout.read(5)
    child.send_signal(signal.SIGINT)
    assert (echo, *ending(child)) == (b"hello", 130, b"")


def test_it_runs_with_its_streams_closed():
    program(f"{PRINT} unreachable")
    assert ending(spawn("exec app.wat", preexec_fn=lambda: os.closerange(0, 3)))[0] == 134


def test_ctrl_c_leaves_no_copies_of_a_comparison():
    program(ENDLESS["loop"])
    Path("scratch").mkdir()
    child = spawn("compare --exec --dir given app.wat", env=os.environ | {"TMPDIR": os.path.abspath("scratch")})
    child.stdin.close()
    while child.poll() is None and not list(Path("scratch").glob("*/ours/stderr")):
        time.sleep(0.05)
    child.send_signal(signal.SIGINT)
    assert ending(child) == (130, b"") and not os.listdir("scratch")


def test_both_sides_of_a_comparison_get_the_same_input_files_time_and_chance(cli):
    descriptor, data = opening("file")
    code = f"""(call $read (i32.const 0)) (drop (call $random (i32.const 1100) (i32.const 16)))
      (drop (call $clock (i32.const 0) (i64.const 0) (i32.const 1200)))
      (call $bump) {PRINT} (call $write {descriptor})
      (if (i32.ne (i32.load8_u (i32.const 1024)) (i32.const 98)) (then unreachable)) (call $exit (i32.const 200))"""
    program(code, data)
    status, out, _ = cli("compare --exec --json --offload always --dir given app.wat", stdin=b"a")
    report = json.loads(out)
    assert (status, report["exact"], report["trap"]) == (0, True, None)
    assert (
        report["notes"][0].startswith("nests that ran on the device: 1") and Path("given/file").read_text() == "inside"
    )


@pytest.mark.parametrize(
    ("code", "where"),
    [
        (PRINT, "standard output, from byte 0"),
        ("(call $write (i32.const 2))", "standard error, from byte 0"),
        (f"(call $write {opening('new')[0]})", "the file given/new, from byte 0"),
        (f"(if (i32.load (i32.const 1024)) (then (drop {opening('new')[0]})))", "the file given/new\n"),
        ("(call $exit (i32.load8_u (i32.const 1024)))", "the end"),
    ],
)
def test_a_comparison_finds_stores_that_were_lost(cli, monkeypatch, code, where):
    monkeypatch.setattr(Mirror, "commit", Mirror.discard)
    program(f"(call $bump) {code}", opening("new")[1])
    status, out, _ = cli("compare --exec --offload always --dir given app.wat")
    assert status == 1 and out.startswith("MISMATCH") and where in out


def sleeping(deadline, flags):
    """On the monotonic clock. `deadline` is code that leaves the time at address 2072."""
    code = f"""(i32.store (i32.const 2064) (i32.const 1)) {deadline} (i32.store (i32.const 2088) (i32.const {flags}))
      (drop (call $poll (i32.const 2048) (i32.const 3072) (i32.const 1) (i32.const 8)))"""
    program(code)


def test_a_timeout_ends_a_sleep_on_both_sides_of_a_comparison(cli):
    sleeping("(i64.store (i32.const 2072) (i64.const 30_000_000_000))", flags=0)
    start = time.monotonic()
    status, out, _ = cli("compare --exec --timeout 0.05 app.wat")
    assert status == 0 and "timeout" in out and time.monotonic() - start < 20


def test_a_sleep_until_a_time_on_the_clock_of_a_comparison_ends(cli):
    sleeping("(drop (call $clock (i32.const 1) (i64.const 0) (i32.const 2072)))", flags=1)
    status, out, _ = cli("compare --exec --timeout 5 app.wat")
    assert status == 0 and "bit for bit" in out


def test_stopping_at_a_missing_import_is_no_match(cli):
    program("(call $missing)")
    status, out, _ = cli("compare --exec app.wat")
    assert status == 1 and out.startswith("NO MATCH")


def test_the_manual_s_examples_run(cli):
    root = Path(__file__).parents[2]
    Path("wat_samples").symlink_to(root / "wat_samples")
    page = (root / "docs" / "hosted.md").read_text("utf-8")
    run, compared = map(cli, re.findall(r"^tensorwasm (.*)", page, re.MULTILINE))
    assert run[:2] == (0, "9592\n") and compared[0] == 0 and compared[1].startswith("match")
    [python] = re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    exec(python, {})
