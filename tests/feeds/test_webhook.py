import asyncio
import base64
import json

import aiohttp
import pytest
from cloudevents.core.bindings.http import HTTPMessage, from_http_event
from confluent_kafka import OFFSET_END, TopicPartition
from standardwebhooks import Webhook

from dicewatch.errors import DicewatchError
from dicewatch.feeds.forwarder import forward
from dicewatch.feeds.metrics_port import serve_metrics
from dicewatch.feeds.posting import HttpReceiver
from dicewatch.feeds.receiver import Failure, ForwardMetrics
from dicewatch.options.declaring import Secret
from dicewatch.settings import Settings
from tests.support.kafka import free_port
from tests.support.programs import private_server, until
from tests.support.samples import HOSTILE_ID, alert

SECRET = "whsec_" + base64.b64encode(b"twenty-four bytes of key").decode()


async def test_signed_in_order_and_retried_until_the_receiver_takes_it(feed, inbox):
    port = free_port()
    forwarder = feed.forward("--metrics-port", str(port), webhook_url=inbox.url, webhook_secret=SECRET)
    await until(lambda: "waiting for the topic" in feed.log.read_text())
    feed.create_topic()
    await feed.publish(alert("aborted"), commit=False)
    life = [alert(HOSTILE_ID, status, n) for n, status in enumerate(("raised", "updated", "ended"), 1)]
    await feed.publish(b"not an alert", *life)
    await until(lambda: "delivery failed" in feed.log.read_text())
    inbox.answers = [302, 400, 503]
    await inbox.server.start_server()
    await until(lambda: len(inbox.accepted) == 3)

    assert inbox.revisions(HOSTILE_ID) == [1, 2, 3]
    for headers, body in inbox.attempts:
        status = Webhook(SECRET).verify(body, headers)["status"]
        assert from_http_event(HTTPMessage(headers, body)).get_type() == f"dicewatch.alert.{status}"
    ids = [headers["webhook-id"] for headers, _ in inbox.attempts]
    assert (len(set(ids[:4])), len(set(ids))) == (1, 3)
    async with aiohttp.request("GET", f"http://127.0.0.1:{port}/metrics") as response:
        assert 'dicewatch_forward_requests_total{result="failed",target="webhook"}' in await response.text()
    forwarder.end(patience=10)
    assert forwarder.returncode == 0
    assert "secret-path" not in feed.log.read_text()


async def test_idle_connections_to_the_metrics_port_make_room(monkeypatch):
    monkeypatch.setattr("dicewatch.stream.monitoring.connections.MOST_CONNECTIONS", 8)
    async with serve_metrics(ForwardMetrics(), "127.0.0.1", port := free_port()):
        idle = [await asyncio.open_connection("127.0.0.1", port) for _ in range(30)]
        async with aiohttp.request("GET", f"http://127.0.0.1:{port}/metrics") as response:
            assert "dicewatch_forward_requests" in await response.text()
        assert sum(not reader.at_eof() for reader, _ in idle) <= 8
        for _, writer in idle:
            writer.close()
        with pytest.raises(DicewatchError, match="--metrics-port"):
            async with serve_metrics(ForwardMetrics(), "127.0.0.1", port):
                pass


async def test_a_kill_loses_nothing_and_repeats_only_what_was_in_flight(feed, inbox):
    feed.create_topic()
    await inbox.server.start_server()
    inbox.answers, inbox.answer = [200] * 5, 503
    await feed.publish(*(alert(status="updated", revision=n) for n in range(1, 21)))
    first = feed.forward(webhook_url=inbox.url, webhook_secret="plain text")
    await until(lambda: len(inbox.attempts) > 5)
    first.end()
    await feed.publish(alert(status="ended", revision=21))
    inbox.answer = 200
    feed.forward(webhook_url=inbox.url, webhook_secret="plain text")
    await until(lambda: 21 in inbox.revisions())
    assert inbox.revisions() == list(range(1, 22))
    assert inbox.attempts[5][0]["webhook-id"] == inbox.accepted[5][0]["webhook-id"]
    headers, body = inbox.accepted[-1]
    assert Webhook(b"plain text").verify(body, headers)["status"] == "ended"


async def test_a_refused_message_holds_up_only_its_subject_through_a_kill(feed, inbox):
    feed.create_topic(partitions=1)
    await inbox.server.start_server()
    inbox.refuses = b"odd-one"
    lives = [[alert(who, "updated", n) for who in ("odd-one", "g-1")] for n in (1, 2, 3, 4)]
    await feed.publish(*lives[0], *lives[1])
    port = free_port()
    first = feed.forward("--metrics-port", str(port), webhook_url=inbox.url, webhook_secret=SECRET)

    async def holds(count):
        async with aiohttp.request("GET", f"http://127.0.0.1:{port}/metrics") as response:
            return f'dicewatch_forward_held_messages{{target="webhook"}} {count}.0' in await response.text()

    await until(lambda: inbox.revisions() == [1, 2])
    await feed.publish(*lives[2], alert("odd-one", "updated", 4))
    await until(lambda: holds(4))
    first.end()
    refusal = next(json.loads(line) for line in feed.log.read_text().splitlines() if "failed" in line)
    assert (refusal["alert"], refusal["revision"]) == (alert("odd-one").id, 1)
    assert refusal["reply"] == "no such patron at /***/***"

    await feed.publish(alert("g-1", "updated", 4))
    feed.forward(webhook_url=inbox.url, webhook_secret=SECRET)
    await until(lambda: 4 in inbox.revisions())
    assert inbox.revisions("odd-one") == []
    inbox.refuses = None
    await until(lambda: 4 in inbox.revisions("odd-one"))
    assert inbox.revisions("odd-one") == inbox.revisions() == [1, 2, 3, 4]


