import pytest

from tensorwasm.runtime.ptx_machine import PtxMachine


@pytest.fixture(params=["proven", "checked"])
def either_entry(request, monkeypatch):
    """Runs a test as users would, and again as if every launch had failed its tests."""
    if request.param == "checked":
        monkeypatch.setattr(PtxMachine, "entry_for", lambda self, kernel, *_: kernel.launch)
