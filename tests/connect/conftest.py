import pytest

from tests.connect.forms import Serializers
from tests.support.registry import Registry


@pytest.fixture(scope="package")
def _running():
    with Registry() as registry:
        yield registry, Serializers(registry.url)


@pytest.fixture
def registry(_running):
    registry, _ = _running
    yield registry
    registry.answer = registry.authorization = None
    registry.asked.clear()


@pytest.fixture
def serializers(_running):
    return _running[1]
