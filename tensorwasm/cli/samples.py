"""`tensorwasm samples`: copies the samples out of the package, so that the manual's examples work in any folder."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from ..errors import UsageError, printable
from .files import write_file
from .progress import say

_SAMPLES = Path(__file__).parent.parent / "samples"


def samples_command(request: Namespace) -> None:
    """A file that is already there is left alone, since the user may have edited it."""
    if not _SAMPLES.is_dir():
        raise UsageError(
            "this copy of TensorWasm was built without its samples; they are in wat_samples/ of its source"
        )
    folder = Path(request.folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make the folder {printable(folder)}: {error.strerror}") from None
    for sample in sorted(_SAMPLES.iterdir()):
        copy = folder / sample.name
        if not copy.exists():
            write_file(copy, sample.read_bytes())
        elif copy.read_bytes() != sample.read_bytes():
            say(f"kept {printable(copy)}, which differs from the sample")
        print(printable(copy))
