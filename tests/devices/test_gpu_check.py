"""scripts/gpu_check.py, rehearsed on the stand-in driver."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from scripts.benchmarks.calibration import kernels
from scripts.gpu_check import GROUPS, Runner, report
from tensorwasm.abi.costs import Gpu
from tensorwasm.runtime.costs.cost_model import estimate

from .. import tools

GPU_CHECK = Path(__file__).parents[2] / "scripts" / "gpu_check.py"
ONE_OF_EACH = (
    "probes/barriers",
    "workloads/add_f32",
    "workloads/linear_i8",
    "edges/bounds:*",
    "hosted/hot:unwind",
    "tests/*/test_devices.py",
    "wgmma/e5m2*",
)

# A worker whose cases do as they are named.
UNRULY_WORKER = """
import json, os, sys, time
if len(sys.argv) == 2:
    print(json.dumps({"title": os.environ["TENSORWASM_MEMORY"], "cases": json.loads(os.environ["CASES"])}))
for name in sys.argv[3:]:
    {"crash": os.abort, "hang": lambda: time.sleep(60), "pass": int}[name]()
    print(json.dumps({"name": name, "outcome": "passed"}), flush=True)
"""


def table(done):
    """For each row: passed, failed, skipped and not run."""
    rows = re.findall(r"^(\w+)[a-zA-Z ]+((?: +\d+){4})$", done.stdout, re.MULTILINE)
    assert len(rows) == len(GROUPS), done.stdout + done.stderr
    return {word: tuple(map(int, counts.split())) for word, counts in rows if any(map(int, counts.split()))}


@pytest.mark.slow
def test_a_sound_card_passes_without_touching_managed_memory(on_stand_in):
    card = {"STAND_IN_CAPABILITY": 90, "STAND_IN_MANAGED": 0}
    done = on_stand_in(GPU_CHECK, *ONE_OF_EACH, **card)
    rows = table(done)
    assert rows.pop("edge")[1:] == (0, 0, 0), done.stdout
    one = (1, 0, 0, 0)
    assert rows == {"simulator": one, "workloads": (2, 0, 0, 0), "hosted": one, "test": one, "wgmma": one}, done.stdout
    assert "cuda:0 (Stand-in GPU, sm_90, driver for CUDA 13.0), device memory" in done.stdout
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "OK")


@pytest.mark.slow
def test_it_survives_a_ruined_context_and_reports_a_difference(on_stand_in, tmp_path):
    """The three share a process, so the last passes only in a new one."""
    cases = ("probes/integers", "probes/barriers", "probes/tensor_cores")
    rewrites = json.dumps({"shr.s32 ": "shr.u32 ", "barrier.sync 0;  ld": "trap; ld"})
    done = on_stand_in(GPU_CHECK, *cases, "--log", tmp_path / "log", STAND_IN_REWRITE=rewrites)
    assert table(done) == {"simulator": (1, 2, 0, 0)}, done.stdout
    assert re.search(r"failed: probes/integers: shr.s32 \(0x80000000, 0x1\) is 0x40000000 .* 0xc0000000", done.stdout)
    assert "failed: probes/barriers: a fault on the GPU ruined the CUDA context" in done.stdout
    assert "passed: probes/tensor_cores" in (tmp_path / "log").read_text()
    assert (done.returncode, done.stdout.splitlines()[-1]) == (1, "FAILED")


def check_the_fit(report, path, monkeypatch):
    """The file gives the model the estimates that were printed."""
    row = re.search(r"\| empty kernel +\| ([\d,.]+) +\| 3.0 +\| ([\d,.]+) +\| launch_seconds", report)
    measured, fitted = (float(cell.replace(",", "")) / 1e6 for cell in row.groups())
    monkeypatch.setenv("TENSORWASM_COSTS", str(path))
    card = Gpu.of("sm_90")
    assert card.name == "Stand-in GPU" and card.launch_seconds == pytest.approx(measured, rel=0.02)
    assert estimate(kernels.empty().record(), card).seconds == pytest.approx(fitted, rel=0.01)


@pytest.mark.slow
def test_twins_and_the_matmul_engines_are_timed_and_the_costs_fitted(
    on_stand_in, stand_in_folder, tmp_path, monkeypatch
):
    build = [tools.require_program("cc"), "-shared", "-fPIC", Path(__file__).with_name("libcublas.c")]
    subprocess.run([*build, stand_in_folder / "libcuda.so.1", "-o", stand_in_folder / "libcublas.so.13"], check=True)
    done = on_stand_in(
        GPU_CHECK, "speed/twins_small", "speed/matmul_64", "speed/costs_small", "--costs", tmp_path / "a.json"
    )
    assert table(done) == {"speed": (3, 0, 0, 0)}, done.stdout
    check_the_fit(done.stdout, tmp_path / "a_small.json", monkeypatch)
    assert re.search(r"\| saxpy +\| plain +(\| [\d,]+ \([\d,]+ to [\d,]+\) +){2}\| [\d.]+ ", done.stdout)
    assert re.search(r"matmul_64: wmma .* ms .*% of cuBLAS\); mma .* ms .*% of cuBLAS\); cuBLAS .* ms", done.stdout)
    done = on_stand_in(GPU_CHECK, "speed/wgmma_small", STAND_IN_CAPABILITY=90)
    assert table(done) == {"speed": (1, 0, 0, 0)}, done.stdout
    assert re.findall(r"^  (\S+) +[\d.]+ +\d+% of cuBLAS", done.stdout, re.M) == ["tuned", "cuBLAS", "64x128x64:4x1"]


def test_a_wrong_wgmma_fails_although_the_runtime_falls_back(on_stand_in):
    run = "from tests.gpu import worker; worker.main('cuda', 'wgmma', 'e5m2.f32.nt')"
    wrong = json.dumps({"k32.f32.e5m2.e5m2": "k32.f32.e4m3.e4m3"})
    answer = json.loads(on_stand_in("-c", run, STAND_IN_CAPABILITY=90, STAND_IN_REWRITE=wrong).stdout)
    assert answer["outcome"] == "failed" and "so it runs on mma" in answer["detail"]


def test_a_twin_that_disagrees_is_not_timed(on_stand_in):
    run = "from scripts.benchmarks import gpu; gpu.measure('cuda:0', ['pair_sums'], small=True)"
    wrong = json.dumps({"add.rn.f32 \t": "sub.rn.f32 "})  # only nvcc's PTX has the tab
    done = on_stand_in("-c", run, STAND_IN_REWRITE=wrong)
    assert "pair_sums: argument 2 ends up unlike the twin's" in done.stderr


@pytest.fixture
def unruly_worker(tmp_path, monkeypatch):
    (tmp_path / "unruly.py").write_text(UNRULY_WORKER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr("scripts.gpu_check.WORKER", "unruly")


def test_a_crash_or_a_hang_costs_one_case(unruly_worker):
    results = Runner("cuda", seconds=50, case_seconds=3).run_batch("probes", ["pass", "crash", "hang", "pass"])
    assert [result.outcome for result in results] == ["passed", "failed", "failed", "passed"]
    assert "status -6" in results[1].detail
    assert "no answer after 3 s" in results[2].detail


def test_the_deadline_ends_the_run(unruly_worker):
    results = Runner("cuda", seconds=1, case_seconds=50).run_batch("probes", ["hang", "pass"])
    assert [result.outcome for result in results] == ["not run", "not run"]
    assert report(results, "") == 1


@pytest.mark.parametrize(
    ("flags", "memory", "expected"),
    [
        (["--seconds=3"], "device", {"workloads": (1, 0, 0, 0), "speed": (0, 0, 0, 1)}),
        (["--only=correctness", "--memory=managed"], "managed", {"workloads": (1, 0, 0, 0)}),
        (["--only=speed", "--case-seconds=2"], "device", {"speed": (0, 1, 0, 0)}),
    ],
)
def test_a_hang_in_the_timings_costs_no_other_case(unruly_worker, monkeypatch, flags, memory, expected):
    cases = {group: [] for group in GROUPS} | {"workloads": ["pass"], "speed": ["hang"]}
    monkeypatch.setenv("CASES", json.dumps(cases))
    monkeypatch.delenv("TENSORWASM_MEMORY", raising=False)
    run = "from scripts import gpu_check; gpu_check.WORKER = 'unruly'; gpu_check.main()"
    done = subprocess.run([sys.executable, "-c", run, *flags], cwd=GPU_CHECK.parents[1], capture_output=True, text=True)
    assert (done.stdout.splitlines()[0], table(done)) == (memory, expected)


@pytest.mark.parametrize(("package", "group", "case"), [("pytest", "tests", "."), ("cupy", "libraries", "cupy_views")])
def test_without_a_package_it_says_so(on_stand_in, package, group, case):
    run = f"import sys; sys.modules[{package!r}] = None; from tests.gpu import worker; worker.main(*sys.argv[1:])"
    answer = json.loads(on_stand_in("-c", run, "cuda", group, case).stdout)
    assert (answer["outcome"], answer["detail"]) == ("skipped", f"{package} is not installed")


def test_without_a_gpu_it_says_so(on_stand_in):
    done = on_stand_in(GPU_CHECK, STAND_IN_CARDS=0)
    assert (done.returncode, done.stdout) == (2, "")
    assert re.fullmatch(r"gpu_check.py: cannot use cuda: the NVIDIA driver sees no GPU .*\n", done.stderr)
