"""The simulator's public classes."""

from __future__ import annotations

import ctypes
import operator
import threading

from .limits import Shape, check_launch
from .machine import LaunchStats, Machine
from .memory import AddressSpace, Allocation
from .parser import HANDLE_MASK, Index, index_module
from .program import Program


class Simulator:
    """One simulated GPU. The seed decides the order of blocks, warps and threads, and every undefined value."""

    def __init__(self, seed: int = 0, profile: bool = False) -> None:
        self._space = AddressSpace()
        self._machine = Machine(self._space, seed, profile)
        self._profile = profile
        self._lock = threading.Lock()

    def allocate(self, nbytes: int) -> Allocation:
        """Zeroed memory, aligned to 256 bytes or more, that costs nothing until it is touched."""
        return Allocation(self._space, operator.index(nbytes))

    def adopt(self, address: int, size: int) -> None:
        """Let kernels reach host memory that belongs to someone else, who must keep it mapped until `disown`."""
        self._space.add(address, size)

    def disown(self, address: int) -> None:
        """Undo `adopt`."""
        self._space.remove(address)

    def condition(self) -> Condition:
        return Condition(self)

    def load(self, ptx_text: str) -> Module:
        """Index a module. Each function is read and compiled when a launch first needs it."""
        return Module(self, index_module(ptx_text))


class Condition:
    """Of a graph's conditional node. Kernels set it by calling `cudaGraphSetConditional` with the `handle`.

    That is a fault with any other handle, and outside a run of the graph.
    """

    def __init__(self, simulator: Simulator) -> None:
        self._simulator, self._word = simulator, ctypes.c_uint32()
        self.handle = ctypes.addressof(self._word) ^ HANDLE_MASK

    @property
    def is_set(self) -> bool:
        return bool(self._word.value)

    def start(self) -> None:
        """A run of the graph starts, with the condition set."""
        self._word.value = 1
        self._simulator.adopt(ctypes.addressof(self._word), ctypes.sizeof(self._word))

    def end(self) -> None:
        self._simulator.disown(ctypes.addressof(self._word))


class Module:
    """A loaded PTX module. Its host code is freed when it is collected."""

    def __init__(self, simulator: Simulator, index: Index) -> None:
        self.simulator, self._program = simulator, Program(index, simulator._profile)
        self.entries = tuple(name for name, found in index.definitions.items() if found.is_entry)
        self.target = index.settings["target"]

    def parameters(self, entry: str) -> list[tuple[int, int]]:
        """The offset and size of each parameter in the buffer that `launch` takes."""
        return list(self._program.unit(entry, is_entry=True).parameters)

    def launch(self, entry: str, grid: Shape, block: Shape, params: bytes, shared: int = 0) -> LaunchStats:
        """Run an entry to its end, with `shared` bytes of dynamic shared memory."""
        program, params = self._program, bytes(params)
        with self.simulator._lock:
            kernel = program.kernel(entry, is_lone=tuple(block) == (1, 1, 1))
            check_launch(kernel, program.architecture, grid, block, params, shared)
            return self.simulator._machine.run(program, kernel, _shape(grid), _shape(block), params, int(shared))


def _shape(sizes: Shape) -> Shape:
    x, y, z = map(operator.index, sizes)
    return x, y, z
