"""A product in the order i, j, k: each cell of C is a dot product, between a first value and an epilogue."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ... import abi
from ...analysis.flows import closure, forward_flows
from ...analysis.loops import find_loops
from ...analysis.slices import Scope
from ...ir import ops
from ...ir.builder import Builder, Variable
from ...ir.core import Inst, TensorWasmOp, Value, constant
from ...ir.ssa import merge_equal_params
from ...ir.types import F32, F64, I32, I64, PRED, ElemType
from ...passes.nans import canonicalise_function, uncanonicalised
from ..evolution import invariants
from ..footprints import Access
from ..inspector import after_a_store
from ..iteration import SIDE_EXIT
from ..plan import Plan
from .claims import Claims, NotAProduct, add_row_number, are_all_checked, measure_count
from .sums import find_sum


class Dots:
    """The plan has collapsed one level. Each `make_` method uses it up."""

    def __init__(self, plan: Plan) -> None:
        self.plan, iteration = plan, plan.iteration
        self._row, (self._level,) = add_row_number(plan), plan.levels
        stores = [access for access in plan.accesses if access.writes]
        if not stores or not isinstance(op := stores[-1].inst.op, ops.StoreUnified) or op.lanes > 1 or op.memory:
            raise NotAProduct
        self._store = ops.StoreUnified(op.elem, 1, memory=op.memory)
        iteration.require({store.inst for store in stores})
        plan.analyse()
        self.late_loads = after_a_store(iteration.function)
        self._keep_cell_in_a_register([access for access in plan.accesses if access.writes])
        self._has_mends = self._drop_mends()

        plan.analyse()
        function = iteration.function
        looping = {block for loop in find_loops(function) for block in loop.own_blocks}
        always = iteration.always_run()
        once = [block for block in function.blocks if block not in looping and block.insts[-1] in always]
        used = [(value, block) for block in once for inst in block.insts for value in inst.args if value.bits is None]
        if not (found := find_sum(function, [use for use in reversed(used) if use[0].type in (I32, F32, F64)])):
            raise NotAProduct
        self._sum = found
        self.sums = ElemType(str(found.value.type))
        self._guess()

    def _keep_cell_in_a_register(self, stores: list[Access]) -> None:
        """Leaves one store, at the end. Stops make sure that what was taken for the cell really is."""
        plan, iteration = self.plan, self.plan.iteration
        claims = Claims(plan, "ijk")
        place, store = claims.place(stores[0]), self._store
        is_whole = store.size >= 4
        same = {a.inst: a for a in plan.accesses if a.writes or (is_whole and claims.place(a) == place)}
        if any(getattr(a.inst.op, "size", 0) != store.size or a.memory != store.memory for a in same.values()):
            raise NotAProduct
        state: list[tuple[Value, Variable, Variable]] = []

        def start(b: Builder) -> None:
            scope = Scope(b, {param: param for param in plan.inputs})
            address = claims.at(scope, stores[0], [self._row, self._level.number])
            old = b.emit(ops.LoadUnified(store.elem, 1, memory=store.memory), address)
            state.append((address, Variable(b, old), Variable(b, constant(PRED, 1))))
            self._old = old

        def follow(b: Builder, inst: Inst) -> Sequence[Value] | None:
            ((address, cell, is_unwritten),) = state
            if iteration.is_end(inst):
                b.trap_if(is_unwritten.get(), SIDE_EXIT)
                b.do(store, address, cell.get())
                self._last_store = b.block.insts[-1]
            if inst not in same:
                return None
            b.trap_if(b.apply("ne", b.add(inst.args[0], same[inst].offset), address), SIDE_EXIT)
            if isinstance(inst.op, ops.LoadUnified):
                return [b.bitcast(cell.get(), inst.op.type)]
            cell.set(b.bitcast(inst.args[1], store.type))
            is_unwritten.set(constant(PRED, 0))
            return []

        iteration.rewrite((ops.MemoryAccess, ops.Return), follow, start)

    def _drop_mends(self) -> bool:
        """With its NaNs left as they are, the cell is the very same value as the sum that LLVM keeps beside it."""
        iteration = self.plan.iteration
        function, fixed = iteration.function, invariants(iteration)
        results = (result for inst in function.insts() for result in inst.results if result not in fixed)
        inputs = closure((value for value in fixed if value.type not in (I32, I64)), forward_flows(function, _merges))
        mends = {
            v: uncanonicalised(v) for v in results if uncanonicalised(v) is not v and uncanonicalised(v) not in inputs
        }
        function.substitute(mends)
        merge_equal_params(function)
        iteration.tidy()
        return bool(mends)

    def _guess(self) -> None:
        self.claims = claims = Claims(self.plan, "ijk")
        found = self._sum
        types = {left.type for terms in found.terms.values() for left, _ in terms}
        self.inputs = types.pop()
        self._sites = {}
        for block, terms in found.terms.items():
            pairs = (sorted((e.access for e in term), key=claims.moves_with_rows) for term in terms)
            sites = [{"a": a, "b": b} for b, a in pairs]
            self._sites[block.insts[-1]] = sites if self.sums.is_float else claims.in_order(sites)
        if types:
            raise NotAProduct
        for name in "ab":
            claims.guess(name, [[site[name] for site in sites] for sites in self._sites.values()])

        store = self._last_store
        self._cell = Access(store, store.args[0], 0, constant(I64, self._store.size), self._store.memory, True)
        is_plain = uncanonicalised(store.args[1]) is uncanonicalised(found.value) and self._store.elem is self.sums
        self.is_direct = is_plain and found.first in (None, self._old) and claims.is_row_major(self._cell)
        self.accumulates = found.first is not None
        self.has_before, self.has_after = self.accumulates and not self.is_direct, not self.is_direct
        if self.is_direct:
            claims.guess("c", [[self._cell]])
        blocks = self.plan.iteration.function.blocks
        self.is_all_checked = self.is_direct and are_all_checked(blocks, self._sites, (store, self._old.inst))

    def make_check(self) -> None:
        indices = {"i": self._row, "j": self._level.number}
        line: list[Variable] = []

        def start(b: Builder) -> None:
            self.claims.start_check(b)
            line.append(Variable(b, constant(I32, 0)))

        def check(b: Builder, inst: Inst) -> Sequence[Value] | None:
            for site in self._sites.get(inst, ()):
                for name, access in site.items():
                    self.claims.check(b, name, access, indices | {"k": line[0].get()})
                line[0].set(b.add(line[0].get(), 1))
            if self.plan.iteration.is_end(inst):
                measure_count(b, "k", line[0].get())
                measure_count(b, "n", self._level.width)
                if self.is_direct:
                    self.claims.check(b, "c", self._cell, indices)
            return [] if inst is self._last_store else None

        self.plan.iteration.rewrite(TensorWasmOp, check, start)

    def make_before(self) -> None:
        first = self._sum.first
        assert first
        self._keep(lambda b, inst: b.store(first, self._temporary(b)))

    def make_after(self) -> None:
        loaded: list[Value] = []

        def load_sum(b: Builder) -> None:
            loaded.append(b.load(self._sum.value.type, self._temporary(b)))
            b.replacements[self._sum.value] = loaded[0]

        self._keep(lambda b, inst: b.do(inst.op, *inst.args), load_sum)
        # In a loop, the value may have stood for each partial sum in turn.
        looping = (block for loop in find_loops(self.plan.iteration.function) for block in loop.own_blocks)
        if any(loaded[0] in inst.uses() for block in looping for inst in block.insts):
            raise NotAProduct

    def _temporary(self, b: Builder) -> Value:
        number = b.add(b.mul(self._row, self._level.width), self._level.number)
        return b.add(b.ambient(abi.PRODUCT), b.mul(number, self.sums.bytes))

    def _keep(self, store: Callable[[Builder, Inst], None], prologue: Callable[[Builder], None] | None = None) -> None:
        def replace(b: Builder, inst: Inst) -> list[Value]:
            store(b, inst)
            return []

        iteration = self.plan.iteration
        iteration.rewrite(ops.StoreUnified, replace, prologue)
        iteration.keep_only(ops.StoreUnified, ops.RawStore)
        if self._has_mends:
            canonicalise_function(iteration.function)
        # One of these might have read the cell, by another pointer, while that was in memory.
        if any(isinstance(i.op, ops.LoadUnified) and i in self.late_loads for i in iteration.function.insts()):
            raise NotAProduct


def _merges(inst: Inst) -> bool:
    """What comes from before the nest may be a NaN that is still to be mended."""
    return isinstance(inst.op, ops.Select)
