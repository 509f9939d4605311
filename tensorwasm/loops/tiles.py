"""Tiles in shared memory, for an iteration that reaches a run of bytes in many small or misaligned pieces.

LLVM turns a conversion of RGB to grey into iterations of 48 byte loads. If each lane made those itself, every request
would touch 32 sectors and use one byte of each. But a team's iterations together cover one stretch of memory. So in
each round the team copies that stretch to shared memory in aligned vectors, with neighbouring lanes on neighbouring
vectors. Each lane then takes its own *window* from there in whole words, and picks the pieces out of its registers.
Stores go the other way, if they leave no gaps.

The iterations are independent, so only the order within one of them matters: a tiled load must come before all its
stores, and tiled stores after all its loads. A copy may read up to a vector more than the loop does. Memory is whole
vectors, so that is in bounds, and the bytes are not used.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import pairwise, takewhile

from .. import abi
from ..analysis.slices import Scope
from ..ir import ops
from ..ir.builder import Builder, Variable, rewrite
from ..ir.core import Function, Inst, Value, constant
from ..ir.types import I32, I64, V128, WARP, ElemType
from ..ir.words import VECTOR, WORD, from_words, word_count
from .footprints import Access, AccessGroup, group_accesses
from .plan import Plan
from .teams import Room, Team

_SECTOR = 32  # bytes
_MOST_WASTE = 3.5  # sectors that are asked for, for each that is needed. The L1 cache makes up for so many
_MOST_STEP, _MOST_BYTES = 64, 128  # of one group, and of the steps of all


def find_tiles(plan: Plan, proven: Mapping[Inst, ops.MemoryAccess]) -> Tiles | None:
    """`proven` has each access's op."""
    if len(plan.iteration.function.blocks) > 1 or plan.levels or plan.phases or plan.iteration.frame:
        return None
    stores = [access for access in plan.accesses if access.writes]
    loads = list(takewhile(lambda access: not access.writes, plan.accesses))
    groups = _groups(plan, loads, proven)
    if len(loads) + len(stores) == len(plan.accesses):
        groups += [group for group in _groups(plan, stores, proven) if _fills_its_step(plan, group, stores)]
    is_aligned = bool(groups) and not has_narrow_data(plan.iteration.function)
    tiles = [tile for group in groups if (tile := _Tile(plan, group)).waste(is_aligned) > _MOST_WASTE]
    if not tiles or sum(tile.step for tile in tiles) > _MOST_BYTES:
        return None
    return Tiles(plan, proven, tiles)


def has_narrow_data(body: Function) -> bool:
    """Only data of less than a word is misaligned in ordinary programs."""
    typed = (inst.op for inst in body.insts() if isinstance(inst.op, ops.MemoryAccess | ops.Lanewise))
    return any(op.elem.bytes < WORD for op in typed)


def _groups(plan: Plan, accesses: Sequence[Access], proven: Mapping[Inst, ops.MemoryAccess]) -> list[AccessGroup]:
    """Of those that are known to be in bounds, and move up by a short step."""
    places = {}
    for access in (access for access in accesses if access.inst in proven and proven[access.inst].proven):
        address = plan.evolution.affine(access.address)
        if address and WORD <= (address.step.as_number or 0) <= _MOST_STEP:
            places[access] = address, (0, 0)

    def joins(group: AccessGroup, low: int, high: int) -> bool:
        return max(group.high, high) - min(group.low, low) <= 2 * _MOST_STEP

    return group_accesses(places, joins) or []


def _fills_its_step(plan: Plan, group: AccessGroup, stores: Sequence[Access]) -> bool:
    """With all the loop's stores, and each byte once. Each must be aligned within the step, as shared memory needs."""
    tile = _Tile(plan, group)
    spans = sorted((tile.offsets[store.inst], store.alignment) for store in group.accesses)
    ends = [0, *(start + size for start, size in spans)]
    is_aligned = all(start % size == tile.step % size == 0 for start, size in spans)
    return len(spans) == len(stores) and is_aligned and ends == [*(start for start, _ in spans), tile.step]


