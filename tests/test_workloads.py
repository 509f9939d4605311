"""Every case of workloads/: programs from real toolchains give the right answer, and the tuned paths are taken."""

import pytest

from .workloads.check import CASES, check_answer, check_compare, compiled, run

pytestmark = pytest.mark.filterwarnings("error:the simulator saw a race")

PARALLEL = [name for name, case in CASES.items() if case["group"] in ("simd", "loops")]


@pytest.mark.parametrize("name", CASES)
def test_the_answer_is_right(name, device):
    check_answer(CASES[name], device)


@pytest.mark.parametrize("name", CASES)
def test_compare_says_that_it_matches(name, device):
    check_compare(CASES[name], device)


@pytest.mark.parametrize("name", PARALLEL)
def test_an_ordinary_loop_is_parallelised(name):
    parallel, serial = (run(CASES[name], "sim", serial)[2].span for serial in (False, True))
    assert 0 < 100 * parallel <= serial


def test_a_triple_loop_over_bytes_runs_tensor_instructions():
    assert run(CASES["igemm"], "sim")[2].mma > 0


@pytest.mark.parametrize(("name", "instruction"), [("fragment_matmul", "HMMA"), ("mlp", "HMMA"), ("linear_i8", "IMMA")])
def test_the_machine_code_uses_tensor_cores(name, instruction, sass):
    assert instruction in sass(compiled(CASES[name]).ptx)


@pytest.mark.parametrize("formula", [{"3": "a1 - a2"}, {"3": "a1 * np.nan"}, {}])
def test_a_wrong_answer_would_be_noticed(formula):
    with pytest.raises(AssertionError, match="argument 3"):
        check_answer(CASES["grid_stride_add"] | {"expect": formula}, "sim")
