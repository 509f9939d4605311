"""Random nests and near-miss matmuls leave what wasmtime leaves, and enough of them really run in parallel."""

import pytest
from fuzzing import differential, sources

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::tensorwasm.errors.TensorWasmWarning")]


def outcomes(source, seeds, device):
    for seed in seeds:
        try:
            yield differential.check(sources.generate(seed, source), device)
        except Exception as error:
            error.add_note(f"To see it again: scripts/fuzz.py --source {source} --seed {seed} --modules 1")
            raise


def test_random_nests(device):
    found = list(outcomes("nests", range(16), device))
    assert all(outcome.returned and not outcome.cut_short for outcome in found)
    assert sum(outcome.trapped > 0 for outcome in found) >= 4
    assert device != "sim" or sum(outcome.parallel > 0 for outcome in found) >= 9


def test_affine_nests(device):
    found = list(outcomes("affine", range(6), device))
    assert all(outcome.returned and not outcome.cut_short for outcome in found)
    assert sum(outcome.trapped > 0 for outcome in found) >= 3
    assert sum(outcome.parallel > 0 for outcome in found) >= 4


def test_matmuls_and_near_misses(device):
    found = list(outcomes("products", range(10), device))
    assert all(outcome.returned and not outcome.cut_short for outcome in found)
    assert 4 <= sum(bool(outcome.program.manifest.matmuls) for outcome in found) < len(found)
    assert device != "sim" or sum(outcome.multiplied for outcome in found) >= 3


def test_dependences_and_near_misses(device):
    found = list(outcomes("dependent", range(24), device))
    assert not any(outcome.cut_short for outcome in found)
    assert device != "sim" or sum(outcome.parallel > 0 for outcome in found) >= 12


def test_idioms_and_near_misses(device):
    found = list(outcomes("idioms", range(10), device))
    assert not any(outcome.cut_short for outcome in found)
    assert device != "sim" or sum(outcome.parallel > 0 for outcome in found) >= 5
