"""Runs the threads of a launch, one at a time.

A thread runs until it exits, waits, or uses up its time slice. A warp's turn lasts while any of its lanes can go on,
so warps drift as far apart as barriers allow. A block runs to its end unless it polls memory; then it shares the
processor with other blocks, and more are admitted for as long as none finishes.

All state is in the records, so `run` can return to Python between any two rounds and be called again.
"""

from __future__ import annotations

from typing import cast

from .dialect import WORD, Array, invoke, routine
from .faults import Cause, fault
from .garbage import draw, scramble
from .state import (
    BARRIERS,
    CALL_DEPTH,
    HORIZON,
    LANES,
    MAX_PRODUCTS,
    Barrier,
    Block,
    Bulk,
    Cell,
    Chain,
    Copy,
    Frame,
    Function,
    Issued,
    Launch,
    Request,
    Stop,
    Thread,
    Warp,
)
from .waiting import release_barrier, release_lanes

SLICE = 4096  # instructions; a turn gives each lane between one and two of these
POLL_COST = 1024  # what a look at memory that another thread may change takes from the slice
IDLE_WEIGHT = 256
POLLS_PER_TURN = 16 * IDLE_WEIGHT  # for each thread of a block, before the next block gets a turn
BREATH = 1 << 21  # instructions between two returns to Python
ROUND_COST = 256  # counted as work, so that rounds of very few instructions also add up to a breath
SCRAMBLED_LOCAL = 2048  # bytes at each end of local memory; filling it all would commit it all


@routine
def poll(thread: Thread, idle: int) -> None:
    """An atomic that changes memory is seldom a wait, so it weighs less than one that is idle, or than a load."""
    thread.limit -= POLL_COST
    thread.block.polls += IDLE_WEIGHT if idle else 1


def enter(thread: Thread, frame: Frame, function: Function, path: int) -> None:
    scramble(thread.launch, cast(int, frame) + Frame.SIZE, function.frame_size - Frame.SIZE)
    frame.resume = 0
    frame.function = function
    frame.caller = thread.frame
    frame.path = path
    thread.frame = frame


def run_thread(thread: Thread) -> int:
    """Calls and returns pass through here, so a thread needs no host stack and can stop at any depth."""
    launch = thread.launch
    while True:
        frame = thread.frame
        function = frame.function.lone if thread.warp.is_lone else frame.function
        if not function.code:
            launch.uncompiled = function
            return Stop.PAUSE
        before = thread.count
        stop = invoke(function.code, thread, frame)
        function.heat += thread.count - before
        launch.work += thread.count - before
        if stop == Stop.CALL:
            path = (frame.path + frame.resume) * 0x2545F4914F6CDD1D
            enter(thread, cast(Frame, cast(int, frame) + function.frame_size), thread.callee, path)
            thread.depth -= CALL_DEPTH
            if thread.count > thread.limit:
                return Stop.PAUSE
        elif stop == Stop.RETURN:
            thread.frame = frame.caller
            thread.depth += CALL_DEPTH
        else:
            return stop


def shuffled(step: int, key: int) -> int:
    """A permutation of 0..31 for each key."""
    return (step * (key | 1) + (key >> 8)) & 31 ^ key >> 16 & 31


def run_warp(launch: Launch, warp: Warp) -> None:
    allowance = SLICE + (draw(launch) & SLICE - 1)
    runnable = warp.ready
    if launch.profile and not warp.holds_logs:
        warp.is_lone = warp.alive.bit_count() == 1
        if not warp.is_lone:
            invoke(launch.profile.lend_logs[0], launch.profile, warp)
    for lane in range(warp.alive.bit_length()):
        warp.threads[lane].limit = warp.threads[lane].count + allowance
    while runnable:
        key = draw(launch)
        for step in range(LANES):
            lane = shuffled(step, key)
            if runnable >> lane & 1:
                thread = warp.threads[lane]
                stop = run_thread(thread)
                if launch.cause:
                    return
                if stop != Stop.PAUSE:
                    warp.ready ^= 1 << lane
                if stop == Stop.WARP:
                    warp.waiting |= 1 << lane
                elif stop == Stop.SLEEP:
                    warp.asleep |= 1 << lane
                elif stop == Stop.EXIT:
                    warp.alive ^= 1 << lane
                    launch.instructions += thread.count
                    launch.span = max(launch.span, thread.count)
        runnable = release_lanes(warp) if warp.waiting else 0
    if warp.holds_logs and not launch.cause:
        invoke(launch.profile.replay[0], launch.profile, warp, warp.ready)


def run_round(launch: Launch, block: Block) -> bool:
    """Give each warp a turn. Returns whether any thread is left."""
    key = draw(launch)
    alive = 0
    ready = 0
    for step in range(LANES):
        index = shuffled(step, key)
        if index < launch.layout.warp_count and not launch.cause:
            warp = block.warps[index]
            if warp.ready:
                run_warp(launch, warp)
            alive |= warp.alive
            ready |= warp.ready
    if alive and not ready and not launch.cause:
        release_barrier(launch, block)
    if not alive and block.newest_bulk:
        fault(block.newest_bulk.thread, Cause.ABANDONED_COPY, block.newest_bulk.line, 0, 0)
    launch.work += ROUND_COST
    return alive != 0


def furnish_thread(launch: Launch, block: Block, index: int, warp: Warp) -> Thread:
    thread = block.threads[index]
    thread.launch = launch
    thread.block = block
    thread.warp = warp
    thread.index = index
    thread.lane = index % LANES
    return thread


