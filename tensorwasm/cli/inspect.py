"""`tensorwasm inspect`: what each export became. The text is drawn from the JSON, so the two cannot disagree."""

from __future__ import annotations

import json
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from .. import pipeline, wasm
from ..abi.declarations import Export
from ..abi.manifest import CompiledFunction, Entry, Manifest
from ..diagnostics.places import brief
from ..diagnostics.remarks import Remark, remarks_of
from ..errors import UsageError, printable
from ..options import Options
from ..program import Program, compile_module
from ..ptx.assembler import Resources, assemble, why_no_assembler
from .files import load_saved, ptx_in, read_input
from .progress import show_progress

Plain = dict[str, Any]

_ROLES = ("call", "launch", "map")
_COLUMNS = {
    "name": "entry",
    "role": "role",
    "registers": "registers",
    "spill_bytes": "spilt bytes",
    "local_bytes": "local bytes",
    "shared_bytes": "shared bytes",
}
_MOST_NAMED = 3  # of the functions whose loops are not listed
_TEXT_COLUMNS = ("name", "role")


def inspect_command(request: Namespace) -> None:
    options = Options.of(**request.options)
    content = read_input(request)
    if request.schedule:
        _print_schedules(content, options, request.json)
        return
    with show_progress("compiling"):
        ptx = ptx_in(content)
        program = compile_module(wasm.load(content), options) if ptx is None else load_saved(ptx, request.options)
        report = _report(program, request.all_loops)
    print(json.dumps(report) if request.json else "\n".join(map(printable, _lines(report))))


def _print_schedules(content: bytes, options: Options, as_json: bool) -> None:
    if as_json:
        raise UsageError("--schedule prints text, so it takes no --json")
    if ptx_in(content):
        raise UsageError("PTX does not keep its schedules; give --schedule the .wasm or .wat file")
    with show_progress("compiling"):
        text = pipeline.schedule_text(pipeline.lower_module(wasm.load(content)), options)
    print("\n".join(map(printable, text.splitlines())) or "no call of an export reaches a loop")


def _report(program: Program, all_loops: bool) -> Plain:
    manifest = program.manifest
    missing = why_no_assembler()
    resources = {} if missing else assemble(program.ptx, manifest.arch).entries
    functions = manifest.exported_functions()
    exports = [
        export for export in manifest.declarations.exports if export.kind != "function" or export.name in functions
    ]
    entries = [pair for function in manifest.functions for pair in _entries_of(function)]
    entries += [("launch", function.proven) for function in manifest.functions if function.proven]
    entries += [(request.kind, entry) for request in manifest.requests for entry in request.entries]
    entries += [("matmul", entry) for matmul in manifest.matmuls for entry in matmul.entries]
    return {
        "arch": manifest.arch,
        "exports": [_export(manifest, export, functions.get(export.name), all_loops) for export in exports],
        "entries": [_entry(role, entry, resources) for role, entry in dict.fromkeys(entries)],
        "no_registers_reason": missing,
    }


def _entries_of(function: CompiledFunction) -> list[tuple[str, Entry]]:
    return [(role, entry) for role in _ROLES if (entry := getattr(function, role))]


def _export(manifest: Manifest, export: Export, function: CompiledFunction | None, all_loops: bool) -> Plain:
    if function is None:
        return {"name": export.name, "kind": export.kind}
    remarks = remarks_of(manifest, [function])
    unlisted = [remark for remark in remarks if not (remark.is_users or all_loops)]
    return {
        "name": export.name,
        "kind": "kernel" if function.launch else "function",
        "signature": function.shown_signature,
        "params": function.signature.params,
        "results": function.signature.results,
        "entries": {role: entry.name for role, entry in _entries_of(function)},
        "no_map_reason": function.no_map_reason,
        "stack_bytes": function.stack_bytes,
        "verdict": function.verdict,
        "loops": [_loop(remark) for remark in remarks if remark.is_users or all_loops],
        "unlisted_loops": dict(Counter(remark.function for remark in unlisted).most_common()),
    }


def _loop(remark: Remark) -> Plain:
    keys = ("function", "offset", "parallel", "reason", "source", "file", "line", "offsets", "is_users", "advice")
    return {key: getattr(remark, key) for key in keys}


def _entry(role: str, entry: Entry, resources: Mapping[str, Resources]) -> Plain:
    used = resources.get(entry.name)
    return {
        "name": entry.name,
        "role": role,
        "registers": used and used.registers,
        "spill_bytes": used and used.spill_stores,
        "local_bytes": used and used.stack_bytes,
        "shared_bytes": entry.shared_bytes + (used.shared_bytes if used else 0),
        "warp_shared_bytes": entry.warp_shared_bytes,
    }


def _lines(report: Plain) -> Iterator[str]:
    for export in report["exports"]:
        yield from _function_lines(export) if "entries" in export else [f"{export['name']}: {export['kind']}"]
    if not report["entries"]:
        yield "the module exports no function"
        return
    yield from ("", f"on {report['arch']}:")
    rows = [_COLUMNS, *({key: _cell(entry, key) for key in _COLUMNS} for entry in report["entries"])]
    formats = {key: f"{'<' if key in _TEXT_COLUMNS else '>'}{max(len(row[key]) for row in rows)}" for key in _COLUMNS}
    for row in rows:
        yield "".join(f"  {row[key]:{spec}}" for key, spec in formats.items())
    if report["no_registers_reason"]:
        yield f"Registers and spills are not known: {report['no_registers_reason']}"


def _function_lines(export: Plain) -> Iterator[str]:
    yield f"{export['name']}{export['signature']}: {export['kind']}, to {' or '.join(export['entries'])}"
    yield f"  {export['verdict']}"
    for loop in export["loops"]:
        place = loop["source"] if loop["line"] else hex(loop["offset"])
        owner = "" if loop["function"] is None else f" in {loop['function']}"
        yield f"  the loop at {place}{owner} {loop['reason']}"
    if unlisted := export["unlisted_loops"]:
        count, names = sum(unlisted.values()), list(dict.fromkeys(brief(name or "?") for name in unlisted))
        functions = ", ".join(names[:_MOST_NAMED]) + (" and others" if len(names) > _MOST_NAMED else "")
        loops = "1 library loop is" if count == 1 else f"{count} library loops are"
        yield f"  {loops} not listed, in {functions}; --all-loops lists them"
    if export["no_map_reason"]:
        yield f"  no map: {export['no_map_reason']}"
    if export["stack_bytes"]:
        yield f"  each thread has a C stack of {export['stack_bytes']:,} bytes"


def _cell(entry: Plain, key: str) -> str:
    if key == "shared_bytes" and entry["warp_shared_bytes"]:
        return f"{entry[key]} + {entry['warp_shared_bytes']} a warp"
    return "?" if entry[key] is None else str(entry[key])
