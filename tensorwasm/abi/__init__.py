"""What compiled code and the host agree on: the context record, the ambient values and the address windows."""

from __future__ import annotations

from .declarations import Declarations

# Ambients that the host passes to an entry.
CONTEXT = "context"  # pointer to the context record
WINDOWS = "windows"  # the Wasm address of shared memory; the stack ends WINDOW_GAP below it
SCRATCH = "scratch"  # pointer to `scratch_bytes` for each thread of the launch
RESUME = "resume"  # START, CARRY_ON or CATCH_UP
REPLY = "reply"  # the host's answer to that request
TIMEOUT = "timeout"  # nanoseconds that this launch may take
PRODUCT = "product"  # pointer to the temporary matrix of a recognised matmul
MARKS, MARKS_LOW, MARKS_HIGH = "marks", "marks_low", "marks_high"  # a shadow array, and the addresses that it covers
IS_MARKING = "is_marking"  # whether the shadow-array test is to follow the stores, or else the loads
MARKS_LATEST = "marks_latest"  # whether the latest iteration's mark is to stay, or else the earliest's
# Of a kernel that copies a band of a matrix: so many `diagonals` from the lowest on, where the main one is 0.
MATRIX_COPY = (
    *("copy_source", "copy_source_stride", "copy_target", "copy_target_stride"),
    *("copy_columns", "lowest_diagonal", "diagonals"),
)
FIRST_ROW = "first_row"  # of a launch that runs only some of a loop's iterations
SHAPE = "shape"  # of the teams of a parallel nest
BINS_LOW, BINS_BYTES = "bins_low", "bins_bytes"  # the counters of a histogram that each block has a copy of
PROGRESS = "progress"  # pointer to a wavefront's words: how many warps have started, then how far each has come
IS_CHECKED = "is_checked"  # whether a wavefront is to test the order of its accesses
SPARE_STAMPS = "spare_stamps"  # pointer to one for each of its rows
STORED_PAGES = "stored_pages"  # pointer to a byte for each page of memory 0, which an offloaded nest sets as it stores
FIRST_BLOCK = "first_block"  # where a kernel with scratch runs in waves: this wave's first block, x counted first
GRID_DIMS = ("grid_dim_x", "grid_dim_y", "grid_dim_z")  # and the whole grid

# A call entry starts afresh, carries on after its last request, or starts afresh and finds its first one served.
# CATCH_UP + 1 says that two have been served, and so on.
START, CARRY_ON, CATCH_UP = range(3)
ROWS = 1  # among the arguments of a loop's request, after the version: the reply if all its iterations have run

# Ambients that an entry defines for its callees.
PRIVATE = "private"  # pointer to the thread's C stack; its globals lie before it
STACK_START = "stack_start"  # the lowest Wasm address of that stack
STACK_BYTES = "stack_bytes"
SHARED_BYTES = "shared_bytes"
CALL_STACK = "call_stack"  # pointer to the frames of recursive calls
DEADLINE = "deadline"


def memory_base(index: int) -> str:
    return f"memory{index}"


def argument(position: int) -> str:
    return f"argument{position}"


def temporary(number: int) -> str:
    return f"temporary{number}"


def watched(number: int) -> tuple[str, str, str]:
    """For a range that a speculation may store to: its address, its size, and a pointer to any stamps."""
    return f"watched{number}", f"watched{number}_size", f"watched{number}_shadow"


def memory_size(index: int) -> str:
    return f"memory{index}_size"


# The windows lie past the end of linear memory, so an access that is in bounds pays nothing for them. The first place
# that fits is used: AssemblyScript compares its stack pointer as a signed number. Round addresses stay traps.
WINDOW_PLACES = {False: (0x7D5A_0000, 0xFD5A_0000), True: (0x7D5A_0000_0000_0000,)}
WINDOW_GAP = 1 << 16
MAX_STACK_BYTES = 16 << 20


def below_windows(place: int) -> int:
    """The size of the largest memory that leaves room for the windows at this place."""
    return place - WINDOW_GAP - 2 * MAX_STACK_BYTES


GRID_LIMITS = (2**31 - 1, 65535, 65535)  # of every CUDA device
BLOCK_LIMITS = (1024, 1024, 64)
GRID_THREADS = 256  # in each block of a map, and the most in one of a parallel loop
MOST_BINS_BYTES = 16 << 10
SHARED_ALIGNMENT = 128  # of each area: enough for a fragment, and it starts in the first bank
TENSOR_MAP_BYTES = 128
STORED_PAGE_BYTES = 4096  # a store is noted at its first byte, so it may reach a SLOT into the next page
STAMP_BYTES = 8  # of a wavefront
SLOT = 16  # bytes for a value of any type

# The head of the context record, in 32-bit words.
TRAP_CODE = 0  # claimed by compare-and-swap; the winner fills in the rest
TRAP_OFFSET = 4
TRAP_BLOCK = 8
TRAP_THREAD = 20
REQUEST = 32  # 0 when the call has ended, else the number of a request, from 1
FALLBACK = 36  # a loop whose guard failed: its offset times FALLBACK_REASONS, plus the reason
GRID_DEADLINE = 40  # 64 bits, claimed by the first thread of a launch
MAILBOX = 48  # a slot for each result, or for each argument of the request
MIN_MAILBOX_SLOTS = 64

