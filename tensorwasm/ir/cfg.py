"""Analyses of control flow: order, predecessors, dominators and liveness. None recurses."""

from __future__ import annotations

from collections.abc import Iterable

from .core import Block, Edge, Function, Inst, TensorWasmOp, Value

Incoming = dict[Block, list[tuple[Block, Edge]]]


def _depth_first(function: Function) -> tuple[dict[Block, Block], list[Block]]:
    """Each reachable block's parent, in preorder, and the blocks in postorder."""
    entry = function.entry
    parents, postorder = {entry: entry}, []
    # Last edge first, so that in reverse postorder a block is followed by its first successor.
    stack = [(entry, reversed(entry.edges))]
    while stack:
        block, edges = stack[-1]
        for edge in edges:
            if (target := edge.target) not in parents:
                parents[target] = block
                stack.append((target, reversed(target.insts[-1].edges)))
                break
        else:
            postorder.append(stack.pop()[0])
    return parents, postorder


def reverse_postorder(function: Function) -> list[Block]:
    return _depth_first(function)[1][::-1]


def sort_blocks(function: Function) -> None:
    """Drops unreachable blocks, and puts every block after those that dominate it."""
    function.blocks = reverse_postorder(function)


def incoming_edges(blocks: list[Block]) -> Incoming:
    incoming: Incoming = {block: [] for block in blocks}
    for block in blocks:
        for edge in block.insts[-1].edges:
            incoming[edge.target].append((block, edge))
    return incoming


class Dominators:
    """The dominator tree of the reachable blocks, by Lengauer and Tarjan's algorithm with simple linking."""

    def __init__(self, function: Function) -> None:
        parents, postorder = _depth_first(function)
        blocks = list(parents)
        number = {block: index for index, block in enumerate(blocks)}
        predecessors: list[list[int]] = [[] for _ in blocks]
        for index, block in enumerate(blocks):
            for edge in block.insts[-1].edges:
                predecessors[number[edge.target]].append(index)
        immediate = _immediate_dominators([number[parents[block]] for block in blocks], predecessors)
        self.parents = {block: blocks[parent] for block, parent in zip(blocks[1:], immediate[1:], strict=True)}

        # Each subtree gets a run of numbers. Children go in reverse postorder, so `preorder` is a topological order
        # of the forward edges too.
        sizes = [1] * len(blocks)
        for index in range(len(blocks) - 1, 0, -1):
            sizes[immediate[index]] += sizes[index]
        self._spans = {function.entry: range(len(blocks))}
        self.preorder = blocks.copy()
        next_free = [1] * len(blocks)
        for block in postorder[-2::-1]:
            index = number[block]
            start = next_free[immediate[index]]
            next_free[immediate[index]] += sizes[index]
            next_free[index] = start + 1
            self._spans[block] = range(start, start + sizes[index])
            self.preorder[start] = block
        self.reverse_postorder = postorder[::-1]

    def dominates(self, above: Block, below: Block) -> bool:
        return self._spans[below].start in self._spans[above]

    def positions(self, blocks: Iterable[Block]) -> list[int]:
        """Where the reachable ones are in `preorder`, in order."""
        return sorted([self._spans[block].start for block in blocks if block in self._spans])

    def between(self, incoming: Incoming) -> dict[Block, range]:
        """For each join, positions in `preorder` that include all that can run between it and its immediate dominator.

        Those blocks are below that dominator, and only a cycle leads to the join from any that come after it.
        """
        spans, found = self._spans, {}
        tangled = set()  # each has a child on a cycle with several entries
        for block, sources in incoming.items():
            if len(sources) > 1:
                own, above = spans[block], spans[parent := self.parents[block]]
                latest = max([spans[source].start for source, _ in sources])
                found[block] = range(above.start + 1, own.start if latest < own.start else own.stop)
                if latest >= own.stop:
                    tangled.add(parent)
        return found | {block: spans[self.parents[block]][1:] for block in found if self.parents[block] in tangled}

    def common_dominator(self, blocks: Iterable[Block]) -> Block:
        """The nearest block that dominates them all."""
        found, *others = blocks
        for block in others:
            while not self.dominates(found, block):
                found = self.parents[found]
        return found


