"""The manifest: all that a host needs to run a PTX file, kept in a comment at its top."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterable
from typing import Any, Literal

from ..diagnostics.places import Places, SourceLines
from ..errors import InvalidModule, Unsupported, printable
from ..support import records
from ..support.records import Record
from .declarations import Declarations, Signature, ValueType
from .host_programs import HostProgram
from .loop_launch import LoopLaunch
from .traps import INSPECTOR_GAVE_UP

FORMAT_VERSION = 1  # of the kernel ABI, which other hosts read
PROTOCOL = 3  # of all that only this runtime reads
_MARKER = "// tensorwasm-manifest "
_LAST_HEADER = "\n.address_size 64"

# The fields of protocol 1 that are no longer read, and those that have other names now.
_DROPPED_FIELDS = {"glue", "proven", "launch_tests", "trace", "is_traced", "is_isolated_if_traced"}
_RENAMED_FIELDS = {
    "spreading": "loop_launch",
    "team_trips": "warp_trips",
    "inner_loops_spread": "inner_loops_parallel",
    "pieces": "unroll_factor",
    "bundle": "coarsening",
    "survey": "inspector",
    "streams": "groups",
    "has_teams": "uses_warps",
    "is_isolated_in_teams": "is_isolated_in_warps",
    "tally": "histogram",
    "products": "matmuls",
    "product": "matmul",
}


class Entry(Record):
    """A PTX entry. Its parameters are the `ambients` (64 bits each, named in `abi`), then `params`."""

    name: str
    ambients: tuple[str, ...] = ()
    params: tuple[ValueType, ...] = ()
    shared_bytes: int = 0
    warp_shared_bytes: int = 0  # more, for each warp, from the next multiple of `abi.SHARED_ALIGNMENT`
    scratch_bytes: int = 0  # zeroed global memory for each thread
    shares_pointers: bool = False  # it must not run while a memory has exactly 4 GiB, where addresses could wrap


class LoopRemark(Record):
    """What became of one loop. `reason` follows the words "the loop", as in "stays serial: ..."."""

    offset: int | None
    parallel: bool
    reason: str
    copies: tuple[int, ...] = ()  # the offsets of all that was made of its source loop, if the lines show that


class Access(Record):
    """A way in which code uses what a pointer points to."""

    type: str  # a float's name; "i32" and the like for integer arithmetic; "b32" and the like for bitwise uses
    offsets: tuple[int, ...]  # from the pointer, modulo 8, at which such a value may start
    is_stored: bool = False


class Parameter(Record):
    """What an export does with a parameter, and what its source says of it. See `passes/pointees.py`."""

    position: int
    role: Literal["number", "address", "either"] = "number"
    may_be_stored_through: bool = False
    accesses: tuple[Access, ...] = ()
    name: str = ""
    declared: str = ""  # its type in the source, as in "i32" or "*f32". A pointer to anything but numbers is "*"


def signature_text(signature: Signature, parameters: Iterable[Parameter]) -> str:
    """With the names and types of the source where they are known: `(n: i32, x: *f32) -> ()`."""
    params: list[str] = list(signature.params)
    for parameter in parameters:
        if parameter.name:
            type_ = "pointer" if parameter.declared == "*" else parameter.declared or params[parameter.position]
            params[parameter.position] = printable(f"{parameter.name}: {type_}")
    return f"({', '.join(params)}) -> ({', '.join(signature.results)})"


def argument_text(position: int, parameters: Iterable[Parameter]) -> str:
    """As in `argument 2 (x)`."""
    name = next((parameter.name for parameter in parameters if parameter.position == position), "")
    return f"argument {position} ({printable(name)})" if name else f"argument {position}"


class CompiledFunction(Record):
    """The entries of an exported or start function. A kernel has `launch`; the rest `call`, and maybe `map`."""

    index: int
    signature: Signature
    call: Entry | None = None
    launch: Entry | None = None
    map: Entry | None = None
    no_map_reason: str | None = None
    stack_bytes: int = 0  # the private C stack of a thread in a launch or map
    verdict: str = ""  # one line on how parallel it is
    loops: tuple[LoopRemark, ...] = ()  # those that matter, in a call
    proven: Entry | None = None  # like `launch`, without the checks that `launch_test` makes up for
    launch_test: HostProgram | None = None  # its inputs: block, grid, `abi.WINDOWS`, memory sizes and arguments
    prologue: HostProgram | None = None  # the start of a call, which the host runs to spare a launch
    parameters: tuple[Parameter, ...] = ()  # nothing is known of one that is left out

    @property
    def shown_signature(self) -> str:
        return signature_text(self.signature, self.parameters)


class TiledKernel(Record):
    entry: Entry
    tile: tuple[int, int, int]  # rows and columns of C for each block, and its step along K
    threads: int
    stages: int
    has_maps: bool = False  # a persistent wgmma kernel, which takes tensor maps in place of A and B


class MatmulKernels(Record):
    """The kernels of one kind of matmul. `runtime.matmul.multiplier.Multiplier` runs them."""

    name: str  # as in "matmul.f16.f32.nn"
    engine: str
    inputs: str  # the type that the tiled kernels read
    layout: str  # and the layout
    kernels: tuple[TiledKernel, ...]  # from the largest tile to the smallest
    repack: Entry
    converts: bool = False  # every operand must be repacked
    reduce: Entry | None = None  # an ordered matmul, which cannot split K, has none
    note: str = ""  # how it falls short of what was asked, if it does
    fallback: TiledKernel | None = None  # for sides too long for a tensor map's coordinates

    @property
    def entries(self) -> list[Entry]:
        tiled = [kernel.entry for kernel in (*self.kernels, self.fallback) if kernel]
        return [entry for entry in (*tiled, self.repack, self.reduce) if entry]


class Request(Record):
    """Work that serial code stops to ask of the host. Its arguments are in the mailbox."""

    kind: Literal["grow_memory", "grow_table", "loop", "matmul", "move", "import", "panic"]
    params: tuple[ValueType, ...]
    offset: int | None = None
    index: int = 0  # of the memory, table, matmul or imported function
    # A loop's kernel for each alignment, then its inspector, those of its matmul, and its shadow-array test.
    # Or the entry that goes on with a panic.
    entries: tuple[Entry, ...] = ()
    loop_launch: LoopLaunch | None = None


class Manifest(Record):
    arch: str
    declarations: Declarations
    functions: tuple[CompiledFunction, ...]
    requests: tuple[Request, ...] = ()
    traps: tuple[str, ...] = ()  # trap code N is traps[N - 1]
    context_bytes: int = 0
    stack_pointer: int | None = None  # the global that holds the C stack pointer
    fast_math: bool = False
    globals_offset: int = 0  # in the context record, so that another host need not know how large the mailbox is
    # What it was compiled with, of the options that act when it runs. Only with a timeout does the code poll a clock.
    timeout: float | None = None
    memory: str | None = None
    max_memory: int | None = None
    tf32: bool = False
    reads_memory_size: bool = False  # of memory 0, less the hidden bytes in the context record
    matmuls: tuple[MatmulKernels, ...] = ()
    heap_size: int | None = None
    protocol: int = 1
    no_arrays_reason: str | None = None  # why arrays cannot be hidden from its allocator
    forbids_unrolling: bool = False
    trapping_imports: tuple[int, ...] = ()  # functions whose calls were compiled as traps, even in serial code
    leaves_requests: bool = False  # its serial code neither clears a request that was served nor starts accumulators
    lines: SourceLines = SourceLines()

    @property
    def places(self) -> Places:
        return Places(self.declarations, self.lines)

    @property
    def grows_memory(self) -> bool:
        """Whether any code can grow memory 0."""
        return any(request.kind == "grow_memory" and request.index == 0 for request in self.requests)

    def exported_functions(self) -> dict[str, CompiledFunction]:
        """The exports that were compiled, by name."""
        compiled = {function.index: function for function in self.functions}
        return {
            export.name: compiled[export.index]
            for export in self.declarations.exports
            if export.kind == "function" and export.index in compiled
        }

    def to_comment(self) -> str:
        """One line: the marker, the format version, a CRC-32 of the JSON, and the JSON."""
        body = json.dumps(records.to_plain(self), separators=(",", ":"))
        return f"{_MARKER}{FORMAT_VERSION} {_checksum(body)} {body}"

    @staticmethod
    def is_in(ptx: str) -> bool:
        return _MARKER in ptx

    @staticmethod
    def from_ptx(ptx: str) -> Manifest:
        _, marker, rest = ptx.partition(_MARKER)
        if not marker:
            raise InvalidModule("this PTX has no TensorWasm manifest; write it with `tensorwasm compile`")
        version, _, rest = rest.partition("\n")[0].partition(" ")
        checksum, _, body = rest.strip().partition(" ")
        try:
            _check_known("format version", int(version), FORMAT_VERSION)
            if checksum != _checksum(body):
                raise ValueError("its checksum is wrong")
            plain = json.loads(body)
            protocol = plain.get("protocol", 1)
            _check_known("protocol", protocol, PROTOCOL)
            if protocol not in (1, PROTOCOL):
                raise Unsupported("this PTX is from an unreleased version of TensorWasm; compile the module again")
            return records.from_plain(Manifest, plain) if protocol == PROTOCOL else _migrated(plain)
        except (ValueError, RecursionError, AttributeError, TypeError) as error:
            raise InvalidModule(f"the manifest of this PTX is damaged: {error}") from None

    def for_loading(self, ptx: str) -> str:
        """The text that a device is to be given."""
        if not self.forbids_unrolling:
            return ptx
        return ptx.replace(_LAST_HEADER, f'{_LAST_HEADER}\n.pragma "nounroll";', 1)

    def check_complete(self, ptx: str) -> None:
        """A function is written before those that call it, so a file is whole if all its entries are."""
        _, *definitions = ptx.split(".entry ")
        whole = {text.partition("(")[0].strip() for text in definitions if "\n}" in text}
        entries = [entry for f in self.functions for entry in (f.call, f.launch, f.map, f.proven) if entry]
        entries += [entry for request in self.requests for entry in request.entries]
        entries += [entry for matmul in self.matmuls for entry in matmul.entries]
        is_cut = len(whole) < len(definitions) or any(entry.name not in whole for entry in entries)
        if is_cut or _LAST_HEADER not in ptx:
            raise InvalidModule("this PTX is truncated: some of its code is missing; copy it or compile it again")


def _check_known(what: str, version: int, newest: int) -> None:
    if version > newest:
        raise Unsupported(
            f"this PTX has {what} {version}, and this TensorWasm reads up to {newest}; "
            "upgrade TensorWasm, or compile the module again with this one"
        )


def _migrated(plain: dict[str, Any]) -> Manifest:
    """Code of protocol 1 is not proof against the assembler, its `memory.size` hides nothing, and it calls no host.

    The assembler may delete a loop that a proven entry relies on, or miscount one that it unrolls. Its shadow-array
    tests are of another kind, so a loop that needs one runs in order. Its host prologues are dropped too, which
    costs a call one more launch at most.
    """
    manifest = records.from_plain(Manifest, _with_current_fields(plain))
    reason = "this PTX is from a release that shows them to the module's allocator; compile the module again"
    return records.changed(
        manifest,
        no_arrays_reason=reason if manifest.reads_memory_size and manifest.grows_memory else None,
        reads_memory_size=False,  # it has no slot for the hidden bytes
        traps=tuple(INSPECTOR_GAVE_UP if kind == "survey given up" else kind for kind in manifest.traps),
        forbids_unrolling=True,
        leaves_requests=True,
        trapping_imports=tuple(i for i, function in enumerate(manifest.declarations.functions) if function.imported),
        protocol=PROTOCOL,
    )


def _with_current_fields(plain: Any) -> Any:
    if isinstance(plain, list):
        return list(map(_with_current_fields, plain))
    if not isinstance(plain, dict):
        return plain
    kept = (name for name in plain if name not in _DROPPED_FIELDS)
    return {_RENAMED_FIELDS.get(name, name): _with_current_fields(plain[name]) for name in kept}


def _checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode(errors='replace')):08x}"
