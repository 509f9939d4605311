"""Checks that a module is well-formed SSA (types, terminators, edges and dominance) that fits its declarations."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ..abi.declarations import Declarations
from ..errors import InvalidModule
from . import ops
from .cfg import Dominators
from .core import Block, Function, Inst, Module, TensorWasmOp, Value
from .printer import BARE_WORD, FunctionPrinter
from .types import ValueType, type_of

_Problems = Iterator[tuple[str, Inst | None]]


def verify(module: Module, after: str | None = None) -> None:
    """Raises InvalidModule at the first problem. `after` names the pass to blame."""
    blame = f" after the pass {after}" if after else ""
    for name, function in module.functions.items():
        for problem, inst in _problems(module, name, function):
            where = f"\n  {FunctionPrinter(function).inst(inst)}" if inst else ""
            raise InvalidModule(f"invalid IR{blame}, in {name!a}: {problem}{where}")
    for problem in _declaration_problems(module):
        raise InvalidModule(f"invalid IR{blame}: {problem}")


def _declaration_problems(module: Module) -> Iterator[str]:
    declared = module.declarations
    spaces = {
        "function": declared.functions,
        "memory": declared.memories,
        "table": declared.tables,
        "global": declared.globals,
    }
    defined = {f.traits.index: f for f in module.functions.values() if f.traits.index is not None}
    mentions = [(export.kind, export.index) for export in declared.exports]
    mentions += [("function", index) for index in (*defined, *roots(declared))]
    mentions += [("memory", data.memory) for data in declared.data if data.offset is not None]
    mentions += [("table", elements.table) for elements in declared.elements if elements.offset is not None]
    for kind, index in mentions:
        if not 0 <= index < len(spaces[kind]):
            yield f"there is no {kind} {index}"
    if module.entries():  # the passes have begun, and they inline, drop and reshape functions
        return
    for index in roots(declared):
        if index not in defined:
            yield f"function {index} is exported or referred to, but has no code"
    for index, function in defined.items():
        signature = declared.functions[index].signature
        types = [param.type for param in function.params], list(function.results)
        if types != ([*map(type_of, signature.params)], [*map(type_of, signature.results)]):
            yield f"{function.name} does not have the signature that is declared for it, {signature}"


def roots(declarations: Declarations) -> list[int]:
    """The functions that run without a direct call. Validation makes sure that `ref.func` names only these."""
    exported = [export.index for export in declarations.exports if export.kind == "function"]
    start = [] if declarations.start is None else [declarations.start]
    return exported + start + declarations.referenced_functions()


def _problems(module: Module, name: str, function: Function) -> _Problems:
    """Only the first is taken, so each check may rely on those before it."""
    if name != function.name or not BARE_WORD.fullmatch(name) or "." in name:
        yield "a function is kept under its own name, of letters, digits, _ and $", None
    if not function.blocks:
        yield "it has no blocks", None
    blocks = set(function.blocks)
    if len(blocks) < len(function.blocks):
        yield "a block is listed twice", None
    for block in function.blocks:
        if not block.insts or not isinstance(block.insts[-1].op, ops.Terminator):
            yield "a block does not end with a terminator", block.insts[-1] if block.insts else None
        for inst in block.insts:
            if inst is not block.insts[-1] and isinstance(inst.op, ops.Terminator):
                yield "a terminator is in the middle of a block", inst
            if problem := _type_problem(module, function, inst) or _edge_problem(function, blocks, inst):
                yield problem, inst
    yield from _dominance_problems(function)


def _type_problem(module: Module, function: Function, inst: Inst) -> str | None:
    if problem := inst.op.problem():
        return problem
    if any(isinstance(field, int) and field < 0 for field in _indices(inst.op)) or (inst.offset or 0) < 0:
        return "an index or offset is negative"
    try:
        params, results = (function.results, ()) if isinstance(inst.op, ops.Return) else inst.op.signature(module)
    except (LookupError, ValueError):
        return "it names something that the module does not have"
    if any(result.inst is not inst for result in inst.results):
        return "a result belongs to another instruction"
    return _mismatch("operands", inst.args, params) or _mismatch("results", inst.results, results)


def _indices(op: TensorWasmOp) -> list[object]:
    """Python would count a negative one from the end."""
    return [getattr(op, name, None) for name in ("index", "source", "memory", "table")]


def _edge_problem(function: Function, blocks: set[Block], inst: Inst) -> str | None:
    expected = inst.op.edge_count if isinstance(inst.op, ops.Terminator) else 0
    if len(inst.edges) != expected and (expected is not None or not inst.edges):
        return f"it has {len(inst.edges)} edges"
    for edge in inst.edges:
        if edge.target not in blocks or edge.target is function.entry:
            return "an edge leads to the entry block, or out of the function"
        if problem := _mismatch("edge arguments", edge.args, [param.type for param in edge.target.params]):
            return problem
    return None


def _mismatch(what: str, values: Iterable[Value], expected: Iterable[ValueType]) -> str | None:
    found, wanted = [value.type for value in values], list(expected)
    if found == wanted:
        return None
    return f"the {what} are ({', '.join(map(str, found))}), and should be ({', '.join(map(str, wanted))})"


def _dominance_problems(function: Function) -> _Problems:
    dominators = Dominators(function)
    defined: set[Value] = set()
    for block in function.blocks:  # the unreachable ones too
        for inst in (None, *block.insts):
            for value in inst.results if inst else block.params:
                if value in defined or value.bits is not None:
                    yield "a value is defined twice", inst
                defined.add(value)
    home: dict[Value, Block] = {}
    for block in dominators.preorder:
        home.update(dict.fromkeys(block.params, block))
        for inst in block.insts:
            for value in inst.uses():
                if value.bits is None and not (value in home and dominators.dominates(home[value], block)):
                    yield "a value is used where its definition does not dominate", inst
            home.update(dict.fromkeys(inst.results, block))
