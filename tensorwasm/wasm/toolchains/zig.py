"""Builds Zig, with the compiler in the `ziglang` package. That one has clang and a linker inside it too."""

from __future__ import annotations

import importlib.util
import os
import re
from pathlib import Path

from ...errors import BuildError
from .job import LIBRARY_STACK_BYTES, PROGRAM_STACK_BYTES, Inputs, Job, Toolchain

_FLAGS = ("-target", "wasm32-wasi", "-mcpu", "baseline+simd128+atomics+bulk_memory", "-O", "ReleaseFast", "-fno-strip")
_MAIN = re.compile(r"^\s*(pub\s+(fn|const)\s+main|(pub\s+)?export\s+fn\s+_start)\b", re.MULTILINE)
_READ_FILE = re.compile(r'@(?:import|embedFile|cImport)\s*\(\s*(?:"([^"\\]*)"\s*,?\s*\))?')
_OWN_MODULES = ("std", "builtin", "root")


def executable() -> Path:
    if not (package := importlib.util.find_spec("ziglang")) or not package.origin:
        raise BuildError(
            "building C, C++ or Zig needs the extra tensorwasm[c]: "
            "run `pip install '.[c]'` in TensorWasm's folder, or `pip install 'ziglang==0.17.*'`"
        )
    return Path(package.origin).with_name("zig.exe" if os.name == "nt" else "zig")


def identify() -> object:
    path = executable()
    return str(path), path.stat().st_size, path.stat().st_mtime_ns


def run(job: Job, *arguments: str | Path) -> None:
    """Zig's cache of the user's files would swallow their warnings. Its cache of libraries, which is another, stays."""
    job.run(executable(), *arguments, variables={"ZIG_LOCAL_CACHE_DIR": str(job.scratch / "cache")})


def _build(job: Job) -> Inputs | None:
    if _MAIN.search(_text(job.source)):
        kind = ["--stack", str(PROGRAM_STACK_BYTES)]
    else:
        kind = ["--stack", str(LIBRARY_STACK_BYTES), "-fno-entry"]
    flags = [*_FLAGS, *kind, "-rdynamic", "--name", job.name, *job.flags]
    run(job, "build-exe", *flags, job.source, f"-femit-bin={job.module}")
    names_files = any(flag.startswith(("-M", "-I", "-L", "@")) or os.path.isfile(flag) for flag in job.flags)
    return None if names_files else _inputs(job.source)


def _inputs(source: str) -> Inputs | None:
    """Zig does not list what it has read, so this follows the imports. It gives up at a name that is computed."""
    files = [os.path.normpath(source)]
    unused: list[str] = []
    for file in files:  # which grows
        for name in _READ_FILE.findall(_text(file)) if file == files[0] or file.endswith(".zig") else ():
            if not name:
                return None
            path = os.path.normpath(os.path.join(os.path.dirname(file), name))
            if name not in _OWN_MODULES and path not in files:
                (files if os.path.isfile(path) else unused).append(path)
    return Inputs(files, rivals=unused)


def _text(file: str) -> str:
    return Path(file).read_text(encoding="utf-8-sig", errors="replace")


TOOLCHAIN = Toolchain(identify, _build)
