"""The fit of the cost model to a GPU, and its check against published figures."""

import itertools

import pytest

from scripts.benchmarks.calibration import fitting, kernels, published
from tensorwasm.abi.costs import A100
from tensorwasm.runtime.costs.cost_model import estimate
from tensorwasm.support.records import changed


def test_a_fit_recovers_a_card_from_its_times():
    card = changed(A100, launch_seconds=5e-6, hertz=1e9, memory_cycles=900, f64_per_cycle=2)
    probes = {
        "launch_seconds": kernels.empty(),
        "hertz": kernels.arithmetic("fma.rn.f32 %f0, %f0, %f0, %f0;", 1, 32, 100),
        "memory_cycles": kernels.chase(1 << 10, 1 << 10),
        "f64_per_cycle": kernels.arithmetic("fma.rn.f64 %d0, %d0, %d0, %d0;", 1, 1024, 1),
    }
    trials = [fitting.kernel_trial("", name, k, estimate(k.record(), card).seconds) for name, k in probes.items()]
    trials.append(trials[0]._replace(constant="atomic_cycles"))  # of which an empty kernel says nothing
    fitted, unfitted = fitting.fit(A100, trials)
    assert unfitted == ["atomic_cycles"] and fitted.atomic_cycles == A100.atomic_cycles
    for name in probes:
        assert getattr(fitted, name) == pytest.approx(getattr(card, name), rel=0.01)


def test_estimates_stay_near_published_figures():
    """A cheap sample of what scripts/check_costs.py goes through."""
    points = [*itertools.islice(published.launches(), 6), *itertools.islice(published.strides(), 2)]
    assert all(0.9 < point.ratio < 1.3 for point in points), published.listing(points)
