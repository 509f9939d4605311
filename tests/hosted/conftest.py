import pytest


@pytest.fixture
def shared_cache(tmp_path_factory, monkeypatch):
    """The cache is on, and is the same for every test that asks."""
    monkeypatch.setenv("TENSORWASM_CACHE", str(tmp_path_factory.getbasetemp() / "hosted-cache"))
