"""Writes a PTX file: each function with its declarations, and each op under a comment that names it."""

from __future__ import annotations

from .. import abi
from ..abi.limits import PARAMETER_BYTES
from ..abi.targets import Target
from ..analysis.calls import CallGraph
from ..errors import Unsupported
from ..ir.core import Function, Inst, Module
from ..ir.printer import print_op
from ..ir.types import BITS, V128
from ..options import Options
from ..support.records import Record

# Importing these registers their rules.
from . import arithmetic, conversions, copies, memory, registers, suspension, tensor, threads, vectors  # noqa: F401
from .code import RULES, SCRATCH_PREFIXES, Code, Rule, Unit, address
from .control import RESULT, RESULT_SLOT, RESULTS, word_classes


class Emitted(Record):
    ptx: str
    traps: tuple[str, ...]  # by code, from 1
    ambients: dict[str, tuple[str, ...]]  # each function's leading parameters
    context_bytes: int


def emit_module(module: Module, options: Options) -> Emitted:
    """The passes have run: nothing recurses, the blocks are sorted, and every op is one that has a rule.

    The functions are used up.
    """
    target = Target.of(options.arch)
    if target.has_warpgroups:
        from . import hopper  # noqa: F401 - rules that no other target should wait to import
    unit = Unit(module, options, target, target.ptx_version, abi.ContextLayout(module.declarations).frames)
    functions = [_emit_function(unit, function) for function in CallGraph(module).functions]
    header = [f".version {unit.version[0]}.{unit.version[1]}\n.target {target.name}\n.address_size 64"]
    if unit.uses_shared:
        header.append(f".extern .shared .align {abi.SHARED_ALIGNMENT} .b8 {memory.SHARED_SYMBOL}[];")
    return Emitted("\n\n".join(header + functions) + "\n", tuple(unit.traps), unit.ambients, unit.context_bytes)


def _emit_function(unit: Unit, function: Function) -> str:
    allocation = registers.allocate(function)
    code = Code(unit, function, allocation)
    _emit_body(code)
    function.discard_body()
    is_entry = function.traits.role != "function"
    passed = unit.ambients[function.name] = tuple(sorted(code.ambients.keys() - code.defined_at.keys()))
    head, prologue = (_entry_head if is_entry else _function_head)(code, passed)

    declared = []
    for prefixes, counts in ((registers.PREFIXES, allocation.counts), (SCRATCH_PREFIXES, code.scratch_counts)):
        declared += [f"\t.reg .{kind} {prefixes[kind]}<{count}>;" for kind, count in counts.items() if count]
    named = {f"%{name}": "b64" for name in code.ambients if is_entry or name not in passed} | code.named
    declared += [f"\t.reg .{kind} {register};" for register, kind in named.items()]
    return "\n".join([head, "{", *declared, *prologue, *code.start, *code.lines, *code.cold, "}"])


def _emit_body(code: Code) -> None:
    blocks, selected = code.function.blocks, code.unit.selected
    for block, code.next_block in zip(blocks, [*blocks[1:], None], strict=True):
        code.place(code.labels[block])
        code.pointers.clear()
        for inst in block.insts:
            op = inst.op
            text, rule = selected.get(op.as_key) or selected.setdefault(op.as_key, _select(code.unit, inst))
            code.begin(text, inst.offset)
            rule(code, op, inst)


def _select(unit: Unit, inst: Inst) -> tuple[str, Rule]:
    """The text of its op, and the rule that writes it."""
    op, offset = inst.op, inst.offset
    if not (rule := RULES.get(type(op))):
        raise Unsupported(f"{print_op(op)} cannot be used here", unit.module.declarations.function_at(offset), offset)
    return print_op(op), rule


def _entry_head(code: Code, ambients: tuple[str, ...]) -> tuple[str, list[str]]:
    """The declaration, and the instructions that fetch the parameters."""
    function = code.function
    declared = [f".b64 ${name}" for name in ambients]
    prologue = [f"\tld.param.b64 %{name}, [${name}];" for name in ambients]
    size = 8 * len(ambients)
    for number, param in enumerate(function.params):
        name, width = f"$arg{number}", BITS[param.type] // 8
        size = abi.round_up(size, width) + width
        kind = registers.shape_of(param.type)[0]
        declared.append(f".align 16 .b8 {name}[16]" if param.type is V128 else f".{kind} {name}")
        prologue += [f"\tld.param.{kind} {w}, {address(name, 4 * at)};" for at, w in enumerate(code.words(param))]
    if size > PARAMETER_BYTES:
        index = function.traits.index
        wasm_name = function.name if index is None else code.unit.module.declarations.functions[index].name
        raise Unsupported(f"the parameters take {size:,} bytes, and the limit is {PARAMETER_BYTES:,}", wasm_name)
    params = ",".join(f"\n\t.param {declaration}" for declaration in declared)
    bound = f"\n.maxntid {function.traits.threads}, 1, 1" if function.traits.threads else ""
    return "\n".join([f".visible .entry {function.name}({params}){bound}", *code.directives]), prologue


def _function_head(code: Code, ambients: tuple[str, ...]) -> tuple[str, list[str]]:
    function = code.function
    words = [word for param in function.params for word in code.words(param)]
    kinds = word_classes(param.type for param in function.params)
    params = [f".reg .b64 %{name}" for name in ambients] + [f".reg .{kind} %arg{n}" for n, kind in enumerate(kinds)]
    prologue = [f"\tmov.{kind} {words[n]}, %arg{n};" for n, kind in enumerate(kinds)]
    match word_classes(function.results):
        case []:
            results = ""
        case [kind]:
            results = f"(.reg .{kind} {RESULT}) "
        case several:
            results = f"(.param .align {RESULT_SLOT} .b8 {RESULTS}[{RESULT_SLOT * len(several)}]) "
    return f".func {results}{function.name}({', '.join(params)})", prologue
