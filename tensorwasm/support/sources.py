"""Identifies the compiler that this process runs. In an editable install, the version number does not."""

from __future__ import annotations

import functools
import os

_PACKAGE = os.path.dirname(os.path.dirname(__file__))


def _stamps() -> dict[str, tuple[int, int, int]]:
    stamps = {}
    for folder, subfolders, names in os.walk(_PACKAGE):
        subfolders[:] = [name for name in subfolders if name.isidentifier() and name != "__pycache__"]
        for name in names:
            if name.endswith(".py") and name[:-3].isidentifier():  # not an editor's lock file
                status = os.stat(path := os.path.join(folder, name))
                stamps[path] = status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return stamps


_AT_IMPORT = _stamps()  # the package imports this first, before any of the compiler


def source_digest() -> str | None:
    """None once a file has changed under this process, which may then hold any mixture of old and new code."""
    try:
        digest = _digest()
        return digest if _stamps() == _AT_IMPORT else None
    except OSError:
        return None


@functools.cache
def _digest() -> str:
    import hashlib

    digest = hashlib.sha256()
    for path in sorted(_AT_IMPORT):
        with open(path, "rb") as file:
            digest.update(path.removeprefix(_PACKAGE).encode() + hashlib.sha256(file.read()).digest())
    return digest.hexdigest()
