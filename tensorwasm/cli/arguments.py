"""The ARG syntax: numbers, `.npy` files, arrays to make and addresses."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..abi.declarations import Declarations, Signature
from ..abi.manifest import Parameter, argument_text
from ..errors import UsageError, printable
from ..runtime.arrays.array import AddressOf
from ..runtime.values import DTYPES, NDArray, float_limits, is_float, to_bits

_ADDRESS = re.compile(r"@(\d{1,9})([+-]\w+)?")
_ARRAY = re.compile(r"(\w+):([^:/\\]*)(?::([^:]*))?")
_SHAPE = re.compile(r"\d{1,19}(x\d{1,19})*")


def parse_arguments(
    texts: Sequence[str], signature: Signature, seed: int, mapped: bool, parameters: Sequence[Parameter] = ()
) -> list[Any]:
    """Each array has its own draw, which depends only on the seed and its position."""
    args = []
    for position, (text, type_) in enumerate(zip(texts, signature.params, strict=True)):
        try:
            args.append(_argument(text, type_, np.random.default_rng([seed, position])))
            if isinstance(args[-1], np.ndarray) and not mapped and type_ not in ("i32", "i64"):
                raise UsageError(f"an {type_} is no address; to apply the export to each element, use --map")
        except UsageError as error:
            which = argument_text(position, parameters)
            raise UsageError(f"{which}, '{printable(text):.80}': {error}") from None
    return args


def parse_globals(texts: Sequence[str], declarations: Declarations) -> dict[str, dict[str, Any]]:
    """The imports that `--global` gives. Either part of a name may hold dots, so it is looked up whole."""
    imported = {
        f"{g.imported.module}.{g.imported.name}": (g.imported, g.type) for g in declarations.globals if g.imported
    }
    imports: dict[str, dict[str, Any]] = {}
    for text in texts:
        name, equals, value = (part.strip() for part in text.rpartition("="))
        try:
            if not equals:
                raise UsageError("it is written MODULE.NAME=VALUE")
            if name not in imported:
                there_are = printable(", ".join(imported)) or "none"
                raise UsageError(f"the module imports no such global; it imports {there_are:.400}")
            source, type_ = imported[name]
            if source.name in imports.setdefault(source.module, {}):
                raise UsageError("this global is given twice")
            imports[source.module][source.name] = _value(value, type_)
        except UsageError as error:
            raise UsageError(f"--global '{printable(text):.80}': {error}") from None
    return imports


def _value(text: str, type_: str) -> Any:
    if type_.endswith("ref"):
        if text != "null":
            raise UsageError(f"the only {type_} that can be typed is null")
        return None
    if (number := _number(text)) is None:
        raise UsageError("the value is not a number")
    value = _typed(number, text, type_)
    to_bits(type_, value)  # so that one that does not fit is refused before anything runs
    return value


def _argument(text: str, type_: str, random: np.random.Generator) -> Any:
    if type_.endswith("ref") or _number(text) is not None:
        return _value(text, type_)
    if (address := _ADDRESS.fullmatch(text)) and isinstance(offset := _number(address[2] or "0"), int):
        return AddressOf(int(address[1]), offset)
    if text.lower().endswith(".npy") or os.path.exists(text):
        return _load(text)
    if array := _ARRAY.fullmatch(text):
        return _make(array[1], array[2], array[3], random)
    raise UsageError("this is not a number, a .npy file, TYPE:SHAPE[:FILL] or @ARGUMENT[+BYTES]")


def _number(text: str) -> int | float | None:
    readers = (int, lambda text: int(text, 16), float.fromhex) if "0x" in text.lower() else (int, float)
    for read in readers:
        try:
            return read(text)
        except (ValueError, OverflowError):
            continue
    return None


def _typed(number: int | float, text: str, type_: str) -> int | float | bytes:
    if type_.startswith("f"):
        if number in (math.inf, -math.inf) and "inf" not in text.lower():
            raise UsageError(f"it does not fit in an {type_}")
        return -0.0 if number == 0 and text.startswith("-") else number
    if isinstance(number, float) and number.is_integer() and abs(number) <= 2**53:  # such as 1e6
        number = int(number)
    if type_ == "v128":
        if not isinstance(number, int) or not -(2**127) <= number < 2**128:
            raise UsageError("a v128 is typed as an integer of 128 bits, with lane 0 lowest")
        return (number % 2**128).to_bytes(16, "little")
    return number


def _load(name: str) -> NDArray:
    try:
        with open(name, "rb") as file:
            return np.lib.format.read_array(file)
    except OSError as error:
        raise UsageError(f"cannot read it: {error.strerror or error}") from None
    except Exception as error:  # NumPy parses the header as Python, and lets through whatever that raises
        raise UsageError(f"it is not a usable .npy file: {printable(error):.200}") from None


def _make(type_: str, sizes: str, fill: str | None, random: np.random.Generator) -> NDArray:
    if type_ not in DTYPES:
        raise UsageError(f"there is no type {type_}; choose one of {' '.join(DTYPES)}")
    if not _SHAPE.fullmatch(sizes):
        raise UsageError("a shape is written as 1024 or 64x32")
    dtype, shape = DTYPES[type_], tuple(map(int, sizes.split("x")))
    try:
        array = np.zeros(shape, dtype)
    except (ValueError, MemoryError):
        raise UsageError(f"there is no room for {math.prod(shape):,} elements in {len(shape)} dimensions") from None
    with np.errstate(over="ignore"):
        if fill == "ones":
            array[...] = 1
        elif fill == "iota":
            array[...] = np.arange(array.size).reshape(shape)
        elif fill != "zeros":
            low, high = _range(fill, type_)
            array[...] = (
                random.uniform(low / 2, high / 2, shape) * 2  # in halves, so that the width cannot overflow
                if is_float(dtype)
                else random.integers(low, high, shape, dtype, endpoint=True)
            )
    return array


def _range(fill: str | None, type_: str) -> tuple[Any, Any]:
    floats = is_float(DTYPES[type_])
    limits: Any = float_limits(DTYPES[type_]) if floats else np.iinfo(DTYPES[type_])
    least, most = (float(limits.min), float(limits.max)) if floats else (limits.min, limits.max)
    if fill is None:
        return (-1, 1) if floats else (least, most)
    first, _, second = fill.partition("..")
    low, high = _number(first), _number(second)
    if low is None or high is None:
        raise UsageError("a fill is zeros, ones, iota or LOW..HIGH")
    if not floats and not (isinstance(low, int) and isinstance(high, int)):
        raise UsageError(f"the ends of a range of {type_} are integers")
    if not least <= low <= high <= most:
        raise UsageError(f"a range of {type_} runs upwards, within {least}..{most}")
    return low, high
