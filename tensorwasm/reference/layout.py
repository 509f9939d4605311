"""Where things lie: in the scratch memory that Python and the driver share, and in the windows of a launch or map."""

from __future__ import annotations

from dataclasses import dataclass

from ..abi.declarations import PAGE_BYTES, Declarations, ValueType

# Offsets in the scratch memory.
GRID = 0  # three i32
BLOCK = 12  # three i32
LINEAR_BYTES = 24  # i64: the size of memory 0 without the windows
SHOWN_PAGES = 32  # i64: what `memory.size` gives for memory 0, which leaves out the hidden pages
HAS_MEASURED = 40  # i32: whether the module has been told that size
AREA_SIZES = 1024  # an i32 for each shared area
VALUES = 4096  # a slot for each argument or result
COLUMNS = 1 << 15  # a batch of a map: its arguments, then its results, 8 bytes an element
COLUMN_BYTES = 1 << 20
GLOBALS = COLUMNS + COLUMN_BYTES  # a slot for each global
SLOT_BYTES = 16

AREAS = 256
AREA_BYTES = 256 << 10  # more than any GPU gives a block
AREAS_HOME = 1 << 20  # behind linear memory; the gap keeps an address positive without its instruction's offset


def scratch_pages(declarations: Declarations) -> int:
    return (GLOBALS + SLOT_BYTES * len(declarations.globals)) // PAGE_BYTES + 1


def batch_rows(columns: int) -> int:
    return COLUMN_BYTES // 8 // max(columns, 1)


def address_type(declarations: Declarations, memory: int = 0) -> ValueType:
    return "i64" if declarations.memories and declarations.memories[memory].is_64 else "i32"


@dataclass(frozen=True)
class Windows:
    """A thread sees its block's shared areas and its own C stack at the top of the address space of memory 0.

    They are kept behind the end of the launch's copy of that memory: a gap, the areas, then a stack per store.
    Hooks translate each access, so nothing else past the end can be reached, and linear memory keeps no trace.
    """

    address_bits: int
    stack_bytes: int
    has_areas: bool

    @property
    def areas_bytes(self) -> int:
        return AREAS * AREA_BYTES if self.has_areas else 0

    @property
    def areas_start(self) -> int:
        return (1 << self.address_bits) - 2 * AREAS * AREA_BYTES

    @property
    def stack_floor(self) -> int:
        """An access between here and the stack's start is an overflow of the stack."""
        return self.areas_start + AREAS * AREA_BYTES

    @property
    def stack_start(self) -> int:
        return self.stack_top - self.stack_bytes

    @property
    def stack_top(self) -> int:
        return (1 << self.address_bits) - PAGE_BYTES

    def stack_home(self, store: int) -> int:
        """How far behind the end of linear memory that store's stack is kept."""
        return AREAS_HOME + self.areas_bytes + store * self.stack_bytes
