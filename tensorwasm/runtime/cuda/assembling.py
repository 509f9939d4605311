"""Has the driver turn PTX into a module, in one of two ways.

A kernel is assembled as a whole program, which gives the fastest code. The driver keeps that in its own cache on disk,
by the text. But the time of a whole program grows with the square of its length, and serial code can be very long. So
long serial code is assembled one function at a time, with little optimisation, and linked. The result is kept in
TensorWasm's cache.
"""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ...errors import printable
from ...support import cache
from .context import CudaContext
from .driver import ContextRuined, CudaError, bindings

_LONG_SERIAL_CODE = 5_000  # instructions
_QUICK_LEVEL = 1  # of optimisation, out of 4
_LOG_BYTES = 16 << 10


def load(context: CudaContext, ptx: str, is_serial: bool = False) -> Any:
    image = ptx.encode() + b"\0"
    if is_serial and ptx.count(";") > _LONG_SERIAL_CODE:
        path = cache.path_for(image, str(context.card))
        if not path or (linked := cache.read_body(path)) is None:
            linked = _link(context, image)
            if path:
                cache.write_body(path, linked)
        image = linked
    with _logged(context) as (options, values):
        return context.call("cuModuleLoadDataEx", image, len(options), options, values)


def _link(context: CudaContext, ptx: bytes) -> bytes:
    driver = bindings()
    with _logged(context) as (options, values):
        options.append(driver.CUjit_option.CU_JIT_OPTIMIZATION_LEVEL)
        values.append(_QUICK_LEVEL)
        state = context.call("cuLinkCreate", len(options), options, values)
        try:
            kind = driver.CUjitInputType.CU_JIT_INPUT_PTX
            context.call("cuLinkAddData", state, kind, ptx, len(ptx), b"serial.ptx", 0, None, None)
            address, size = context.call("cuLinkComplete", state)
            return ctypes.string_at(int(address), size)
        finally:
            context.call("cuLinkDestroy", state)


@contextmanager
def _logged(context: CudaContext) -> Iterator[tuple[list[Any], list[Any]]]:
    """Gives the options that ask for a log, and their values. An error then says what is in that log."""
    option, log = bindings().CUjit_option, bytearray(_LOG_BYTES)
    try:
        yield [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES], [log, len(log)]
    except ContextRuined:
        raise
    except CudaError as error:
        lines = log.partition(b"\0")[0].decode(errors="replace").splitlines()
        heading = f"the driver did not load the PTX on the {context.card}: {error}"
        raise CudaError("\n".join([heading, *map(printable, lines)]), error.status) from None
