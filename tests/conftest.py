import os
from contextlib import ExitStack

import pytest

from tests.support.daemon import Deployment
from tests.support.kafka import Cluster, KafkaUnavailable


def _started(stack, folder, **options):
    try:
        return stack.enter_context(Cluster(folder, **options))
    except KafkaUnavailable as cause:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(cause))


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """One Apache Kafka for every test that leaves it running."""
    with ExitStack() as stack:
        yield _started(stack, tmp_path_factory.mktemp("kafka"))


@pytest.fixture(scope="module")
def start_cluster(tmp_path_factory):
    """Starts a cluster of the caller's own, which lasts until the module's tests end."""
    with ExitStack() as stack:
        yield lambda **options: _started(stack, tmp_path_factory.mktemp("kafka"), **options)


@pytest.fixture
def deployment(kafka, tmp_path):
    with Deployment(kafka.bootstrap, tmp_path) as deployment:
        yield deployment
