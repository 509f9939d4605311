"""Rebuilds the C workloads in four ways, and prints how many times shorter each span is than with --serial.

It needs clang with lld and wasi-libc, but no GPU. Each run is checked against wasmtime.
docs/internals/loop-figures.md has its output.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from tensorwasm import cli

WORKLOADS = Path(__file__).parent.parent / "tests" / "workloads"
BUILDS = {
    "-O3": ["-O3", "-msimd128"],
    "-O2": ["-O2", "-msimd128"],
    "-Os": ["-Os", "-msimd128"],
    "-O3, no SIMD": ["-O3"],
}
_FREESTANDING = ["--target=wasm32", "-nostdlib", "-Wl,--no-entry"]
_WITH_LIBM = ["--target=wasm32-wasi", "-mexec-model=reactor", "-ffp-contract=off"]


def build(clang: str, source: Path, flags: list[str], output: Path) -> None:
    text = source.read_text(encoding="utf-8")
    flags = [*flags, *(_WITH_LIBM if "<math.h>" in text else _FREESTANDING)]
    flags += ["-mrelaxed-simd"] if "relaxed" in text else []
    subprocess.run([clang, *flags, "-mbulk-memory", "-Wl,--strip-debug", source, "-o", output], check=True)


def span(module: Path, case: dict[str, Any], serial: bool) -> int:
    command = ["compare", str(module), case["export"], *case["args"], "--device", "sim", "--json"]
    with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.redirect_stderr(io.StringIO()) as errors:
        status = cli.main([*command, "--serial"] if serial else command)
    if status:
        raise SystemExit(f"{module.name}, {case['name']}: {output.getvalue()}{errors.getvalue()}")
    return int(json.loads(output.getvalue())["stats"]["span"])


def cell(clang: str, case: dict[str, Any], source: Path, flags: list[str], folder: Path) -> str:
    if "wasm_simd128.h" in source.read_text(encoding="utf-8") and "-msimd128" not in flags:
        return "-"
    if not (module := folder / f"{source.stem}{''.join(flags)}.wasm").exists():
        build(clang, source, flags, module)
    ratio = span(module, case, serial=True) / span(module, case, serial=False)
    return f"{float(f'{ratio:.2g}'):,g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the workloads to run; by default, all")
    parser.add_argument("--clang", default="clang-19")
    options = parser.parse_args()
    print(f"| workload | {' | '.join(BUILDS)} |\n|---|{'--:|' * len(BUILDS)}")
    with tempfile.TemporaryDirectory() as folder:
        for case in json.loads((WORKLOADS / "cases.json").read_text(encoding="utf-8")):
            source = (WORKLOADS / "src" / case["file"]).with_suffix(".c")
            is_chosen = not options.names or case["name"] in options.names
            if is_chosen and case["group"] in ("simd", "loops") and source.exists():
                cells = (cell(options.clang, case, source, flags, Path(folder)) for flags in BUILDS.values())
                print(f"| `{case['name']}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
