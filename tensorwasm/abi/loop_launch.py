"""The manifest's description of a parallel loop: how to test it at run time, and how to launch it."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice
from typing import Literal, NamedTuple, TypeVar

from ..support.records import Record
from . import GRID_THREADS
from .costs import FEWEST_TRIPS, Gpu
from .host_programs import HostProgram
from .regions import Arithmetic, Number

T = TypeVar("T")

EARLY = -100  # the phase of a load that a stage makes, before anything is stored
StageKind = Literal["map", "scan", "ordered", "forgetful", "linear"]
# A scan's is for some thousands of iterations. The others are exact.
STAGE_LAUNCHES: dict[StageKind, int] = {"map": 1, "ordered": 1, "forgetful": 2, "linear": 4, "scan": 4}


CHUNKED = ("forgetful", "linear")

FAR = 32  # as a stride: a sector or more
FEWEST_LANES = 8  # of a team


class Shape(NamedTuple):
    """How many threads share an iteration, and how many such teams have lanes in each warp. See `loops/teams.py`."""

    lanes: int
    abreast: int

    @property
    def threads(self) -> int:
        """Of the teams that are abreast."""
        return self.lanes * self.abreast

    @property
    def bits(self) -> int:
        """As the ambient SHAPE: from the top, the first team's lanes of a warp as a mask, `abreast` and `lanes`."""
        return 0xFFFF_FFFF // ((1 << self.abreast) - 1) << 32 | self.abreast << 16 | self.lanes


ALONE, WHOLE_WARP = Shape(1, 32), Shape(32, 1)


class Workload(Record):
    """What one iteration of a nest does, roughly. The defaults are those of a plain stencil."""

    ops: int = 40  # outside its loops
    trip_ops: int = 16  # in one iteration of a loop inside it
    # Strides in bytes, from row to row and along one, each with how many accesses of such an iteration have them.
    strides: tuple[tuple[int, int, float], ...] = ((FAR, 4, 4.0),)
    chain_ops: int = 0  # those of `trip_ops` that a team keeps in order
    unroll_factor: int = 1  # a team re-rolls each iteration of a loop into so many
    coarsening: int = 1  # and each lane has the loads of so many in flight
    fewest_lanes: int = 0  # of a team. If 0, only a whole warp can be one
    may_interleave: bool = False  # teams that span warps may be abreast
    largest_block: int = GRID_THREADS  # of teams


class Price(Record):
    """Of a restructured loop, and of the other ways to run its rows, in cycles. See `loops/break_even.py`."""

    fixed: int = 0
    row: int = 0
    step: int = 0  # for each iteration of the loops inside its longest row
    outside: int = 0  # of those loops, in a row that runs in order
    trip: int = 0  # and for each of their iterations
    sweep: int = 0  # for each of those loops that is launched, if they can be

    def loses(self, b: Arithmetic[Number], rows: Number, longest: Number, work: Number, cycles: Number) -> Number:
        """`cycles` are those of a row's inner loops in order. `longest` may count a last iteration that only leaves."""
        other = b.add(cycles, self.outside)
        if self.sweep:
            loops = b.apply("div_u", b.add(work, b.apply("shr_u", longest, 1)), b.apply("max_u", longest, 1))
            launched = b.apply("min_u", other, b.mul(loops, self.sweep))
            other = b.select(b.apply("gt_u", longest, FEWEST_TRIPS), launched, other)
        own = b.add(b.mul(rows, self.row), b.mul(work, self.step), self.fixed)
        return b.apply("gt_u", own, b.mul(rows, other))


class GroupRules(Record):
    """What an access group may overlap. An *isolated* group may share no byte with any other group's stores."""

    memory: int
    writes: bool
    is_isolated: bool
    is_isolated_in_warps: bool = False
    is_distant: bool = False  # if all such groups turn out to be isolated, warps can skip most of their tests
    histogram: str = ""  # groups with the same one are atomic updates that commute
    is_shadowed: bool = False  # the shadow-array test follows it
    is_isolated_if_shadowed: bool = False
    steers: bool = False  # an inspector has gone by what it loads
    is_scattered: bool = False  # it stores at addresses that are loaded
    has_cursor: bool = False  # its ranges are measured from a cursor, as `loops/address_ranges.py` says
    is_promoted: bool = False  # the loop keeps it in registers, or each iteration has a copy
    is_private: bool = False  # the second
    # In a distributed loop. Within an iteration, one group may come before another if its `since` is below that one's
    # `until`.
    phase: int = 0
    since: int = 0
    until: int = 0


class BoundedGroup(Record):
    """An access group of a closed form. Its bytes start `offset` after its address."""

    group: GroupRules
    offset: int
    inner: int  # how many inner dimensions its region has
    alignments: tuple[tuple[int, int, int], ...]  # each a start, its proper alignment, and a lesser one that will do


class ClosedForm(Record):
    """A host program that does an inspector's work.

    Its inputs are the bits of its `choices`, the grid's three counts, the loop's inputs and the sizes of the memories.
    Its results are whether an iteration may take a side exit, the totals "longest" and "work", and the `measures`. Then
    come, for each group: whether it is reached, its address, its width, a stride for each of the grid's `levels`, and a
    stride and a last index for each inner dimension.
    """

    program: HostProgram
    choices: int
    levels: int
    measures: tuple[str, ...]
    groups: tuple[BoundedGroup, ...]

    def split(self, results: Iterable[T]) -> tuple[list[T], list[list[T]]]:
        """Those up to the last measure, and those of each group."""
        rest = iter(results)
        totals = list(islice(rest, 3 + len(self.measures)))
        return totals, [list(islice(rest, 3 + self.levels + 2 * group.inner)) for group in self.groups]


