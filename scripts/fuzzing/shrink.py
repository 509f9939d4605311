"""Shrinks a failing case by greedy edits to its calls and its S-expressions."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import wasmtime

import tensorwasm as tw
from tensorwasm import wasm
from tensorwasm.wasm.validation import validate_for

from .case import Case
from .values import TYPES, literal

_TOKEN = re.compile(r'\(;.*?;\)|;;[^\n]*|"(?:[^"\\]|\\.)*"|[()]|[^\s()]+')
_STATEMENT_LISTS = ("module", "func", "block", "loop", "then", "else", "if")
_WIDTH = 116

Tree = list["Tree | str"]


def shrink(case: Case, still_fails: Callable[[Case], bool]) -> Case:
    for position in reversed(range(len(case.calls))):
        fewer = replace(case, calls=case.calls[:position] + case.calls[position + 1 :])
        case = fewer if still_fails(fewer) else case
    root, interface = _parse(case.wat()), _interface(case.module)

    def holds() -> bool:
        text = _flat(root)
        return _interface(text) == interface and still_fails(replace(case, module=text))

    while _shrink_once(root, holds):
        pass
    return replace(case, module=_pretty(root, 0))


def _load(module: str | bytes) -> wasm.Module:
    """A hosted case may use whatever wasmtime runs."""
    binary = wasm.read_binary(module)
    validate_for(wasmtime.Engine(), binary)
    return wasm.decode(binary)


def _interface(module: str | bytes) -> object:
    """What the calls rely on, or None if the module is not valid."""
    try:
        return [signature.params for signature in _load(module).declarations.exported_signatures().values()]
    except tw.Error:
        return None


def _shrink_once(root: Tree, holds: Callable[[], bool]) -> bool:
    """One sweep from the top down, so that large parts go first."""
    shrunk, pending = False, [root]
    for node in pending:
        for position in reversed(range(len(node))):
            before = list(node)
            for end, replacement in _edits(node, position):
                node[position:end] = replacement
                if holds():
                    shrunk = True
                    break
                node[:] = before
        pending += [child for child in node if isinstance(child, list)]
    return shrunk


def _edits(node: Tree, position: int) -> Iterator[tuple[int, Tree]]:
    child = node[position]
    if isinstance(child, str):
        return
    # Several at once, for values that one statement leaves on the operand stack and the next ones take.
    longest = min(len(node) - position, 8 if node[0] in _STATEMENT_LISTS else 1)
    yield from ((position + count, []) for count in range(longest, 0, -1))
    parts: Tree = [part for part in child if isinstance(part, list) and part[0] not in ("param", "result")]
    if len(parts) > 1:
        yield position + 1, parts
    for part in parts:
        yield position + 1, list(part[1:]) if part[0] in ("then", "else") else [part]
    for type in TYPES if parts else ():
        yield position + 1, [_parse(literal(type, 1))]


def _parse(text: str) -> Tree:
    stack: list[Tree] = [[]]
    for token in _TOKEN.findall(text):
        if token == "(":
            stack.append([])
        elif token == ")":
            done = stack.pop()
            stack[-1].append(done)
        elif not token.startswith((";;", "(;")):
            stack[-1].append(token)
    (root,) = stack[0]
    assert isinstance(root, list)
    return root


def _flat(tree: Tree | str) -> str:
    return tree if isinstance(tree, str) else f"({' '.join(map(_flat, tree))})"


def _pretty(tree: Tree | str, indent: int) -> str:
    if isinstance(tree, str) or indent + len(_flat(tree)) <= _WIDTH:
        return _flat(tree)
    text, inside = "", "\n" + " " * (indent + 2)
    for part in tree:
        is_header = isinstance(part, str) or part[0] in ("export", "param", "result", "local")
        joins = is_header and tree[0] != "module" and len(text.rpartition("\n")[2]) + indent < _WIDTH - 24
        text += ("" if not text else " " if joins else inside) + _pretty(part, indent + 2)
    return f"({text})"
