"""`tw.compile`, the IR's entry points, and the names that the package exports."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import wasmtime

import tensorwasm as tw

DOCS = Path(__file__).parents[2] / "docs"
MODULE = """(module
  (func (export "add") (param v128 v128) (result v128) (i32x4.add (local.get 0) (local.get 1)))
  (func (export "one") (result i32) (i32.const 1)))"""


def test_a_source_is_a_path_bytes_or_text(tmp_path):
    path = tmp_path / "module (1).wat"
    path.write_text(MODULE)
    sources = (MODULE, MODULE.encode(), path, str(path), wasmtime.wat2wasm(MODULE))
    [ptx] = {tw.compile(source).ptx for source in sources}
    assert ".target sm_80" in ptx


@pytest.mark.parametrize("listed", [list, iter])
def test_only_the_chosen_exports_are_compiled(listed):
    exports = tw.compile(MODULE, exports=listed(["one"])).instantiate("sim").exports
    assert (list(exports), exports.one()) == (["one"], 1)


def test_numbers_may_be_numpy_s():
    program = tw.compile(MODULE, max_memory=np.int64(1 << 20), timeout=np.float32(2))
    assert program.ptx == tw.compile(MODULE, max_memory=1 << 20, timeout=2.0).ptx
    assert program.instantiate("sim", seed=np.int64(3)).exports.one() == 1
    with pytest.raises(tw.UsageError, match="a seed is an integer"):
        program.instantiate("sim", seed=[3])


def test_the_ir_reads_back_and_emits_the_same_ptx():
    text = str(tw.lower(MODULE))
    assert str(tw.parse_ir(text)) == text
    assert tw.emit(tw.lower(MODULE), arch="sm_90") == tw.compile(MODULE, arch="sm_90").ptx


def test_a_pass_sees_the_lowered_module():
    seen = []
    tw.compile(MODULE, passes=[lambda module: seen.append(str(module))])
    assert seen == [str(tw.lower(MODULE))]


@pytest.mark.parametrize(
    ("source", "options", "error", "message"),
    [
        ("(module (func (result i32)))", {}, tw.InvalidModule, "type mismatch"),
        ("(module\n  (func (i32.frobnicate)))", {}, tw.InvalidModule, "line 2"),
        ("absent.wasm", {}, tw.InvalidModule, "cannot read absent.wasm"),
        ("(module (type (struct)))", {}, tw.Unsupported, "GC"),
        (7, {}, tw.UsageError, "a path, bytes or WAT text"),
        (MODULE, {"arch": "sm_1"}, tw.UsageError, "choose one of sm_75"),
        (MODULE, {"fastmath": True}, tw.UsageError, "unknown option 'fastmath'"),
        (MODULE, {"exports": ["two"]}, tw.UsageError, "no function is exported as 'two'"),
        (MODULE, {"exports": 5}, tw.UsageError, "exports is a list of names"),
        (MODULE, {"exports": [["one"]]}, tw.UsageError, "exports is a list of names"),
        (MODULE, {"unchecked": "no"}, tw.UsageError, "unchecked is True or False, not 'no'"),
        (MODULE, {"timeout": True}, tw.UsageError, "positive number of seconds"),
        (MODULE, {"timeout": 10**400}, tw.UsageError, "positive number of seconds"),
        (MODULE, {"max_memory": "9" * 400}, tw.UsageError, "is not a size"),
        (MODULE, {"passes": print}, tw.UsageError, "a list of functions"),
    ],
)
def test_each_failure_is_an_error_of_ours(source, options, error, message):
    with pytest.raises(error, match=message):
        tw.compile(source, **options)
    assert issubclass(error, tw.Error)


def test_compiling_imports_neither_numpy_nor_a_device():
    script = f"import sys, tensorwasm; tensorwasm.compile({MODULE!r}); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout.split()
    assert "tensorwasm.pipeline" in loaded
    assert not {"numpy", "llvmlite", "cuda"} & set(loaded)


def test_the_manual_names_exactly_what_is_public():
    assert set(re.findall(r"\btw\.(\w+)", (DOCS / "python.md").read_text("utf-8"))) == set(tw.__all__)
    assert all(hasattr(tw, name) for name in tw.__all__)


def test_the_manual_s_examples_run(monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.chdir(DOCS.parent)
    examples = re.findall(r"^```python\n(.*?)^```", (DOCS / "python.md").read_text("utf-8"), re.MULTILINE | re.DOTALL)
    assert any("assert" in example for example in examples)
    exec("\n".join(examples), {})
