"""The kernel around the wgmma engine. Each block stays on its multiprocessor, and makes one tile of C after another.

One thread of the first warpgroup, the producer, has TMA fill a ring of stages. The other warpgroups, the consumers,
multiply them. A stage has two mbarriers: a phase of "full" ends when its bytes have landed, and a phase of "empty" when
every consumer warp has done with it. The ring runs on from tile to tile, so loads overlap the way out to C.

TMA reads zeros beyond a matrix, so edges need no code. K is not 0, and m, n and k are well below 2^31.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ..abi import TENSOR_MAP_BYTES
from ..ir import hopper_ops, ops
from ..ir.builder import Builder, Variable
from ..ir.core import Value, constant
from ..ir.types import I32, I64, WARP
from .design import Design
from .epilogue import Epilogue
from .indices import ZERO, divide, parts, tile_of
from .output import Output
from .tile import FRAGMENT
from .warpgroups import (
    CONSUMER_REGISTERS,
    GROUP_WARPS,
    LINE,
    MBARRIER_BYTES,
    PATTERN,
    PRODUCER_REGISTERS,
    SLAB,
    Warpgroups,
)
from .wgmma import WgmmaEngine

# `maps` points at the tensor maps of A, of B and, if `has_c_map`, of C.
PARAMETERS = ("m", "n", "k", "maps", "has_c_map", "c", "ldc", "accumulate", "span")


def build_persistent(b: Builder, design: Design) -> None:
    """The blocks along x share out the tiles. Along y there is one for each `span` of K, as in `build_tiled`."""
    _Kernel(b, design).build()


class _Ring:
    """One thread's place in the ring."""

    def __init__(self, b: Builder, groups: Warpgroups, base: Value, parity: int) -> None:
        self._b, self._groups, self._base = b, groups, base
        self._number, self._parity = Variable(b, ZERO), Variable(b, constant(I32, parity))

    def stage(self) -> Value:
        return self._b.add(self._base, self._b.mul(self._number.get(), self._groups.stage_bytes))

    def full(self) -> Value:
        return self._b.add(self._base, self._b.mul(self._number.get(), 2 * MBARRIER_BYTES), self._groups.mbarriers)

    def empty(self) -> Value:
        return self._b.add(self.full(), MBARRIER_BYTES)

    def wait(self, mbarrier: Value) -> None:
        self._b.do(hopper_ops.AwaitPhase(), mbarrier, self._parity.get())

    def advance(self) -> None:
        b, parity = self._b, self._parity.get()
        following = b.add(self._number.get(), 1)
        wraps = b.apply("eq", following, self._groups.stages)
        self._number.set(b.select(wraps, ZERO, following))
        self._parity.set(b.select(wraps, b.apply("xor", parity, 1), parity))


