"""Bounds-check elimination: gives a kernel a second entry, without the checks that the host can make at the launch.

The host knows the arguments, the grid and the size of memory. Most addresses are polynomials in those, in the thread's
indices and in the iterations of loops, so their extremes follow. For `if (i < n) y[i] = 0` with `i` the thread's
number, the store is in bounds whenever `y + 4 * n` is at most the size of memory, and the host tests that once.

| module | job |
|---|---|
| `symbols` | numbers the unknowns, with those that the host knows first |
| `constraints` | the inequalities that hold at each block |
| `prover` | eliminates unknowns from a goal until only the host's are left |
| `predicates` | what is then left to test, and the host program that tests it |
| `accesses`, `uniformity`, `termination` | the goals: accesses in bounds and aligned, whole warps, loops that end |
| `strength_reduction` | the faster code that the proofs allow |

A launch that fails the test gets the entry with every check. So a proof that is missed costs only speed.
"""

from __future__ import annotations

from ..analysis.calls import CallGraph
from ..analysis.loops import hoist_integers, is_reducible
from ..ir import ops
from ..ir.builder import Builder, copy_function, rewrite
from ..ir.core import Function, Inst
from ..passes.lower.collectives import lower_in_whole_warp
from ..passes.simplify import simplify
from ..passes.state import KERNEL_REMARK, Compilation, FunctionRemark, update_traits
from .accesses import ACCESSES, Accesses, Proof
from .constraints import Constraints
from .prover import Prover
from .strength_reduction import reduce_strength
from .symbols import Symbols
from .termination import prove_termination
from .uniformity import Uniformity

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
    prover = Prover(Constraints(Symbols(c.module, function)))
    uniformity = None if meets_elsewhere else _whole_warps(prover)
    accesses = Accesses(prover, uniformity, len(c.module.declarations.memories))
    proofs = dict(accesses.prove())
    if not proofs and not uniformity:
        return
    prove_termination(prover)
    for block in function.blocks:
        block.insts = [inst for inst in block.insts if not accesses.is_idle_trap(inst, block)]
    assert entry.traits.index is not None
    c.remarks[entry.traits.index] = _remark(function, proofs)
    for inst, proof in proofs.items():
        _mark(inst, proof)
    reduce_strength(Builder(c.module, function), prover, proofs)
    if uniformity:
        update_traits(function, whole_warps=True)
        rewrite(c.module, function, (ops.Shuffle, ops.Ballot), lower_in_whole_warp)
    simplify(c.module.add(function))
    c.launch_tests[function.name] = prover.predicates.program(prover.symbols)


def _remark(function: Function, proofs: dict[Inst, Proof]) -> FunctionRemark:
    accesses = [
        inst for inst in function.insts() if isinstance(inst.op, ACCESSES) and not getattr(inst.op, "proven", 0)
    ]
    share = f"; one test at its launch stands in for {len(proofs)} of its {len(accesses)} checks" if proofs else ""
    return FunctionRemark(KERNEL_REMARK + share, ())


def _whole_warps(prover: Prover) -> Uniformity | None:
    """It asks no more of the block's shape than it must. Barriers alone need no convergence vote anyway."""
    function = prover.symbols.function
    if not function.has((ops.Shuffle, ops.Ballot, ops.FragmentOp)):
        return None
    shapes = (True,) if function.has(ops.FragmentAccess) else (False, True)
    for in_rows in shapes:
        if (uniformity := Uniformity(prover, in_rows)).stay_whole and prover.predicates.require(uniformity.predicate):
            return uniformity
    return None


def _mark(inst: Inst, proof: Proof) -> None:
    op = inst.op
    if isinstance(op, ops.MemoryAccess) and (op.space != "linear" or proof.summand > 0):
        inst.op, inst.args[0] = op.but(proven=proof.alignment, summand=proof.summand), proof.base
    elif isinstance(op, ops.MemoryAccess | ops.Atomic):
        inst.op = op.but(proven=proof.alignment)
