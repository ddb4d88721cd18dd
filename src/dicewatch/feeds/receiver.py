"""An HTTP endpoint that takes alerts, and what is done when it does not."""

import asyncio
import logging
import random
from hashlib import blake2b

import aiohttp
from prometheus_client import CollectorRegistry, Counter, Gauge
from yarl import URL

from dicewatch import __version__
from dicewatch.errors import DicewatchError
from dicewatch.options.declaring import Secret

log = logging.getLogger(__name__)

_TIMEOUT = aiohttp.ClientTimeout(total=15)
_FIRST_WAIT = 0.25
_LONGEST_WAIT = 30


class ForwardMetrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.requests = Counter(
            "dicewatch_forward_requests",
            "Requests to a receiver",
            ["target", "result"],
            registry=self.registry,
        )
        self.progress = Gauge(
            "dicewatch_forward_progress_timestamp_seconds",
            "When all that had been read was last known to be delivered, or else when the forwarder began",
            ["target"],
            registry=self.registry,
        )


class Backoff:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._wait = _FIRST_WAIT

    async def wait(self) -> None:
        await asyncio.sleep(self._wait * random.uniform(0.5, 1))
        self._wait = min(2 * self._wait, _LONGEST_WAIT)


class Receiver:
    """Its URL may hold a secret, so no log or error shows more than the host."""

    def __init__(self, target: str, url: Secret, metrics: ForwardMetrics) -> None:
        self.target = target
        self.url = _checked(url, f"DICEWATCH_{target.upper()}_URL")
        # A group for each receiver: two forwarders in one group would each get half of the alerts.
        address = str(self.url.origin()) + self.url.path.rstrip("/")
        self.group = f"forward-{target}-{blake2b(address.encode(), digest_size=4).hexdigest()}"
        self.backoff = Backoff()
        self.progress = metrics.progress.labels(target)
        self.progress.set_to_current_time()
        self._accepted = metrics.requests.labels(target, "accepted")
        self._failed = metrics.requests.labels(target, "failed")

    async def post(self, url: URL, body: bytes, headers: dict[str, str]) -> bool:
        """One attempt. True if the answer was 2xx."""
        headers = {"content-type": "application/json", "user-agent": f"dicewatch/{__version__}"} | headers
        try:
            # A redirect would turn the POST into a GET, whose 200 would pass for delivery.
            async with aiohttp.request(
                "POST", url, data=body, headers=headers, timeout=_TIMEOUT, allow_redirects=False
            ) as response:
                cause = None if 200 <= response.status < 300 else f"HTTP {response.status}"
        except aiohttp.ClientConnectorError as error:
            cause = str(error)
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = type(error).__name__
        if cause:
            self._failed.inc()
            log.error(
                "delivery failed and will be tried again", extra={"target": self.target, "cause": cause}
            )
        else:
            self._accepted.inc()
            self.backoff.reset()
        return not cause


def _checked(secret: Secret, setting: str) -> URL:
    try:
        url = URL(secret.get_secret_value().strip())
        if url.scheme in ("http", "https") and url.host:
            return url
    except ValueError:
        pass
    raise DicewatchError(f"{setting}: should be a URL that begins with http:// or https://")
