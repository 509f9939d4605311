"""An inspector costs little beside its nest, and is not repeated where it could find nothing new."""

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm.runtime.loops.inspectors import InspectorRunner

from .check import CASES, arguments_of, compiled, run_checked, run_on_memory
from .test_soundness import C, N, at, loop, module_of


def test_an_inspector_of_arguments_alone_is_made_once():
    with compiled("shapes", "distances").instantiate("sim") as instance:  # a triangle has no closed form
        launches = []
        for rows in (300, 300, 301):
            instance.exports["distances"](rows, *arguments_of("f32:301 f32:301x301"))
            launches.append(instance.stats.launches)
    assert launches[0] - 1 == launches[1] == launches[2] - 1


def test_an_inspector_that_reads_memory_is_made_again():
    arguments = arguments_of(CASES["slices"]["look_up"])
    with compiled("slices", "look_up").instantiate("sim") as instance:
        instance.exports["look_up"](*arguments)
        arguments[2][100] = 1 << 20
        with pytest.raises(tw.Trap, match="unreachable"):
            instance.exports["look_up"](*arguments)


def test_the_inspector_of_a_gather_costs_about_as_much_as_the_gather():
    done = run_checked("slices", "look_up", CASES["slices"]["look_up"])
    assert done.stats.instructions < 100 * len(done.arguments[-1])


def test_a_plain_matmul_needs_no_launch_for_its_tests_and_takes_a_small_tile():
    done = run_checked("products", "ijk_f32", "70 72 24 f32:70x24 f32:24x72 f32:70x72")
    assert done.stats.launches == 1
    assert done.stats.instructions < 12 * 70 * 72 * 24


def test_a_search_with_a_bound_beyond_memory_is_spread():
    def make():
        values = np.zeros(20_000, np.int32)
        values[15_000] = 7
        return [1 << 30, values, 7]

    done = run_checked("shapes", "first_match", make)
    assert done.outcome == 15_000 and not done.warnings and done.parallelism > 100


def test_a_long_shadow_array_test_looks_at_its_start_first(monkeypatch):
    def interrupt(self, entry, how, doubts, count, inputs):
        raise InterruptedError(count)

    monkeypatch.setattr(InspectorRunner, "shadow_test", interrupt)
    with pytest.raises(InterruptedError) as caught:
        run_checked("polybench", "covariance", "301 41 f32:41x301 f32:301x301 f32:301")
    assert caught.value.args[0] < 301 * 301 / 10


def test_an_inspector_soon_gives_up_on_links_that_are_yet_to_be_stored():
    """Before the loop each link leads to itself, or round a ring."""
    link = "(i32.add (local.get $a) (i32.shl (local.get $k) (i32.const 2)))"
    body = f"""(local.set $k (local.get $i)) (i32.store {link} (i32.shr_u (local.get $i) (i32.const 1)))
               (loop (br_if 0 (local.tee $k (i32.load {link}))))
               (i32.store {at("c", "i")} (local.get $k))"""
    program = tw.compile(module_of(loop("i", N, body)).replace("(memory", '(memory (export "memory")'))
    for links in (np.arange(300), np.arange(300) % 37 + 1):
        done = run_on_memory(program, (300, 0, 0, C, 0), links.astype(np.int32).tobytes())
        assert "could not be measured" in done.warnings[0] and done.stats.instructions < 1_000_000


@pytest.mark.parametrize("place", [3000, 4000])
def test_a_search_is_all_done_by_its_inspector(place):
    search = """(module (memory 1) (func (export "find") (param $n i32) (param $x i32) (result i32) (local $i i32)
      (block (loop
        (br_if 1 (i32.load (i32.add (local.get $x) (i32.shl (local.get $i) (i32.const 2)))))
        (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n)))))
      (local.get $i)))"""
    with tw.compile(search).instantiate("sim", profile=True) as instance:
        assert instance.exports.find(4000, (np.arange(4000) == place).astype(np.int32)) == place
        grids = {event.name.rpartition("$")[2] for event in instance.timeline.events if "$loop" in event.name}
    assert grids == {"inspector"}
