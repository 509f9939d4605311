"""Loops that carry a dependence run in parallel once they are restructured, and leave what wasmtime leaves.

The loops are in `src/dependent.c`. `test_legality.py` has their near misses.
"""

import functools
import warnings
from contextlib import nullcontext
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
from fuzzing.choices import free_launches
from fuzzing.differential import compare
from fuzzing.tools import compile_c, why_no_clang

import tensorwasm as tw
from tensorwasm.abi import CHAIN
from tensorwasm.errors import OutOfMemory
from tensorwasm.runtime import workspace
from tensorwasm.runtime.loops.inspectors import InspectorRunner
from tensorwasm.runtime.loops.matmul import MatmulRunner
from tensorwasm.runtime.loops.runner import LoopRunner
from tensorwasm.runtime.time_loops.linking import STATE
from tensorwasm.runtime.time_loops.replayer import Replayer
from tensorwasm.runtime.workspace import Workspace

from .. import tools
from .check import FOLDER

MODULE = FOLDER / "dependent.wasm"
A, B, C, D, END = 0x1000, 0x10000, 0x20000, 0x30000, 0x40000
N = 400
STOP = 77  # no random word has this value
ORDERS = range(3)
OUT_OF_BOUNDS = "out of bounds memory access"


class Call(NamedTuple):
    """`data` has the words to write at each address beforehand."""

    n: int = N
    m: int = 0
    k: int = 0
    a: int = A
    b: int = B
    c: int = C
    d: int = D
    data: dict | None = None


class Run(NamedTuple):
    outcome: object  # the result, or the kind of trap
    launched: list  # how many iterations ran on the grid, each time that some did
    warnings: list
    stats: object
    chained: list  # like `launched`, for a single team


