"""Compares values, arrays and memories, and writes what differs into a report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..abi.manifest import Parameter, argument_text
from ..runtime.arrays.array import Array
from ..runtime.memory import Memory
from ..runtime.values import NDArray, bits_of, describe_array, is_float
from .report import Mismatch, Report
from .tolerance import Tolerance

_CHUNK_BYTES = 16 << 20
_BYTE = np.dtype(np.uint8)


class Differences:
    def __init__(self, report: Report, tolerance: Tolerance | None, parameters: Sequence[Parameter]) -> None:
        self._report = report
        self._tolerance = tolerance
        self._parameters = parameters

    def arrays(self, where: str, device: NDArray, reference: NDArray) -> None:
        wrong = differing(device, reference)
        allowed = None
        if wrong.any() and self._tolerance and is_float(reference.dtype):
            allowed = "rtol {:.3g} and atol {:.3g}".format(*self._tolerance.limits(reference))
            count = np.count_nonzero(wrong)
            wrong &= ~self._tolerance.admits(device, reference)
            if not wrong.any():
                causes = ", ".join(self._tolerance.causes)
                self._report.tolerated.append(f"{where}: {count:,} of {wrong.size:,} within {allowed}, for {causes}")
        if wrong.any():
            self._report.mismatches.append(first_mismatch(where, wrong, device, reference, allowed))

    def memories(self, device: Memory, reference: Memory, arrays: Mapping[int, Array]) -> None:
        """`arrays` are the arguments that lie in them, by position. All other bytes must be equal."""
        if device.size != reference.size:
            sizes = (f"{memory.size:,} bytes ({memory.size:#x})" for memory in (device, reference))
            self._report.mismatches.append(Mismatch(f"the size of memory {device.index}", next(sizes), next(sizes)))
        distinct: dict[Array, int] = {}
        for position, array in sorted(arrays.items()):
            if distinct.setdefault(array, position) != position:
                continue
            contents = [memory.read_array(array.ptr, array.dtype, array.shape) for memory in (device, reference)]
            which = argument_text(position, self._parameters)
            self.arrays(f"{which}, {describe_array(array.dtype, array.shape)}", *contents)

        first, count = None, 0
        hidden = range(max(device.hidden.start, reference.hidden.start), min(device.hidden.stop, reference.hidden.stop))
        parts = (range(min(device.size, reference.size)), hidden)
        for start, end in ((start, part.stop) for part in parts for start in part[::_CHUNK_BYTES]):
            shape = (min(_CHUNK_BYTES, end - start),)
            ours, theirs = (memory.read_array(start, _BYTE, shape) for memory in (device, reference))
            wrong = ours != theirs
            for array in distinct:
                wrong[max(array.ptr - start, 0) : max(array.ptr + array.nbytes - start, 0)] = False
            count += int(np.count_nonzero(wrong))
            if count and not first:
                at = int(wrong.argmax())
                first = f"memory {device.index}, the byte at {start + at:#x}", shown(ours[at]), shown(theirs[at])
        if first:
            self._report.mismatches.append(Mismatch(*first, count=count))


def differing(device: NDArray, reference: NDArray) -> NDArray:
    """Which elements have other bits."""
    if device.itemsize in (1, 2, 4, 8):
        return np.asarray(bits_of(device) != bits_of(reference))
    return np.asarray(device.view(f"V{device.itemsize}") != reference.view(f"V{device.itemsize}"))


def first_mismatch(where: str, wrong: NDArray, device: NDArray, reference: NDArray, allowed: str | None) -> Mismatch:
    index = tuple(map(int, np.unravel_index(wrong.argmax(), wrong.shape)))
    count = int(np.count_nonzero(wrong))
    return Mismatch(where, shown(device[index]), shown(reference[index]), index or None, count, allowed)


def shown(element: Any) -> str:
    return f"{element!s} (0x{np.asarray(element).tobytes()[::-1].hex()})"