class _Kernel:
    def __init__(self, b: Builder, design: Design) -> None:
        self._b, self._design, self._groups = b, design, design.warpgroups
        self._params = dict(zip(PARAMETERS, b.function.params, strict=True))
        self._thread, self._split = (b.emit(ops.GridQuery(query)) for query in ("thread_id.x", "block_id.y"))
        self._base = b.apply("and", b.add(b.resize(b.emit(ops.SharedPointer()), I32), PATTERN - 1), -PATTERN)
        k, span = self._params["k"], self._params["span"]
        first_k = b.mul(b.resize(self._split, I64), span)
        self._first_k = b.resize(first_k, I32)
        self._steps = parts(b, b.apply("min_u", b.sub(k, first_k), span), design.tile.bk)

    def build(self) -> None:
        b = self._b
        is_first = b.apply("eq", self._thread, 0)
        with b.when(is_first):
            ring = _Ring(b, self._groups, self._base, 0)
            for _ in range(self._groups.stages):
                b.do(hopper_ops.InitMbarrier(1), ring.full())
                b.do(hopper_ops.InitMbarrier(self._design.tile.warps), ring.empty())
                ring.advance()
            b.do(hopper_ops.FenceShared())
        b.do(ops.UniformBarrier())
        # Read from one lane, so that the assembler knows that it is uniform, as descriptors must be.
        warp, lane = divide(b, self._thread, WARP)
        warp = b.emit(ops.WarpRead(I32), warp, ZERO, constant(I32, -1))

        def producer() -> list[Value]:
            self._set_registers("dec", PRODUCER_REGISTERS)
            with b.when(is_first):
                self._produce()
            return []

        def consumer() -> list[Value]:
            self._set_registers("inc", CONSUMER_REGISTERS)
            self._consume(b.sub(warp, GROUP_WARPS), lane)
            return []

        b.either(b.apply("lt_u", warp, GROUP_WARPS), producer, consumer)

    def _set_registers(self, action: str, count: int) -> None:
        if self._groups.consumers > 1:  # with one, every thread can have the most that there are
            self._b.do(hopper_ops.SetRegisters(action, count))

    def _map(self, role: str) -> Value:
        return self._b.add(self._params["maps"], "abc".index(role) * TENSOR_MAP_BYTES)

    @contextmanager
    def _each_tile(self) -> Iterator[tuple[Value, Value]]:
        """Its first row and column."""
        b, tile = self._b, self._design.tile
        rows, columns = parts(b, self._params["m"], tile.bm), parts(b, self._params["n"], tile.bn)
        block, blocks = (b.emit(ops.GridQuery(query)) for query in ("block_id.x", "grid_dim.x"))
        with b.count(block, b.mul(rows, columns), blocks) as number:
            b.do(ops.KeepRolled())
            row, column = tile_of(b, number, rows, columns)
            yield b.mul(row, tile.bm), b.mul(column, tile.bn)

    def _produce(self) -> None:
        b, tile = self._b, self._design.tile
        for role in "ab":
            b.do(hopper_ops.AcquireTensorMap(), self._map(role))
        ring = _Ring(b, self._groups, self._base, parity=1)  # so the first lap does not wait
        with self._each_tile() as (row, column), b.count(0, self._steps) as step:
            b.do(ops.KeepRolled())
            ring.wait(ring.empty())
            b.do(hopper_ops.Arrive(self._groups.stage_bytes), ring.full())
            along_k = b.add(self._first_k, b.mul(step, tile.bk))
            self._load("a", row, tile.bm, along_k, ring.stage(), ring.full())
            self._load("b", column, tile.bn, along_k, b.add(ring.stage(), tile.bm * LINE), ring.full())
            ring.advance()

    def _load(self, role: str, outer: Value, extent: int, along_k: Value, target: Value, full: Value) -> None:
        b, load = self._b, hopper_ops.TensorLoad()
        if self._design.k_major(role):
            b.do(load, self._map(role), along_k, outer, target, full)
            return
        for at in range(0, extent, SLAB):  # a box is only one line wide
            b.do(load, self._map(role), b.add(outer, at), along_k, b.add(target, at * LINE), full)

    def _consume(self, warp: Value, lane: Value) -> None:
        b, design, groups = self._b, self._design, self._groups
        group, member = divide(b, warp, GROUP_WARPS)
        down, across = divide(b, group, groups.across)
        own_row, own_column = b.mul(down, groups.rows), b.mul(across, groups.columns)
        has_map = b.apply("ne", self._params["has_c_map"], 0)
        epilogue = Epilogue(b, design, self._output(), self._map("c"), has_map, self._base, warp, lane)
        ring = _Ring(b, groups, self._base, parity=0)
        with self._each_tile() as (row, column):
            slabs = self._multiply(WgmmaEngine(b, design, own_row, own_column), ring, b.apply("eq", lane, 0))
            epilogue.store(slabs, b.add(row, own_row, b.mul(member, FRAGMENT)), b.add(column, own_column))
        epilogue.finish()

    def _multiply(self, engine: WgmmaEngine, ring: _Ring, leads: Value) -> list[list[Value]]:
        """The loop along K. One lane releases a stage for its warp."""
        b = self._b
        step, previous = Variable(b, ZERO), Variable(b, ZERO)

        def release(empty: Value) -> None:
            with b.when(leads):
                b.do(hopper_ops.Arrive(), empty)

        def release_previous() -> None:
            with b.when(b.all(leads, b.apply("ne", step.get(), 0))):
                b.do(hopper_ops.Arrive(), previous.get())

        with b.loop() as done:
            b.do(ops.KeepRolled())
            ring.wait(ring.full())
            b.do(ops.WarpSync())  # lanes may leave the wait apart, and wgmma needs them together
            engine.step(ring.stage(), lambda: release(ring.empty()), release_previous)
            previous.set(ring.empty())
            ring.advance()
            step.set(b.add(step.get(), 1))
            b.leave_if(b.apply("eq", step.get(), self._steps), done)
        b.do(ops.WarpSync())
        return engine.finish(release_previous)

    def _output(self) -> Output:
        b, design = self._b, self._design
        m, n, c, ldc, accumulate = (self._params[name] for name in ("m", "n", "c", "ldc", "accumulate"))
        c = b.add(c, b.mul(b.mul(b.resize(self._split, I64), m), b.mul(ldc, design.sums.bytes)))
        return Output(b, design.output, design.sums, c, ldc, m, n, b.apply("ne", accumulate, 0))