def post_dominators(function: Function) -> dict[Block, Block | None]:
    """For each block, the nearest other that every way to an end goes through, if there is one."""
    reverse = Function("reverse", (), ())
    mirrors, op = {block: Block() for block in function.blocks}, TensorWasmOp()

    def lead(source: Block, targets: Iterable[Block]) -> None:
        source.insts = [Inst(op, edges=[Edge(mirrors[target]) for target in targets])]

    lead(reverse.entry, (block for block in function.blocks if not block.edges))
    for block, sources in incoming_edges(function.blocks).items():
        lead(mirrors[block], (source for source, _ in sources))
    parents, originals = Dominators(reverse).parents, {mirror: block for block, mirror in mirrors.items()}
    return {block: originals.get(parents.get(mirror, reverse.entry)) for block, mirror in mirrors.items()}


def _immediate_dominators(parent: list[int], predecessors: list[list[int]]) -> list[int]:
    count = len(parent)
    semi, best, ancestor, immediate = list(range(count)), list(range(count)), [-1] * count, [0] * count
    waiting: dict[int, list[int]] = {}

    def lowest_semi_above(node: int) -> int:
        path, top = [], node
        while ancestor[top] >= 0 and ancestor[ancestor[top]] >= 0:
            path.append(top)
            top = ancestor[top]
        for step in reversed(path):
            above = ancestor[step]
            if semi[best[above]] < semi[best[step]]:
                best[step] = best[above]
            ancestor[step] = ancestor[above]
        return best[node]

    for node in range(count - 1, 0, -1):
        for source in predecessors[node]:
            candidate = source if source < node else semi[lowest_semi_above(source)]
            if candidate < semi[node]:
                semi[node] = candidate
        if semi[node] == parent[node]:  # as for every block with one predecessor
            immediate[node] = parent[node]
        else:
            waiting.setdefault(semi[node], []).append(node)
        ancestor[node] = parent[node]
        for child in waiting.pop(parent[node], ()):
            lowest = lowest_semi_above(child)
            immediate[child] = lowest if semi[lowest] < semi[child] else parent[node]
    for node in range(1, count):
        if immediate[node] != semi[node]:
            immediate[node] = immediate[immediate[node]]
    return immediate


def defining_blocks(blocks: list[Block]) -> dict[Value, Block]:
    home = {param: block for block in blocks for param in block.params}
    for block in blocks:
        for inst in block.insts:
            for result in inst.results:
                home[result] = block
    return home


def live_in(function: Function) -> dict[Block, dict[Value, None]]:
    """The values from other blocks that each block or a later one needs, as ordered sets.

    Walks back from each use to the definition, so the cost is the total length of the live ranges.
    """
    live: dict[Block, dict[Value, None]] = {block: {} for block in function.blocks}
    sources: dict[Block, list[Block]] = {block: [] for block in function.blocks}
    for block in function.blocks:
        for edge in block.edges:
            sources[edge.target].append(block)
    home = defining_blocks(function.blocks)
    for block in function.blocks[1:]:
        own = live[block]
        users: list[Inst | Edge] = [*block.insts, *block.edges]
        for user in users:
            for value in user.args:
                definer = home.get(value, block)
                if definer is block or value in own:
                    continue
                pending = [block]
                for current in pending:
                    if current is not definer and value not in (needed := live[current]):
                        needed[value] = None
                        pending += sources[current]
    return live


def live_out(block: Block, live: dict[Block, dict[Value, None]]) -> dict[Value, None]:
    """What successors need, apart from the arguments on the edges."""
    values: dict[Value, None] = {}
    for target in {edge.target: None for edge in block.edges}:
        values.update(live[target])
    return values
