"""The manifest's description of a parallel loop: how to test it at run time, and how to launch it."""

from __future__ import annotations

from ..support.records import Record


class InspectedGroup(Record):
    """Accesses that an inspector measures as one. If isolated, they may share no byte with another stream's stores."""

    memory: int
    writes: bool
    is_isolated: bool
    is_isolated_in_warps: bool = False
    is_distant: bool = False  # if all such groups turn out to be isolated, warps can skip most of their tests
    histogram: str = ""  # groups with the same one are atomic updates that commute
    is_shadowed: bool = False
    is_isolated_if_shadowed: bool = False


class ShadowTest(Record):
    """How to launch a trace, which is the last of its request's entries."""

    grain: int  # bytes for each mark
    is_repeatable: bool
    uses_warps: bool = False


class Inspection(Record):
    """How to launch an inspector, or a product's check."""

    groups: tuple[InspectedGroup, ...]
    uses_warps: bool
    batch: int  # iterations for each thread, if there are enough
    is_repeatable: bool  # it reads no memory and no global, so the same arguments give the same findings
    grains: int = 0  # of the stack frame that each iteration has a copy of
    shadow_test: ShadowTest | None = None
    flags_mispredictions: bool = False  # its "stop" is doubled, and odd if it is over a carried value


class NestProduct(Record):
    """The product that a nest may be. `before` and `after` are each a place among the entries, and its lanes."""

    index: int
    is_direct: bool  # it goes straight to C
    accumulates: bool
    check: Inspection
    suffices_from: int | None  # the check needs no inspector before it, if no matrix starts below this address
    before: tuple[int, int] | None = None
    after: tuple[int, int] | None = None


class LoopLaunch(Record):
    """How to launch a parallel loop."""

    batch: int  # if not 0, its threads stride over the iterations, and each should get at least so many
    warp_trips: int  # if not 0, a warp can share one iteration, and should if an inner loop is this long
    inner_loops_parallel: bool  # if it is declined, each loop inside it asks for itself
    has_rare_paths: bool  # a stop may be neither an exit nor a trap
    inspector: Inspection | None = None
    unroll_factor: int = 1  # each iteration is run as so many
    product: NestProduct | None = None
    totals: bytes = b""  # what the cells of its reductions start as
    most_threads: int | None = None
    coarsening: int = 1  # each thread runs so many pieces
