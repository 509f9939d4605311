"""What `compile`, `run` and `compare` do with good input."""

import dataclasses
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm.cli import parser, run
from tensorwasm.ptx.assembler import why_no_assembler
from tensorwasm.runtime import devices

from .. import tools

MANUAL = Path(__file__).parents[2] / "docs" / "cli.md"


def test_compile_writes_to_a_file_or_to_standard_output(cli):
    ptx = tw.compile("m.wat", "sm_90", exports=["copy", "mix"]).ptx
    assert cli("compile m.wat --arch sm_90 --export copy --export mix") == (0, ptx, "")
    assert cli("compile --arch sm_90 m.wat --export copy -o out.ptx --export mix") == (0, "", "")
    assert Path("out.ptx").read_text() == ptx
    assert sorted(path.name for path in Path().iterdir()) == ["m.wat", "out.ptx"]


def test_compile_emits_ir(cli):
    assert cli("compile m.wat --emit ir") == (0, str(tw.lower("m.wat")), "")


def test_compile_emits_a_cubin(cli):
    tools.require(why_no_assembler())
    assert cli("compile m.wat --export copy --emit cubin -o out").status == 0
    assert Path("out").read_bytes().startswith(b"\x7fELF")


def test_the_input_may_be_standard_input(cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path("m.wat").read_bytes())))
    assert cli("run - square 3") == (0, "9.0\n", "")


@pytest.mark.parametrize(
    ("args", "printed"),
    [
        ("mix 0x10 -1.5 -7", "16 -1.5 -7"),
        ("mix 4294967295 nan 1e6", "-1 nan 1000000"),
        ("mix -0x10 -inf 0xffffffffffffffff", "-16 -inf -1"),
        ("mix 010 -0 +1", "10 -0.0 1"),
        ("mix 0 0x1.8p1 0", "0 3.0 0"),
        ("vector 0x100000003", "0x00000000000000000000000200000006"),
        ("copy i32:2:7..7 u32:3:zeros", "arg0: i32[2] = [7, 7] arg1: u32[3] = [7, 0, 0]"),
        ("copy @1+36 i32:10:iota", "arg1: i32[10] = [9, 1, 2, 3, ..., 6, 7, 8, 9]"),
        ("number i32:4:ones --grid 1 --block 3", "arg0: i32[4] = [0, 1, 2, 1]"),
        ("square --map f32:2x2:iota", "f32[2x2] = [0.0, 1.0, 4.0, 9.0]"),
    ],
)
def test_run_prints_results_and_arrays(cli, args, printed):
    done = cli(f"run m.wat {args}")
    assert (done.status, " ".join(done.out.split()), done.err) == (0, printed, "")


def test_run_takes_the_ptx_that_compile_wrote(cli, device):
    cli("compile m.wat --arch sm_75 --export square -o out.ptx")
    Path("m.wat").unlink()
    Path("crlf.txt").write_bytes(b"\xef\xbb\xbf" + Path("out.ptx").read_bytes().replace(b"\n", b"\r\n"))
    assert cli(f"run out.ptx square 3 --device {device}") == (0, "9.0\n", "")
    assert cli(f"run crlf.txt square 3 --device {device}") == (0, "9.0\n", "")


def test_made_arrays_follow_the_seed_and_each_has_its_own_draw(cli):
    for folder, seed in (("a", 1), ("b", 1), ("c", 2)):
        cli(f"run m.wat mix f32:999 0 0 --device wasmtime --seed {seed} --save {folder}")
    a, b, c = (np.load(f"{folder}/arg0.npy") for folder in "abc")
    assert np.array_equal(a, b) and not np.array_equal(a, c)
    assert -1 <= a.min() < -0.9 and 0.9 < a.max() <= 1
    cli("run m.wat copy u8:999:0..9 u8:999:0..9 --device wasmtime --save d")
    first, second = np.load("d/arg0.npy"), np.load("d/arg1.npy")
    assert set(first) == set(range(10)) and not np.array_equal(first, second)


@pytest.mark.parametrize("command", ["run", "compare"])
def test_save_writes_arrays_and_results(cli, command):
    assert cli(f"{command} m.wat mix bf16:2:ones 1.5 -2 --save new/folder").status == 0
    saved = {path.name: np.load(path).tolist() for path in Path("new/folder").iterdir()}
    assert 65536 <= saved.pop("result0.npy") < 2 * 65536  # the array's address
    assert saved == {"arg0.npy": [0x3F80] * 2, "result1.npy": 1.5, "result2.npy": -2}


