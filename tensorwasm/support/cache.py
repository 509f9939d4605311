"""The compile cache: one file for each module, set of options and compiler. No failure of it stops a compile.

An entry is a checksum line, then its body, which for PTX is JSON. It appears by a rename, so processes can share the
folder with no lock, and its modification time is that of its last use.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
from pathlib import Path
from typing import NamedTuple

from .._version import __version__
from ..options import Options
from .sources import source_digest

MOST_BYTES = 256 << 20
_LEAST_CHARGE = 64 << 10  # for one file, which bounds their number too

# The folder may be one that the user keeps other things in. Drafts count, since a killed process leaves its own.
_OURS = re.compile(r"[0-9a-f]{64}\.(entry|[0-9a-f]{16}\.draft)")


class Cached(NamedTuple):
    ptx: str
    warnings: tuple[str, ...]


def folder() -> Path | None:
    """None if the cache is off, or the user has no home to keep it in."""
    if setting := os.environ.get("TENSORWASM_CACHE"):
        return None if setting.lower() == "off" else Path(os.path.expanduser(setting))
    bases = os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser("~/.cache")
    return next((Path(base, "tensorwasm") for base in bases if os.path.isabs(base)), None)


def path_for(binary: bytes, options: object) -> Path | None:
    """Where the entry for this compile belongs, if it may have one. `options` are told apart by their repr."""
    if (home := folder()) is None or (compiler := source_digest()) is None:
        return None
    key = hashlib.sha256(ascii((__version__, compiler, options)).encode() + b"\0" + binary)
    return home / f"{key.hexdigest()}.entry"


def read(path: Path) -> Cached | None:
    if (body := read_body(path)) is None:
        return None
    ptx, warnings = json.loads(body)
    return Cached(ptx, tuple(warnings))


def write(path: Path, entry: Cached) -> None:
    write_body(path, json.dumps(entry).encode())


def read_body(path: Path) -> bytes | None:
    """None if the entry is missing or damaged."""
    try:
        checksum, _, body = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    if checksum != _checksum(path, body):
        return None
    with contextlib.suppress(OSError):  # a read-only cache still serves
        os.utime(path)
    return body


def write_body(path: Path, body: bytes) -> None:
    # The compiler imports its parts late, so an edit since the key was made may have had a hand in this code.
    if len(body) > MOST_BYTES or source_digest() is None:
        return
    draft = path.with_suffix(f".{os.urandom(8).hex()}.draft")
    with contextlib.suppress(OSError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)  # private, since what is in it gets run
        try:
            draft.write_bytes(_checksum(path, body) + b"\n" + body)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        _evict(path.parent)


def recall(key: str) -> str | None:
    """A finding that is no compile, such as a GPU's fastest tile."""
    entry = (path := path_for(key.encode(), Options())) and read(path)
    return entry.ptx if entry else None


def remember(key: str, finding: str) -> None:
    if path := path_for(key.encode(), Options()):
        write(path, Cached(finding, ()))


def files_in(home: Path) -> list[tuple[Path, os.stat_result]]:
    """The cache's own files, the most recently used first."""
    files = []
    for name in filter(_OURS.fullmatch, os.listdir(home)):
        with contextlib.suppress(FileNotFoundError):  # another process has just evicted it
            files.append((home / name, (home / name).stat()))
    return sorted(files, key=lambda file: -file[1].st_mtime_ns)


def _evict(home: Path) -> None:
    total = 0
    for path, status in files_in(home):
        total += max(status.st_size, _LEAST_CHARGE)
        if total > MOST_BYTES:
            path.unlink(missing_ok=True)


def _checksum(path: Path, body: bytes) -> bytes:
    """The name is in it, so that a sound entry under another's name is damaged too."""
    return hashlib.sha256(path.name.encode() + body).hexdigest().encode()
