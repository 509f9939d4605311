"""The checks of other libraries' arrays hold for NumPy on the simulator, where a view is on the CPU."""

import contextlib
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from . import libraries


class NumPy:
    upload, download, side_stream = staticmethod(np.array), staticmethod(np.array), contextlib.nullcontext

    def views(self, array):
        return [np.from_dlpack(array), np.asarray(array, copy=False)]


@pytest.mark.parametrize("check", [libraries.arguments, libraries.views, partial(libraries.streams, ballast_size=1)])
def test_a_check_passes_and_fails_for_a_wrong_sum(check, monkeypatch):
    check(NumPy(), "sim")
    monkeypatch.setattr(libraries, "ADD", libraries.ADD.read_text("utf-8").replace("f32x4.add", "f32x4.sub"))
    with pytest.raises(AssertionError):
        check(NumPy(), "sim")


def test_the_check_of_custom_ops_passes_with_pytorch_on_the_cpu():
    torch = pytest.importorskip("torch")
    library = SimpleNamespace(
        module=torch, upload=torch.tensor, download=np.asarray, side_stream=contextlib.nullcontext
    )
    libraries.custom_op(library, "sim", ballast_size=1)