async def test_https_proxy_is_used_and_the_receiver_still_verified(inbox, tmp_path, monkeypatch):
    tls, authority = private_server(tmp_path)
    await inbox.server.start_server(ssl=tls)
    asked = []

    async def copy(reader, writer):
        while data := await reader.read(2**16):
            writer.write(data)
        writer.close()

    async def tunnel(reader, writer):
        asked.append((await reader.readuntil(b"\r\n\r\n")).split()[:2])
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", inbox.server.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer), return_exceptions=True)

    url = inbox.url.replace("http:", "https:")

    async def post():
        receiver = HttpReceiver("webhook", Secret(url), ForwardMetrics())
        return await receiver.post(receiver.url, b"{}", {})

    async with await asyncio.start_server(tunnel, "127.0.0.1", port := free_port()):
        for name in ("no_proxy", "NO_PROXY", "https_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{port}")
        assert "certificate verify failed" in (await post()).cause
        monkeypatch.setenv("SSL_CERT_FILE", str(authority))
        assert await post() is None
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert await post() is None
    assert asked == [[b"CONNECT", f"127.0.0.1:{inbox.server.port}".encode()]] * 2


async def test_nothing_is_lost_when_one_of_two_forwarders_leaves(feed, inbox):
    feed.create_topic()
    await inbox.server.start_server()
    inbox.answer = 503
    gamblers = [f"g-{n}" for n in range(200)]
    await feed.publish(*map(alert, gamblers))
    first, _ = (feed.forward(webhook_url=inbox.url, webhook_secret=SECRET) for _ in range(2))
    await until(lambda: feed.log.read_text().count('"forwarding"') == 2 and len(inbox.attempts) > 6)
    inbox.answers = [200] * 50
    await until(lambda: len(inbox.accepted) == 50)
    first.end(patience=10)
    inbox.answer = 200
    await until(lambda: {json.loads(body)["gambler_id"] for _, body in inbox.accepted} == set(gamblers))


async def test_alerts_that_aged_out_unsent_are_reported(deployment, feed, inbox):
    feed.create_topic()
    await inbox.server.start_server()
    inbox.answers, inbox.answer = [200], 503
    await feed.publish(alert(), alert(status="updated", revision=2))
    first = feed.forward(webhook_url=inbox.url, webhook_secret=SECRET)
    await until(lambda: len(inbox.attempts) > 1)
    first.end()
    everything = [TopicPartition(feed.topic, n, OFFSET_END) for n in (0, 1)]
    for deletion in deployment.admin.delete_records(everything).values():
        deletion.result(60)
    await feed.publish(alert(status="ended", revision=3))
    inbox.answer = 200
    feed.forward(webhook_url=inbox.url, webhook_secret=SECRET)
    await until(lambda: inbox.revisions() == [1, 3])
    assert "deleted before they were forwarded" in feed.log.read_text()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "--webhook-url or --alertmanager-url"),
        ({"webhook_url": "http://127.0.0.1/hush"}, "needs DICEWATCH_WEBHOOK_SECRET"),
        ({"webhook_url": "http://127.0.0.1/", "webhook_secret": "whsec_hush!"}, "should be base64"),
        ({"chat_urls": "json://127.0.0.1 slack://hush"}, "DICEWATCH_CHAT_URLS: .* number 2"),
        ({"alertmanager_url": "http://user:hush€@127.0.0.1"}, "DICEWATCH_ALERTMANAGER_URL: .* Latin-1"),
        ({"alertmanager_url": "hush:9093"}, "DICEWATCH_ALERTMANAGER_URL"),
        ({"alertmanager_url": "http://127.0.0.1:hush"}, "DICEWATCH_ALERTMANAGER_URL"),
    ],
)
async def test_a_bad_setting_is_named_but_not_shown(settings, cause):
    nowhere = f"127.0.0.1:{free_port()}"
    with pytest.raises(DicewatchError, match=cause) as raised:
        await forward(Settings(_env_file=None, bootstrap_servers=nowhere, **settings), ForwardMetrics())
    assert "hush" not in str(raised.value)


def test_a_reply_that_repeats_the_login_does_not_put_it_in_the_log(caplog):
    receiver = HttpReceiver("webhook", Secret("http://user:hunter2@127.0.0.1/"), ForwardMetrics())
    receiver.note(Failure("HTTP 400", f"Authorization: Basic {base64.b64encode(b'user:hunter2').decode()}"))
    assert caplog.records[-1].reply == "Authorization: Basic ***"
