"""Remarks, warnings, traps and reports name the user's lines."""

import functools
import json
import pickle
import warnings

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm.cli import main
from tensorwasm.runtime.loops import runner

from ..parallel.test_remarks import SUMMARIES, verdict_of
from .conftest import SOURCE, at, build

pytestmark = pytest.mark.no_assemble
SIMD = "-O3 -msimd128 -gdwarf-5"


@functools.cache
def compiled(export, flags="-O2 -g"):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return tw.compile(build(flags), exports=export.split())


def test_vector_remainder_and_inlined_copies_are_one_remark():
    [remark] = compiled("twice", SIMD).remarks("twice")
    assert (remark.source, remark.function, remark.parallel, remark.advice) == (at("scale"), "twice", True, "")
    assert len(remark.offsets) == 4 and remark.offset in remark.offsets


def test_a_loop_in_two_exports_is_one_remark():
    assert [remark.source for remark in compiled("twice prints").remarks() if remark.is_users] == [at("scale")]
    with pytest.raises(tw.UsageError, match="no function is exported as 'total'"):
        compiled("twice prints").remarks("total")


def test_each_loop_of_a_nest_has_a_remark():
    outer, inner = compiled("rows").remarks()
    assert (outer.source, outer.function, inner.source, inner.function) == (at("rows"), "rows", at("columns"), "rows")
    assert inner.parallel and inner.reason == f"runs inside the loop at {at('rows')}, which is parallel"
    assert len(compiled("macro").remarks()) == 2


def test_a_serial_loop_is_named_in_the_warning_and_the_refusal():
    told = f"total is serial: the loop at {at('total')} stays serial: the f32 sum at {at('addition')} depends on order"
    with pytest.warns(tw.TensorWasmWarning, match=told):
        [remark] = tw.compile(build(), exports=["total"]).remarks()
    assert not remark.parallel and "--fast-math" in remark.advice
    with pytest.raises(tw.Unsupported, match=told):
        tw.compile(build(), exports=["total"], require_parallel=True)


@pytest.mark.parametrize("flags", ["-O2 -g", "-O2"])
def test_printing_beside_a_parallel_loop_is_parallel(flags):
    program = tw.compile(build(flags), exports=["prints"], require_parallel=True)
    assert program.manifest.exported_functions()["prints"].verdict == "parallel"
    assert [(remark.function, remark.is_users) for remark in program.remarks()] == [
        ("prints", True),
        ("printf_core", False),
    ]


def test_a_library_s_sort_is_work():
    with pytest.raises(tw.Unsupported, match=r"partly serial: the loop at algorithm:3 in qsort stays serial"):
        tw.compile(build(source=SOURCE.replace("printf_core", "qsort")), exports=["prints"], require_parallel=True)


def test_inspect_sums_up_libraries_unless_asked(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("tensorwasm.cli.inspect.why_no_assembler", lambda: "it is not needed")
    (path := tmp_path / "app.ptx").write_text(compiled("twice prints").ptx)

    def inspect(*flags):
        assert main(["inspect", str(path), *flags]) == 0
        return capsys.readouterr().out

    assert (
        f"  the loop at {at('scale')} in prints is parallel\n  1 library loop is not listed, in printf_core;"
        in inspect()
    )
    assert "the loop at algorithm:3 in printf_core stays serial" in inspect("--all-loops")
    [export] = [export for export in json.loads(inspect("--json"))["exports"] if export["name"] == "prints"]
    assert [loop["source"] for loop in export["loops"]] == [at("scale")]
    assert export["unlisted_loops"] == {"printf_core": 1}


@pytest.mark.parametrize("way", ["sim", "wasmtime", "stored", "hosted"])
def test_a_trap_has_its_line(way):
    program = tw.load(compiled("divide").ptx) if way == "stored" else compiled("divide")
    device = "wasmtime" if way == "wasmtime" else "sim"
    instance = tw.instantiate(build(), device) if way == "hosted" else program.instantiate(device)
    with instance, pytest.raises(tw.Trap) as caught:
        instance.exports.divide(1, 0)
    trap, _ = pickle.loads(pickle.dumps((caught.value, caught.value.__context__)))  # Dask sends both
    assert trap.source == at("division")
    assert str(trap) == f"integer divide by zero in function divide at offset {trap.offset:#x} ({trap.source})"


def test_a_program_keeps_its_lines_when_pickled_or_stored():
    program = compiled("total")
    offset = program.remarks()[0].offset
    assert program.source_map.loop_place(offset).source == at("total")
    stored = tw.load(program.ptx)
    for copy in (pickle.loads(pickle.dumps(program)), stored):
        assert copy.remarks() == program.remarks() and copy.source_map.loop_place(offset).source == at("total")
    assert stored.source_map.place(program.manifest.declarations.functions[-1].start).line is None  # not compiled


def test_a_hosted_trap_in_a_library_has_the_line_of_the_call():
    source = SOURCE.replace("static inline int quotient", "__attribute__((noinline)) static int quotient")
    with tw.instantiate(build(source=source), "sim") as instance, pytest.raises(tw.Trap) as caught:
        instance.exports.divide(1, 0)
    assert (caught.value.function, caught.value.source) == ("quotient", at("division"))


def test_a_fallback_has_its_line():
    whole = np.zeros(1001, np.int32)
    with pytest.warns(tw.TensorWasmWarning, match=f"the loop at {at('copy')} in copy ran in order"):
        compiled("copy").instantiate("sim").exports.copy(whole[1:], whole[:-1], 1000)


def test_the_cache_does_not_give_another_build_s_lines(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORWASM_CACHE", str(tmp_path))
    builds = [build(), build(source=SOURCE.replace("app.c", "new.c")), build()]
    files = [tw.compile(binary, exports=["fills"]).remarks()[0].file for binary in builds]
    assert files == ["src/app.c", "src/new.c", "src/app.c"]


def test_exec_reports_lines(file, tmp_path, capfd):
    assert main(["exec", "--device", "sim", "--offload", "always", "--report", str(tmp_path / "r"), file]) == 134
    assert f"({at('last')})" in capfd.readouterr().err
    nest, *_ = json.loads((tmp_path / "r").read_text())["nests"]
    assert (nest["source"], nest["device_runs"]) == (at("start"), 1)


def test_every_reason_has_advice():
    reasons = [verdict_of("serial", name) for name, (share, _) in SUMMARIES.items() if "serial" in share]
    hosted = ["each iteration calls f, which allocates memory", "it is short, and has no counter"]
    assert all(map(tw.advice_for, [*reasons, *runner._EXPLANATIONS.values(), *hosted]))
    assert tw.advice_for("is parallel, 2 levels deep") == ""
