"""Lays a period of steps out as a graph, which the device runs again and again for as long as its condition is set.

There is a node for each launch of each step, and for the moves and readings between them. Mostly that is one for a
sweep. The nodes take turns, and `linking.py` has their code. Counts, addresses and the expected requests are its
parameters, so other arguments need no other code.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from ... import abi
from ...abi.manifest import Entry
from ..device import Launch
from ..launcher import packer
from ..recording import MOVE_GRAIN, Move, Queued, Reading
from .linking import ENTRY, GUARD, MOST_MOVES, Code, guarded
from .steps import Step

_MOST_MOVING_BLOCKS = 1024  # they fill a card
_MOST_CLEARED = 1024  # bytes, by the thread that passes the turn


@dataclass
class Node:
    """It runs after the `foreign` launches, which share its turn.

    It is one launch, or else some moves, which may be none. If it `compares`, the first of those stands for a reading.
    What is small is left to the thread that passes the turn, which saves a node.
    """

    step: Step
    foreign: Sequence[Queued]
    launch: Queued | None = None
    moves: list[Move] = field(default_factory=list)
    compares: bool = False
    ends_step: bool = False
    expects: bytes = b""  # a reading of one word, which follows its launch
    then: Move | None = None  # a clearing for the next node

    @property
    def constants(self) -> bytes:
        return b"".join(move.source for move in self.moves if isinstance(move.source, bytes))

    def has_room_for(self, move: Move) -> bool:
        """The moves of a node are made at once."""
        return 0 < len(self.moves) < MOST_MOVES and not (self.compares and move.target is self.moves[0].target)


class Chain:
    """Its `constants` must be on the device, and the host must make its `first_move` before each run."""

    def __init__(self, serial: Entry, steps: Sequence[Step]) -> None:
        self.nodes: list[Node] = []
        self.first_move: Move | None = None
        for step in steps:
            self._add_nodes(step)
        assert not self.nodes[-1].then, "a step ends with a launch or a reading"
        self.nodes[-1].then = self.first_move
        self.constants = b"".join(node.constants for node in self.nodes)
        kernels = {launch.entry.name: launch.entry for node in self.nodes if (launch := node.launch)}
        foreign = {launch.entry.name for node in self.nodes for launch in node.foreign}
        offsets = {offset for step in steps for offset, _, _ in step.key}
        in_order = tuple(kernels[name] for name in sorted(kernels))
        self.code = Code(serial, in_order, tuple(sorted(foreign)), tuple(sorted(offsets)))

    def _add_nodes(self, step: Step) -> None:
        first, foreign = len(self.nodes), list[Queued]()
        for action in step.actions:
            latest = self.nodes[-1] if self.nodes[first:] and not foreign else None
            match action:
                case Queued(is_foreign=True):
                    foreign.append(action)
                    continue
                case Queued():
                    node = Node(step, foreign, launch=action)
                case Reading(data=data) if latest and len(data) == MOVE_GRAIN:
                    latest.expects = data
                    continue
                case Reading(record, data):
                    node = Node(step, foreign, moves=[Move(record, abi.INSPECTOR, len(data), data)], compares=True)
                case Move() if not foreign and self._hand_back(action):
                    continue
                case Move() if latest and latest.has_room_for(action):
                    latest.moves.append(action)
                    continue
                case Move():
                    node = Node(step, foreign, moves=[action])
            self.nodes.append(node)
            foreign = []
        if foreign or len(self.nodes) == first:
            self.nodes.append(Node(step, foreign))
        self.nodes[-1].ends_step = True

    def _hand_back(self, move: Move) -> bool:
        """To the node before, if it is a small clearing and that has none yet."""
        earlier = self.nodes[-1].then if self.nodes else self.first_move
        if earlier or move.source is not None or move.size > _MOST_CLEARED:
            return False
        if self.nodes:
            self.nodes[-1].then = move
        else:
            self.first_move = move
        return True

    def launches(self, ambients_of: Callable[[Entry], Mapping[str, int]], constants: int) -> list[Launch]:
        """The graph's, given the address of the constants."""
        launches, names = [], self.code.parameters
        for turn, node in enumerate(self.nodes):
            offset, following = node.step.offset, (turn + 1) % len(self.nodes)
            for each in node.foreign:
                ambients, name = {**ambients_of(each.entry), **each.ambients}, guarded(each.entry.name)
                params = GUARD.pack(ambients[abi.CONTEXT], turn) + packer(each.entry)(ambients, each.args)
                launches.append(Launch(name, each.grid, each.block, params, each.shared_bytes, offset))
            values = {**ambients_of(self.code.serial), **_of_transition(node, self.nodes[following].step)}
            if launch := node.launch:
                values |= {**ambients_of(launch.entry), **self._of_launch(launch, node.step)}
                shape = launch.grid, launch.block, launch.shared_bytes
            else:
                values |= _of_moves(node, constants)
                blocks = max((move.size for move in node.moves), default=0) // (MOVE_GRAIN * abi.GRID_THREADS) + 1
                shape = (min(blocks, _MOST_MOVING_BLOCKS), 1, 1), (abi.GRID_THREADS, 1, 1), 0
            values |= {**node.step.temporaries, "turn": turn, "next_turn": following}
            params = b"".join(values.get(name, 0).to_bytes(8, "little") for name in names)
            launches.append(Launch(ENTRY, *shape[:2], params, shape[2], offset))
            constants += len(node.constants)
        return launches

    def _of_launch(self, launch: Queued, step: Step) -> dict[str, int]:
        (count, second), kernel = launch.args, 1 + self.code.kernels.index(launch.entry)
        return {**launch.ambients, "kernel": kernel, "arg0_per_row" if step.rows else "arg0": count, "arg1": second}


def _of_moves(node: Node, constants: int) -> dict[str, int]:
    values = {"compares0": int(node.compares)}
    for number, (target, to, size, source, start) in enumerate(node.moves):
        if isinstance(source, bytes):
            address, constants = constants, constants + size
        else:
            address = source.address + start if source else 0
        values |= {f"target{number}": target.address + to, f"source{number}": address, f"bytes{number}": size}
    return values


def _of_transition(node: Node, following: Step) -> dict[str, int]:
    """The parameters of what comes after a node's kernel."""
    rows = following.rows or range(2**64)
    values = {"ends_step": node.ends_step, "reply_per_row" if node.step.rows else "reply": node.step.reply}
    values |= {"fewest_rows": rows.start, "more_rows": rows.stop - 1 - rows.start}
    for offset, mask, value in following.key:
        values |= {f"mask{offset}": mask, f"value{offset}": value}
    if node.expects:
        values |= {"expected": int.from_bytes(node.expects, "little"), "expected_mask": 2**64 - 1}
    if node.then:
        values |= {"clear": node.then.target.address + node.then.to, "clear_bytes": node.then.size}
    return values
