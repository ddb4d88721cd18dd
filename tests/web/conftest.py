import pytest

from dicewatch.web import api
from tests.web.consoles import Site


@pytest.fixture(autouse=True)
def _answers_are_fresh(monkeypatch):
    monkeypatch.setattr(api, "_SHARED_SECONDS", 0)


@pytest.fixture
async def site(kafka):
    async with Site(kafka.bootstrap) as site:
        yield await site.create()


@pytest.fixture
async def console(site):
    return await site.start()
