import functools

import pytest

import tensorwasm as tw
from tensorwasm.runtime.devices import native_arch

compiled_only = pytest.mark.parametrize("start", ["ptx", "wasmtime"], indirect=True)


@functools.cache
def _compiled(source, arch, **options):
    return tw.compile(source, arch, **options)


@pytest.fixture(params=["ptx", "wasmtime", "hosted"])
def start(request, device):
    """Instantiates WAT. Each test runs on the PTX device, under wasmtime and hosted, since the API is the same."""

    def instantiate(source, imports=None, **options):
        if request.param == "hosted":
            options.pop("exports", None)  # it runs whole
            return tw.instantiate(source, device, imports, offload="always", **options)
        program = _compiled(source, native_arch(device) or "sm_80", **options)
        return program.instantiate(device if request.param == "ptx" else "wasmtime", imports)

    return instantiate
