"""The state of a launch, as the scheduler, compiled PTX and Python all see it."""

from __future__ import annotations

from enum import IntEnum

from .dialect import Array, Record

LANES = 32
FULL_WARP = 0xFFFFFFFF
MAX_WARPS = 32
HORIZON = MAX_WARPS + 1  # words in a horizon: the engine that lands bulk copies counts as a warp
BARRIERS = 16
MAX_BULKS = MAX_PRODUCTS = 1024  # in flight, in a block and in a warp
MAX_MAPS = 256  # tensor maps that one block acquires

# Shared and local addresses start above zero, so that a null pointer faults.
SHARED_START = LOCAL_START = 1024
# Where those two spaces appear among generic addresses: far from anything that a host can map.
SHARED_WINDOW = 0x5A << 56
LOCAL_WINDOW = 0x5B << 56
PARAMETER_WINDOW = 0x5C << 56  # only tensor maps are read through it
WINDOW_BITS = 32

RECENT_REGIONS = 64
MAX_RACES = 4

LOG_BACKLOG = 1 << 13  # words that a lane may log ahead of the others in its warp
CALL_DEPTH = 1 << 48  # taken from a segment's key for each call, so that lanes inside one go first


class Stop(IntEnum):
    """Why a compiled function gave control back."""

    RETURN = 0
    CALL = 1
    EXIT = 2
    PAUSE = 3  # its time slice is over
    WARP = 4  # it waits at a warp-wide instruction
    BARRIER = 5
    SLEEP = 6  # until something happens to an mbarrier


class Request(IntEnum):
    """Why the scheduler gave control back to Python."""

    DONE = 0
    FAULT = 1
    COMPILE = 2  # a thread needs `Launch.uncompiled`
    MEMORY = 3  # another block needs a place to live
    BREATHE = 4  # time to look at signals and hot functions


class Access(IntEnum):
    READ = 0
    WRITE = 1
    ATOMIC = 2  # also volatile, relaxed, acquire and release accesses: none of them can race


class Space(IntEnum):
    GENERIC = 0
    GLOBAL = 1
    SHARED = 2
    LOCAL = 3


class Way(IntEnum):
    """How a request treats the caches. Only the first two leave their sectors in L1."""

    READ = 0
    WRITE = 1
    COHERENT_READ = 2
    COPY = 3  # the source of a cp.async
    ATOMIC = 4


class Level(IntEnum):
    L1 = 1
    L2 = 2
    MEMORY = 3


class Meeting(IntEnum):
    """Which threads an instruction waits for."""

    MASK = 0  # the live lanes of its member mask, at any instruction with the same opcode
    ALIGNED = 1  # all of them, at this very instruction
    PRESENT = 2  # nobody: it takes the lanes that happen to be there


class Function(Record):
    code: int  # zero until compiled
    frame_size: int
    heat: int  # instructions run
    lone: Function  # the version that counts for itself, with the same frame


class Frame(Record):
    """One activation of a function. Its registers follow it in memory."""

    resume: int  # where to go on; zero is the start
    function: Function
    caller: Frame
    path: int  # a hash of the call sites that lead here


class Operation(Record):
    """One opcode of a warp-wide instruction or barrier."""

    meeting: int
    handler: Array[int]  # the slot of a routine that takes (operation, warp, lanes)
    detail: int  # for the handler: a mode, or the address of a record


class Copy(Record):
    """A cp.async in flight, in its thread's queue; or a free record, in the block's list of those."""

    next: Copy
    destination: int
    source: int
    size: int
    supplied: int  # the bytes that are read; the rest become zero
    line: int
    group: int


class Barrier(Record):
    """The state of a barrier that is used with a thread count."""

    opened: int  # the block's clock at the first arrival
    count: int
    arrived: int
    waiting: int  # a bit for each warp
    yeas: int
    nays: int
    horizon: Array[int]  # as in `Warp`, of all that have arrived


class Mbarrier(Record):
    location: int
    count: int
    pending: int  # arrivals
    bytes_due: int
    phase: int
    horizon: Array[int]  # of all that have arrived
    completed: Array[int]  # the same, when the last phase ended


class Bulk(Record):
    """A bulk tensor copy in flight, or a free record, in the block's list of those."""

    next: Bulk
    thread: Thread
    barrier: Mbarrier  # null for a store
    box: int  # its shared address
    size: int
    line: int
    group: int
    began: int  # a stamp, as in `races`


class Issued(Record):
    """A warp's share of a wgmma in flight."""

    step: int
    function: Function
    group: int
    began: int
    a: int  # a descriptor, or a digest of registers
    b: int


class Thread(Record):
    count: int  # instructions run; first, as compiled code updates it in every basic block
    limit: int  # the count at which its time slice ends
    launch: Launch
    block: Block
    warp: Warp
    index: int
    lane: int
    x: int
    y: int
    z: int
    frame: Frame
    stack: Frame
    local: int
    transfer: Array[int]  # arguments and results of calls and of warp-wide instructions
    callee: Function
    operation: Operation  # what it waits at, with the next two fields
    mask: int  # the member mask, or the barrier's number
    line: int
    synced: int  # the block's clock after its last bar.warp.sync
    oldest_copy: Copy
    newest_copy: Copy
    groups: int  # of copies, committed so far
    bulk_groups: int
    fenced: int  # the block's clock after its last fence.proxy.async
    log_start: int  # the rest is for the profile
    log: int  # where the next word goes
    replayed: Array[int]  # the first word that has not been counted
    depth: int  # in multiples of CALL_DEPTH, and negative


