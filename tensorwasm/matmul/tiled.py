"""The generator of tiled kernels. A block makes one tile of C, over its split's range of K.

Tiles of A and B pass through a ring of stages in shared memory: while the engine multiplies one stage, copies into the
others are on their way. The sums go out through the same memory, a strip at a time.

The host has checked the bounds and overlap of all three matrices, and passes real pointers.
"""

from __future__ import annotations

from collections.abc import Callable

from ..ir import ops
from ..ir.builder import Builder, Variable
from ..ir.core import Value, constant
from ..ir.types import I32, I64, PRED, WARP
from .design import Design
from .engine import Engine
from .fma import FmaEngine
from .indices import ZERO, Seat, advance, divide, parts, tile_of
from .loader import Loader, Source
from .mma import MmaEngine
from .output import Output
from .staging import Staging
from .wmma import WmmaEngine

PARAMETERS = ("m", "n", "k", "a", "lda", "b", "ldb", "c", "ldc", "accumulate", "span")
_ENGINES: dict[str, Callable[[Builder, Design, Seat], Engine]] = {
    "mma": MmaEngine,
    "wmma": WmmaEngine,
    "fma": FmaEngine,
}
_NEVER = constant(PRED, 0)


def build_tiled(b: Builder, design: Design) -> None:
    """The grid has a block along x for each tile, and along y for each `span` of K.

    With more than one span, `c` is a stack of m x n matrices of partial sums, one for each.
    """
    m, n, k, a_pointer, lda, b_pointer, ldb, c_pointer, ldc, accumulate, span = b.function.params
    tile, queries = design.tile, ("thread_id.x", "block_id.x", "block_id.y", "grid_dim.y")
    thread, block, split, splits = (b.emit(ops.GridQuery(query)) for query in queries)
    tile_row, tile_column = tile_of(b, block, parts(b, m, tile.bm), parts(b, n, tile.bn))
    row, column = b.mul(b.resize(tile_row, I64), tile.bm), b.mul(b.resize(tile_column, I64), tile.bn)
    warp, lane = divide(b, thread, WARP)
    warp_row, warp_column = divide(b, warp, tile.warps_n)
    seat = Seat(lane, b.mul(warp_row, tile.wm), b.mul(warp_column, tile.wn))
    engine = _ENGINES[design.engine](b, design, seat)
    strips = _Strips(b, design, warp, lane, advance(b, row, seat.row), advance(b, column, seat.column))

    accumulates = b.apply("ne", accumulate, 0)
    c_pointer = b.add(c_pointer, b.mul(b.mul(b.resize(split, I64), m), b.mul(ldc, design.sums.bytes)))
    output = Output(b, design.output, design.sums, c_pointer, ldc, m, n, _NEVER if design.ordered else accumulates)
    if design.ordered:
        assert isinstance(engine, FmaEngine)
        with b.when(accumulates):
            strips.load(engine, output)

    first_k = b.mul(b.resize(split, I64), span)
    sources = Source(a_pointer, lda, m, row, first_k), Source(b_pointer, ldb, n, column, first_k)
    loaders = [Loader(b, design, role, source, thread) for role, source in zip("ab", sources, strict=True)]
    _Ring(b, design, loaders).run(engine, b.apply("min_u", b.sub(k, first_k), span))
    strips.store(engine, output, b.apply("gt_u", splits, 1))


