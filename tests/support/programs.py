"""Programs that some tests need besides Python, and waiting for them."""

import asyncio
import inspect
import os
import shutil
import ssl
import subprocess
import time

import aiohttp
import pytest


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def program(*names):
    """The path of the first of these on the PATH."""
    return next(filter(None, map(shutil.which, names)), None) or unavailable(f"no {names[0]} on the PATH")


def private_server(folder, conforming=False):
    """A TLS context for 127.0.0.1, and the file of its authority. By default that lacks what RFC 5280 wants."""
    wanted = ["basicConstraints=critical,CA:true", "keyUsage=critical,keyCertSign"]
    extensions = wanted if conforming else ["basicConstraints=CA:true"]
    (folder / "openssl.cnf").write_text("[req]\ndistinguished_name=name\n[name]\n")
    issued = {
        "authority": [word for extension in extensions for word in ("-addext", extension)],
        "server": [
            "-addext",
            "subjectAltName=IP:127.0.0.1",
            "-CA",
            "authority.crt",
            "-CAkey",
            "authority.key",
        ],
    }
    for name, own in issued.items():
        words = ["req", "-x509", "-config", "openssl.cnf", "-days", "2", "-subj", f"/CN={name}", "-nodes"]
        words += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        words += ["-keyout", f"{name}.key", "-out", f"{name}.crt", *own]
        subprocess.run([program("openssl"), *words], cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.crt", folder / "server.key")
    return context, folder / "authority.crt"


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
