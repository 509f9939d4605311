"""The simulator's public classes."""

from __future__ import annotations

import operator
import threading

from .limits import Shape, check_launch
from .machine import LaunchStats, Machine
from .memory import AddressSpace, Allocation
from .parser import Index, index_module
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

    def load(self, ptx_text: str) -> Module:
        """Index a module. Each function is read and compiled when a launch first needs it."""
        return Module(self, index_module(ptx_text))


class Module:
    """A loaded PTX module. Its host code is freed when it is collected."""

    def __init__(self, simulator: Simulator, index: Index) -> None:
        self._simulator, self._program = simulator, Program(index, simulator._profile)
        self.entries = tuple(name for name, found in index.definitions.items() if found.is_entry)
        self.target = index.settings["target"]

    def parameters(self, entry: str) -> list[tuple[int, int]]:
        """The offset and size of each parameter in the buffer that `launch` takes."""
        return list(self._program.unit(entry, is_entry=True).parameters)

    def launch(self, entry: str, grid: Shape, block: Shape, params: bytes, shared: int = 0) -> LaunchStats:
        """Run an entry to its end, with `shared` bytes of dynamic shared memory."""
        program, params = self._program, bytes(params)
        with self._simulator._lock:
            kernel = program.kernel(entry, is_lone=tuple(block) == (1, 1, 1))
            check_launch(kernel, program.architecture, grid, block, params, shared)
            return self._simulator._machine.run(program, kernel, _shape(grid), _shape(block), params, int(shared))


def _shape(sizes: Shape) -> Shape:
    x, y, z = map(operator.index, sizes)
    return x, y, z
