"""Each file of wat_samples gives NumPy's answer, and the command in its header works."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import tensorwasm as tw
from tensorwasm import cli
from tensorwasm.ptx.assembler import assemble

from .modules import assert_same_bits

ROOT = Path(__file__).parent.parent
SAMPLES = {path.stem: path for path in sorted((ROOT / "wat_samples").iterdir())}


def run(name, device):
    return tw.compile(SAMPLES[name]).instantiate(device=device).exports


def uniform(seed, shape, dtype=np.float32):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(dtype)


def test_vector_add(device):
    add = run("vector_add", device).add
    a, b = uniform(0, 1100), uniform(1, 1100)
    for n in (0, 1, 3, 4, 7, 1024, 1099):
        out = np.full(1100, 9, np.float32)
        add(n, a, b, out)
        assert_same_bits(out, np.where(np.arange(1100) < n, a + b, np.float32(9)))


def test_vector_add_is_parallelised():
    spans = []
    for serial in (False, True):
        instance = tw.compile(SAMPLES["vector_add"], serial=serial).instantiate(device="sim")
        instance.exports.add(100_003, uniform(0, 100_003), uniform(1, 100_003), np.zeros(100_003, np.float32))
        spans.append(instance.stats.span)
    assert 100 * spans[0] < spans[1]


def test_smoothstep(device):
    x = 2 * uniform(0, 1000) + 1
    t = np.clip(x / 2, 0, 1)
    assert_same_bits(run("smoothstep", device).smoothstep.map(x, 0, 2), t * t * (3 - 2 * t))


def test_block_sum(device):
    x, sums = uniform(0, 1000), np.zeros(4, np.float32)
    run("block_sum", device).block_sum[4, 256](1000, x, sums)
    tree = np.pad(x, (0, 24)).reshape(4, 256)
    while tree.shape[1] > 1:
        tree = np.add(*np.hsplit(tree, 2))
    assert_same_bits(sums, tree[:, 0])


def test_fragment_gemm(device):
    a, b, c = uniform(0, (32, 64), np.float16), uniform(1, (64, 48), np.float16), np.ones((32, 48), np.float32)
    run("fragment_gemm", device).gemm[(3, 2), 32](48, 64, a, b, c)
    np.testing.assert_allclose(c, a.astype(float) @ b.astype(float), rtol=0, atol=1e-4)


def test_fragment_gemm_keeps_its_accumulator_in_tensor_core_registers(sass):
    ptx = tw.compile(SAMPLES["fragment_gemm"]).ptx
    assert "wmma.mma.sync" in ptx
    machine_code = sass(ptx)
    products = re.findall(r"HMMA\S* (R\d+), \S+, \S+, (R\w+)", machine_code)
    assert any(result == addend for result, addend in products)
    assert not re.search(r"\b(LDL|STL|LDS|STS)\b", machine_code)
    assert [(used.spill_stores, used.stack_bytes) for used in assemble(ptx, "sm_80").entries.values()] == [(0, 0)] * 2


def test_dense_layer(device):
    x, weights, out = uniform(0, (37, 70), np.float16), uniform(1, (50, 70), np.float16), np.ones((37, 50), np.float32)
    run("dense_layer", device).dense(37, 50, 70, x, weights, out)
    np.testing.assert_allclose(out, np.maximum(x.astype(float) @ weights.astype(float).T, 0), rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", SAMPLES)
def test_the_command_in_the_header_matches_wasmtime(name, device, monkeypatch):
    (command,) = re.findall(r"^(?:;;|//) +tensorwasm (compare .*)", SAMPLES[name].read_text(), re.MULTILINE)
    assert f"wat_samples/{SAMPLES[name].name}" in command
    monkeypatch.chdir(ROOT)
    verb, *rest = shlex.split(command)
    assert cli.main([verb, "--device", device, *rest]) == 0


def test_the_samples_use_all_seven_ops():
    functions = [function for path in SAMPLES.values() for function in tw.lower(path).functions.values()]
    used = {type(inst.op) for function in functions for inst in function.insts()}
    assert used >= {tw.VecAdd, tw.VecMul, tw.VecFma, tw.MatMul, tw.LoadUnified, tw.StoreUnified, tw.Barrier}
