import pytest


@pytest.fixture
def path(tmp_path):
    """With no extension: the content alone says what a file is."""
    return tmp_path / "rolls"


@pytest.fixture(params=[1 << 22, 50], ids=["one chunk", "many chunks"])
def any_chunks(request, monkeypatch):
    monkeypatch.setattr("dicewatch.offline.formats.source.CHUNK_BYTES", request.param)
