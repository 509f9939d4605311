"""SSA with block parameters: values, instructions, blocks, functions and modules.

Values keep no list of their uses. A pass collects replacements in a dict and applies them in one sweep.
"""

from __future__ import annotations

import functools
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from itertools import chain, repeat
from operator import attrgetter
from typing import Any, ClassVar, Literal, Self, cast

from ..abi.declarations import Declarations
from ..support.records import Record, changed
from .types import BITS, Type, ValueType, address_type

Signature = tuple[Sequence[ValueType], Sequence[ValueType]]


class Effect(Enum):
    PURE = auto()  # equal operands give equal results
    READS = auto()  # it may go if unused, but its result depends on when it runs
    ACTS = auto()  # it writes, may trap, or waits for other threads
    ENDS_BLOCK = auto()


class TensorWasmOp(Record):
    """What an instruction does. Every subclass is a frozen dataclass of the facts known at compile time."""

    registry: ClassVar[dict[str, type[TensorWasmOp]]] = {}
    effect: ClassVar[Effect] = Effect.PURE
    per_thread: ClassVar[bool] = False  # an export that reaches it is a kernel
    updates_operands: ClassVar[bool] = False  # its results take the registers of its last operands, where those die

    def __init_subclass__(cls, abstract: bool = False) -> None:
        super().__init_subclass__()
        if not abstract:
            TensorWasmOp.registry[cls.__name__] = cls

    def but(self, **changes: Any) -> Self:
        """Like `dataclasses.replace`, for a pass that changes very many ops, most of them alike."""
        return cast(Self, _replaced(self, **changes))

    def signature(self, module: Module) -> Signature:
        """The types of its operands and of its results."""
        raise NotImplementedError

    def problem(self) -> str | None:
        """Why these fields make no sense together, if they don't."""
        return None


_replaced = functools.lru_cache(maxsize=4096, typed=True)(changed)


class Value:
    """An instruction's result (`inst` is set), a constant (`bits` is set), or a block's parameter."""

    __slots__ = ("__weakref__", "bits", "inst", "type")
    __match_args__ = ("op", "args")

    def __init__(self, type: ValueType, inst: Inst | None = None, bits: int | None = None) -> None:
        self.type = type
        self.inst = inst
        self.bits = bits

    @property
    def op(self) -> TensorWasmOp | None:
        return self.inst.op if self.inst else None

    @property
    def args(self) -> list[Value]:
        return self.inst.args if self.inst else []


_constants: weakref.WeakValueDictionary[tuple[ValueType, int], Value] = weakref.WeakValueDictionary()


@functools.lru_cache(maxsize=4096)  # a weak table is slow to ask
def constant(type: ValueType, bits: int) -> Value:
    """Constants belong to no block, and equal ones are the same object."""
    key = type, bits & ((1 << BITS[type]) - 1)
    return _constants.get(key) or _constants.setdefault(key, Value(type, bits=key[1]))


def signed(bits: int, width: int) -> int:
    return bits - (bits >> (width - 1) << width)


class Edge:
    __slots__ = ("args", "target")

    def __init__(self, target: Block, args: Iterable[Value] = ()) -> None:
        self.target = target
        self.args = list(args)


class Inst:
    """`offset` is where in the Wasm binary it came from, which also tells the function."""

    __slots__ = ("args", "edges", "offset", "op", "results")
    __match_args__ = ("op", "args")

    def __init__(
        self,
        op: TensorWasmOp,
        args: Iterable[Value] = (),
        result_types: Iterable[ValueType] = (),
        offset: int | None = None,
        edges: Sequence[Edge] = (),
    ) -> None:
        self.op = op
        self.args = list(args)
        self.results: list[Value] = []
        for type in result_types:
            self.results.append(Value(type, self))
        self.offset = offset
        self.edges = edges

    @property
    def result(self) -> Value:
        return self.results[0]

    def uses(self) -> list[Value]:
        """Its operands, and what it passes along its edges."""
        return self.args + [arg for edge in self.edges for arg in edge.args] if self.edges else self.args

    def discard(self) -> None:
        """Breaks its cycle of references, so that it is freed at once, and not by a walk of the cycle collector."""
        self.results = []


class Termination(StrEnum):
    """What is known of a loop in the user's code, each time that it is entered."""

    COUNTED = auto()  # it has one exit, whose counter reaches its bound with no overflow
    FINITE = auto()  # it ends
    UNKNOWN = auto()


class Block:
    """From the pass `classify_loops` on, the header of each of the user's loops has a `termination`."""

    __slots__ = ("insts", "params", "termination")

    def __init__(self, param_types: Iterable[ValueType] = ()) -> None:
        self.params = list(map(Value, param_types))
        self.insts: list[Inst] = []
        self.termination: Termination | None = None

    @property
    def edges(self) -> Sequence[Edge]:
        return self.insts[-1].edges


class Traits(Record):
    """What a function is for. Any role but "function" makes it a PTX entry."""

    index: int | None = None  # of the Wasm function that it is, or is an entry to
    role: Literal["function", "call", "launch", "map", "grid"] = "function"
    per_thread: bool = False  # it calls a per-thread import, even if nothing uses the result
    threaded: bool = False  # it runs in a launch or map
    whole_warps: bool = False  # each of its collectives is reached by all 32 lanes of a warp, or by none
    threads: int = 0  # in each block, where that is fixed
    shared_bytes: int = 0
    warp_shared_bytes: int = 0  # more shared memory, after that, for each warp
    stack_bytes: int = 0
    call_stack_bytes: int = 0
    scratch_bytes: int = 0
    shares_pointers: bool = False  # see `passes/neighbours.py`


class Function:
    """The first block is the entry: its parameters are the function's, and no edge leads to it."""

    def __init__(
        self, name: str, params: Iterable[ValueType], results: Iterable[ValueType], traits: Traits | None = None
    ) -> None:
        self.name = name
        self.results = tuple(results)
        self.traits = traits or Traits()
        self.blocks = [Block(params)]

    @property
    def entry(self) -> Block:
        return self.blocks[0]

    @property
    def params(self) -> list[Value]:
        return self.entry.params

    def insts(self) -> Iterator[Inst]:
        return chain.from_iterable(map(attrgetter("insts"), self.blocks))

    def has(self, op_classes: type | tuple[type, ...]) -> bool:
        present = {type(inst.op) for block in self.blocks for inst in block.insts}
        return any(map(issubclass, present, repeat(op_classes)))

    def size(self) -> int:
        return sum(len(block.insts) for block in self.blocks)

    def discard_body(self) -> None:
        for block in self.blocks:
            for inst in block.insts:
                inst.discard()
            block.insts = []

    def substitute(self, replacements: Mapping[Value, Value]) -> None:
        """Replaces every use of each key. A replacement may itself be replaced."""
        if not replacements:
            return
        final = dict(replacements)
        is_untouched = final.keys().isdisjoint
        for block in self.blocks:
            for users in (block.insts, block.insts[-1].edges):
                for user in users:
                    if not is_untouched(user.args):
                        user.args = resolve_all(final, user.args)


def resolve(replacements: dict[Value, Value], value: Value) -> Value:
    """Follows a chain of replacements to its end, and shortens it for next time."""
    end = value
    while end in replacements:
        end = replacements[end]
    while value is not end:
        replacements[value], value = end, replacements[value]
    return end


def resolve_all(replacements: dict[Value, Value], values: list[Value]) -> list[Value]:
    return [resolve(replacements, value) if value in replacements else value for value in values]


@dataclass(eq=False, repr=False)
class Module:
    declarations: Declarations = field(default_factory=Declarations)
    functions: dict[str, Function] = field(default_factory=dict)

    def add(self, function: Function) -> Function:
        self.functions[function.name] = function
        return function

    def insts(self) -> Iterator[Inst]:
        return (inst for function in self.functions.values() for inst in function.insts())

    def entries(self) -> list[Function]:
        return [function for function in self.functions.values() if function.traits.role != "function"]

    def address_type(self, memory: int = 0) -> Type:
        """Without a memory, pointers are 32 bits wide and none is in bounds."""
        memories = self.declarations.memories
        return address_type(memories[memory].is_64 if memories or memory else False)

    def __str__(self) -> str:
        from .printer import print_module  # the printer builds on this file

        return print_module(self)
