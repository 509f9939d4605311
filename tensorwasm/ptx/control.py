"""Branches with their moves, calls, returns and traps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from .. import abi
from ..ir import ops
from ..ir.core import Edge, Inst
from ..ir.types import ValueType
from .code import Code, Operand, address, selects
from .registers import sequence_moves, shape_of

RESULT = "%result"  # where a function has one word of results
RESULTS = "$results"  # and where it has more
RESULT_SLOT = 8  # bytes for each word

_TRAP_TAIL = "$trap"
_MOST_COMPARISONS = 2  # a switch with more cases uses a table


def word_classes(types: Iterable[ValueType]) -> list[str]:
    """The register class of each word of these values."""
    return [kind for kind, count in map(shape_of, types) for _ in range(count)]


def _moves(code: Code, edge: Edge) -> dict[str, list[tuple[str, Operand]]]:
    by_class: defaultdict[str, list[tuple[str, Operand]]] = defaultdict(list)
    for param, arg in zip(edge.target.params, edge.args, strict=True):
        if (targets := code.registers[param]) != code.registers.get(arg):
            moves = by_class[shape_of(param.type)[0]]
            for target, source in zip(targets, code.words(arg), strict=True):
                if target != source:
                    moves.append((target, source))
    return by_class


def _take(code: Code, edge: Edge, may_fall_through: bool = True) -> None:
    if edge.args:
        for kind, moves in _moves(code, edge).items():
            for target, source in sequence_moves(moves, code.scratch(kind)):
                code.move(kind, target, source)
    if edge.target is not code.next_block or not may_fall_through:
        code.op("bra", code.labels[edge.target])


def _has_moves(code: Code, edge: Edge) -> bool:
    registers_of = code.registers.get  # a constant has none
    return bool(edge.args) and list(map(registers_of, edge.args)) != list(map(registers_of, edge.target.params))


def _label_for(code: Code, edge: Edge) -> str:
    """Where to jump to take the edge."""
    if not _has_moves(code, edge):
        return code.labels[edge.target]
    with code.out_of_line() as label:
        _take(code, edge, may_fall_through=False)
    return label


@selects(ops.Jump)
def _jump(code: Code, op: ops.Jump, inst: Inst) -> None:
    _take(code, inst.edges[0])


@selects(ops.Branch)
def _branch(code: Code, op: ops.Branch, inst: Inst) -> None:
    condition, (then, otherwise) = code.one(inst.args[0]), inst.edges
    # The edge that the instruction jumps along should have no moves, and should not lead to the next block.
    costs = [(_has_moves(code, edge), edge.target is code.next_block) for edge in inst.edges]
    if costs[0] <= costs[1]:
        guard, far, near = f"@{condition}", then, otherwise
    else:
        guard, far, near = f"@!{condition}", otherwise, then
    code.op(f"{guard} bra", _label_for(code, far))
    _take(code, near)


@selects(ops.Switch)
def _switch(code: Code, op: ops.Switch, inst: Inst) -> None:
    number, (*cases, default) = code.one(inst.args[0]), inst.edges
    if len(cases) <= _MOST_COMPARISONS:
        for case, edge in enumerate(cases):
            code.op(f"@{code.compute('setp.eq.s32', number, case, kind='pred')} bra", _label_for(code, edge))
        _take(code, default)
        return
    distinct = {(edge.target, *edge.args): edge for edge in inst.edges}
    labels = {key: _label_for(code, edge) for key, edge in distinct.items()}
    table = code.new_label()
    code.op(f"{table}: .branchtargets", *(labels[edge.target, *edge.args] for edge in inst.edges))
    code.op("brx.idx", code.compute("min.u32", number, len(cases)), table)


def call(code: Code, callee: str, results: Sequence[Operand], args: Sequence[Operand]) -> None:
    """The callee has been emitted, so the ambients that it needs are known."""
    passed = [*map(code.ambient, code.unit.ambients[callee]), *map(str, args)]
    target = f"{callee}, ({', '.join(passed)})" if passed else callee
    if len(results) <= 1:
        code.op("call", *(f"({result})" for result in results), target)
        return
    code.op(f"{{ .param .align {RESULT_SLOT} .b8 $returned[{RESULT_SLOT * len(results)}]")
    code.op("call", "($returned)", target)
    for slot, kind in enumerate(word_classes(code.unit.module.functions[callee].results)):
        code.op(f"ld.param.{kind}", results[slot], address("$returned", RESULT_SLOT * slot))
    code.lines.append("\t}")


@selects(ops.Call)
def _call(code: Code, op: ops.Call, inst: Inst) -> None:
    results, args = ([word for value in values for word in code.words(value)] for values in (inst.results, inst.args))
    call(code, op.callee, results, args)


@selects(ops.Return)
def _return(code: Code, op: ops.Return, inst: Inst) -> None:
    return_words(code, [word for value in inst.args for word in code.words(value)])


def return_words(code: Code, words: Sequence[Operand]) -> None:
    for slot, kind in enumerate(word_classes(code.function.results)):
        if len(words) == 1:
            code.move(kind, RESULT, words[slot])
        else:
            code.op(f"st.param.{kind}", address(RESULTS, RESULT_SLOT * slot), words[slot])
    code.op("ret")


@selects(ops.Exit)
def _exit(code: Code, op: ops.Exit, inst: Inst) -> None:
    code.op("exit")


@selects(ops.TrapIf)
def _trap_if(code: Code, op: ops.TrapIf, inst: Inst) -> None:
    with code.out_of_line() as label:
        _trap(code, op, inst)
    code.op(f"@{code.one(inst.args[0])} bra", label)


@selects(ops.Trap)
def _trap(code: Code, op: ops.Trap | ops.TrapIf, inst: Inst) -> None:
    if "%trap_code" not in code.named:
        code.named |= {"%trap_code": "b32", "%trap_site": "b32"}
        with code.out_of_line(_TRAP_TAIL):
            _record_trap(code)
    code.move("b32", "%trap_code", code.unit.traps.setdefault(op.kind, len(code.unit.traps) + 1))
    code.move("b32", "%trap_site", code.one(inst.args[-1]) if op.sited else inst.offset or 0)
    code.op("bra", _TRAP_TAIL)


def _record_trap(code: Code) -> None:
    """The first thread to trap fills in the record. PTX's own `trap` would ruin the CUDA context."""
    context = code.ambient(abi.CONTEXT)
    earlier = code.compute("atom.global.cas.b32", address(context, abi.TRAP_CODE), 0, "%trap_code")
    code.op(f"@{code.compute('setp.ne.s32', earlier, 0, kind='pred')} exit")
    code.op("st.global.b32", address(context, abi.TRAP_OFFSET), "%trap_site")
    for register, start in (("%ctaid", abi.TRAP_BLOCK), ("%tid", abi.TRAP_THREAD)):
        for number, axis in enumerate("xyz"):
            code.op("mov.u32", earlier, f"{register}.{axis}")
            code.op("st.global.b32", address(context, start + 4 * number), earlier)
    code.op("exit")
