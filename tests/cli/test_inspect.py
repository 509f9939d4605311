import json
import re
from pathlib import Path

import pytest

from tensorwasm.cli import inspect
from tensorwasm.ptx import assembler

from .. import tools
from .test_saved_input import HOSTILE, HOSTILE_MODULE

SAMPLES = Path(__file__).parents[2] / "wat_samples"
CHASE = """(module (memory (export "heap") 1) (global (export "g") i32 (i32.const 1))
  (func $follow (export "chase") (param i32) (loop (br_if 0 (local.tee 0 (i32.load (local.get 0)))))))"""


def report(cli, *arguments):
    done = cli("inspect --json", *map(str, arguments))
    assert done.status == 0, done.err
    return json.loads(done.out)


def test_each_export_has_its_kind_and_signature(cli):
    lines = cli("inspect m.wat").out.splitlines()
    assert "square(f32) -> (f32): function, to call or map" in lines
    assert "copy(i32, i32) -> (): function, to call" in lines
    assert "number(i32) -> (): kernel, to launch" in lines
    assert "  no map: it returns nothing" in lines


def test_a_serial_loop_has_its_place_and_reason(cli):
    Path("c.wat").write_text(CHASE)
    heap, g, chase = report(cli, "c.wat")["exports"]
    assert (heap, g) == ({"name": "heap", "kind": "memory"}, {"name": "g", "kind": "global"})
    [loop] = chase["loops"]
    assert (loop["parallel"], loop["function"]) == (False, "follow")
    assert (
        f"  {chase['verdict']}\n  the loop at {loop['offset']:#x} in follow {loop['reason']}\n"
        in cli("inspect c.wat").out
    )


def test_the_schedule_shows_each_loop_and_follows_the_options(cli):
    sample = str(SAMPLES / "vector_add.wat")
    loops = report(cli, sample)["exports"][1]["loops"]
    parallel, serial = (cli("inspect --schedule", sample, *more).out for more in ([], ["--serial"]))
    assert loops and all(hex(loop["offset"]) in parallel for loop in loops)
    assert (parallel.count("--serial"), serial.count("--serial")) == (0, len(loops))


@pytest.mark.parametrize(("arguments", "message"), [("m.ptx", ".wasm or .wat"), ("m.wat --json", "no --json")])
def test_a_schedule_is_text_and_needs_the_module(cli, arguments, message):
    cli("compile m.wat -o m.ptx --export square")
    done = cli(f"inspect --schedule {arguments}")
    assert done.status == 2 and message in done.err


def test_options_apply(cli):
    def parallel(*options):
        found = report(cli, SAMPLES / "vector_add.wat", *options)
        return found["arch"], any(loop["parallel"] for loop in found["exports"][1]["loops"])

    assert parallel() == ("sm_80", True)
    assert parallel("--serial", "--arch", "sm_90") == ("sm_90", False)


@pytest.mark.parametrize(("sample", "role"), [("block_sum", "launch"), ("dense_layer", "matmul")])
def test_every_entry_has_the_assembler_s_figures_from_wasm_or_ptx(cli, sample, role):
    tools.require(assembler.why_no_assembler())
    cli("compile -o out.ptx", str(SAMPLES / f"{sample}.wat"))
    found = report(cli, "out.ptx")
    assert found == report(cli, SAMPLES / f"{sample}.wat")
    assembled = assembler.assemble(Path("out.ptx").read_text(), "sm_80").entries
    figures = {entry["name"]: (entry["registers"], entry["spill_bytes"]) for entry in found["entries"]}
    assert figures == {name: (used.registers, used.spill_stores) for name, used in assembled.items()}
    assert max(entry["shared_bytes"] for entry in found["entries"] if entry["role"] == role) >= 1024


def test_with_no_assembler_it_says_how_to_get_one(cli, monkeypatch):
    monkeypatch.setattr(inspect, "why_no_assembler", lambda: "install the cubin extra")
    entries = report(cli, SAMPLES / "block_sum.wat")["entries"]
    assert [(e["registers"], e["spill_bytes"], e["shared_bytes"]) for e in entries] == [(None, None, 1024)] * 2
    out = cli("inspect", str(SAMPLES / "block_sum.wat")).out
    assert re.search(r"launch +\? +\? +\? +1024\nRegisters and spills are not known: install the cubin extra", out)


def test_a_module_with_nothing_to_run(cli):
    Path("e.wat").write_text("(module)")
    assert cli("inspect e.wat") == (0, "the module exports no function\n", "")


def test_names_cannot_steer_the_terminal(cli):
    Path("h.wat").write_text(HOSTILE_MODULE)
    out = cli("inspect h.wat").out
    assert "2J" in out and out.replace("\n", "").isprintable()
    assert report(cli, "h.wat")["exports"][0]["name"] == HOSTILE
