"""Data flows one way between the packages, and compiling loads nothing that only running needs."""

import ast
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

import tensorwasm

PACKAGE = Path(tensorwasm.__file__).parent

# Facts and plain records, which any room but the simulator may use.
COMMON = {"_version", "abi", "diagnostics", "errors", "options", "support"}
COMPILER = {*COMMON, "ir", "analysis"}
MAY_IMPORT = {
    **dict.fromkeys(COMMON - {"options"}, COMMON),
    "options": {*COMMON, "matmul"},
    "sim": set(),  # two copies of one mistake would agree
    "guest": set(),
    "wasm": {*COMMON, "guest"},
    "source_map": {*COMMON, "wasm"},
    "ir": {"abi", "errors", "support"},
    "analysis": COMPILER,
    "frontend": {*COMPILER, "wasm"},
    "blueprint": {*COMMON, "wasm", "ir"},
    "matmul": COMPILER,
    "passes": {*COMPILER, "matmul"},
    "checks": {*COMPILER, "passes"},
    "loops": {*COMPILER, "matmul", "passes"},
    "ptx": COMPILER,
    "pipeline": {*COMPILER, "wasm", "blueprint", "frontend", "passes", "checks", "loops", "ptx", "source_map"},
    "runtime": {*COMMON, "sim"},
    "reference": {*COMMON, "wasm", "runtime", "program", "source_map"},  # it runs the user's module, never our IR
    "linker": {*COMMON, "ir", "frontend", "runtime", "reference"},
    "program": {*COMMON, "wasm", "ir", "pipeline", "runtime", "reference", "source_map"},
    "hosted": {*COMMON, "wasm", "ir", "frontend", "pipeline", "program", "runtime", "linker", "source_map"},
    "profiling": {*COMMON, "hosted", "program", "reference", "runtime", "source_map", "wasm"},
    "cli": {*COMMON, "guest", "hosted", "linker", "matmul", "pipeline", "profiling", "program", "ptx", "reference"}
    | {"runtime", "source_map", "wasm"},
}


def rooms_imported_by(path):
    package = ".".join(path.parent.relative_to(PACKAGE.parent).parts)
    names = []
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    return {f"{name}.__init__".split(".")[1] for name in names if name.split(".")[0] == "tensorwasm"}


def files_of(room):
    return sorted([*PACKAGE.glob(f"{room}/**/*.py"), *PACKAGE.glob(f"{room}.py")])


def test_every_room_has_a_rule():
    rooms = {path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in PACKAGE.rglob("*.py")}
    assert rooms - {"__init__", "__main__"} == MAY_IMPORT.keys()


def test_imports_are_found_in_each_spelling_and_inside_functions():
    assert rooms_imported_by(PACKAGE / "program.py") >= {"wasm", "errors", "pipeline", "reference"}


@pytest.mark.parametrize("room", sorted(MAY_IMPORT))
def test_directions(room):
    forbidden = {str(path): rooms_imported_by(path) - MAY_IMPORT[room] - {room} for path in files_of(room)}
    assert {path: rooms for path, rooms in forbidden.items() if rooms} == {}


def test_compiling_loads_no_simulator_driver_or_numpy():
    script = "import sys, tensorwasm as tw; tw.compile('(module (func (export \"f\")))'); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout.split()
    assert "tensorwasm.ptx" in loaded
    assert {"numpy", "llvmlite", "cuda", "tensorwasm.sim"}.isdisjoint(loaded)