class _Tile:
    """One access group's bytes for a round of iterations."""

    def __init__(self, plan: Plan, group: AccessGroup) -> None:
        self._evolution, self.group = plan.evolution, group
        self.step, self._width = group.address.step.as_number or 0, group.high - group.low
        starts = {a.inst: (plan.evolution[a.address] - group.address).constant_term + a.offset for a in group.accesses}
        self.offsets = {inst: start - group.low for inst, start in starts.items()}  # in the window

    @property
    def extra(self) -> int:
        """Beyond the steps: for the last window, for a misaligned start, and for the word after."""
        return abi.round_up(self._width, VECTOR) + 2 * VECTOR

    def waste(self, is_aligned: bool) -> float:
        """The bytes of sectors that each byte would ask for with no tile. A misaligned access moves one more word."""
        accesses = self.group.accesses
        is_aligned = is_aligned and all(self.offsets[access.inst] % access.grain == 0 for access in accesses)
        requests = len(accesses) + (0 if is_aligned else sum(access.alignment // WORD for access in accesses))
        return requests * min(self.step, _SECTOR) / sum(access.alignment for access in accesses)

    def address(self, scope: Scope, number: Value) -> Value:
        return scope.b.add(self._evolution.value_at(scope, self.group.address, number), self.group.low)

    def _global(self, b: Builder, address: Value, offset: Value) -> Value:
        return b.emit(ops.RegionPointer("linear", self.group.memory), b.add(address, b.resize(offset, address.type)))

    def copy_in(self, b: Builder, team: Team, start: Value, address: Value, length: Value) -> Value:
        """Gives where the lane's window is, in the team's shared memory."""
        skew, aligned = b.apply("and", b.resize(address, I32), VECTOR - 1), b.apply("and", address, -VECTOR)
        end = b.add(b.mul(length, self.step), self._width - self.step, skew)
        # All the loads come first, so that they are in flight together.
        rounds = -(-(WARP * self.step + max(self._width - self.step, 0) + VECTOR - 1) // (WARP * VECTOR))
        places = [b.mul(b.add(team.lane, b.mul(team.size, number)), VECTOR) for number in range(rounds)]
        last = b.apply("and", b.sub(end, 1), -VECTOR)
        vectors = [b.load(V128, self._global(b, aligned, b.apply("min_u", place, last))) for place in places]
        for place, vector in zip(places, vectors, strict=True):
            with b.when(b.apply("lt_u", place, end)):
                b.store(vector, team.pointer(b, b.add(start, place)), 0, "shared")
        return b.add(start, skew, b.mul(team.lane, self.step))

    def copy_out(self, b: Builder, team: Team, start: Value, address: Value, length: Value) -> None:
        """The bytes before the first whole vector and after the last go singly, one to a lane."""
        size, to_aligned = b.mul(length, self.step), b.sub(constant(I32, 0), b.resize(address, I32))
        head = b.apply("min_u", b.apply("and", to_aligned, VECTOR - 1), size)
        tail = b.add(head, b.apply("and", b.sub(size, head), -VECTOR))
        with b.count(b.add(head, b.mul(team.lane, VECTOR)), tail, b.mul(team.size, VECTOR)) as place:
            window = _Window(b, team.area, b.add(start, place))
            b.store(window.piece(ops.LoadUnified(ElemType.I32, 4), 0), self._global(b, address, place))
        edge = b.select(b.apply("lt_u", team.lane, head), team.lane, b.add(team.lane, b.sub(tail, head)))
        with b.when(b.apply("lt_u", edge, size)):
            byte = b.emit(ops.RawLoad(ElemType.I8, space="shared"), team.pointer(b, b.add(start, edge)))
            b.do(ops.RawStore(ElemType.I8), self._global(b, address, edge), byte)


class _Window:
    """Bytes of shared memory from any place on. It loads the aligned words that hold them, each once."""

    def __init__(self, b: Builder, area: Value, place: Value) -> None:
        self._b, self._shift = b, b.mul(place, 8)
        pointer = b.add(area, b.resize(b.apply("and", place, -WORD), I64))
        self._aligned = cache(lambda index: b.load(I32, pointer, WORD * index, "shared"))

    def _word(self, offset: int) -> Value:
        b, (index, skew) = self._b, divmod(offset, WORD)
        loaded = [self._aligned(index + number) for number in range(3 if skew else 2)]
        words = [b.emit(ops.FunnelShift(), *pair, self._shift) for pair in pairwise(loaded)]
        return b.emit(ops.FunnelShift(), *words, constant(I32, 8 * skew)) if skew else words[0]

    def piece(self, load: ops.LoadUnified, offset: int) -> Value:
        b = self._b
        if load.size >= WORD:
            return from_words(b, load.type, [self._word(offset + WORD * n) for n in range(word_count(load.type))])
        skew = 0 if offset % load.size else offset % WORD
        word = from_words(b, V128, [self._word(offset - skew)])
        return b.emit(ops.ExtractLane(load.elem, skew // load.size, load.signed), word)


class Tiles:
    """If they `are_always_wanted`, then even where every access may be aligned."""

    def __init__(self, plan: Plan, proven: Mapping[Inst, ops.MemoryAccess], tiles: list[_Tile]) -> None:
        self._plan, self._tiles = plan, tiles
        self.are_always_wanted = any(tile.waste(is_aligned=True) > _MOST_WASTE for tile in tiles)
        self.room = Room(sum(tile.step for tile in tiles), sum(tile.extra for tile in tiles), WARP)
        self.insts = {inst for tile in tiles for inst in tile.offsets}
        self._proven = proven

    def run(self, scope: Scope, team: Team, numbers: tuple[Value, Value, Value]) -> list[Value]:
        """`numbers` are the team's first iteration, the count, and the step to its next round. Gives accumulators."""
        b, plan, (first, count, step) = scope.b, self._plan, numbers
        state, starts, end = [Variable(b, identity) for identity in plan.identities], {}, constant(I32, 0)
        for tile in self._tiles:
            starts[tile], end = end, b.add(end, b.mul(team.size, tile.step), tile.extra)
        with b.count(first, count, step) as done:
            scope = scope.extended()
            length = b.resize(b.apply("min_u", b.sub(count, done), b.resize(team.size, count.type)), I32)
            addresses, windows = {tile: tile.address(scope, done) for tile in self._tiles}, {}
            for tile, start in starts.items():
                if tile.group.writes:
                    windows[tile] = b.add(start, b.mul(team.lane, tile.step))
                else:
                    windows[tile] = tile.copy_in(b, team, start, addresses[tile], length)
            team.meet(b)
            with b.when(b.apply("lt_u", team.lane, length)):
                number = b.add(done, b.resize(team.lane, done.type))
                old = [variable.get() for variable in state]
                new = plan.run(scope.extended(), self._body(), number, old, team.area, *windows.values())
                for variable, value in zip(state, new, strict=True):
                    variable.set(value)
            team.meet(b)
            for tile in (tile for tile in self._tiles if tile.group.writes):
                tile.copy_out(b, team, starts[tile], addresses[tile], length)
        return [variable.get() for variable in state]

    def _body(self) -> Function:
        """With the team's area and the place of each window as further parameters."""
        iteration = self._plan.iteration
        body = self._plan.without_side_exits("tiled", self._proven)
        kept = (inst for inst in iteration.function.insts() if not isinstance(inst.op, ops.TrapIf))
        originals = dict(zip(body.insts(), kept, strict=True))
        area, places = Value(I64), {tile: Value(I32) for tile in self._tiles}
        body.params.extend([area, *places.values()])
        windows: dict[_Tile, _Window] = {}

        def through_tile(b: Builder, inst: Inst) -> list[Value] | None:
            op, tile = inst.op, next((tile for tile in self._tiles if originals[inst] in tile.offsets), None)
            if not tile:
                return None
            offset = tile.offsets[originals[inst]]
            if isinstance(op, ops.LoadUnified):
                windows[tile] = windows.get(tile) or _Window(b, area, places[tile])
                return [windows[tile].piece(op, offset)]
            assert isinstance(op, ops.StoreUnified)
            pointer = b.add(area, b.resize(places[tile], I64))
            b.do(ops.RawStore(op.elem, op.lanes, offset, "shared"), pointer, inst.args[1])
            return []

        rewrite(iteration.module, body, ops.MemoryAccess, through_tile)
        return body
