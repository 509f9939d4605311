"""How long compiling takes, beside NVRTC and nvcc. Times are CPU time, which a busy machine disturbs least."""

from __future__ import annotations

import json
import os
import re
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from . import corpus, twins
from .cases import CASES, ROOT, Case
from .growth import module_of
from .tables import against_targets, markdown

_RUNS = 7
_SLOWEST_SECONDS = 0.3
_LARGE_BYTES = 1_000_000
_SAMPLE = ROOT / "wat_samples" / "vector_add.wat"
# NVRTC has no standard library.
_PRELUDE = """typedef unsigned char uint8_t; typedef signed char int8_t; typedef short int16_t;
typedef int int32_t; typedef unsigned uint32_t;
#define INT_MIN (-2147483647 - 1)
"""
_KERNEL = re.compile(r"^KERNEL (\w+)\(.*?^\}\n", re.MULTILINE | re.DOTALL)
_GROUPS = {"loops": "plain loops", "simd": "SIMD loops", "kernel": "kernels"}
_TENTH = 10, "a tenth"
_SHARES_OF_NVCC = {"loops": [(4, "a quarter"), _TENTH], "simd": [_TENTH], "kernel": [_TENTH]}
_MEASURE_ONE = """
import json, resource, sys, time, warnings
import tensorwasm as tw
warnings.simplefilter("ignore")
tw.compile("(module (func (export \\"f\\")))")
before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
tw.compile(sys.argv[1])
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(json.dumps({"seconds": time.process_time() - start, "peak": 1024 * peak, "added": 1024 * (peak - before)}))
"""


def measure() -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = [sys.executable, "-m", "tensorwasm", "compile", str(_SAMPLE), "-o", str(folder / "out.ptx")]
        # An installed package has its bytecode, which the warm-up writes here.
        installed = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": name}
        return {
            "cases": {case.name: _compile_case(case, folder) for case in CASES.values() if not case.fast_math},
            "corpus": _compile_corpus(),
            **_median_seconds(process=lambda: subprocess.run(command, check=True, cwd=ROOT, env=installed)),
            "tenth": _compile_alone(_LARGE_BYTES // 10, folder),
            "large": _compile_alone(_LARGE_BYTES, folder),
        }


def _compile_case(case: Case, folder: Path) -> dict[str, float]:
    source = _source_of(case.twin)
    rivals: dict[str, Callable[[], object]] = {"ours": case.compile, "nvrtc": lambda: _nvrtc(_PRELUDE + source)}
    if shutil.which("nvcc"):
        (folder / "twin.cu").write_text(f"#include <climits>\n#include <cstdint>\n{source}", "utf-8")
        rivals["nvcc"] = lambda: twins.nvcc(folder / "twin.cu", folder / "twin.ptx")
    return _median_seconds(**rivals)


def _compile_corpus() -> dict[str, float]:
    """The least of three runs, for each export of tests/parallel. They are far apart, as slow spells are long."""
    exports = {name: case for name, case in corpus.CASES.items() if isinstance(case, corpus.Export)}
    chosen = {name: case for name, case in exports.items() if not name.startswith("workloads/")}
    rounds = [{name: _seconds(case.compile) for name, case in chosen.items()} for _ in range(3)]
    return {name: min(seconds[name] for seconds in rounds) for name in chosen}


def _source_of(entry: str) -> str:
    """That kernel, with the file's helpers and only the headers that it needs."""
    text = twins.SOURCE.read_text("utf-8")
    source = _KERNEL.sub(lambda kernel: kernel[0] if kernel[1] == entry else "", text[text.index("#define KERNEL") :])
    assert f"KERNEL {entry}(" in source, entry
    return ("#include <cuda_fp16.h>\n#include <mma.h>\n" if "wmma" in source else "") + source


def _nvrtc(source: str) -> None:
    from cuda.bindings import nvrtc

    folders = [Path(folder, "nvidia", "cu13", "include") for folder in sys.path]
    options = [b"-arch=compute_80", b"-fmad=false", *(f"-I{folder}".encode() for folder in folders if folder.is_dir())]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"twin.cu", 0, [], [])
    try:
        if nvrtc.nvrtcCompileProgram(program, len(options), options)[0]:
            log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
            nvrtc.nvrtcGetProgramLog(program, log)
            raise RuntimeError(log.decode())
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _compile_alone(size: int, folder: Path) -> dict[str, float]:
    """In a process of its own, for the peak of its memory. A shell stands between, or it would inherit this one's."""
    written = (folder / "large.wasm").write_bytes(module_of(size))
    command = ["sh", "-c", '"$@"; exit', "sh", sys.executable, "-c", _MEASURE_ONE, str(folder / "large.wasm")]
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, cwd=ROOT)
    return {"bytes": written, **json.loads(done.stdout)}


