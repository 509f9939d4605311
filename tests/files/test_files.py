"""File tests: each file has a small input, the passes to run on it, and the text that they should leave.

`TENSORWASM_REGENERATE=1 pytest tests/files` rewrites the expected text, for a person to read in the diff.
docs/internals/testing.md describes the format.
"""

import ast
import dataclasses
import os
import re
from pathlib import Path

import pytest

import tensorwasm as tw
from tensorwasm import pipeline
from tensorwasm.abi.declarations import Declarations
from tensorwasm.ir.printer import FunctionPrinter
from tensorwasm.loops import explain_loops, parallelise_loops
from tensorwasm.options import Options
from tensorwasm.passes.state import Compilation, update_traits
from tensorwasm.support.records import from_plain

FOLDER = Path(__file__).parent
PATHS = sorted(path for path in FOLDER.glob("*/*") if path.suffix in (".ir", ".wat"))
PASSES = {run.__name__: run for run in pipeline.PASSES}
EXPECTED = ";; expected:\n"

pytestmark = pytest.mark.filterwarnings("ignore::tensorwasm.errors.TensorWasmWarning")


@dataclasses.dataclass
class FileTest:
    path: Path
    source: str  # all that comes before the expected text
    expected: str

    @classmethod
    def read(cls, path):
        source, _, expected = path.read_text("utf-8").partition(EXPECTED)
        return cls(path, source, re.sub(r"(?m)^;; ?", "", expected))

    def write(self, expected):
        comments = "".join(f";; {line}".rstrip() + "\n" for line in expected.splitlines())
        self.path.write_text(f"{self.source.rstrip()}\n\n{EXPECTED}{comments}", "utf-8")

    def directives(self, name):
        return re.findall(rf"(?m)^;; {name}: (.*)$", self.source)

    def module(self):
        return tw.lower(self.source) if self.path.suffix == ".wat" else parse_functions(self.source)

    def output(self):
        module = self.module()
        compilation = Compilation(module, Options())
        if self.directives("show") == ["schedule"]:
            for run in pipeline.PASSES[: pipeline.PASSES.index(parallelise_loops)]:
                run(compilation)
            return explain_loops(compilation)
        for name in " ".join(self.directives("passes")).split():
            PASSES[name](compilation)
            tw.ir.verify(module, after=name)
        names = self.directives("function") or module.functions
        return "\n".join(show_function(module.functions[name]) for name in names)


def parse_functions(text):
    """Declares the functions, exports `main`, and gives them a page of memory."""
    module = tw.parse_ir(f'tensorwasm-ir 1\ndeclare memories {{"pages": 1}}\n{text}')
    declared = []
    for index, function in enumerate(module.functions.values()):
        update_traits(function, index=index)
        params, results = [str(param.type) for param in function.params], list(map(str, function.results))
        declared.append({"name": function.name, "signature": {"params": params, "results": results}})
    exports = [{"name": "main", "kind": "function", "index": list(module.functions).index("main")}]
    module.declarations = from_plain(
        Declarations, {"functions": declared, "exports": exports, "memories": [{"pages": 1}]}
    )
    return module


def show_function(function):
    """Without its traits and offsets, which no test here is about."""
    text = "\n".join(FunctionPrinter(function).lines())
    return re.sub(r"(?m) (\{.*\}|@0x\w+)$", "", text) + "\n"


def check_text(test):
    output = test.output()
    if os.environ.get("TENSORWASM_REGENERATE"):
        test.write(output)
    else:
        assert output == test.expected, "if the change is meant, run with TENSORWASM_REGENERATE=1"


def check_calls(test, device):
    with tw.load(tw.emit(test.module())).instantiate(device) as instance:
        for line in test.directives("call"):
            name, args, expected = re.fullmatch(r"(\w+)\((.*)\) -> (.*)", line).groups()
            try:
                outcome = repr(instance.exports[name](*ast.literal_eval(f"[{args}]")))
            except tw.Trap as trap:
                outcome = f"trap: {trap.kind}"
            assert outcome == expected, line


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: f"{path.parent.name}/{path.stem}")


@each(PATHS)
def test_the_passes_leave_the_expected_text(path):
    check_text(FileTest.read(path))


@each([path for path in PATHS if FileTest.read(path).directives("call")])
def test_the_calls_give_the_expected_results(path, device):
    """The whole pipeline compiles the input, since text that matches may still be wrong code."""
    check_calls(FileTest.read(path), device)


def test_a_wrong_expectation_fails_until_it_is_regenerated(tmp_path, monkeypatch):
    right, copy = (FOLDER / "passes" / "constant_folding.ir").read_text("utf-8"), tmp_path / "copy.ir"
    copy.write_text(right + ";;   Return\n", "utf-8")
    monkeypatch.delenv("TENSORWASM_REGENERATE", raising=False)
    with pytest.raises(AssertionError):
        check_text(FileTest.read(copy))
    monkeypatch.setenv("TENSORWASM_REGENERATE", "1")
    check_text(FileTest.read(copy))
    assert copy.read_text("utf-8") == right