@pytest.mark.parametrize("command", ["run", "compare", "bench --runs 1"])
def test_a_global_is_supplied_by_its_whole_name(cli, command):
    Path("g.wat").write_text("""(module (import "GOT.mem" "a=b" (global i32)) (import "env" "scale" (global f32))
        (func (export "f") (result f32) (f32.mul (f32.convert_i32_s (global.get 0)) (global.get 1))))""")
    line = f"{command} g.wat f --save out --global GOT.mem.a=b=-0x10"
    assert cli(line, "--global", "env.scale = 1.5").status == 0
    assert np.load("out/result0.npy") == -24
    for more, message in {"": "env.scale was not supplied", "--global env.scale=x": "is not a number"}.items():
        done = cli(f"{line} {more}")
        assert done.status == 2 and message in done.err


@pytest.mark.parametrize("content", [["1.5", "2"], [b"1.5", b"2"], [1.5, 2.0]])
def test_a_file_of_the_wrong_type_is_refused(cli, content):
    np.save("x.npy", content)
    done = cli(
        "run", str(Path(__file__).parents[2] / "wat_samples/vector_add.wat"), "add", "2", "x.npy", "f32:2", "f32:2"
    )
    assert done.status == 2 and "reads it as f32" in done.err


def test_a_trap_is_status_1_for_run_and_a_match_for_compare(cli):
    done = cli("run m.wat copy 65533 0")
    assert (done.status, done.out) == (1, "")
    assert re.fullmatch(r"tensorwasm: trap: out of bounds memory access in function copy at offset 0x\w+\n", done.err)
    done = cli("compare m.wat copy 65533 0")
    assert done.status == 0 and done.out.startswith("match: copy on sim traps as it does under wasmtime")


def test_a_timeout_is_a_trap(cli):
    done = cli("run m.wat spin --timeout 0.05")
    assert done.status == 1 and done.err.startswith("tensorwasm: trap: timeout")


def test_compare_says_that_it_matches(cli):
    assert cli("compare m.wat square --map f32:99") == (0, "match: square on sim equals wasmtime, bit for bit\n", "")
    report = json.loads(cli("compare m.wat number i32:8 --grid 1 --block 8 --json").out)
    assert (report["match"], report["exact"], report["device"], report["stats"]["launches"]) == (True, True, "sim", 1)


def test_compare_fails_on_corrupted_ptx(cli, monkeypatch):
    def miscompile(*args, sound=run.compile_for_export):
        program = sound(*args)
        return dataclasses.replace(program, ptx=program.ptx.replace("mul.rn.f32", "add.rn.f32"))

    monkeypatch.setattr(run, "compile_for_export", miscompile)
    done = cli("compare m.wat square --map f32:4:iota")
    assert done.status == 1
    assert done.out.splitlines()[1:] == [
        "  result 0, at index [1] (the first of 2)",
        "    sim:      2.0 (0x40000000)",
        "    wasmtime: 1.0 (0x3f800000)",
    ]
    done = cli("compare m.wat square 3 --json")
    assert (done.status, json.loads(done.out)["match"]) == (1, False)


def test_auto_says_that_it_settles_for_the_simulator_and_cuda_never_does(cli, monkeypatch):
    monkeypatch.delenv("TENSORWASM_DEVICE")
    monkeypatch.setattr(devices, "why_no_gpu", lambda ordinal=0: "no driver")
    warning = "tensorwasm: warning: running on the simulator (sim), as there is no GPU: no driver\n"
    assert cli("run m.wat square 3") == (0, "9.0\n", warning)
    assert cli("run m.wat square 3 --device cuda") == (2, "", "tensorwasm: error: cannot use cuda: no driver\n")


def test_the_manual_s_examples_run(cli):
    assert cli("samples").status == 0
    commands = re.findall(r"^tensorwasm (.*)", MANUAL.read_text("utf-8"), re.MULTILINE)
    assert len(commands) >= 4 and {command: cli(command).status for command in commands} == dict.fromkeys(commands, 0)
    [python] = re.findall(r"^```python\n(.*?)^```", MANUAL.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    exec(python, {})


def test_samples_overwrites_nothing(cli):
    Path("saxpy.c").write_text("mine")
    done = cli("samples .")
    assert (done.status, Path("saxpy.c").read_text()) == (0, "mine") and "kept saxpy.c" in done.err
    assert Path("primes.wat").read_bytes() == (MANUAL.parents[1] / "wat_samples" / "primes.wat").read_bytes()


@pytest.mark.parametrize("command", ["compile", "run", "compare"])
def test_the_manual_has_every_flag(command, capsys):
    with pytest.raises(SystemExit):
        parser.parse([command, "--help"])
    flags = set(re.findall(r"--[a-z-]+", capsys.readouterr().out))
    assert {"--arch"} < flags <= set(re.findall(r"--[a-z-]+", MANUAL.read_text("utf-8")))
