"""A product in the order i, k, j: a row of C gets a multiple of each row of B added to it, in memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ...analysis.flows import closure
from ...ir import ops
from ...ir.builder import Builder, Variable
from ...ir.core import Block, Inst, TensorWasmOp, Value, constant
from ...ir.types import I32, I64, ElemType
from ...passes.nans import uncanonicalised
from ..candidates import Candidates
from ..footprints import Access, accesses_of
from ..inspector import after_a_store
from ..iteration import SIDE_EXIT
from ..plan import Plan
from .claims import Claims, NotAProduct, Site, add_row_number, are_all_checked, measure_count
from .terms import element, terms


class Rows:
    """What an iteration does before and after its loop over k may be anything. Each `make_` method uses the plan up."""

    is_direct = accumulates = True

    def __init__(self, plan: Plan) -> None:
        self.plan, self._row = plan, add_row_number(plan)
        function = plan.iteration.function
        self._loops = [x for x in Candidates(plan.iteration.module, function).loops if not x.parent and x.children]
        inside = {block for loop in self._loops for block in loop.blocks()}
        successors = {block: [edge.target for edge in block.edges] for block in function.blocks}
        later = closure((edge.target for b in inside for edge in b.edges if edge.target not in inside), successors)
        if not inside or not inside.isdisjoint(later):
            raise NotAProduct
        self._after = {inst for block in later for inst in block.insts}
        self._before = {
            i for block in function.blocks if block not in inside and block not in later for i in block.insts
        }
        self.has_before, self.has_after = (any(a.writes for a in accesses_of(x)) for x in (self._before, self._after))

        self.late_loads = after_a_store(function)

        self.claims = claims = Claims(plan, "ikj", [loop.header for loop in self._loops])
        self._types: set[tuple[ElemType, ElemType]] = set()
        found = {block: self._sites_in(block) for block in function.blocks if block in inside}
        self._sites = {block.insts[-1]: claims.in_order(sites) for block, sites in found.items() if sites}
        reached = {access.inst for sites in found.values() for site in sites for access in site.values()}
        if len(self._types) != 1 or not reached.isdisjoint(self._before):
            raise NotAProduct
        ((self.inputs, self.sums),) = self._types
        for name in "abc":
            claims.guess(name, [[site[name] for site in sites] for sites in self._sites.values()])
        if claims.matrices["c"].axes != "ij":
            raise NotAProduct
        self.is_all_checked = are_all_checked(function.blocks, self._sites)

    def _sites_in(self, block: Block) -> list[Site]:
        sites = [site for store in accesses_of(block.insts) if store.writes for site in self._updates(store)]
        # What was loaded further back may be from before an earlier addition to the cell.
        if any(site["old"].inst not in block.insts for site in sites):
            raise NotAProduct
        return sites

    def _updates(self, store: Access) -> list[Site]:
        add = uncanonicalised(store.inst.args[1]).inst
        if not isinstance(store.inst.op, ops.StoreUnified) or not add or not isinstance(op := add.op, ops.VecAdd):
            raise NotAProduct
        sites = []
        for lane in range(op.lanes):
            choices = ((element(x, op.elem, lane), terms(y, op.elem, lane)) for x, y in (add.args, add.args[::-1]))
            old, found = next((choice for choice in choices if all(choice)), (None, None))
            if not old or not found or len(found) > 1 or old.type is not op.elem or op.elem is ElemType.I64:
                raise NotAProduct
            self._types.add((found[0][0].type, op.elem))
            b, a = sorted((e.access for e in found[0]), key=self.claims.moves_with_rows)
            c = replace(store, offset=store.offset + lane * op.elem.bytes, length=constant(I64, op.elem.bytes))
            sites.append({"c": c, "old": old.access, "a": a, "b": b})
        if store.length.bits != op.lanes * op.elem.bytes or any(site["old"].memory for site in sites):
            raise NotAProduct
        return sites

    def make_check(self) -> None:
        counters: dict[str, Variable] = {}
        heads = {loop.header.insts[0] for loop in self._loops}
        # A loop that tests first comes to its header once more, so a turn is counted where it has done its line.
        tails = {b.insts[-1] for x in self._loops for b in x.own_blocks if any(e in x.back_edges for e in b.edges)}

        def start(b: Builder) -> None:
            self.claims.start_check(b)
            counters.update({name: Variable(b, constant(I32, 0)) for name in ("j", "k")})

        def check(b: Builder, inst: Inst) -> Sequence[Value] | None:
            if inst in heads:  # an inner loop may jump here from the middle of a line
                b.trap_if(b.apply("ne", counters["j"].get(), 0), SIDE_EXIT)
                counters["j"].set(constant(I32, 0))
            for site in self._sites.get(inst, ()):
                indices = {"i": self._row, "j": counters["j"].get(), "k": counters["k"].get()}
                for name, access in site.items():
                    self.claims.check(b, name.replace("old", "c"), access, indices)
                counters["j"].set(b.add(indices["j"], 1))
            if inst in tails:
                measure_count(b, "n", counters["j"].get())
                counters["k"].set(b.add(counters["k"].get(), 1))
                counters["j"].set(constant(I32, 0))
            if self.plan.iteration.is_end(inst):  # no line may have been left half done
                b.trap_if(b.apply("ne", counters["j"].get(), 0), SIDE_EXIT)
                measure_count(b, "k", counters["k"].get())
            return [] if any(access.writes for access in accesses_of([inst])) else None

        self.plan.iteration.rewrite(TensorWasmOp, check, start)

    def make_before(self) -> None:
        self._keep(self._before)

    def make_after(self) -> None:
        self._keep(self._after)

    def _keep(self, part: set[Inst]) -> None:
        iteration = self.plan.iteration
        iteration.rewrite((ops.StoreUnified, ops.MemoryOp), lambda b, i: None if i in part or i.results else [])
        iteration.keep_only(ops.StoreUnified, ops.MemoryOp)
        # A load from another part would now run at another time.
        if any(isinstance(inst.op, ops.LoadUnified) and inst not in part for inst in iteration.function.insts()):
            raise NotAProduct