def furnish(launch: Launch, block: Block) -> None:
    """Lay out a block's place in memory that is zero up to `Layout.private`, and add it to the ring."""
    layout = launch.layout
    base = cast(int, block)
    block.warps = cast(Array[Warp], base + layout.warps)
    block.threads = cast(Array[Thread], base + layout.threads)
    block.shared = base + layout.shared
    block.cells = cast(Array[Cell], base + layout.cells)
    block.copies = cast(Array[Copy], base + layout.copies)
    block.barriers = cast(Array[Barrier], base + layout.barriers)
    for index in range(BARRIERS):
        block.barriers[index].horizon = cast(Array[int], base + layout.horizons + index * HORIZON * WORD)
    for index in range(layout.warp_count):
        warp = block.warps[index]
        warp.index = index
        warp.chain = cast(Chain, base + layout.chains + index * Chain.SIZE)
        warp.horizon = cast(Array[int], base + layout.horizons + (BARRIERS + index) * HORIZON * WORD)
        warp.threads = cast(Array[Thread], block.threads[index * LANES])
        warp.whole = furnish_thread(launch, block, layout.thread_count + index, warp)
        warp.present = (1 << min(LANES, layout.thread_count - index * LANES)) - 1
        warp.issued = cast(Array[Issued], base + layout.issued + index * MAX_PRODUCTS * Issued.SIZE)
    engine = block.warps[layout.warp_count]
    engine.index = layout.warp_count
    block.copier = furnish_thread(launch, block, layout.thread_count + layout.warp_count, engine)
    for index in range(layout.thread_count):
        thread = furnish_thread(launch, block, index, block.warps[index // LANES])
        thread.x = index % layout.x
        thread.y = index // layout.x % layout.y
        thread.z = index // layout.x // layout.y
        private = base + layout.private + index * layout.private_size
        thread.transfer = cast(Array[int], private)
        thread.stack = cast(Frame, private + layout.transfer_size)
        thread.local = private + layout.transfer_size + layout.stack_size
        edge = min(layout.local_size, SCRAMBLED_LOCAL)
        scramble(launch, thread.local, edge)
        scramble(launch, thread.local + layout.local_size - edge & ~7, edge)
    block.next = block
    if launch.resident:
        block.next = launch.current.next
        launch.current.next = block
    launch.current = block
    launch.resident += 1


def start_block(launch: Launch, block: Block) -> None:
    layout = launch.layout
    block.x = launch.next_block % launch.grid_x
    block.y = launch.next_block // launch.grid_x % launch.grid_y
    block.z = launch.next_block // launch.grid_x // launch.grid_y
    launch.next_block = (launch.next_block + launch.block_step) % launch.block_count
    launch.started += 1
    launch.running += 1
    block.running = 1
    block.polls = 0
    block.clock += 1
    block.start_time = block.barrier_time = block.clock
    block.copies_used = block.bulks_used = block.maps_acquired = block.mbarriers_used = block.timeouts = 0
    block.free_bulk = cast(Bulk, 0)
    block.free_copy = cast(Copy, 0)
    scramble(launch, block.shared, layout.shared_size)
    launch.work += layout.shared_size // 64 + layout.thread_count * 16
    for index in range(layout.warp_count):
        warp = block.warps[index]
        warp.alive = warp.ready = warp.present
        warp.issued_count = 0
    for index in range(layout.thread_count):
        thread = block.threads[index]
        thread.count = thread.depth = 0
        thread.oldest_copy = cast(Copy, 0)
        enter(thread, thread.stack, launch.entry, 0)


def return_logs(launch: Launch, block: Block) -> None:
    """Before another block runs, since there are only enough for one."""
    if launch.profile:
        for index in range(launch.layout.warp_count):
            invoke(launch.profile.replay[0], launch.profile, block.warps[index], 0)


def end_turn(launch: Launch, block: Block) -> None:
    """Move on from a block that keeps polling. If all of them do, they may be waiting for one that has not started."""
    return_logs(launch, block)
    block.polls = 0
    launch.current = block.next
    launch.fruitless_turns += 1
    if launch.fruitless_turns >= launch.resident:
        launch.fruitless_turns = 0
        launch.wanted_resident = min(2 * launch.resident, launch.max_resident)


@routine
def run(launch: Launch) -> int:
    launch.work = 0
    launch.uncompiled = cast(Function, 0)
    while launch.running or launch.started < launch.block_count:
        unstarted = launch.started < launch.block_count
        if unstarted and launch.resident < launch.wanted_resident:
            if not launch.spare:
                return Request.MEMORY
            if launch.resident:
                return_logs(launch, launch.current)
            furnish(launch, launch.spare)
            launch.spare = cast(Block, 0)
        block = launch.current
        if not block.running:
            if not unstarted:
                launch.current = block.next
                continue
            start_block(launch, block)
        alive = run_round(launch, block)
        if launch.cause:
            return Request.FAULT
        if not alive:
            if launch.profile:
                invoke(launch.profile.finish_block[0], launch.profile, block, launch.layout.warp_count)
            block.running = 0
            launch.running -= 1
            launch.fruitless_turns = 0
        elif block.polls > POLLS_PER_TURN * launch.layout.thread_count:
            end_turn(launch, block)
        if launch.uncompiled:
            return Request.COMPILE
        if launch.work > BREATH:
            return Request.BREATHE
    return Request.DONE
