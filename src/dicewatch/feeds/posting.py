"""A receiver that takes alerts by HTTP POST."""

from email.utils import parsedate_to_datetime
from time import monotonic

import aiohttp
from yarl import URL

from dicewatch import __version__
from dicewatch.errors import DicewatchError
from dicewatch.feeds.receiver import REPLY_LENGTH, Failure, ForwardMetrics, Receiver, group_for
from dicewatch.options.declaring import Secret
from dicewatch.stream.control import now_ms
from dicewatch.stream.kafka.connection import tls_context

_TIMEOUT = aiohttp.ClientTimeout(total=15)
_BUSY = (408, 429, 502, 503, 504)
_CLOCK_STEP_MS = 2000


class HttpReceiver(Receiver):
    """Its URL may hold a secret, so no log or error shows more than the host."""

    def __init__(self, target: str, url: Secret, metrics: ForwardMetrics) -> None:
        self.url = _checked(url, f"DICEWATCH_{target.upper()}_URL")
        group = group_for(target, str(self.url.origin()) + self.url.path.rstrip("/"))
        super().__init__(target, group, str(self.url), metrics)
        self._tls = tls_context(f"DICEWATCH_{target.upper()}")
        self._clock_at_zero: float | None = None

    def now_ms(self) -> int:
        """The time on the receiver's clock, or up to a second before it; ours until it has answered."""
        return now_ms() if self._clock_at_zero is None else int(self._clock_at_zero + 1000 * monotonic())

    async def post(self, url: URL, body: bytes, headers: dict[str, str]) -> Failure | None:
        """One attempt, through the proxy that the environment names. None if the answer was 2xx."""
        headers = {"content-type": "application/json", "user-agent": f"dicewatch/{__version__}"} | headers
        try:
            async with (
                aiohttp.ClientSession(timeout=_TIMEOUT, trust_env=True) as session,
                # A redirect would turn the POST into a GET, whose 200 would pass for delivery.
                session.post(
                    url, data=body, headers=headers, allow_redirects=False, ssl=self._tls
                ) as response,
            ):
                self._read_clock(response.headers.get("date", ""))
                if 200 <= response.status < 300:
                    return None
                reply = (await response.content.read(4 * REPLY_LENGTH)).decode(errors="replace")
                return Failure(f"HTTP {response.status}", reply, refused=response.status not in _BUSY)
        except aiohttp.ClientConnectorError as error:
            return Failure(str(error))
        except aiohttp.ClientHttpProxyError as error:
            return Failure(f"the proxy answered HTTP {error.status}")
        except (aiohttp.ClientError, TimeoutError) as error:
            return Failure(type(error).__name__)

    def _read_clock(self, date: str) -> None:
        try:
            at_zero = 1000 * (parsedate_to_datetime(date).timestamp() - monotonic())
        except ValueError:
            return
        # The header has whole seconds, so the highest reading is the best, unless the clock was set back.
        if self._clock_at_zero is None or not 0 < self._clock_at_zero - at_zero < _CLOCK_STEP_MS:
            self._clock_at_zero = at_zero


def _checked(secret: Secret, setting: str) -> URL:
    try:
        url = URL(secret.get_secret_value().strip())
        if url.scheme in ("http", "https") and url.host:
            f"{url.user}{url.password}".encode("latin-1")
            return url
    except UnicodeEncodeError:
        raise DicewatchError(f"{setting}: HTTP's Basic login takes only Latin-1 characters") from None
    except ValueError:
        pass
    raise DicewatchError(f"{setting}: should be a URL that begins with http:// or https://")
