"""Has the runtime check the wgmma kernels of each type and layout, as it does before any first product."""

import numpy as np

import tensorwasm as tw
from scripts.benchmarks.products import module_of
from tensorwasm.runtime.devices import native_arch
from tensorwasm.runtime.values import DTYPES

from .skipped import Skipped

# Only 16-bit types have kernels for each layout. The others are repacked into one.
SIXTEEN_BITS = ("f16.f32", "f16.f16", "bf16.f32", "bf16.bf16")
PRODUCTS = [f"{types}.{layout}" for types in SIXTEEN_BITS for layout in ("nn", "nt", "tn", "tt")]
PRODUCTS += ["i8.i32.nn", "u8.i32.nt", "tf32.f32.tn", "e4m3.f32.tt", "e5m2.f32.nt"]


def check(name, device):
    """The worker turns the warning of a failed check into an error."""
    if native_arch(device) != "sm_90a":
        raise Skipped("this GPU has no wgmma")
    inputs, output, _ = name.replace("tf32", "f32").split(".")
    ones, c = np.ones((16, 16), DTYPES[inputs]), np.zeros((16, 16), DTYPES[output])
    with tw.compile(module_of(name), "sm_90a", engine="wgmma").instantiate(device) as instance:
        instance.exports.f(16, 16, 16, ones, 16, ones, 16, c, 16, 0)
    assert (c == 16).all(), "a product of ones is wrong"
