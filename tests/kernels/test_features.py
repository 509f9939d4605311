"""`MatmulFeatures` says what compiles and assembles, and `LaneLayout` where each element lies."""

import functools
import itertools
import json
import re
from pathlib import Path

import pytest

import tensorwasm as tw
from tensorwasm import ir
from tensorwasm.abi.targets import TARGETS
from tensorwasm.cli import main
from tensorwasm.frontend.imports import custom_ops, import_signature
from tensorwasm.ir.tensor_forms import lane_operands
from tensorwasm.ptx.assembler import AssemblyError, assemble, why_no_assembler

from .. import tools
from ..modules import entry_text
from .tensor_forms import ARCHS, every, first_arch

PREFIXES = {
    "cmma": "frag.mma",
    "mma": "mma",
    "scaled_mma": "mma.scaled",
    "ldmatrix": "ldmatrix",
    "stmatrix": "stmatrix",
}
ENTRIES = [(family, entry) for family in PREFIXES for entry in every(family)]
VERSIONS = [f"{number / 10}" for number in (*range(63, 66), *range(70, 79), *range(80, 88))]


def calling(entries):
    """A kernel that calls each import with zeros, which as a fragment is an undefined one."""
    imports = calls = ""
    for family, entry in entries:
        name = f"{PREFIXES[family]}.{entry}"
        params, results = (
            ["i32" if "." in str(type_) else str(type_) for type_ in side]
            for side in import_signature(ir.Module(), custom_ops()[name])
        )
        row = "(call $shared (i32.const 0) (i32.const 16))"
        args = [row if "matrix" in name and n == 0 else f"({type_}.const 0)" for n, type_ in enumerate(params)]
        imports += (
            f'(import "tensorwasm" "{name}" (func ${name} (param {" ".join(params)}) (result {"".join(results)})))'
        )
        calls += f"(call ${name} {' '.join(args)}) {'drop ' * len(results)}"
    shared = '(import "tensorwasm" "shared" (func $shared (param i32 i32) (result i32)))'
    return f'(module {imports} {shared} (memory 1) (func (export "f") {calls}))'


@functools.cache
def listed(arch):
    return [(family, entry) for family, entry in ENTRIES if entry in getattr(tw.MatmulFeatures.of(arch), family)]


def test_the_tests_know_every_architecture():
    assert list(TARGETS) == ARCHS


@pytest.mark.no_assemble
@pytest.mark.parametrize("arch", ARCHS)
def test_every_listed_entry_assembles(arch):
    tools.require(why_no_assembler())
    program = tw.compile(calling(listed(arch)), arch=arch)
    for role in ("launch", "proven"):
        found = re.findall(r"(?m)^\s(wmma\.mma|mma|ldmatrix|stmatrix)\.sync", entry_text(program, role))
        assert len(found) == len(listed(arch))
    assert assemble(program.ptx, arch).image


@pytest.mark.no_assemble
@pytest.mark.parametrize(("family", "entry"), ENTRIES, ids=str)
def test_the_assembler_takes_no_older_version_or_architecture(family, entry):
    tools.require(why_no_assembler())
    source, arch = calling([(family, entry)]), first_arch(family, entry)
    ptx = tw.compile(source, arch=arch).ptx
    assemble(ptx, arch)
    version = re.search(r"^\.version (.*)", ptx, re.MULTILINE)[1]
    if version != VERSIONS[0]:
        with pytest.raises(AssemblyError):
            assemble(ptx.replace(f".version {version}", f".version {VERSIONS[VERSIONS.index(version) - 1]}"), arch)
    if arch != ARCHS[0]:
        older = ARCHS[ARCHS.index(arch) - 1]
        with pytest.raises(tw.Unsupported, match=f"needs {arch}; {older} offers"):
            tw.compile(source, arch=older)
        with pytest.raises(AssemblyError):
            newest = ptx.replace(f".version {version}", ".version 8.7")
            assemble(newest.replace(f".target {arch}", f".target {older}"), older)