class _Ring:
    """The loop along K."""

    def __init__(self, b: Builder, design: Design, loaders: list[Loader]) -> None:
        self._b, self._design, self._loaders = b, design, loaders

    def run(self, engine: Engine, depth: Value) -> None:
        """The step that K ends in is kept out of the loop's copies: first where order is free, and otherwise last."""
        b, bk = self._b, self._design.tile.bk
        whole, rest = (b.resize(value, I32) for value in divide(b, depth, bk))
        if isinstance(engine, FmaEngine):
            with b.when(b.apply("ne", whole, 0)):
                self._loop(engine, whole, 0)
            with b.when(b.apply("ne", rest, 0)):
                self._copy_ragged(whole, rest)
                self._await(0)
                engine.finish(self._stage(ZERO), rest)
                b.do(ops.UniformBarrier())
        else:
            steps = b.apply("max_u", parts(b, depth, bk), 1)  # an empty K is one step of zeros
            last = b.sub(steps, 1)
            self._copy_ragged(last, b.sub(b.resize(depth, I32), b.mul(last, bk)))
            self._loop(engine, steps, 1)

    def _loop(self, engine: Engine, steps: Value, filled: int) -> None:
        """At least one step, of which `filled` are on their way. Afterwards every thread has done with all stages."""
        b, stages, size = self._b, self._design.stages, self._design.stage_bytes
        with b.count(filled, constant(I32, stages - 1)) as step:
            b.do(ops.KeepRolled())
            self._copy_next(b.mul(step, size), b.apply("lt_u", step, steps))()
        self._await(stages - 2)
        engine.start(self._stage(ZERO))
        # Were `writing` set from `reading`, the assembler would peel the first step off the loop.
        reading, writing = Variable(b, ZERO), Variable(b, constant(I32, (stages - 1) * size))
        left = Variable(b, steps)

        def next_stage() -> Value:
            land()
            self._await(stages - 2)
            for place in (reading, writing):
                at = place.get()
                place.set(b.select(b.apply("eq", at, (stages - 1) * size), ZERO, b.add(at, size)))
            return self._stage(reading.get())

        with b.loop() as done:
            b.do(ops.KeepRolled())
            land = self._copy_next(writing.get(), b.apply("ge_u", left.get(), stages))
            engine.step(self._stage(reading.get()), next_stage)
            left.set(b.sub(left.get(), 1))
            b.leave_if(b.apply("eq", left.get(), 0), done)
        self._await(0)

    def _stage(self, offset: Value) -> Value:
        return advance(self._b, self._b.emit(ops.SharedPointer()), offset)

    def _copy_next(self, offset: Value, wanted: Value) -> Callable[[], None]:
        landings = [loader.copy_next(self._stage(offset), wanted) for loader in self._loaders]
        self._commit()

        def land() -> None:
            for landing in landings:
                landing()

        return land

    def _copy_ragged(self, step: Value, depth: Value) -> None:
        for loader in self._loaders:
            loader.copy_ragged(self._stage(ZERO), step, depth)
        self._commit()

    def _commit(self) -> None:
        if self._design.copies_async:
            self._b.do(ops.CommitCopies())

    def _await(self, pending: int) -> None:
        if self._design.copies_async:
            self._b.do(ops.AwaitCopies(pending))
        self._b.do(ops.UniformBarrier())


class _Strips:
    """Loops over the strips of a warp's part of C, so that the code which touches C is built only once.

    A warp's barrier would do, but in linkable code that is a call, and the sums would spill around it.
    """

    def __init__(self, b: Builder, design: Design, warp: Value, lane: Value, row: Value, column: Value) -> None:
        self._b, self._layout, self._count = b, design.strip, design.tile.wm // design.strip.rows
        self._warp, self._lane, self._row, self._column = warp, lane, row, column

    def store(self, engine: Engine, output: Output, is_split: Value) -> None:
        b = self._b
        with b.count(0, constant(I32, self._count)) as number:
            b.do(ops.KeepRolled())
            self._dispatch(number, engine.write_strip)
            b.do(ops.UniformBarrier())
            output.store_strip_or_partial(is_split, *self._arguments(number))
            b.do(ops.UniformBarrier())

    def load(self, engine: FmaEngine, output: Output) -> None:
        b = self._b
        with b.count(0, constant(I32, self._count)) as number:
            output.load_strip(*self._arguments(number))
            b.do(ops.UniformBarrier())
            self._dispatch(number, engine.read_strip)
            b.do(ops.UniformBarrier())

    def _pointer(self) -> Value:
        return advance(self._b, self._b.emit(ops.SharedPointer()), self._b.mul(self._warp, self._layout.size))

    def _arguments(self, number: Value) -> tuple[Staging, Value, Value, Value, Value]:
        row = advance(self._b, self._row, self._b.mul(number, self._layout.rows))
        return self._layout, self._pointer(), self._lane, row, self._column

    def _dispatch(self, number: Value, move: Callable[[int, Value], None]) -> None:
        """Registers cannot be indexed, so each strip has its own code."""
        pointer = self._pointer()
        for each in range(self._count):
            with self._b.when(self._b.apply("eq", number, each)):
                move(each, pointer)
