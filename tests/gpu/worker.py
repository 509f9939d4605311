"""The child process of scripts/gpu_check.py. It needs no pytest, and answers in lines of JSON.

`worker DEVICE` describes the device and lists the cases. `worker DEVICE GROUP CASE...` runs those cases in order, and
stops early if one ruins the CUDA context.
"""

import importlib.util
import json
import os
import re
import subprocess
import sys
import traceback
import warnings
from pathlib import Path

from tensorwasm.errors import Error
from tensorwasm.runtime.devices import describe_device, open_device, resolve_device, resolve_memory

from ..edges import check as edges
from ..workloads import check as workloads
from . import hosted, libraries, probes, speed, time_loops, wgmma
from .skipped import Skipped

TESTS = Path(__file__).parent.parent
GROUPS_OF_THEIR_OWN = {"test_workloads.py", "test_edges.py"}


def run_pytest(*arguments, device="sim"):
    """Its status and lines. Other packages' plugins stay out, and a missing tool is a skip even under CI."""
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", "-m", "on_device"]
    environment = {**os.environ, "TENSORWASM_DEVICE": device, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "CI": ""}
    done = subprocess.run([*command, *arguments], cwd=TESTS.parent, env=environment, capture_output=True, text=True)
    return done.returncode, (done.stderr + done.stdout).strip().splitlines()


def files_with_device_tests():
    """A file that does not even import is listed too, so that it fails where it can be seen."""
    if not importlib.util.find_spec("pytest"):
        return ["."]
    _, lines = run_pytest("--collect-only")
    found = (re.match(r"(?:ERROR )?tests/(\S+?\.py)(::| - |$)", line) for line in lines)
    return sorted({match[1] for match in found if match} - GROUPS_OF_THEIR_OWN) or ["."]


def run_test_file(name, device):
    if not importlib.util.find_spec("pytest"):
        raise Skipped("pytest is not installed")
    status, lines = run_pytest(TESTS / name, device=device)
    failures = [line for line in lines if line.startswith(("FAILED", "ERROR"))]
    assert status == 0, "\n".join([*failures[:1], *lines])
    skips = [line for line in lines if line.startswith("SKIPPED")]
    if skips and not re.search(r"\d+ passed", lines[-1]):
        raise Skipped(skips[0].partition(": ")[2])
    return "\n".join(skips) or None


def check_workload(name, device):
    workloads.check_answer(workloads.CASES[name], device)
    workloads.check_compare(workloads.CASES[name], device)


def check_edge(name, device):
    edges.check(edges.CASES[name], device)


# Each check raises on a failure, and may return a note.
GROUPS = {
    "probes": (lambda: list(probes.GROUPS), probes.check),
    "workloads": (lambda: list(workloads.CASES), check_workload),
    "edges": (lambda: list(edges.CASES), check_edge),
    "time_loops": (lambda: list(time_loops.CASES), time_loops.check),
    "hosted": (lambda: list(hosted.PROGRAMS), hosted.check),
    "libraries": (lambda: list(libraries.CHECKS), libraries.check),
    "tests": (files_with_device_tests, run_test_file),
    "wgmma": (lambda: wgmma.PRODUCTS, wgmma.check),
    "speed": (lambda: list(speed.CHECKS), speed.check),
}


def still_works(device):
    try:
        open_device(device).allocate(4).read(0, memoryview(bytearray(4)))
    except Error:
        return False
    return True


def run_cases(answer, device, group, *names):
    # The fallback gives right answers, and would be timed under wgmma's name.
    warnings.filterwarnings("error", ".*the wgmma engine failed its check")
    for name in names:
        try:
            answer(name=name, outcome="passed", detail=GROUPS[group][1](name, device) or "")
        except Skipped as reason:
            answer(name=name, outcome="skipped", detail=str(reason))
        except Exception as error:
            detail = f"{str(error) or type(error).__name__}\n{traceback.format_exc()}"
            answer(name=name, outcome="failed", detail=detail)
            if not still_works(device):
                return


def main(device, *work):
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # nothing else that prints can get among the answers

    def answer(**fields):
        print(json.dumps(fields), file=channel, flush=True)

    try:
        device = resolve_device(device)
        if work:
            return run_cases(answer, device, *work)
        open_device(device).close()
        cases = {group: names() for group, (names, _) in GROUPS.items()}
        answer(device=device, title=f"{describe_device(device)}, {resolve_memory(None)} memory", cases=cases)
    except Error as error:
        return str(error)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
