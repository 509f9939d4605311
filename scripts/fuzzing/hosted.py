"""Makes a case's calls under plain wasmtime and hosted, where nests are offloaded at random iterations."""

from __future__ import annotations

import contextlib
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from random import Random
from unittest import mock

from tensorwasm import wasm
from tensorwasm.abi.declarations import Declarations
from tensorwasm.errors import Trap
from tensorwasm.hosted import mirror, writes
from tensorwasm.hosted.machine import HostedMachine
from tensorwasm.hosted.policy import Action, Arrival, Outcome
from tensorwasm.hosted.settings import Settings
from tensorwasm.hosted.sites import Site
from tensorwasm.ptx.assembler import assemble
from tensorwasm.runtime.machine import Linkage, Machine

from . import choices
from .case import Case
from .differential import AMPLE_SECONDS, LIMITS, Mismatch, State, compare, memories
from .plain import Plain
from .values import memory_image

_HANG_SECONDS = 30
_ACTIONS = {Action.OFFLOAD: 40, Action.STAY: 8, Action.COMPILE: 2, Action.DEMOTE: 0.1}

Side = Machine | Plain


class RandomPolicy:
    """Each site draws from its own numbers, so that a compile on another thread cannot change another's."""

    guards_all = True

    def __init__(self, rng: Random) -> None:
        self.guards_headers = rng.random() < 0.75
        self.why: dict[Site, str] = defaultdict(str)
        self.counts = Counter[str]()
        self._seed = rng.getrandbits(32)
        self._numbers: dict[Site, Random] = {}
        self._arrivals = Counter[Site]()  # in this call

    def _rng(self, site: Site) -> Random:
        return self._numbers.setdefault(site, Random(self._seed + site.offset))

    def budget(self, site: Site) -> int:
        """Budgets grow within a call, or a serial loop would try the device in every iteration."""
        return self._rng(site).randint(1, self._rng(site).choice((1, 3, 12)) << min(self._arrivals[site] // 2, 40))

    def pace(self, site: Site) -> float:
        return float("inf")

    def decide(self, arrival: Arrival) -> Action:
        self._arrivals[arrival.site] += 1
        return self._rng(arrival.site).choices(list(_ACTIONS), list(_ACTIONS.values()))[0]

    def learn(self, arrival: Arrival, outcome: Outcome) -> None:
        self.counts["offloads" if outcome.has_advanced else "given up"] += 1

    def waste(self, seconds: float) -> None:
        """Time is nothing to it."""

    def forgive(self) -> list[Site]:
        sites = list(self._arrivals)
        self._arrivals.clear()
        return sites


def check(case: Case, device: str = "sim", assembles: bool = False) -> Counter[str]:
    """Gives counts of what happened. Raises Mismatch, or whatever the compiler or the device does."""
    rng, module = Random(case.order), wasm.decode(wasm.read_binary(case.module))
    policy, counts = RandomPolicy(rng), Counter[str]()
    settings = Settings(device, exact_nans=True, seed=case.order, policy=policy)
    settings = replace(settings, options={"timeout": AMPLE_SECONDS}) if case.timed else settings
    watcher = rng.choice((writes.watcher, writes.ShadowWrites))
    process, offloader = settings.make(module.binary, rng.random() < 0.5, True, is_reported=rng.random() < 0.5)
    if process.unhooked_reason.startswith("wasmtime refused"):
        raise Mismatch(process.unhooked_reason)

    def hosted(host: _Host) -> Side:
        served = {index: host.serve for index, f in enumerate(module.declarations.functions) if f.imported}
        machine = HostedMachine(process, offloader, Linkage(functions=served))
        machine.start()
        return machine

    with contextlib.closing(offloader), mock.patch.object(mirror, "watcher", watcher), choices.at_random(case.order):
        theirs = _states(module.declarations, case, lambda host: Plain(module, host.serve))
        ours = _states(module.declarations, case, hosted)
        for step, expected in zip(["instantiation", *case.calls], theirs, strict=False):
            if expected["the trap"] in LIMITS:
                counts["cut_short"] = 1
                break
            with process.running(_HANG_SECONDS):
                compare(f"{step!s:.200}", next(ours), expected)
            if step != "instantiation":
                counts.update(calls=1, traps=bool(expected["the trap"]))
                counts["host calls"] += len(expected["what the host saw"])  # type: ignore[arg-type]
    if offloader.failure not in ("", "the instance was closed"):
        raise Mismatch(offloader.failure)
    for nest in offloader.nests.values():
        if nest.why.startswith("it cannot be compiled"):
            raise Mismatch(nest.why)
        if assembles and nest.build and not nest.build.exception():
            assemble(nest.build.result()[0].ptx, offloader.options.arch)
    resumed = sum(nest.device_runs - nest.whole_runs for nest in offloader.nests.values())
    counts.update(policy.counts, resumed=resumed, parallel=policy.counts["offloads"] > 0)
    counts.update(finished=counts["calls"] > counts["traps"])
    return counts


class _Host:
    """It looks at all of memory whenever it is called, and changes some of it then and between calls."""

    def __init__(self, seed: int) -> None:
        self.seen: list[tuple[int, ...]] = []
        self._rng = Random(seed)

    def serve(self, side: Side, args: Sequence[int]) -> list[int]:
        content = bytearray(side.memory_size(0))
        side.read(0, 0, memoryview(content))
        self.seen.append((*args, zlib.crc32(content)))
        self.scribble(side)
        return [self._rng.getrandbits(32)]

    def scribble(self, side: Side) -> None:
        for _ in range(self._rng.choice((0, 1, 8)) if side.memory_size(0) else 0):
            address = self._rng.randrange(side.memory_size(0) - 16)
            side.write(0, address, self._rng.randbytes(self._rng.choice((1, 16))))


def _states(declarations: Declarations, case: Case, make: Callable[[_Host], Side]) -> Iterator[State]:
    host = _Host(case.order)
    try:
        side = make(host)
    except Trap as trap:
        yield {"the trap": trap.kind}
        return
    yield {"the trap": None} | _stored(declarations, side)
    for memory in range(len(declarations.memories)):
        side.write(memory, 0, memory_image()[: side.memory_size(memory)])
    exports = [export.index for export in declarations.exports if export.kind == "function"]
    for call in case.calls:
        state: State = {"the trap": None}
        try:
            state |= {f"result {n}": hex(bits) for n, bits in enumerate(side.call(exports[call.export], call.args))}
        except Trap as trap:
            state["the trap"] = trap.kind
        seen, host.seen = host.seen, []
        yield state | {"what the host saw": seen} | _stored(declarations, side)
        if declarations.memories:
            host.scribble(side)


def _stored(declarations: Declarations, side: Side) -> State:
    numeric = (index for index, declared in enumerate(declarations.globals) if not declared.type.endswith("ref"))
    return {f"global {index}": hex(side.get_global(index)) for index in numeric} | memories(declarations, side)
