"""Teams of every shape, chains, tiles and bins leave wasmtime's bits, and ask for few more sectors than they need.

The loops are in `src/patterns.c`.
"""

import contextlib
import functools
import math
import warnings
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
from fuzzing.choices import free_launches

import tensorwasm as tw
from tensorwasm.abi.costs import A100
from tensorwasm.abi.loop_launch import ALONE, WHOLE_WARP, Shape
from tensorwasm.loops import tiles
from tensorwasm.loops.teams import Team
from tensorwasm.runtime.launcher import Launcher
from tensorwasm.runtime.loops.choice import Chooser
from tensorwasm.runtime.time_loops.linking import Code
from tensorwasm.runtime.workspace import Workspace

from ..workloads.check import assert_same_bits
from . import c_loops
from .check import FOLDER, compiled

pytestmark = pytest.mark.filterwarnings("error:the simulator saw a race")

A, B, C, END = 0x1000, 0x60000, 0x80000, 0x100000
NAN = np.float32(np.nan).tobytes()


class Call(NamedTuple):
    n: int
    m: int
    a: int = A
    b: int = B
    c: int = C


@functools.cache
def start():
    return np.random.default_rng(0).uniform(-1, 1, END // 4).astype(np.float32).tobytes()


@functools.cache
def reference():
    return tw.instantiate(FOLDER / "patterns.wasm", "wasmtime")


def check(instance, name, call, data=()):
    """Gives the launches that had more than one thread."""
    states = []
    for side in (instance, reference()):
        for address, content in ((0, start()), *data):
            side.memory.write(address, content)
        try:
            outcome = side.exports[name](*call)
        except tw.Trap as trap:
            outcome = trap.kind
        states.append((outcome, bytearray(side.memory.read(0, END))))
    assert states[0][0] == states[1][0]
    assert_same_bits(f"memory after {call}", states[0][1], states[1][1])
    events = instance.timeline.events if instance.timeline else []
    return [event.launch for event in events if event.launch and event.launch.block[0] > 1]


def shapes_of(program):
    """Those of its outermost nest."""
    return max((Chooser(A100, request.loop_launch).shapes() for request in program.manifest.requests), key=len)


NESTS = "row_products sums_in_place standardise normalise smooth_and_peak gathered_sums positive_rows sums_until_nan"
NESTS += " transpose relax best_of_rows many_sums blur mark_rows running_sums count_each_row"
COLUMNS = "column_sums column_updates column_counts column_peaks chosen_rows chosen_terms"


@pytest.mark.parametrize("name", [*NESTS.split(), *COLUMNS.split(), "column_bits"])
@pytest.mark.slow
def test_a_team_may_have_any_shape_that_its_kernel_allows(name):
    with free_launches(), warnings.catch_warnings(action="ignore"):  # or no interchange would pay for so few rows
        program = tw.compile(FOLDER / "patterns.wasm", "sm_80", exports=[name])
    shapes = shapes_of(program)
    assert len(shapes) >= 5
    for order, shape in enumerate(shapes):
        with mock.patch.object(Chooser, "_best_shape", return_value=shape) as chosen:
            instance = program.instantiate("sim", seed=order)
            for call in (Call(13, 37), Call(9, 1100 + order)):
                check(instance, name, call, [(A + 4 * 500, NAN)])
            instance.close()
        assert chosen.call_count >= 2


def test_the_shared_memory_of_a_team_does_not_grow_with_its_sums():
    """Ten vectors of sums would take 160 bytes a lane, and fifty would not fit a block."""
    requests = compiled("patterns", "many_sums").manifest.requests
    assert max(entry.warp_shared_bytes for request in requests for entry in request.entries) == 32 * 64


@pytest.mark.parametrize("name", COLUMNS.split())
@pytest.mark.parametrize("columns", [20, 23])
def test_a_team_shares_a_long_column_whichever_loop_is_outside(name, columns):
    with compiled("patterns", name).instantiate("sim", profile=True) as instance:
        *_, launch = check(instance, name, Call(2000, columns), [(A + 4 * 500, NAN)])
    assert launch.grid[0] * launch.block[0] >= WHOLE_WARP.lanes * columns // 4


def test_a_chain_that_looks_at_bits_sees_a_canonical_nan_at_each_step():
    """Not from the cache, since `test_mutations.py` runs it too."""
    with tw.compile(FOLDER / "patterns.wasm", exports=["column_bits"]).instantiate("sim") as instance:
        check(instance, "column_bits", Call(2000, 20), [(A + 4 * 20 * 1998, NAN)])


def test_the_elements_of_a_product_keep_one_thread_each():
    requests = compiled("products", "ijk_f32").manifest.requests
    (whole,) = (request.loop_launch for request in requests if request.loop_launch.matmul)
    assert Chooser(A100, whole).shapes() == [ALONE]


@pytest.mark.filterwarnings("ignore:the loop at")
@pytest.mark.parametrize(
    ("name", "calls"),
    [
        ("normalise", [Call(9, 300, c=A), Call(9, 300, c=A + 4), Call(9, 300, c=END - 5000)]),
        ("sums_in_place", [Call(9, 300, c=A + 800), Call(9, 300, c=B + 8)]),
        ("column_updates", [Call(300, 23, c=A), Call(300, 23, c=B + 400), Call(300, 23, a=END - 9000)]),
        ("sums_until_nan", [Call(9, 300, a=END - 4 * 300 * 8 - 400)]),
        ("grey", [Call(5, 999, c=A), Call(5, 999, c=A + 7), Call(5, 999, a=END - 9000)]),
        ("add_bytes", [Call(5, 999, a=A + 1, c=A + 1), Call(5, 999, a=A + 3, c=A + 4)]),
        ("count_bytes", [Call(5, 999, c=A + 400), Call(5, 999, c=C + 2), Call(5, 999, c=END - 400)]),
    ],
)
def test_arrays_may_overlap_or_leave_memory(name, calls):
    with compiled("patterns", name).instantiate("sim") as instance:
        for call in calls:
            check(instance, name, call, [(END - 200, NAN)])


@pytest.mark.parametrize("name", ["grey", "colour", "total_green", "add_bytes", "mono", "blur"])
def test_a_tile_may_start_at_any_byte_and_end_with_memory(name):
    with compiled("patterns", name).instantiate("sim") as instance:
        for skew in range(0, 18, 2 if name == "mono" else 1):
            check(instance, name, Call(5, 411 + 7 * skew, A + skew, B + 3, C + skew * 5 % 16))
        check(instance, name, Call(16, 128, a=END - 16 * 128 * {"grey": 3, "total_green": 4, "mono": 3}.get(name, 1)))


@pytest.mark.parametrize("name", ["count_bytes", "count_shorts", "mark_rows", "count_and_sum"])
def test_a_histogram_has_bins_if_they_fit(name):
    """Those of `count_shorts` take 64 KiB."""
    with compiled("patterns", name).instantiate("sim", profile=True) as instance:
        check(instance, name, Call(5, 77))
        *_, launch = check(instance, name, Call(60, 1001))
    assert (launch.work.shared_passes > 1000) == (name != "count_shorts")


def test_a_key_that_is_shifted_and_masked_needs_no_inspector():
    with compiled("patterns", "count_top_bits").instantiate("sim", profile=True) as instance:
        assert len(check(instance, "count_top_bits", Call(60, 1001))) == 1


def test_a_team_shares_the_histogram_of_a_row_if_its_updates_commute():
    with compiled("patterns", "count_each_row").instantiate("sim", profile=True) as instance:
        (launch,) = check(instance, "count_each_row", Call(9, 3000))
    assert launch.grid[0] * launch.block[0] >= 9 * 256
    assert shapes_of(compiled("patterns", "count_and_flip")) == [ALONE]


@pytest.mark.filterwarnings("ignore:the loop at")
def test_a_row_may_lie_in_its_own_histogram():
    with compiled("patterns", "count_each_row").instantiate("sim") as instance:
        check(instance, "count_each_row", Call(9, 1024, c=A))


def kernels_of(instance, name, indices):
    """Whether a call with these words in `a` ran a kernel that checks its own gathers, and an inspector."""
    check(instance, name, Call(70, 10), [(A, np.array(indices, np.int32).tobytes())])
    names = [event.name for event in instance.timeline.events]
    return [any(kind in each for each in names) for kind in ("$gather", "$inspector")]


INDICES = np.arange(700) * 7 % 1000
ROWS = np.concatenate([np.arange(71) * 9, INDICES])
INSPECTED, SPECULATED, UNDONE = [False, True], [True, False], [True, True]


@pytest.mark.filterwarnings("ignore:the loop at")
@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("gather", INDICES, (C - B) // 4 + 5),  # what an earlier iteration stores
        ("gather", INDICES, END),
        ("gather_until", INDICES, -1),
        ("gathered_total", INDICES, (C - B) // 4 + 699),
        ("sparse_rows", ROWS, (C - B) // 4),
        ("sparse_rows", ROWS, END),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_gather_that_has_passed_checks_itself_and_is_undone_if_it_fails(name, good, bad):
    spoilt = np.where(np.arange(len(good)) == 600, bad, good)
    with compiled("patterns", name).instantiate("sim", profile=True) as instance:
        found = [kernels_of(instance, name, indices) for indices in (good, good, spoilt, good, good, good)]
    assert found == [INSPECTED, SPECULATED, UNDONE, INSPECTED, INSPECTED, SPECULATED]


SCATTER = """(module (memory (export "memory") 1) (func (export "f") (param $i i32) (param $target i32)
  (loop (i32.store (i32.add (local.get $target) (i32.load (local.get $i))) (i32.load offset=4000 (local.get $i)))
    (br_if 0 (i32.ne (local.tee $i (i32.add (local.get $i) (i32.const 4))) (i32.const 2800))))))"""
PLACES = 4 * (np.arange(700) * 3 % 700)


@pytest.mark.filterwarnings("ignore:the loop at")
@pytest.mark.parametrize(
    ("bad", "target"),
    [(PLACES[5], 8000), (PLACES[600] + 1, 8000), (2800, 8000), (-4, 8000), (1 << 16, 8000), (PLACES[600], 4000)],
    ids=["twice", "misaligned", "above", "below", "out of memory", "onto its own data"],
)
def test_a_scatter_that_has_passed_checks_itself_and_is_undone_if_it_fails(bad, target):
    program, spoilt, found = tw.compile(SCATTER), np.where(np.arange(700) == 600, bad, PLACES), []
    with program.instantiate("sim", profile=True) as ours, program.instantiate("wasmtime") as theirs:
        for places, to in ((PLACES, 8000), (PLACES[::-1], 8000), (spoilt, target)):
            for side in (ours, theirs):
                side.memory.write(0, places.astype(np.int32).tobytes().ljust(4000) + start()[:20000])
                with contextlib.suppress(tw.Trap):
                    side.exports.f(0, to)
            assert ours.memory.read(0, 1 << 16) == theirs.memory.read(0, 1 << 16)
            found.append(
                [any(kind in each.name for each in ours.timeline.events) for kind in ("$gather", "$inspector")]
            )
    assert found == [INSPECTED, SPECULATED, UNDONE]


@pytest.mark.filterwarnings("ignore:the loop at")
@pytest.mark.parametrize("shape", [Shape(8, 4), Shape(128, 1)])
def test_a_lane_whose_gather_fails_leaves_no_team_waiting(shape):
    good = np.arange(1600, dtype=np.int32) % 977
    spoilt = np.where(np.arange(1600) % 100 == 3, END, good).astype(np.int32)
    with mock.patch.object(tiles, "_MOST_WASTE", math.inf):  # a tile needs whole warps
        instance = tw.compile(FOLDER / "patterns.wasm", exports=["branch_on_gathered"]).instantiate("sim", profile=True)
    with instance, mock.patch.object(Chooser, "_best_shape", lambda _, nest, teams, *rest: shape if teams else ALONE):
        for indices in (good, spoilt):
            check(instance, "branch_on_gathered", Call(16, 100), [(A, indices.tobytes())])
        assert any("$gather" in event.name for event in instance.timeline.events)


def test_a_team_that_runs_past_a_nan_may_reach_misaligned_data():
    """Each row ends at once, so the launch's test never sees `b`."""
    instance = compiled("patterns", "products_until_nan").instantiate("sim", profile=True)
    with instance, mock.patch.object(Chooser, "_best_shape", return_value=WHOLE_WARP):
        launches = check(instance, "products_until_nan", Call(16, 100, b=B + 1), [(A, NAN * 1600)])
    assert launches[-1].grid[0] * launches[-1].block[0] == 16 * WHOLE_WARP.lanes


@pytest.mark.no_assemble
@pytest.mark.parametrize(("index", "kernel"), [("row * m + j", "$inspector"), ("a[i * m + j]", "$gather")])
def test_a_gather_of_whole_rows_is_inspected_again_since_that_is_quicker_than_saving_them(index, kernel):
    program = c_loops.compiled(f"EACH for (int j = 0, row = a[i]; j < m; j++) c[i * m + j] = b[{index}];")
    n, m = 2048, 4096
    with program.instantiate("sim", profile=True) as instance:
        arrays = [instance.zeros(size, np.int32) for size in (n * m, m, n * m, 1)]
        for _ in range(2):
            instance.exports.f(n, m, *arrays)
        names = "".join(event.name for event in instance.timeline.events)
        assert [kind for kind in ("$gather", "$inspector") if kind in names] == [kernel]


def test_a_gather_goes_back_to_its_inspector_if_there_is_no_room_to_undo_it():
    with compiled("patterns", "gather").instantiate("sim", profile=True) as instance:
        assert kernels_of(instance, "gather", INDICES) == INSPECTED
        with mock.patch.object(Workspace, "reserve", side_effect=tw.OutOfMemory("no room")):
            assert kernels_of(instance, "gather", INDICES) == INSPECTED
        assert instance.stats.instructions > 10 * instance.stats.span


@pytest.mark.filterwarnings("ignore:the loop at")
def test_a_search_along_each_row_is_inspected_only_if_its_bound_leaves_memory():
    with compiled("patterns", "first_negative").instantiate("sim", profile=True) as instance:
        calls = Call(70, 100), Call(70, 100, a=END - 4 * 6950), Call(70, 100, c=A + 4 * 300)
        assert [len(check(instance, "first_negative", call)) for call in calls[:2]] == [1, 2]
        check(instance, "first_negative", calls[2])


# An export, its call, and the bytes of its arrays.
COALESCED = [
    ("row_products", Call(64, 768), 4 * 64 * 768),
    ("standardise", Call(64, 768), 8 * 64 * 768),
    ("transpose", Call(256, 256), 8 * 256 * 256),
    ("grey", Call(64, 1024), 4 * 64 * 1024),
    ("colour", Call(64, 1024), 4 * 64 * 1024),
    ("add_bytes", Call(64, 1024, A + 1, B + 2, C + 3), 3 * 64 * 1024),
    ("blur", Call(64, 1280), 2 * 64 * 1280),
    ("count_bytes", Call(256, 1024), 256 * 1024),
]


@pytest.mark.parametrize(("name", "call", "size"), COALESCED)
def test_it_asks_for_few_more_sectors_than_its_arrays_have(name, call, size):
    with compiled("patterns", name).instantiate("sim", profile=True) as instance:
        assert len(check(instance, name, call)) == 1  # and so no inspector
        assert instance.stats.global_sectors <= 3.5 * size / 32


@pytest.mark.parametrize(("name", "call"), [("relax", Call(40, 2000)), ("normalise", Call(8, 9000))])
def test_a_few_long_rows_get_more_than_a_warp_each(name, call):
    with compiled("patterns", name).instantiate("sim", profile=True) as instance:
        (launch,) = check(instance, name, call)
    assert launch.grid[0] * launch.block[0] >= 128 * (call.n - 2)


def test_a_thread_for_each_column_comes_in_blocks_that_fill_the_card():
    with compiled("patterns", "column_sums").instantiate("sim", profile=True) as instance:
        (launch,) = check(instance, "column_sums", Call(16, 4096))
    assert launch.grid[0] >= A100.multiprocessors


def test_a_team_that_did_not_meet_would_race(monkeypatch):
    monkeypatch.setattr(Team, "meet", lambda *_: None)
    program = tw.compile(FOLDER / "patterns.wasm", exports=["grey"])
    with program.instantiate("sim") as instance, pytest.raises(tw.TensorWasmWarning, match="race"):
        check(instance, "grey", Call(5, 999))


def test_only_a_kernel_that_stores_nothing_there_loads_through_the_read_only_cache():
    assert ["ld.global.nc" in compiled("patterns", name).ptx for name in ("positive_rows", "relax")] == [True, False]


@pytest.mark.slow
def test_a_softmax_that_is_built_from_source_is_one_launch_and_only_its_exact_sum_is_in_order():
    x, spans = np.random.default_rng(0).uniform(-8, 8, (8, 2000)).astype(np.float32), []
    for fast_math in (False, True):
        with tw.compile(FOLDER.parent / "workloads/src/softmax.c", fast_math=fast_math).instantiate("sim") as instance:
            instance.exports.softmax(*x.shape, x, out := np.zeros_like(x))
            assert instance.stats.launches == 1 and np.allclose(out, np.exp(x) / np.exp(x).sum(1, keepdims=True))
            spans.append(instance.stats.span)
    assert spans[0] < 3.5 * x.shape[1] and spans[1] < 0.7 * x.shape[1]


def test_a_large_team_and_its_graph_keep_to_the_registers_of_a_block():
    """The graph of the first call has small blocks, and is linked from the same entries as that of the second."""
    linked, link = [], Code.link

    def noting(chain, text, registers):
        linked.append(registers)
        return link(chain, text, registers)

    def largest_block(registers_of_a_team, *calls):
        with (
            mock.patch.object(Launcher, "registers", lambda _, e: registers_of_a_team if e.warp_shared_bytes else 96),
            mock.patch.object(Code, "link", noting),
            compiled("patterns", "sums_again").instantiate("sim", profile=True) as instance,
        ):
            return [max(launch.block[0] for launch in check(instance, "sums_again", call)) for call in calls]

    assert largest_block(40, Call(64, 256), Call(4, 16000)) == [256, 1024] and linked == [96, 64]
    assert largest_block(100, Call(4, 16000)) == [512]
