"""What stays serial is said, with a reason: by inspect, by a warning, and by --require-parallel."""

import json
import re

import pytest

import tensorwasm as tw
from tensorwasm.cli import main

from .check import FOLDER, compiled, verdict_of

SERIAL = FOLDER / "serial.wasm"
FLOAT_SUM = ("f32 sum", "--fast-math")
# For each export: how much of it is parallel, and what its summary must mention, in order.
SUMMARIES = {
    "float_sum": ("serial", FLOAT_SUM),
    "sum_of_matrix": ("serial", FLOAT_SUM),
    "scale_then_sum": ("partly serial", FLOAT_SUM),
    "square_then_trace": ("mostly parallel", FLOAT_SUM),
    "smooth": ("serial", ("f32 at offset", "the one before")),
    "squares": ("serial", ("i32 at offset", "the one before")),
    "histogram": ("serial", ("store at offset", "depends on data")),
    "chain_length": ("serial", ("number of iterations",)),
    "relax": ("serial", ("f32 at offset", "Around it", "store at offset")),
    "modes": ("parallel", ()),
    "recurse_on_each": ("serial", ("fibonacci", "recursive")),
    "clear": ("parallel", ("fill or copy",)),
    "twice": ("no loop of its own matters", ()),
}


@pytest.mark.parametrize("name", SUMMARIES)
def test_the_summary_names_the_loop_and_the_cause(name):
    share, mentions = SUMMARIES[name]
    found, _, reason = verdict_of("serial", name).partition(": ")
    assert found == share and re.search(".*".join(mentions), reason)
    assert ("the loop at offset" in reason) == (name not in ("clear", "modes", "twice"))


def test_the_outer_loop_of_a_serial_nest_gives_its_reason_too():
    assert "a scratch array" in verdict_of("serial", "relax").partition("Around it")[2]


@pytest.mark.parametrize(("name", "how"), [("keep_positive", "with a scan"), ("sweep_in_place", "as a wavefront")])
def test_a_remark_says_how_a_loop_was_restructured(name, how):
    (remark,) = compiled("serial", name).remarks()
    assert remark.parallel and how in remark.reason


def test_inspect_lists_each_loop(capsys):
    assert main(["inspect", str(SERIAL), "--json"]) == 0
    exports = {export["name"]: export for export in json.loads(capsys.readouterr().out)["exports"]}
    *scaling, total = exports["scale_then_sum"]["loops"]
    assert scaling and all(loop["parallel"] and loop["reason"] == "is parallel" for loop in scaling)
    assert (total["parallel"], total["function"]) == (False, "scale_then_sum")
    assert exports["scale_then_sum"]["verdict"].endswith(f"{total['offset']:#x} {total['reason']}")


@pytest.mark.parametrize("name", ["float_sum", "scale_then_sum"])
def test_serial_main_work_is_a_warning_or_an_error(name):
    with pytest.warns(UserWarning, match=f"^{name} is (partly )?serial: .*--fast-math allows it$"):
        tw.compile(SERIAL, exports=[name])
    with pytest.raises(tw.Unsupported, match=f"--require-parallel was given, and {name} is"):
        tw.compile(SERIAL, exports=[name], require_parallel=True)


def test_require_parallel_writes_no_file(tmp_path, capsys):
    assert main(["compile", str(SERIAL), "--export", "smooth", "--require-parallel", "-o", str(tmp_path / "o")]) == 2
    assert "smooth is serial" in capsys.readouterr().err and not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("square_then_trace", {"require_parallel": True}),
        ("twice", {"require_parallel": True}),
        ("float_sum", {"require_parallel": True, "fast_math": True}),
        ("float_sum", {"serial": True}),
    ],
)
def test_nothing_else_is(name, options):
    assert name in tw.compile(SERIAL, exports=[name], **options).manifest.exported_functions()


def test_a_function_that_only_comes_round_through_a_panic_is_no_recursion():
    program = tw.compile("""(module (memory 1)
      (func $panic (drop (call $half (i32.const 0))))
      (func $half (param i32) (result i32)
        (if (i32.lt_s (local.get 0) (i32.const 0)) (then (call $panic) (unreachable)))
        (i32.shr_u (local.get 0) (i32.const 1)))
      (func (export "f") (param $at i32)
        (loop (i32.store (local.get $at) (call $half (i32.load (local.get $at))))
              (br_if 0 (local.tee $at (i32.sub (local.get $at) (i32.const 4)))))))""")
    assert program.manifest.exported_functions()["f"].verdict == "parallel"


@pytest.mark.parametrize(
    ("step", "share"),
    [
        ("", "mostly parallel"),
        ("(local.set $i (i32.add (local.get $i) (i32.load offset=4 (local.get $node))))", "partly serial"),
        ("(i32.store offset=4 (local.get $node) (i32.const 0))", "partly serial"),
    ],
)
@pytest.mark.filterwarnings("ignore:f is partly serial")
def test_a_search_along_links_counts_for_less_than_a_parallel_loop(step, share):
    program = tw.compile(
        f"""(module (memory 1) (func (export "f") (param $n i32) (param $node i32) (result i32 i32) (local $i i32)
        (loop (i32.store8 (local.get $i) (local.get $i))
          (br_if 0 (i32.lt_s (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
        (loop {step} (br_if 0 (i32.load (local.tee $node (i32.load (local.get $node))))))
        (local.get $i) (local.get $node)))"""
    )
    assert program.manifest.exported_functions()["f"].verdict.startswith(f"{share}: ")
