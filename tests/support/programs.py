"""Programs that some tests need besides Python, and waiting for them."""

import asyncio
import inspect
import os
import shutil
import time

import aiohttp
import pytest


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def program(*names):
    """The path of the first of these on the PATH."""
    return next(filter(None, map(shutil.which, names)), None) or unavailable(f"no {names[0]} on the PATH")


async def until(condition, patience=90):
    """The condition's first true value. A server that is not up yet counts as false."""
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        try:
            value = condition()
            if value := await value if inspect.isawaitable(value) else value:
                return value
        except aiohttp.ClientError:
            pass
        await asyncio.sleep(0.1)
    pytest.fail(f"still false after {patience} s: {inspect.getsource(condition).strip()}")


async def get_json(url, **query):
    async with aiohttp.request("GET", url, params=query, raise_for_status=True) as response:
        return await response.json()