CARRIED, OUT_OF_BOUNDS, OVERLAP, RARE_PATH, UNMEASURED, NOT_A_MATMUL, FALLBACK_REASONS = range(7)
# Only the host finds these.
NO_ROOM, LARGE_SCRATCH, NOT_A_WAVEFRONT, FULL_MEMORY = range(FALLBACK_REASONS, FALLBACK_REASONS + 4)
# The kernels of a parallel loop: every access aligned, vectors aligned to words, or neither. A guard that asks for
# INSPECT_FIRST leaves the choice to the host's test. These are also places among the entries of the loop's request.
ALIGNED, IN_WORDS, UNALIGNED, INSPECT_FIRST, MATMUL_CHECK = range(5)
NEST_TESTED = 8  # added to the version by a guard that has tested a nest in closed form. That allows it teams
APART = 64  # added to that, and to the lanes of a warp, if the nest's test has done most of those of the loops inside
SIZE_CLASS = 128  # added for longer rows, once for each class, so that a graph ends if they need other teams

# Room for a parallel loop, in 64-bit cells. A full mailbox may cover it, since no loop is running then.
TOTALS = MAILBOX + SLOT * MIN_MAILBOX_SLOTS  # of reductions
TOTALS_BYTES = 1024
INSPECTOR = TOTALS + TOTALS_BYTES  # its totals, then the fields of each access group
FIRST_CONFLICT = INSPECTOR  # after a shadow-array test: the complement, in 32 bits, of that iteration's number
PARTIAL_MARK = 1 << 32  # in its place, if the latest marks are to be kept and they do not tell all
CHAIN_BYTES = 24  # of a time loop that the device runs alone, which it does only if no totals reach so far
CHAIN = INSPECTOR - CHAIN_BYTES
INSPECTOR_GROUPS = 96
INSPECTOR_TOTALS = (
    *("side_exit", "misaligned", "misaligned_words", "longest", "work"),  # an inspector counts the first from the end
    *("a", "a_stride", "b", "b_stride", "c", "c_stride", "n", "not_n", "k", "not_k"),  # of a matmul
)
GRID_LEVELS = 3  # the most loops of a nest that number its threads
FIRST_INPUT = 1 + GRID_LEVELS  # among the arguments of a loop's request, after the version and the counts
OWN_ARGUMENTS = 2  # of a loop's kernel, before the inputs
INSPECTOR_STEPS = tuple(f"step{level}" for level in range(GRID_LEVELS))
INSPECTOR_FIELDS = (
    *(f"{span}_{end}" for span in ("all", "first", "row") for end in ("low", "high")),
    *INSPECTOR_STEPS,
    "period",
)
INSPECTOR_BIAS = 1 << 63  # a low end is taken from it, and a high end added to it

# Where iterations have private copies of a stack frame, this table takes the place of the inspector's later groups.
GROUPS_BESIDE_FRAME = 48
FRAME_TABLE = INSPECTOR + 8 * (len(INSPECTOR_TOTALS) + GROUPS_BESIDE_FRAME * len(INSPECTOR_FIELDS))
FRAME_IS_READ = 0  # whether some grain is read before it is written
FRAME_FIRST_WRITER = 4  # the least of the writers
FRAME_WRITERS = 8  # for each grain the last iteration that writes it, from 1; then a byte for each that is read first
MOST_FRAME_BYTES = 4096  # of a thread's copy and its own table, since the driver reserves so much for every thread

# A slot for each warp of a loop that looks for its best element.
ARGMAX_SLOTS = INSPECTOR + 8 * (len(INSPECTOR_TOTALS) + INSPECTOR_GROUPS * len(INSPECTOR_FIELDS))
ARGMAX_SLOTS_BYTES = 48 << 10


def temporary_length(iterations: int) -> int:
    """Enough for the value after the last iteration, and for every level of a scan in whole blocks."""
    return iterations + iterations // (GRID_THREADS - 1) + 8 * GRID_THREADS


def frame_table_bytes(grains: int) -> int:
    return FRAME_WRITERS + 5 * grains


def inspector_total(name: str) -> int:
    return INSPECTOR + 8 * INSPECTOR_TOTALS.index(name)


def inspector_field(group: int, name: str) -> int:
    return INSPECTOR + 8 * (len(INSPECTOR_TOTALS) + group * len(INSPECTOR_FIELDS) + INSPECTOR_FIELDS.index(name))


class ContextLayout:
    """Byte offsets in the context record. A table or segment is a 64-bit pointer, then a 64-bit length."""

    def __init__(self, declarations: Declarations) -> None:
        results = (len(function.signature.results) for function in declarations.functions)
        arguments = (len(function.signature.params) for function in declarations.functions if function.imported)
        self.mailbox_end = MAILBOX + SLOT * max(MIN_MAILBOX_SLOTS, *results, *arguments, 0)
        self.globals = round_up(max(self.mailbox_end, ARGMAX_SLOTS + ARGMAX_SLOTS_BYTES), SLOT)
        self.tables = self.globals + SLOT * len(declarations.globals)
        self.data = self.tables + SLOT * len(declarations.tables)
        self.elements = self.data + SLOT * len(declarations.data)
        # What `memory.size` takes off the size of memory 0, so that an allocator does not see the pages of arrays.
        self.hidden_bytes = self.elements + SLOT * len(declarations.elements)
        self.frames = self.hidden_bytes + SLOT  # of functions that wait for the host


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple
