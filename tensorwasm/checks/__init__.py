"""Gives a kernel a second entry without the checks that the host can make for it, once, before it launches.

The host knows the arguments, the grid and the size of memory. Most addresses are polynomials in those, the thread's
place and the turns of loops, so their extremes follow. A launch that fails the tests gets the entry with every check.
"""

from __future__ import annotations

from ..analysis.calls import CallGraph
from ..analysis.loops import hoist_integers, is_reducible
from ..ir import ops
from ..ir.builder import Builder, copy_function, rewrite
from ..ir.core import Function, Inst, Value
from ..passes.lower.collectives import lower_in_whole_warp
from ..passes.simplify import simplify
from ..passes.state import KERNEL_REMARK, Compilation, FunctionRemark, update_traits
from .accesses import ACCESSES, Accesses, Proof
from .counters import prove_termination
from .facts import Facts
from .pointers import carry_pointers
from .prover import Prover
from .steps import region_of, through_pointer
from .symbols import Symbols
from .unrolling import unroll
from .warps import Warps

_MAX_OPS = 4000  # a larger kernel is not worth twice the code


def prove_launches(c: Compilation) -> None:
    entries = [entry for entry in c.entries("launch") if entry.size() <= _MAX_OPS and is_reducible(entry)]
    graph = CallGraph(c.module, entries)
    meeting = graph.reaching(lambda function: function.has(ops.Collective))
    for entry in entries:
        _add_proven_entry(c, entry, meets_elsewhere=not meeting.isdisjoint(graph.callees[entry]))


def _add_proven_entry(c: Compilation, entry: Function, meets_elsewhere: bool) -> None:
    function = copy_function(entry, f"{entry.name}$proven")
    hoist_integers(function)
    prover = Prover(Facts(Symbols(c.module, function)))
    warps = None if meets_elsewhere else _whole_warps(prover)
    accesses = Accesses(prover, warps, len(c.module.declarations.memories))
    proofs = dict(accesses.prove())
    if not proofs and not warps:
        return
    prove_termination(prover)
    for block in function.blocks:
        block.insts = [inst for inst in block.insts if not accesses.is_idle_trap(inst, block)]
    assert entry.traits.index is not None
    c.remarks[entry.traits.index] = _remark(function, proofs)
    for inst, proof in proofs.items():
        _mark(inst, proof)
    _use_pointers(Builder(c.module, function), prover, proofs)
    if warps:
        update_traits(function, whole_warps=True)
        rewrite(c.module, function, (ops.Shuffle, ops.Ballot), lower_in_whole_warp)
    simplify(c.module.add(function))
    c.launch_tests[function.name] = prover.claims.program(prover.symbols)


def _remark(function: Function, proofs: dict[Inst, Proof]) -> FunctionRemark:
    accesses = [
        inst for inst in function.insts() if isinstance(inst.op, ACCESSES) and not getattr(inst.op, "proven", 0)
    ]
    share = f"; one test at its launch stands in for {len(proofs)} of its {len(accesses)} checks" if proofs else ""
    return FunctionRemark(KERNEL_REMARK + share, ())


def _whole_warps(prover: Prover) -> Warps | None:
    """It asks no more of the block's shape than it must. Barriers alone need no roll call anyway."""
    function = prover.symbols.function
    if not function.has((ops.Shuffle, ops.Ballot, ops.FragmentOp)):
        return None
    for in_rows in (True,) if function.has(ops.FragmentAccess) else (False, True):
        if (warps := Warps(prover, in_rows)).stay_whole and prover.claims.require(warps.claim):
            return warps
    return None


def _mark(inst: Inst, proof: Proof) -> None:
    op = inst.op
    if isinstance(op, ops.MemoryAccess) and (op.space != "linear" or proof.summand > 0):
        inst.op, inst.args[0] = op.but(proven=proof.alignment, summand=proof.summand), proof.base
    elif isinstance(op, ops.MemoryAccess | ops.Atomic):
        inst.op = op.but(proven=proof.alignment)


def _use_pointers(b: Builder, prover: Prover, proofs: dict[Inst, Proof]) -> None:
    carried: dict[Inst, tuple[Value, int]] = {}
    for loop in prover.symbols.loops.values():
        own = {inst: proofs[inst] for block in loop.own_blocks for inst in block.insts if inst in proofs}
        b.offset = loop.header.insts[0].offset
        if own and len(loop.entry_edges) == 1 and not unroll(b, prover, loop, own):
            carried |= carry_pointers(b, prover, loop, own)

    def access(b: Builder, inst: Inst) -> list[Value] | None:
        if inst in carried:
            pointer, distance = carried[inst]
            return through_pointer(b, inst, pointer, distance + proofs[inst].summand, inst.args[1:])
        if inst in proofs and isinstance(inst.op, ops.FragmentOp) and (region := region_of(inst.op, proofs[inst])):
            return through_pointer(b, inst, b.emit(region, inst.args[0]), 0, inst.args[1:])
        return None

    b.rewrite_blocks(list(b.function.blocks), ops.Action, access)
    b.finish()