@pytest.mark.parametrize(
    ("name", "arch", "message"),
    [
        ("m16n8k32.e4m3.f32", "sm_80", "needs sm_89; sm_80 offers inputs of f16, bf16, tf32, i8, u8, f64"),
        ("m16n8k16.f16.f32", "sm_75", "needs sm_80; sm_75 offers f16 only as m16n8k8"),
        ("m16n8k64.e2m1.ue4m3", "sm_120", "needs sm_120a; sm_120 offers no scaled_mma"),
    ],
)
def test_a_refusal_says_what_there_is_instead(name, arch, message):
    source = calling([(family, entry) for family, entry in ENTRIES if str(entry) == name])
    with pytest.raises(tw.Unsupported, match=re.escape(f"a product of {name} {message}")):
        tw.compile(source, arch=arch)


def test_the_command_prints_the_table(capsys):
    assert main(["features"]) == 0
    text = capsys.readouterr().out
    assert re.search(r"tf32 -> f32 +m16n8k4 m16n8k8\n", text) and re.search(r"\nstmatrix +none\n", text)
    assert main(["features", "--arch", "sm_120a", "--json"]) == 0
    table, features = json.loads(capsys.readouterr().out), tw.MatmulFeatures.of("sm_120a")
    assert {"m": 16, "n": 8, "k": 64, "inputs": "e2m1", "accumulator": "f32", "scale": "ue4m3"} in table["scaled_mma"]
    assert {family: len(table[family]) for family in PREFIXES} == {f: len(getattr(features, f)) for f in PREFIXES}
    assert (table["arch"], table["cube_mma"], table["cmma_tensor_addressing"]) == ("sm_120a", [], False)
    assert main(["features", "--arch", "sm_70"]) == 2
    assert "choose one of sm_75" in capsys.readouterr().err


def test_each_layout_covers_its_matrix():
    for name in lane_operands():
        layout = tw.LaneLayout.of(*name.split("."))
        cells = [layout.position(lane, i) for lane in range(32) for i in range(layout.elements)]
        assert set(cells) == set(itertools.product(range(layout.rows), range(layout.columns)))
        assert name.startswith("s") or len(cells) == len(set(cells))


def test_layouts_are_the_ptx_manual_s():
    def lane_5(role, shape, elem):
        layout = tw.LaneLayout.of(role, shape, elem)
        return layout.registers, [layout.position(5, i) for i in range(layout.elements)]

    assert lane_5("a", "m16n8k16", "f16") == (4, [(1, 2), (1, 3), (9, 2), (9, 3), (1, 10), (1, 11), (9, 10), (9, 11)])
    assert lane_5("b", "m16n8k16", "f16") == (2, [(2, 1), (3, 1), (10, 1), (11, 1)])
    assert lane_5("c", "m16n8k16", "f16") == (2, [(1, 2), (1, 3), (9, 2), (9, 3)])
    assert lane_5("ct", "m16n8k16", "f32") == (4, [(2, 1), (3, 1), (2, 9), (3, 9)])
    assert lane_5("a", "m16n8k8", "tf32") == (4, [(1, 1), (9, 1), (1, 5), (9, 5)])
    assert lane_5("a", "m8n8k16", "i8") == (1, [(1, 4), (1, 5), (1, 6), (1, 7)])
    assert lane_5("sa", "m16n8k64", "ue8m0") == (1, [(9, 0), (9, 1)])


def test_a_layout_refuses_what_it_lacks():
    with pytest.raises(tw.UsageError, match=r"there are a\.m16n8k8\.f16, a\.m16n8k16\.f16"):
        tw.LaneLayout.of("a", "m16n16k16", "f16")
    with pytest.raises(tw.UsageError, match="an element 0 to 3"):
        tw.LaneLayout.of("c", "m16n8k8", "f32").position(0, 4)


def test_the_manual_s_examples_run():
    page = (Path(__file__).parents[2] / "docs" / "matmul.md").read_text("utf-8")
    examples = re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    assert len(examples) == 2
    exec("\n".join(examples), {})