class ShadowTest(Record):
    """How to launch a shadow-array test, which is the last of its request's entries."""

    grain: int  # bytes for each mark
    is_repeatable: bool
    uses_warps: bool = False
    rank_bits: int = 0  # of a mark, for the place of an access within its iteration
    last_writer: int | None = None  # the entry of a kernel that stores only where the marks say that it comes last


class Inspection(Record):
    """How to launch an inspector, or the check of a matmul."""

    groups: tuple[GroupRules, ...]
    uses_warps: bool
    batch: int  # iterations for each thread, if there are enough
    is_repeatable: bool  # it reads no memory and no global, so the same arguments give the same findings
    grains: int = 0  # of the stack frame that each iteration has a copy of
    shadow_test: ShadowTest | None = None
    flags_mispredictions: bool = False  # its "side_exit" is doubled, and odd if it is over a carried value
    ignored: tuple[int, ...] = ()  # the loop's inputs that neither it nor the shadow-array test uses


class NestMatmul(Record):
    """The matmul that a nest may be. `before` and `after` are each a place among the entries, and its lanes.

    Its indices are checked by a closed form, by a kernel, or by the first and then the second.
    """

    index: int
    is_direct: bool  # it goes straight to C
    accumulates: bool
    check: Inspection | None
    suffices_from: int | None  # the check is test enough for the nest, if no matrix starts below this address
    before: tuple[int, int] | None = None
    after: tuple[int, int] | None = None
    closed_form: ClosedForm | None = None
    copies: tuple[int | None, ...] = (None,) * 3  # the entries that scale A, that scale B, and that move a triangular C
    is_transposed: bool = False  # the nest's rows are the columns of C
    slope: int = 0  # 1 if each row of C ends one later than the one before, and -1 if it starts one later


class StageLaunch(Record):
    """What runs before the test of a distributed loop.

    From `entry` on, a scan has three entries, and any other one for each launch.
    """

    kind: StageKind
    entry: int
    may_give_up: bool = False  # by a trap, which the host must then wait for


class WavefrontLaunch(Record):
    grain: int  # bytes for each stamp
    ranges: int  # how many it can watch
    skew: int  # the least that looks as if it would do
    is_repeatable: bool  # the same arguments give the same accesses, so once is enough to check them
    ignored: tuple[int, ...] = ()  # the loop's inputs that have no bearing on its accesses


class GatherLaunch(Record):
    """A kernel that makes the inspector's checks itself. The closed form is of all but its gathers and scatters."""

    entry: int
    closed_form: ClosedForm
    ranges: int  # that it stores to, and keeps those loads out of
    batch: int  # as in `LoopLaunch`, like the next two
    unroll_factor: int
    coarsening: int
    grain: int = 0  # if it scatters: the bytes for each bit of its marks


class LoopLaunch(Record):
    """How to launch a parallel loop. If its guard leaves the test to the host, the closed form is tried first."""

    batch: int = 0  # if not 0, its threads stride over the iterations, and each should get at least so many
    warp_trips: int = 0  # if not 0, a team can share one iteration, which costs each loop about so many of its own
    inner_loops_parallel: bool = False  # if it is declined, each loop inside it asks for itself
    sweep_cycles: int = 0  # the largest fixed price among those
    has_rare_paths: bool = False  # a side exit may be neither an exit of the loop nor a trap
    closed_form: ClosedForm | None = None
    has_nest_test: bool = False  # its guard tries the closed form itself, before it asks the host
    inspector: Inspection | None = None
    unroll_factor: int = 1  # each iteration is re-rolled into so many
    matmul: NestMatmul | None = None
    totals: bytes = b""  # what the accumulators of its reductions start as
    most_threads: int | None = None
    coarsening: int = 1  # each thread runs so many iterations
    temporaries: tuple[int, ...] = ()  # the size of an element of each
    stages: tuple[StageLaunch, ...] = ()
    parts: tuple[int, ...] = ()  # the entries that run between the test and the loop's own kernel
    may_be_split: bool = False  # its kernels start at FIRST_ROW
    short_runs: int | None = None  # the entry with which one block takes all the runs of a split loop
    is_deep: bool = False  # more than one level of it is parallel
    is_whole: bool = False  # its iterations are in no serial order, so all must run and be independent, or none may run
    has_heap_scratch: bool = False  # an access beyond the private copy is a side exit
    wavefront: WavefrontLaunch | None = None
    is_batch: bool = False  # one of the loops directly inside it is a matmul
    gather: GatherLaunch | None = None
    workload: Workload = Workload()
    price: Price | None = None  # if its guard could not work that out, for want of the counts of its inner loops
    fits_any_block: bool = False  # of whole warps, up to GRID_THREADS
    has_bins: bool = False  # its threads stride, and each block keeps the counters of its histogram
    only_searches: bool = False  # its test does all the work, and its kernel none
    is_serial: bool = False  # one thread takes its recurrence through all iterations, and the others only serve that

    def sweep_seconds(self, gpu: Gpu) -> float:
        """For each launch of a loop inside it. Even a short kernel waits for memory a few times."""
        return max(self.sweep_cycles / gpu.hertz, 1.5 * gpu.launch_seconds)

    @property
    def must_forget(self) -> bool:
        """If so, the compiler has said that it may well run in order."""
        return any(stage.kind == "forgetful" for stage in self.stages)
