"""Writes IR: single instructions, arithmetic with Python numbers as operands, and structured control flow."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from . import ops
from .core import Block, Edge, Function, Inst, Module, TensorWasmOp, Value, constant
from .folding import fold
from .ssa import Variables
from .types import I32, I64, LANES, PRED, ElemType, Type, ValueType

Operand = Value | int  # a number is a constant of the other operand's type

_OWN_CLASS: dict[str, type[ops.Lanewise]] = {"add": ops.VecAdd, "sub": ops.VecSub, "mul": ops.VecMul, "fma": ops.VecFma}

_NEUTRAL = {"add": 0, "mul": 1, "or": 0}
# An op takes longer to make than its instruction, so the commonest are made once.
_AND, _OR, _NOT, _JUMP, _BRANCH = ops.Logic("and"), ops.Logic("or"), ops.Logic("not"), ops.Jump(), ops.Branch()
_select, _convert, _ambient = map(functools.cache, (ops.Select, ops.Convert, ops.Ambient))
_raw_load, _raw_store = map(functools.lru_cache(maxsize=1024), (ops.RawLoad, ops.RawStore))


@functools.cache
def lanewise(kind: str, elem: ElemType, lanes: int) -> ops.Lanewise:
    """The op that does `kind` to each lane."""
    if kind in _OWN_CLASS:
        return _OWN_CLASS[kind](elem, lanes)
    for family in (ops.Binary, ops.Compare, ops.Shift, ops.Unary):
        if kind in family.integer_kinds + family.float_kinds + family.narrow_kinds + family.wide_kinds:
            return family(elem, lanes, kind)
    raise KeyError(kind)


@functools.cache
def _scalar_op(kind: str, type: ValueType) -> tuple[ops.Lanewise, ValueType, Sequence[ValueType]]:
    """With the types of its second operand and of its results. Most of a guard or a kernel is such ops."""
    op = lanewise(kind, *LANES[type])
    params, results = op.signature(Module())
    return op, params[1], results


class Builder:
    """Appends to `block`, folding what it can. Call `finish` at the end."""

    def __init__(self, module: Module, function: Function) -> None:
        self.module = module
        self.function = function
        self.block = function.entry
        self.offset: int | None = None
        self.variables = Variables()
        self.replacements: dict[Value, Value] = {}
        self._numbered: dict[tuple[object, ...], Value] = {}
        self._numbered_in = self.block.insts

    def finish(self) -> Function:
        self.variables.finish(self.function, self.replacements)
        return self.function

    # Instructions

    def emit_all(self, op: TensorWasmOp, *args: Value) -> list[Value]:
        return self._append(Inst(op, args, op.signature(self.module)[1], self.offset))

    def _append(self, inst: Inst) -> list[Value]:
        if (folded := fold(inst)) is not None:
            inst.discard()
            return folded
        self.block.insts.append(inst)
        return inst.results

    def emit(self, op: TensorWasmOp, *args: Value) -> Value:
        """For an op with one result."""
        (result,) = self._append(Inst(op, args, op.signature(self.module)[1], self.offset))
        return result

    def do(self, op: TensorWasmOp, *args: Value) -> None:
        self.emit_all(op, *args)

    def apply(self, kind: str, left: Value, right: Operand) -> Value:
        """Scalar arithmetic, a shift or a comparison, by Wasm's name for it: `apply("lt_u", x, 4)`."""
        op, right_type, result_types = _scalar_op(kind, left.type)
        if not isinstance(right, Value):
            right = constant(right_type, right)
        if (neutral := _NEUTRAL.get(kind)) is not None and left.type in (I32, I64):  # saves a sixth of the instructions
            if right.bits == neutral:
                return left
            if left.bits == neutral:
                return right
        return self._once((kind, left, right), op, (left, right), result_types)

    def _once(
        self, key: tuple[object, ...], op: TensorWasmOp, args: Sequence[Value], result_types: Sequence[ValueType]
    ) -> Value:
        """Local value numbering, for pure ops. A fifth of a guard repeats what its block has computed already."""
        if self._numbered_in is not self.block.insts:
            self._numbered, self._numbered_in = {}, self.block.insts
        if not (value := self._numbered.get(key)):
            value = self._numbered[key] = self._append(Inst(op, args, result_types, self.offset))[0]
        return value

    def add(self, first: Value, *rest: Operand) -> Value:
        for term in rest:
            first = self.apply("add", first, term)
        return first

    def sub(self, left: Value, right: Operand) -> Value:
        return self.apply("sub", left, right)

    def mul(self, left: Value, right: Operand) -> Value:
        return self.apply("mul", left, right)

    def select(self, condition: Value, chosen: Value, otherwise: Operand) -> Value:
        return self.emit(_select(chosen.type), condition, chosen, as_value(otherwise, chosen.type))

    def all(self, first: Value, *rest: Value) -> Value:
        for condition in rest:
            first = self._once((all, first, condition), _AND, (first, condition), (PRED,))
        return first

    def any(self, first: Value, *rest: Value) -> Value:
        for condition in rest:
            first = self._once((any, first, condition), _OR, (first, condition), (PRED,))
        return first

    def negate(self, condition: Value) -> Value:
        return self.emit(_NOT, condition)

    def resize(self, value: Value, type: ValueType, signed: bool = False) -> Value:
        """An integer as an i32 or i64."""
        if value.type is type:
            return value
        op = _convert(LANES[type][0], LANES[value.type][0], signed and type is I64)
        return self._once((type, value, signed), op, (value,), (type,))

    def bitcast(self, value: Value, type: Type) -> Value:
        assert isinstance(value.type, Type)
        return value if value.type is type else self.emit(ops.Bitcast(type, value.type), value)

    def ambient(self, name: str, type: ValueType = I64) -> Value:
        return self.resize(self.emit(_ambient(name)), type)

    def load(self, type: ValueType, pointer: Value, offset: int = 0, space: str = "global") -> Value:
        return self.emit(_raw_load(*LANES[type], offset, space), pointer)

    def store(self, value: Value, pointer: Value, offset: int = 0, space: str = "global") -> None:
        self.do(_raw_store(*LANES[value.type], offset, space), pointer, value)

    def trap_if(self, condition: Value, kind: str, site: Value | None = None) -> None:
        self.do(ops.TrapIf(kind, sited=site is not None), condition, *([site] if site else []))

    def trap(self, kind: str, site: Value | None = None) -> None:
        self.end(ops.Trap(kind, sited=site is not None), [site] if site else [])

    def site(self) -> Value:
        """The current offset, for a support function to report if it traps."""
        return constant(I32, self.offset or 0)

    def rewrite_blocks(
        self, blocks: list[Block], selected: Selected, rule: Rewrite, prologue: Callable[[Builder], None] | None = None
    ) -> None:
        """See `rewrite`."""
        offset = self.offset
        for block in blocks:
            insts, block.insts = block.insts, []
            self.block = block
            if prologue and block is blocks[0]:
                prologue(self)
            for inst in insts:
                results = None
                if isinstance(inst.op, selected):
                    self.offset = inst.offset
                    results = rule(self, inst)
                if results is None:
                    self.block.insts.append(inst)
                else:
                    self.replacements.update(zip(inst.results, results, strict=True))
        self.offset = offset

    # Control flow

    def new_block(self, param_types: Iterable[ValueType] = ()) -> Block:
        self.function.blocks.append(block := Block(param_types))
        return block

    def end(self, op: ops.Terminator, args: Iterable[Value] = (), edges: Sequence[Edge] = ()) -> None:
        """Ends the block. What is built next is unreachable, until `block` is set."""
        self.block.insts.append(Inst(op, args, (), self.offset, edges))
        self.block = Block()

    def jump(self, target: Block, args: Iterable[Value] = ()) -> None:
        self.end(_JUMP, (), [Edge(target, args)])

    def return_(self, *values: Value) -> None:
        self.end(ops.Return(), values)

    def leave_if(self, condition: Value, target: Block, args: Iterable[Value] = ()) -> None:
        rest = self.new_block()
        self.end(_BRANCH, [condition], [Edge(target, args), Edge(rest)])
        self.block = rest

    def fall_into(self, target: Block, args: Iterable[Value] = ()) -> list[Value]:
        self.jump(target, args)
        self.block = target
        return list(target.params)

    @contextmanager
    def before_the_end_of(self, block: Block) -> Iterator[None]:
        """Builds straight-line code in a block that is complete."""
        here, self.block, last = self.block, block, block.insts.pop()
        yield
        block.insts.append(last)
        self.block = here

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        then, after = self.new_block(), self.new_block()
        self.end(_BRANCH, [condition], [Edge(then), Edge(after)])
        self.block = then
        yield
        self.fall_into(after)

    def either(
        self, condition: Value, then: Callable[[], Sequence[Value]], otherwise: Callable[[], Sequence[Value]]
    ) -> list[Value]:
        """Builds both arms, and gives the values of the one that ran."""
        first, second = self.new_block(), self.new_block()
        self.end(_BRANCH, [condition], [Edge(first), Edge(second)])
        self.block = first
        values = then()
        after = self.new_block(value.type for value in values)
        self.jump(after, values)
        self.block = second
        return self.fall_into(after, otherwise())

    @contextmanager
    def loop(self) -> Iterator[Block]:
        """Repeats its body, which leaves by the block that this yields."""
        header, after = self.new_block(), self.new_block()
        self.fall_into(header)
        yield after
        self.jump(header)
        self.block = after

    @contextmanager
    def count(self, start: Operand, stop: Value, step: Operand = 1) -> Iterator[Value]:
        """Runs its body for start, start + step, ... below `stop`, unsigned."""
        header, after = self.new_block([stop.type]), self.new_block()
        (index,) = self.fall_into(header, [as_value(start, stop.type)])
        self.leave_if(self.apply("ge_u", index, stop), after)
        yield index
        self.jump(header, [self.add(index, step)])
        self.block = after