@functools.cache
def random_memory():
    """Floats of modest size, which are as good as random as integers."""
    return np.random.default_rng(0).uniform(-1, 1, END // 4).astype(np.float32).tobytes()


def words(values, dtype=np.int32):
    return np.array(values, dtype).tobytes()


def states(instance, name, calls):
    """The outcome of each call, and the memory after it."""
    instance.memory.write(0, random_memory())
    for call in calls:
        for address, content in (call.data or {}).items():
            instance.memory.write(address, content)
        try:
            outcome = instance.exports[name](*call[:-1])
        except tw.Trap as trap:
            outcome = trap.kind
        memory = bytearray(instance.memory.read(0, instance.memory.size))
        yield outcome, {"the outcome": repr(outcome), "the size of memory": len(memory), "memory": memory}


@functools.cache
def reference():
    """Making it takes longer than most tests do. It has no state but its memory."""
    return tw.instantiate(MODULE, "wasmtime")


def under_wasmtime(name, calls):
    if reference().memory.size > END:
        reference().close()
        reference.cache_clear()
    return [state for _, state in states(reference(), name, calls)]


def compared(program, name, *calls, order=0):
    """Makes the calls on one instance, and gives a run for each. Raises Mismatch."""
    runs, launched, chained, run_loop = [], [], [], LoopRunner.run

    def counted(runner, request, args):
        done = run_loop(runner, request, args)
        (chained if request.loop_launch.is_serial else launched).append(done)
        return done

    def counted_in_a_graph(replayer, graph, chain, steps, watcher, run_graph=Replayer._run):
        try:
            return run_graph(replayer, graph, chain, steps, watcher)
        finally:  # it may trap
            _, served, *_ = STATE.unpack_from(replayer._launcher.head, CHAIN)
            launched.extend(steps[place % len(steps)].reply for place in range(served))

    with (
        mock.patch.object(LoopRunner, "run", counted),
        mock.patch.object(Replayer, "_run", counted_in_a_graph),
        warnings.catch_warnings(record=True) as caught,
        program.instantiate("sim", seed=order) as instance,
    ):
        warnings.simplefilter("always")
        for (outcome, state), expected in zip(states(instance, name, calls), under_wasmtime(name, calls), strict=True):
            compare(f"call {len(runs)} of {name}", state, expected)
            told = [str(warning.message) for warning in caught]
            runs.append(Run(outcome, [*filter(None, launched)], told, instance.stats, [*chained]))
            launched.clear()
            chained.clear()
            caught.clear()
    return runs


def compile_export(name, is_priced=False, **options):
    """Never from a cache, since the compiler may have been sabotaged, and the assembler should see the PTX.

    Unless it `is_priced`, launches are taken to be free, so that loops as short as these are restructured.
    """
    with warnings.catch_warnings(action="ignore"), nullcontext() if is_priced else free_launches():
        return tw.compile(MODULE, "sm_80", exports=[name], **options)


def run(name, call, **options):
    return compared(compile_export(name, **options), name, call)[0]


def loops_of(program, name):
    """The outermost comes first."""
    return program.manifest.exported_functions()[name].loops


def assembled(*cases):
    """Only the first goes through the assembler."""
    return [cases[0], *(pytest.param(*case, marks=pytest.mark.no_assemble) for case in cases[1:])]


def name_of(value):
    return value if isinstance(value, str) and " " not in value else ""


SCAN, WAVEFRONT = "with a scan", "as a wavefront"
# An export, its call, a part of its remark, and the iterations of each launch. A wavefront has three warps.
RESTRUCTURED = [
    *assembled(
        ("reordered", Call(), "distributed in 2", [N - 2]),
        ("reordered_sharing", Call(), "distributed in 2", [N - 2]),
    ),
    *assembled(
        ("shift", Call(), "with a snapshot", [N]),
        ("shift_by", Call(k=5), "with a snapshot", [N]),
    ),
    *assembled(
        ("ordered_sum", Call(k=3), "with a recurrence in order", [N]),
        ("ordered_until", Call(k=3), "with a recurrence in order", [N]),
        ("ordered_squares", Call(k=3), "with a recurrence in order", [N]),
        ("ordered_rows", Call(40, 40), "with a recurrence in order", [40]),
    ),
    *assembled(
        ("hash", Call(k=3), SCAN, [N]),
        ("prefix_sum", Call(k=3, c=A), SCAN, [N]),
        ("prefix_max", Call(k=-5), SCAN, [N]),
        ("float_peak", Call(k=-1, data={A + 40: words([np.nan, -0.0], np.float32)}), SCAN, [N]),
        ("generator", Call(k=-3), SCAN, [N]),
        ("pair", Call(k=3), SCAN, [N]),
        ("segments", Call(k=3), SCAN, [N]),
        ("sum_of_sums", Call(k=3), SCAN, [N]),
        ("sum_of_previous", Call(k=3), SCAN, [N]),
        ("suffix_sum", Call(), SCAN, [N]),
    ),
    *assembled(
        ("third_order", Call(), SCAN, [N - 3]),
        ("suffix_by_twos", Call(), SCAN, [N]),
        ("crossed", Call(), SCAN, [N - 1]),
        ("filled_in", Call(), SCAN, [N - 1]),
        ("raised", Call(), SCAN, [N - 1]),
    ),
    *assembled(
        ("carries", Call(), SCAN, [N - 1]), ("escapes", Call(), SCAN, [N]), ("residue_of_five", Call(), SCAN, [N])
    ),
    *assembled(("running_product", Call(k=3), "is parallel", [N])),
    *assembled(
        ("lowered", Call(), "is parallel", [N]),
        ("scatter_if_lower", Call(data={B: words(np.arange(N))}), "is parallel", [N]),
        ("bits_set", Call(), "is parallel", [N]),
        ("exchanged", Call(k=8), "is parallel", [N]),
    ),
    *assembled(("best_sum", Call(m=20, k=3), SCAN, [N]), ("nearest", Call(k=3), SCAN, [N])),
    *assembled(("saturated", Call(k=3), SCAN, [N])),
    *assembled(("lehmer", Call(k=-3), SCAN, [N]), ("residue", Call(m=1009, k=5000), SCAN, [N])),
    *assembled(
        ("keep", Call(), SCAN, [N]),
        ("keep_eagerly", Call(), SCAN, [N]),
        ("append", Call(m=N), SCAN, [N]),
    ),
    *assembled(("scatter", Call(m=63), "is parallel", [N])),
    *assembled(("best", Call(k=7, data={A + 400: words([2**31 - 1] * 200)}), "is parallel", [N])),
    *assembled(
        ("filter", Call(8, 100), "interchanged", [100]),
        ("filter_and_count", Call(8, 100), "interchanged", [101]),  # the count has a column of its own
        ("filter_twice", Call(8, 100), "interchanged", [100]),
        ("filter_at_times", Call(16, 100), "interchanged", [101]),
        ("filter_at_times_and_count", Call(16, 100), "interchanged", [100]),
        ("filter_by_place", Call(8, 100), "2 levels deep, interchanged", [100]),
        ("two_filters", Call(8, 100, 70), "interchanged", [170]),
        ("filter_and_note", Call(8, 100, 1), "interchanged", [100]),
        ("product", Call(24, 16, 20), "interchanged", [24]),
    ),
    *assembled(
        ("table_and_best", Call(70, 40), WAVEFRONT, [69]),
        ("alignment", Call(70, 40), WAVEFRONT, [69]),
        ("slanted", Call(70, 60, 12), WAVEFRONT, [69]),  # only the largest skew will do
        ("solve", Call(70, 70), WAVEFRONT, [70]),
    ),
    *assembled(("paths", Call(40, 40, 3), "split", [40] * 3)),
    *assembled(
        ("scratch", Call(70, 16), "is parallel", [70]),
        ("scratch_strided", Call(70, 16, 3), "is parallel", [70]),
    ),
]


@pytest.mark.parametrize(("name", "call", "remark", "launched"), RESTRUCTURED, ids=name_of)
def test_a_restructured_loop_runs_in_parallel_in_any_order(name, call, remark, launched):
    program = compile_export(name)
    assert any(loop.parallel and remark in loop.reason for loop in loops_of(program, name))
    for order in ORDERS:
        (found,) = compared(program, name, call, order=order)
        assert (found.launched, found.warnings) == (launched, [])
        assert found.stats.instructions > 10 * found.stats.span


@pytest.mark.no_assemble
def test_a_loop_is_distributed_only_if_that_pays_for_its_launches():
    """The light loop has a scan to pay for, and the heavy one saves more in each iteration."""
    light, heavy = ([run(name, Call(n), is_priced=True).launched for n in (200, N)] for name in ("hash", "ordered_sum"))
    assert (light, heavy) == ([[], [N]], [[200], [N]])


@pytest.mark.no_assemble
def test_a_scan_may_fill_its_levels_exactly_or_only_just_need_another():
    counts = [223, 224, 1023, 1024, 1056]
    runs = compared(compile_export("hash"), "hash", *(Call(n, k=n) for n in counts))
    assert [found.launched for found in runs] == [[n] for n in counts]


OVERFLOWS = {
    "best_sum": Call(data={A: words([1] * 300 + [2**31 - 1] * 2)}),
    "residue": Call(m=2**31 - 1, k=1, data={A: words([1] * 300 + [255] * 9)}),
}


@pytest.mark.no_assemble
@pytest.mark.parametrize(("name", "call"), OVERFLOWS.items(), ids=name_of)
def test_a_guessed_scan_holds_until_it_overflows(name, call):
    found = run(name, call)
    assert 300 <= sum(found.launched) < 310 and "needs a value from the one before" in found.warnings[0]


def test_short_runs_have_the_length_of_the_nearest_dependence():
    """In the tree, the first 300 iterations are independent, but the later ones come ever closer."""
    tools.require(why_no_clang())
    loops = "for (int i = 0; i < n; i++) y[i + 9] += y[i] * y[i + 2]", "for (int i = n; i; i--) y[i] += y[2 * i]"
    for loop in loops:
        module = compile_c(f"void f(int n, unsigned *y) {{ {loop}; }}", ["-Os", "-Wl,--export=f"])
        with free_launches():
            program = tw.compile(module)
        arrays = [np.arange(1300, dtype=np.uint32) for _ in "ab"]
        for device, array in zip(("sim", "wasmtime"), arrays, strict=True):
            with program.instantiate(device) as instance, warnings.catch_warnings(action="ignore"):
                instance.exports.f(600, array)
        np.testing.assert_array_equal(*arrays)


@pytest.mark.no_assemble
def test_a_modulus_of_zero_traps():
    assert run("residue", Call(m=0)).outcome == "integer divide by zero"


@pytest.mark.no_assemble
def test_a_store_is_not_forwarded_past_another():
    assert not run("suffix_behind_a_store", Call(d=C + 4)).launched


@pytest.mark.no_assemble
def test_a_shift_by_a_loaded_distance_gets_a_snapshot():
    found = run("knapsack", Call(m=3, data={A: words([5, 1, 70])}))
    assert len(found.launched) == 3 and not found.warnings


@pytest.mark.no_assemble
def test_a_large_workspace_is_given_back(monkeypatch):
    monkeypatch.setattr(workspace, "_MOST_KEPT", 4 * N)
    release = mock.create_autospec(Workspace.release, side_effect=Workspace.release)
    monkeypatch.setattr(Workspace, "release", release)
    runs = compared(compile_export("hash"), "hash", Call(), Call())
    assert [found.launched for found in runs] == [[N]] * 2 and release.call_count == 2


@pytest.mark.no_assemble
def test_a_float_sum_is_a_scan_with_fast_math():
    """Sums of small whole numbers are exact in any order."""
    assert run("float_prefix", Call(k=3, data={A: words(np.arange(N) % 7, np.float32)}), fast_math=True).launched == [N]


@pytest.mark.no_assemble
@pytest.mark.parametrize("room", [50, 150])
def test_an_append_comes_back_to_the_grid_after_it_has_made_room(room):
    """With the larger, it grows memory too. One iteration takes the slow path."""
    found = run("append", Call(m=room))
    before, *copied, after = found.launched
    assert (before + after, copied, found.warnings) == (N - 1, [room] * (room >= 64), [])


@pytest.mark.no_assemble
def test_a_product_with_its_terms_outermost_reaches_the_tiled_kernels(monkeypatch):
    answers, multiply = [], MatmulRunner.run
    monkeypatch.setattr(MatmulRunner, "run", lambda *args: answers.append(multiply(*args)) or answers[-1])
    assert not run("product", Call(64, 64, 16)).warnings and any(answers)


def stop_at(array, index):
    return {array + 4 * index: words([STOP])}


# An export, its call, and the iterations of each launch.
EXITS = [
    ("reordered_until", Call(k=STOP, data=stop_at(B, 300)), []),  # the first statement stores the reason
    ("shift_until", Call(k=STOP, data=stop_at(B, 300)), [300]),
    ("sum_until", Call(m=STOP, data=stop_at(A, 300)), [300]),
    ("scatter_until", Call(m=63, k=STOP, data=stop_at(B, 300)), [300]),
    ("filter_until", Call(8, 100, STOP, data=stop_at(B, 5)), [100] * 5),  # each row on its own
    ("filter_until_after", Call(8, 100, STOP, data=stop_at(B, 5)), [100] * 6),
    # The indices after the exit are random, and the scan's stage must not follow them out of memory.
    ("sum_of_lookups", Call(m=STOP, data={B: words([*range(100, 400), STOP])}), [300]),
]
# An export, its call, and the fewest iterations that should run on the grid before the trap.
TRAPS = [
    ("reordered", Call(a=END - 1200), 298),
    ("shift", Call(c=END - 1200), 299),
    ("ordered_rows", Call(40, 40, a=END - 4800), 30),
    ("hash", Call(c=END - 1200), 300),
    ("keep", Call(c=END - 1200, data={A: words([1] * N)}), 300),
    ("append", Call(m=N, c=END - 1200, data={A: words([1] * N)}), 300),
    ("scatter", Call(m=511, c=END - 1200, data={A: words([*np.arange(300) % 50, 300])}), 300),
    ("best", Call(a=END - 1200), 0),
    ("filter", Call(8, 100, a=END - 416), 500),
    ("alignment", Call(70, 40, c=END - 8000), 0),
    ("paths", Call(40, 40, 3, c=END - 5000), 31),
    ("scratch", Call(70, 16, c=END - 4000), 62),
]


@pytest.mark.no_assemble
@pytest.mark.parametrize(("name", "call", "launched"), EXITS, ids=name_of)
def test_an_exit_leaves_only_what_came_before_it(name, call, launched):
    found = run(name, call)
    assert found.outcome != OUT_OF_BOUNDS and found.launched == launched


@pytest.mark.no_assemble
@pytest.mark.parametrize(("name", "call", "fewest"), TRAPS, ids=name_of)
def test_a_trap_leaves_only_what_came_before_it(name, call, fewest):
    found = run(name, call)
    assert found.outcome == OUT_OF_BOUNDS and sum(found.launched) >= fewest


@pytest.mark.no_assemble
@pytest.mark.parametrize(
    ("name", "call", "purpose"),
    [
        ("hash", Call(), "temporaries"),
        ("scatter", Call(m=63), "marks"),
        *(("table_and_best", Call(40, 40), purpose) for purpose in ("saved", "stamps", "progress")),
    ],
    ids=name_of,
)
def test_a_loop_runs_in_order_until_the_device_has_room(monkeypatch, name, call, purpose):
    reserve, refusals = Workspace.reserve, [purpose]

    def refuse_once(workspace, wanted, *args, **options):
        if wanted in refusals:
            raise OutOfMemory(refusals.pop())
        return reserve(workspace, wanted, *args, **options)

    monkeypatch.setattr(Workspace, "reserve", refuse_once)
    without_room, with_room = compared(compile_export(name), name, call, call)
    assert not without_room.launched and ["no room" in text for text in without_room.warnings] == [True]
    assert with_room.launched and not with_room.warnings


@pytest.mark.no_assemble
@pytest.mark.parametrize(
    ("name", "call"),
    [("hash", Call(3000, k=3)), ("table_and_best", Call(100, 100)), ("filter", Call(40, 200))],
    ids=name_of,
)
def test_a_hosted_module_offloads_a_restructured_nest(monkeypatch, name, call):
    launched, run_loop = [], LoopRunner.run
    monkeypatch.setattr(LoopRunner, "run", lambda *args: launched.append(run_loop(*args)) or launched[-1])
    with tw.instantiate(MODULE, "sim", offload="always") as instance:
        ((_, state),) = states(instance, name, [call])
        report = instance.report()
    compare(name, state, *under_wasmtime(name, [call]))
    assert [nest["device_runs"] for nest in report["nests"] if nest["device_runs"]] == [1]
    assert len(launched) == 1 and launched[0] >= 99


@pytest.mark.parametrize(("name", "m"), [("periodic", 300), ("periodic_unsigned", 300), ("periodic_by_mask", 255)])
def test_an_index_that_goes_round_needs_no_inspector(name, m):
    """The output starts just after the last element that may be read."""
    with mock.patch.object(InspectorRunner, "measure", side_effect=AssertionError):
        assert run(name, Call(m=m, k=7, c=A + 4 * (m + (name == "periodic_by_mask")))).launched == [N]
