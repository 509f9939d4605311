"""Runs a development command in .venv, which it first makes or updates. Needs only Python 3.11 or later.

python3 scripts/dev.py demo                compile a sample and compare it with wasmtime
python3 scripts/dev.py test [ARG]...       run the tests; the arguments are pytest's
python3 scripts/dev.py lint                ruff on everything, and strict mypy on the source
python3 scripts/dev.py python [ARG]...     the environment's Python
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
STAMP = VENV / "installed-from.txt"
RUST = VENV / "rust"
RUST_VERSION = "1.96.0"
RUST_TARGET = "wasm32-unknown-unknown"

SAMPLE = "wat_samples/saxpy.c"
SAMPLE_CALL = ["saxpy", "100000", "2.5", "f32:100000", "f32:100000"]

# The user's arguments go to the last step.
COMMANDS = {
    "demo": [
        ["tensorwasm", "compile", SAMPLE, "-o", "build/saxpy.ptx"],
        ["tensorwasm", "compare", SAMPLE, *SAMPLE_CALL],
    ],
    "test": [["pytest", "-n", "2"]],
    "lint": [["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"]],
    "python": [["python"]],
}


def main() -> int:
    name, *arguments = sys.argv[1:] or [""]
    if name not in COMMANDS:
        print(__doc__, file=sys.stderr, end="")
        return 0 if name in ("-h", "--help") else 2
    if sys.version_info < (3, 11):  # noqa: UP036 - this script is what meets older ones
        sys.exit(f"TensorWasm needs Python 3.11 or later, and this is {sys.version.split()[0]}")
    set_up()
    if name == "test":
        set_up_rust()
    (ROOT / "build").mkdir(exist_ok=True)
    *first_steps, last_step = COMMANDS[name]
    for step in [*first_steps, last_step + arguments]:
        if status := run(*step):
            return status
    return 0


def set_up() -> None:
    """Starts afresh when pyproject.toml has changed or the checkout has moved, so nothing stale can hide a fault."""
    wanted = f"{ROOT}\n{(ROOT / 'pyproject.toml').read_text(encoding='utf-8')}"
    if STAMP.exists() and STAMP.read_text(encoding="utf-8") == wanted:
        return
    if Path(sys.prefix).resolve() != VENV:  # an activated .venv cannot replace itself, and is only updated
        print(f"Setting up {VENV}; this takes a few minutes, once.", file=sys.stderr)
        try:
            venv.create(VENV, clear=True, symlinks=os.name != "nt", with_pip=True)
        except (OSError, subprocess.CalledProcessError) as error:
            sys.exit(f"cannot make {VENV}: {error}\nOn Debian and Ubuntu, install python3-venv.")
    if run("python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", ".[dev]"):
        sys.exit("pip could not install TensorWasm's dependencies")
    STAMP.write_text(wanted, encoding="utf-8")


def set_up_rust() -> None:
    """Some tests build Rust. If no rustc can build Wasm, conda-forge's is installed inside .venv."""
    if rustc := shutil.which("rustc", path=search_path()):
        ask = [rustc, "--target", RUST_TARGET, "--print", "target-libdir"]
        if os.path.isdir(subprocess.run(ask, capture_output=True, text=True, check=False).stdout.strip()):
            return
    if not shutil.which("micromamba"):
        print(f"The Rust tests need micromamba, or `rustup target add {RUST_TARGET}`.", file=sys.stderr)
        return
    # Without the dependencies, which only native programs need.
    packages = [f"{name}={RUST_VERSION}" for name in ("rust", f"rust-std-{RUST_TARGET}")]
    if subprocess.call(["micromamba", "create", "-qy", "--no-deps", "-c", "conda-forge", "-p", str(RUST), *packages]):
        sys.exit("micromamba could not install Rust")


def search_path() -> str:
    return os.pathsep.join([str(PROGRAMS), str(RUST / "bin"), *os.get_exec_path()])


def run(program: str, *arguments: str) -> int:
    print("+", program, *arguments, file=sys.stderr, flush=True)
    environment = {**os.environ, "PATH": search_path()}
    return subprocess.call([str(PROGRAMS / program), *arguments], cwd=ROOT, env=environment)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