class Variable:
    """A value that structured code can assign to."""

    def __init__(self, builder: Builder, initial: Value) -> None:
        self._builder = builder
        self._type = initial.type
        self.set(initial)

    def get(self) -> Value:
        return self._builder.variables.read(self, self._builder.block, self._type)

    def set(self, value: Value) -> None:
        self._builder.variables.write(self, self._builder.block, value)


def as_value(operand: Operand, type: ValueType) -> Value:
    return operand if isinstance(operand, Value) else constant(type, operand)


Selected = type[TensorWasmOp] | tuple[type[TensorWasmOp], ...]
Rewrite = Callable[[Builder, Inst], Sequence[Value] | None]


def rewrite(
    module: Module,
    function: Function,
    selected: Selected,
    rule: Rewrite,
    prologue: Callable[[Builder], None] | None = None,
) -> bool:
    """Calls `rule` at each instruction whose op is `selected`, and says if there was one.

    The rule builds code there, control flow included. It returns the values that replace the instruction's results,
    or None to keep the instruction after that code. `prologue` builds code at the start of the function.
    """
    found = function.has(selected)
    if not found and not prologue:
        return False
    builder = Builder(module, function)
    builder.rewrite_blocks(list(function.blocks), selected, rule, prologue)
    builder.finish()
    return found


