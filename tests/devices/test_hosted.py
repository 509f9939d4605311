"""A hosted instance on a GPU, which here is the stand-in driver."""

import pytest

RUN = """
import ctypes, warnings
from tests.hosted.library import DATA, WORDS, counting, device_runs, library, words

def fail_next(function, code):
    ctypes.CDLL("libcuda.so.1").stand_in_fail_next(function.encode(), code)

with library("cuda") as instance:
    add, resident = instance.exports.add, instance.array(counting())
    add(WORDS, DATA, resident)
    instance.exports.grow(100)
    add(WORDS, resident, DATA)
    assert (words(instance) == counting(3)).all() and device_runs(instance) == 2
    assert instance.exports.peek.map([DATA, resident.ptr]).tolist() == [3, 2]

    fail_next("cuMemAlloc", 2)  # out of memory
    instance.exports.divide(WORDS, resident)
    assert (resident.numpy() == 1000 // counting(2)).all() and "no room" in str(instance.report())
    add(WORDS, DATA, DATA)
    assert device_runs(instance) == 3

    fail_next("cuMemcpyDtoHAsync", 999)
    with warnings.catch_warnings(record=True) as caught:
        add(WORDS, DATA, DATA)
    assert (words(instance) == counting(5)).all() and "the rest runs on the CPU" in str(caught[0].message)
"""


@pytest.mark.parametrize("memory", ["managed", "device"])
def test_nests_run_and_go_back_to_the_cpu_when_the_card_is_full_or_fails(on_stand_in, shared_cache, memory):
    done = on_stand_in("-c", RUN, TENSORWASM_MEMORY=memory)
    assert done.returncode == 0, done.stderr
