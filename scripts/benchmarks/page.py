"""Writes the recorded figures into docs/internals/benchmarks.md, between its marks, and draws its chart."""

from __future__ import annotations

import os
import platform
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import chart, compiling, estimates, gpu, host, hosting, targets
from .cases import ROOT

PAGE = ROOT / "docs" / "internals" / "benchmarks.md"
CHART = PAGE.with_suffix(".svg")
_MARKED = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def this_machine() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text() if info.exists() else "")
    return f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"


def filled(text: str, record: Mapping[str, Any]) -> str:
    sections = {"counts": targets.table(record["counts"]), "estimates": estimates.report(record["estimates"])}
    for name, report in (("compile", compiling.report), ("host", host.report), ("hosted", hosting.report)):
        if name in record:
            sections[name] = f"On {record[name]['machine']}:\n\n{report(record[name]['figures'])}"
    if "gpu" in record:
        sections["gpu"] = gpu.report(record["gpu"])
    return _MARKED.sub(
        lambda mark: f"{mark[1]}{sections.get(mark[2], 'Nothing has been measured yet.')}\n{mark[3]}", text
    )


def write(record: Mapping[str, Any]) -> None:
    PAGE.write_text(filled(PAGE.read_text("utf-8"), record), "utf-8")
    CHART.write_text(chart.svg(record["counts"]), "utf-8")
