"""Turns assignable variables into SSA, after Braun et al. (2013), but with every block sealed at the end.

A read with no write before it in its block gives a placeholder. When the control flow is complete, each placeholder
becomes the value at the end of its block's immediate dominator, or a block parameter if a write may lie between them.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable
from itertools import compress

from .cfg import Dominators, Incoming, incoming_edges, reverse_postorder
from .core import Block, Edge, Function, Value, resolve
from .types import ValueType


class Variables:
    """Every path to a read must pass a write, or the variable must have an entry in `initial`."""

    def __init__(self) -> None:
        self.initial: dict[Hashable, Value] = {}
        self._current: defaultdict[Hashable, dict[Block, Value]] = defaultdict(dict)
        self._written_in: defaultdict[Hashable, set[Block]] = defaultdict(set)
        self._placeholders: list[tuple[Hashable, Block, Value]] = []

    def write(self, name: Hashable, block: Block, value: Value) -> None:
        self._current[name][block] = value
        self._written_in[name].add(block)

    def read(self, name: Hashable, block: Block, type: ValueType) -> Value:
        values = self._current[name]
        if block not in values:
            values[block] = Value(type)
            self._placeholders.append((name, block, values[block]))
        return values[block]

    def would_need_over(self, most: int, function: Function) -> bool:
        """Whether `finish` would make more placeholders: one for each variable that is live at each block's start.

        Sets of bits tell in a hundredth of the time. Two sweeps may miss some of what inner loops carry.
        """
        if len(self._placeholders) * len(function.blocks) <= most:
            return False
        numbers: dict[Hashable, int] = {}
        live: defaultdict[Block, int] = defaultdict(int)
        own: defaultdict[Block, int] = defaultdict(int)
        for name, block, _ in self._placeholders:
            live[block] |= 1 << numbers.setdefault(name, len(numbers))
        for name, number in numbers.items():
            for block in self._current[name]:
                own[block] |= 1 << number
        for block in reverse_postorder(function)[::-1] * 2:
            for edge in block.edges:
                live[block] |= live[edge.target] & ~own[block]
        return sum(bits.bit_count() for bits in live.values()) > most

    def finish(self, function: Function, replacements: dict[Value, Value]) -> None:
        """Resolves the placeholders, and applies `replacements` in the same sweep."""
        dominators = Dominators(function) if self._placeholders else None
        function.blocks = dominators.reverse_postorder if dominators else reverse_postorder(function)
        incoming = incoming_edges(function.blocks)
        if dominators:
            self._resolve(dominators, incoming, replacements)
        remove_trivial_params(function, replacements, incoming)

    def _resolve(self, dominators: Dominators, incoming: Incoming, replacements: dict[Value, Value]) -> None:
        parents, between = dominators.parents, dominators.between(incoming)
        writes = {name: dominators.positions(blocks) for name, blocks in self._written_in.items()}

        def merges(positions: list[int], block: Block) -> bool:
            span = between[block]
            return bisect_left(positions, span.start) < bisect_left(positions, span.stop)

        def read_at_end(name: Hashable, block: Block, type: ValueType) -> Value:
            """The blocks that it passes on the way up need no placeholders of their own."""
            values, positions, passed = self._current[name], writes[name], []
            while block not in values and block in parents and not (block in between and merges(positions, block)):
                passed.append(block)
                block = parents[block]
            value = self.read(name, block, type)
            for block in passed:
                values[block] = value
            return value

        while self._placeholders:
            name, block, placeholder = self._placeholders.pop()
            if block not in incoming:
                continue
            if block not in parents or name not in writes:
                replacements[placeholder] = self.initial[name]
            elif len(homes := self._written_in[name]) == 1 and name not in self.initial:  # every path here passes it
                replacements[placeholder] = self._current[name][next(iter(homes))]
            elif block in between and merges(writes[name], block):
                block.params.append(placeholder)
                for source, edge in incoming[block]:
                    edge.args.append(read_at_end(name, source, placeholder.type))
            else:
                replacements[placeholder] = read_at_end(name, parents[block], placeholder.type)


def remove_trivial_params(
    function: Function, replacements: dict[Value, Value], incoming: Incoming | None = None
) -> None:
    """Drops each block parameter that only ever gets one value, and applies `replacements`."""
    drop_trivial_params(function, replacements, incoming or incoming_edges(function.blocks))
    function.substitute(replacements)


def drop_trivial_params(function: Function, replacements: dict[Value, Value], incoming: Incoming) -> bool:
    """Adds their values to `replacements`, for the caller to apply. Says if there were any."""
    before = len(replacements)
    # Most go at first sight. The rest wait for what they depend on.
    sources: dict[Value, tuple[Value, ...]] = {}
    merging = [block for block in function.blocks[1:] if block.params]
    for block in merging:
        for values in zip(block.params, *[edge.args for _, edge in incoming[block]], strict=True):
            param = values[0]  # as its own source, it counts for nothing
            if param not in replacements and (only := _only_other(param, values, replacements)):
                replacements[param] = only
            else:
                sources[param] = values
    if len(replacements) == before:
        return False
    dependents: defaultdict[Value, list[Value]] = defaultdict(list)
    for param, values in sources.items():
        for value in dict.fromkeys(values[1:]):
            dependents[resolve(replacements, value) if value in replacements else value].append(param)

    pending = list(reversed(sources))
    while pending:
        param = pending.pop()
        only = None if param in replacements else _only_other(param, sources[param], replacements)
        if only:
            replacements[param] = only
            # Only `only`, or a parameter that gets both values, can have become trivial. The shorter list has those.
            fewer, more = sorted((dependents.pop(param, []), dependents[only]), key=len)
            fewer = [user for user in fewer if user not in replacements]
            pending += [*fewer, only] if only in sources else fewer
            more += fewer
            dependents[only] = more
    for block in merging:
        if not replacements.keys().isdisjoint(block.params):
            keep_params(block, [param not in replacements for param in block.params], incoming[block])
    return True


def _only_other(param: Value, values: tuple[Value, ...], replacements: dict[Value, Value]) -> Value | None:
    only = None
    for value in values:
        if value in replacements:
            value = resolve(replacements, value)
        if value is not param and value is not only:
            if only:
                return None
            only = value
    return only


def keep_params(block: Block, kept: list[bool], incoming: list[tuple[Block, Edge]]) -> None:
    if not all(kept):
        block.params = list(compress(block.params, kept))
        for _, edge in incoming:
            edge.args = list(compress(edge.args, kept))


def merge_equal_params(function: Function) -> None:
    """Uses one of the parameters of a block that always get the same values, even if only by way of each other.

    It takes all of one type to be equal, and parts those that cannot be (Alpern, Wegman and Zadeck, 1988).
    """
    incoming, leaders = incoming_edges(function.blocks), dict[Value, Value]()
    for block in function.blocks[1:]:
        firsts = {param.type: param for param in reversed(block.params)}
        leaders |= {param: firsts[param.type] for param in block.params}
    is_settled = False
    while not is_settled:
        is_settled = True
        for block in function.blocks[1:]:
            groups: dict[tuple[Value, ...], Value] = {}
            parted = {}
            for row in zip(block.params, *(edge.args for _, edge in incoming[block]), strict=True):
                group_and_sources = tuple(leaders.get(value, value) for value in row)
                parted[row[0]] = groups.setdefault(group_and_sources, row[0])
            is_settled &= parted.items() <= leaders.items()
            leaders |= parted
    function.substitute({param: leader for param, leader in leaders.items() if param is not leader})