def _seconds(run: Callable[[], object]) -> float:
    def clock() -> float:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    start = clock()
    run()
    return clock() - start


def _median_seconds(**rivals: Callable[[], object]) -> dict[str, float]:
    """They take turns, so that a slow spell of the machine falls on all. The first round warms up."""
    rounds = [{name: _seconds(run) for name, run in rivals.items()} for _ in range(1 + _RUNS)]
    return {name: statistics.median(seconds[name] for seconds in rounds[1:]) for name in rivals}


def report(measured: Mapping[str, Any]) -> str:
    cases, tenth, large, process = (measured[key] for key in ("cases", "tenth", "large", "process"))
    compilers = list(next(iter(cases.values())))
    longer, larger = large["seconds"] / tenth["seconds"], large["added"] / tenth["added"]
    verdicts = []
    for group, words in _GROUPS.items():
        members = [seconds for name, seconds in cases.items() if CASES[name].group == group]
        medians = {who: 1e3 * statistics.median(seconds[who] for seconds in members) for who in compilers}
        ours, nvrtc = medians["ours"], medians["nvrtc"]
        verdicts += [(f"Median of {len(members)} {words}", f"{ours:.0f} ms", f"NVRTC's {nvrtc:.0f} ms", ours <= nvrtc)]
        if nvcc := medians.get("nvcc"):
            for share, part in _SHARES_OF_NVCC[group]:
                verdicts += [("The same", f"{ours:.0f} ms", f"{part} of nvcc's {nvcc:.0f} ms", ours <= nvcc / share)]
    if exports := measured.get("corpus"):
        slowest = max(exports, key=exports.__getitem__)
        over = sum(seconds > _SLOWEST_SECONDS for seconds in exports.values())
        result = f"{1e3 * exports[slowest]:.0f} ms; {over} are over"
        verdicts += [(f"Slowest of the corpus's {len(exports)}: `{slowest}`", result, "300 ms", not over)]
    verdicts += [
        ("Ten times the code: time", f"{longer:.1f} times", "at most 12", longer <= 12),
        ("Ten times the code: added memory", f"{larger:.1f} times", "at most 12", larger <= 12),
        ("A 1 MB module: time", f"{large['seconds']:.1f} s", "under 30 s", large["seconds"] < 30),
        ("A 1 MB module: peak memory", f"{large['peak'] / 1e6:.0f} MB", "under 1 GB", large["peak"] < 1e9),
        ("`tensorwasm compile`, whole process", f"{process:.2f} s", "under 0.3 s", process < 0.3),
    ]
    rows = [
        [name, words, *(f"{1e3 * seconds[who]:.0f}" for who in compilers)]
        for group, words in _GROUPS.items()
        for name, seconds in cases.items()
        if CASES[name].group == group
    ]
    headings = ["Case", "Group", "Ours, ms", "NVRTC, ms", "nvcc, ms"][: 2 + len(compilers)]
    return f"{against_targets(verdicts)}\n\n{markdown(headings, rows)}"
