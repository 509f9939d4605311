"""Reads a function's parameters from its entry in the debug information: their names, and what they point to."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from elftools.dwarf.die import DIE

from ..diagnostics.places import Declared

_ALIASES = {f"DW_TAG_{kind}_type" for kind in ("const", "volatile", "restrict", "atomic")} | {"DW_TAG_typedef"}
_POINTERS = {f"DW_TAG_{kind}_type" for kind in ("pointer", "reference", "rvalue_reference")}
_AGGREGATES = {f"DW_TAG_{kind}_type" for kind in ("structure", "class", "union")}
_KINDS = {0x04: "f", 0x05: "i", 0x07: "u"}  # by DW_ATE_*: float, signed and unsigned
_ELEMENTS = {f"{kind}{bits}" for kind in _KINDS.values() for bits in (16, 32, 64)}  # bytes may hold anything
_NARROW_FLOATS = {"tw_f16": "f16", "tw_bf16": "bf16", "__bf16": "bf16"}
_MOST_LINKS = 50  # damaged entries may form a cycle
_LONGEST_NAME = 100


class Prototype(NamedTuple):
    names: tuple[str, ...]  # the function's, in the source and for the linker
    parameters: tuple[Declared, ...]


def prototype_of(function: DIE) -> Prototype | None:
    """None if it returns a struct, since that may take a hidden parameter."""
    if any(type_.tag in _AGGREGATES for type_ in _aliases(_type_of(function))):
        return None
    # The entry of compiled code may leave out an unused parameter. The one that it is an instance of has them all.
    origin = _follow(function, "abstract_origin") or function
    parameters = tuple(_declared(child) for child in origin.iter_children() if child.tag == "DW_TAG_formal_parameter")
    return Prototype((_name(function), _name(function, "linkage_name")), parameters)


def _declared(parameter: DIE) -> Declared:
    name = _name(parameter)[:_LONGEST_NAME]
    type_ = next((found for found in _aliases(_type_of(parameter)) if found.tag not in _ALIASES), None)
    if type_ and type_.tag in _POINTERS:
        return Declared(name, is_pointer=True, type=_element(_type_of(type_)))
    return Declared(name, is_pointer=False, type=_element(type_))


def _element(type_: DIE | None) -> str:
    """The number that a type is, or is an array of. A SIMD vector is no array, as its lanes may be of any type."""
    for found in _aliases(type_, through_arrays=True):
        if narrow := _NARROW_FLOATS.get(_name(found)):
            return narrow
        if found.tag == "DW_TAG_base_type":
            kind, size = found.attributes["DW_AT_encoding"].value, found.attributes["DW_AT_byte_size"].value
            element = f"{_KINDS.get(kind)}{8 * size}"
            return element if element in _ELEMENTS else ""
    return ""


def _aliases(type_: DIE | None, through_arrays: bool = False) -> Iterator[DIE]:
    """A type, and then what is left of it as each qualifier or typedef is taken off."""
    for _ in range(_MOST_LINKS):
        if type_ is None:
            return
        yield type_
        is_array = type_.tag == "DW_TAG_array_type" and "DW_AT_GNU_vector" not in type_.attributes
        type_ = _type_of(type_) if type_.tag in _ALIASES or (through_arrays and is_array) else None


def _type_of(entry: DIE) -> DIE | None:
    return _follow(_holder(entry, "type"), "type")


def _name(entry: DIE, attribute: str = "name") -> str:
    found = _holder(entry, attribute).attributes.get(f"DW_AT_{attribute}")
    return found.value.decode(errors="replace") if found else ""


def _holder(entry: DIE, attribute: str) -> DIE:
    """An entry inherits attributes from the inline function or the declaration that it refers to."""
    for _ in range(_MOST_LINKS):
        if f"DW_AT_{attribute}" in entry.attributes:
            break
        if not (earlier := _follow(entry, "abstract_origin") or _follow(entry, "specification")):
            break
        entry = earlier
    return entry


def _follow(entry: DIE, attribute: str) -> DIE | None:
    return entry.get_DIE_from_attribute(f"DW_AT_{attribute}") if f"DW_AT_{attribute}" in entry.attributes else None
