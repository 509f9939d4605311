"""Says which of an export's parameters are tensors, of what type, and which of those it changes.

Wasm has only numbers, and a framework must know all three before anything runs. They come from the source's debug
information, or from a signature that the user writes, such as "n: i32, x: *f32, out: *mut f32".
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..abi.declarations import ValueType
from ..abi.manifest import Parameter
from ..errors import UsageError, counted
from .arguments import check_address
from .store import Store
from .values import DTYPES, NUMBER_TYPES

_ITEM = re.compile(r"\s*([A-Za-z_]\w*)\s*:\s*(\*\s*(mut\s+)?)?(\w+)\s*", re.ASCII)
_EXAMPLE = "'n: i32, x: *f32, out: *mut f32'"
ANY_ELEMENT = "void"


class Operand(NamedTuple):
    name: str
    type: str  # of the number, or of the tensor's elements
    is_tensor: bool = False
    is_mutated: bool = False


def read_operands(
    signature: str | None, types: Sequence[ValueType], parameters: Mapping[int, Parameter], store: Store
) -> list[Operand]:
    """`types` are those of the export's parameters, and `parameters` what is known of them, by position."""
    if not set(types) <= set(NUMBER_TYPES):
        raise UsageError("an op's parameters must be numbers and pointers")
    known = [parameters.get(position, Parameter(position)) for position in range(len(types))]
    operands = list(map(_declared, types, known)) if signature is None else _parse(signature)
    if len(operands) != len(types):
        raise UsageError(f"the export has {counted(len(types), 'parameter')}, but the signature has {len(operands)}")
    if len({operand.name for operand in operands}) < len(operands):
        raise UsageError("each parameter of an op needs a name of its own")
    for operand, type_, parameter in zip(operands, types, known, strict=True):
        try:
            _check(operand, type_, parameter, store)
        except UsageError as error:
            raise UsageError(f"the parameter {operand.name}: {error}") from None
    return operands


def _declared(type_: ValueType, parameter: Parameter) -> Operand:
    if not parameter.name:
        raise UsageError(f"no debug information names the export's parameters, so give a signature such as {_EXAMPLE}")
    if not parameter.declared.startswith("*"):
        return Operand(parameter.name, type_)
    return Operand(parameter.name, parameter.declared[1:] or ANY_ELEMENT, True, parameter.may_be_stored_through)


def _parse(signature: str) -> list[Operand]:
    if not isinstance(signature, str):
        raise UsageError(f"a signature is text such as {_EXAMPLE}, not {signature!r:.60}")
    operands = []
    for item in signature.split(",") if signature.strip() else []:
        if not (match := _ITEM.fullmatch(item)):
            raise UsageError(f"cannot read {item.strip()!r} in the signature, which is written as in {_EXAMPLE}")
        name, pointer, mutable, type_ = match.groups()
        operands.append(Operand(name, type_, bool(pointer), bool(mutable)))
    return operands


def _check(operand: Operand, type_: ValueType, parameter: Parameter, store: Store) -> None:
    if not operand.is_tensor:
        if operand.type != type_:
            raise UsageError(f"it is an {type_} in the export, not {operand.type}")
        return
    check_address(store, type_)
    if operand.type not in (*DTYPES, ANY_ELEMENT):
        raise UsageError(f"a pointer is to {', '.join(DTYPES)} or {ANY_ELEMENT}, not {operand.type}")
    # A compiler that is not told of a store reorders and drops it.
    if not operand.is_mutated and any(access.is_stored for access in parameter.accesses):
        raise UsageError(f"the export stores through it, so write *mut {operand.type}")