class Warp(Record):
    """The masks have a bit for each lane. A live lane that is not ready, waiting or asleep is at a barrier."""

    threads: Array[Thread]
    whole: Thread  # stands for the warp when it accesses memory as one
    present: int
    alive: int
    ready: int
    waiting: int
    parked: int  # at a barrier with a thread count
    asleep: int
    issued: Array[Issued]
    issued_count: int
    groups: int  # of wgmma, committed so far
    index: int
    horizon: Array[int]  # for each warp, the time before which its accesses are ordered with this one's next
    chain: Chain  # the rest is for the profile
    log_set: int  # a bit, for the set that its threads point to
    holds_logs: int
    is_lone: int  # one lane is left, and all that was logged has been replayed
    level: int  # the farthest that a load of the present round has reached
    instructions: int


class Cell(Record):
    """What the race detector remembers of one byte, or one word, of shared memory."""

    writer: int
    reader: int
    other_reader: int
    split: int


class Block(Record):
    """A place for a resident block, reused by one block after another. Its threads and memory follow it."""

    next: Block
    running: int
    x: int
    y: int
    z: int
    warps: Array[Warp]
    threads: Array[Thread]
    shared: int
    cells: Array[Cell]
    clock: int  # ticks at every synchronisation
    start_time: int
    barrier_time: int
    polls: int
    barriers: Array[Barrier]
    copies: Array[Copy]
    copies_used: int
    free_copy: Copy
    copier: Thread  # stands for the engine that lands bulk copies
    newest_bulk: Bulk
    free_bulk: Bulk
    bulks_used: int
    maps_acquired: int
    mbarriers_used: int
    timeouts: int  # since anything happened to an mbarrier


class Region(Record):
    start: int
    end: int


class Race(Record):
    location: int
    earlier: int  # stamps, as in `races`
    later: int
    earlier_wrote: int
    later_wrote: int
    x: int
    y: int
    z: int


class Use(Record):
    """An access in a segment, whose address each lane logs."""

    space: int
    way: int
    marks: int  # as in `caches`
    size: int
    is_guarded: int
    is_awaited: int  # it has a result
    opens_round: int  # it cannot be issued until the loads before it have arrived


class Segment(Record):
    """A straight run of instructions. In a log, its key is followed by one address for each use."""

    uses: Array[Use]
    use_count: int
    steps: int
    instructions: int
    counts: Array[int]  # for each of `segments.COUNTERS`
    runs: int  # by warps, in this launch
    counted_runs: int  # those whose requests have been counted, or stood for
    next: Segment  # among those that have run


class Chain(Record):
    """It starts with an array: the rounds of loads, by the farthest `Level` that each reached."""

    empty_rounds: int
    l1_loads: int
    l2_loads: int
    memory_loads: int
    steps: int


class Profile(Record):
    # The slots of routines. Called this way, they are compiled only for a simulator that profiles.
    lend_logs: Array[int]
    replay: Array[int]
    finish_block: Array[int]
    count_tile: Array[int]
    count_bulk: Array[int]

    log_area: int  # resident blocks share it, so a block's logs are emptied at the end of its turn
    log_size: int  # of each thread's
    free_logs: int  # a bit for each set of a warp's worth
    visited: Segment
    members: Array[int]  # the lanes that are being replayed, and the place in the log of each
    logs: Array[int]
    addresses: Array[int]  # of one request, and the lane of each
    lanes: Array[int]
    line_numbers: Array[int]
    line_sectors: Array[int]
    depths: Array[int]  # how many words each bank must give, and those words
    bank_words: Array[int]

    regions: Array[Region]
    region_count: int
    line_tables: Array[int]  # for each region
    first_line: int  # of the region that was used last, as are the next two
    last_line: int
    line_words: Array[int]  # by the number of the line
    clock: int  # ticks when a line enters the L1 cache
    epoch: int  # the clock at the start of the launch
    atomic_counters: Array[int]  # for words, then for sectors
    atomic_base: int

    # The totals, as in `profile.Work` and `LaunchStats`.
    slowest_block: Chain
    all_blocks: Chain
    busiest_block: int
    requests: int
    lines: int
    global_sectors: int
    l1_passes: int
    shared_passes: int
    bank_conflicts: int
    l2_sectors: int
    sectors_read: int
    sectors_written: int
    atomic_sectors: int
    atomic_contention: int
    async_bytes: int
    bulk_bytes: int


class Layout(Record):
    """The shape of a kernel's blocks, and the offsets of their parts from the `Block` record."""

    x: int
    y: int
    z: int
    thread_count: int
    warp_count: int
    transfer_size: int
    stack_size: int
    local_size: int
    private_size: int  # those three together, rounded up
    shared_size: int
    dynamic_shared_size: int
    copy_count: int
    barriers: int
    horizons: int
    warps: int
    chains: int
    threads: int
    shared: int
    cells: int
    private: int
    copies: int
    bulks: int
    maps: int
    mbarriers: int
    issued: int
    size: int


class Launch(Record):
    entry: Function
    layout: Layout
    parameters: int
    parameter_size: int
    symbols: Array[int]  # the address of each shared and local variable
    grid_x: int
    grid_y: int
    grid_z: int
    random: int
    scratch: int  # memory for one instruction at a time

    regions: Array[Region]  # global memory, sorted
    region_count: int
    recent: Array[Region]  # the region last used from each line, modulo RECENT_REGIONS

    block_count: int
    started: int
    next_block: int
    block_step: int  # coprime with block_count, so that stepping visits every block
    current: Block  # in a ring of resident blocks
    resident: int
    running: int
    wanted_resident: int
    max_resident: int
    fruitless_turns: int
    spare: Block  # memory that Python supplied for one more
    uncompiled: Function
    work: int  # since Python last had control

    instructions: int
    span: int
    mma: int
    races: Array[Race]
    race_count: int
    profile: Profile  # null unless profiling

    cause: int
    culprit: Thread
    fault_line: int
    fault_value: int
    fault_size: int
