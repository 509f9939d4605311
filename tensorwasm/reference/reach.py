"""What an export can reach: a call graph read straight from the bytes, sharing nothing with the compiler's."""

from __future__ import annotations

from dataclasses import dataclass

from ..wasm import Module
from ..wasm.code import instructions_of


@dataclass(frozen=True)
class Reach:
    instructions: frozenset[str]
    imports: frozenset[str]  # the names of those from "tensorwasm"


class CallGraph:
    def __init__(self, module: Module) -> None:
        self._module = module
        declarations = module.declarations
        constants = [item for segment in declarations.elements for item in segment.items]
        constants += [declared.initial for declared in declarations.globals if declared.type == "funcref"]
        self._referenced = {bits - 1 for steps in constants for op, bits in steps if op == "const" and bits}
        self._exported = {export.index for export in declarations.exports if export.kind == "function"}
        self._calls: list[set[int]] = []
        self._indirect_types: list[set[int]] = []
        self._instructions: list[set[str]] = []
        for function in declarations.functions:
            calls, types, names = set(), set(), set()
            for _, (name, _, _), immediate in instructions_of(module.binary, function):
                names.add(name)
                if name in ("call", "return_call"):
                    calls.add(immediate)
                elif name.endswith("call_indirect"):
                    types.add(immediate[0])
                elif name == "ref.func":
                    self._referenced.add(immediate)
            self._calls.append(calls)
            self._indirect_types.append(types)
            self._instructions.append(names)

    @property
    def escaping(self) -> set[int]:
        """The functions that a reference can hold or the host can call."""
        start = self._module.declarations.start
        return self._referenced | self._exported | (set() if start is None else {start})

    def instructions_of(self, function: int) -> set[str]:
        return self._instructions[function]

    @property
    def instructions(self) -> set[str]:
        return set().union(*self._instructions)

    def reach(self, root: int) -> Reach:
        """An indirect call may reach any function of its type whose reference the module takes."""
        functions = self._module.declarations.functions
        found, pending, called_types = {root}, [root], set[int]()
        while pending:
            caller = pending.pop()
            callees = set(self._calls[caller])
            for type_index in self._indirect_types[caller] - called_types:
                called_types.add(type_index)
                callees |= {i for i in self._referenced if functions[i].signature == self._module.types[type_index]}
            pending += callees - found
            found |= callees
        sources = (functions[index].imported for index in found)
        return Reach(
            frozenset().union(*(self._instructions[index] for index in found)),
            frozenset(source.name for source in sources if source and source.module == "tensorwasm"),
        )