def make_jump(terminator: Inst, edge: Edge) -> None:
    terminator.op, terminator.args, terminator.edges = _JUMP, [], [edge]


def copy_blocks(blocks: Sequence[Block], values: dict[Value, Value]) -> dict[Block, Block]:
    """Copies blocks that are in dominance order. `values` maps old to new, and edges that leave keep their targets.

    A parameter that is in `values` already is left out.
    """
    copies = {block: Block() for block in blocks}
    new = values.get
    for block, copy in copies.items():
        copy.termination = block.termination
        for param in block.params:
            if param not in values:
                copy.params.append(values.setdefault(param, Value(param.type)))
        for inst in block.insts:
            copy.insts.append(twin := Inst(inst.op, map(new, inst.args, inst.args), (), inst.offset))
            for result in inst.results:
                values[result] = value = Value(result.type, twin)
                twin.results.append(value)
            if inst.edges:
                twin.edges = [Edge(copies.get(e.target, e.target), map(new, e.args, e.args)) for e in inst.edges]
    return copies


def copy_function(function: Function, name: str) -> Function:
    copy = Function(name, (), function.results, function.traits)
    copy.blocks = list(copy_blocks(function.blocks, {}).values())
    return copy


def splice(
    b: Builder, body: Function, args: Sequence[Value]
) -> tuple[list[Value], dict[Block, Block], dict[Value, Value]]:
    """Builds a copy of a function in place of a call. Gives its results, and the copies of its blocks and values."""
    values = dict(zip(body.params, args, strict=True))
    copies, after = copy_blocks(body.blocks, values), Block(body.results)
    for copy in copies.values():
        if isinstance((last := copy.insts[-1]).op, ops.Return):
            make_jump(last, Edge(after, last.args))
    b.function.blocks += [*copies.values(), after]
    b.jump(copies[body.entry])
    b.block = after
    return list(after.params), copies, values
