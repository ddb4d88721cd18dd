"""Through Apprise, to a real SMTP server and to stand-ins for Slack and Teams, all on loopback."""

import email.policy
import json
import time
import unicodedata
from datetime import UTC

import pytest
from aiosmtpd.controller import Controller
from apprise.plugins.slack import NotifySlack
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from dicewatch.events.messages import Thrower
from dicewatch.feeds.chat_text import chat_text
from tests.feeds.tonight import DAY, NOW, alert
from tests.support.kafka import free_port
from tests.support.programs import private_server, until

LOUD_ID = "<!channel> <@U1> <at>boss</at> @here *b* _i_ `c` [x](http://a.example) :smile:\r\nBcc: x@a.example"
CONSOLE = "https://dice.example/north_floor"


class Mailbox:
    def __init__(self):
        self.mails, self.full = [], set()
        self.controller = Controller(self, hostname="127.0.0.1", port=free_port())

    def url(self, *recipients):
        to = ",".join(f"{name}@casino.example" for name in recipients)
        server = f"127.0.0.1:{self.controller.port}"
        return f"mailto://{server}?smtp=127.0.0.1&mode=insecure&from=dice@casino.example&to={to}"

    async def handle_DATA(self, _server, _session, envelope):
        (recipient,) = (address.partition("@")[0] for address in envelope.rcpt_tos)
        if recipient in self.full:
            return "552 mailbox is full"
        self.mails.append(
            (recipient, email.message_from_bytes(envelope.content, policy=email.policy.default))
        )
        return "250 OK"

    def subjects(self, recipient):
        return [mail["subject"] for to, mail in self.mails if to == recipient]


@pytest.fixture(autouse=True)
def unthrottled(monkeypatch):
    monkeypatch.setattr("apprise.URLBase.throttle", lambda *_, **__: None)


@pytest.fixture
def mailbox():
    made = Mailbox()
    made.controller.start()
    yield made
    made.controller.stop()


async def test_people_hear_of_what_is_raised_or_withdrawn_and_not_of_history(feed, mailbox, caplog):
    feed.create_topic(partitions=1)
    await feed.publish(alert("last-week", visit=NOW - 7 * DAY), written_ms=NOW - 7 * DAY)
    table = alert("table:T1", subject="table", throwers=[Thrower("g-1", 40), Thrower(None, 8)])
    old = {"visit": NOW - 2 * DAY}
    await feed.publish(
        alert(),
        alert(status="updated", revision=2),
        alert(status="ended", revision=3),
        alert("old", **old),
        alert("old", "ended", 2, withdrawn=table.id, **old),
        alert("still-at-it", **old),
        *(alert("still-at-it", "updated", n, end=alert().end, **old) for n in (2, 3)),
        table,
        alert(status="ended", revision=4, withdrawn=table.id),
    )
    told = ["Dice alert: Gambler g-1", "Dice alert: Gambler still-at-it", "Dice alert: Table T1"]
    told.append("Withdrawn: Gambler g-1")
    mailbox.full = {"boss"}
    async with feed.forwarding(chat_urls=mailbox.url("room", "boss"), console_url=CONSOLE):
        await until(lambda: told[-1] in mailbox.subjects("room"))
        await until(lambda: [record for record in caplog.records if hasattr(record, "reply")])
        mailbox.full = set()
        await until(lambda: len(mailbox.subjects("boss")) == len(told))
    assert mailbox.subjects("room") == told
    assert sorted(mailbox.subjects("boss")) == told
    assert "mailbox is full" in next(record.reply for record in caplog.records if hasattr(record, "reply"))
    text = [mail for to, mail in mailbox.mails if to == "room"][2].get_body(["plain"]).get_content()
    assert "Throwers: g-1 (40 rolls), unrated (8 rolls)" in text
    assert text.splitlines()[-1] == f"{CONSOLE}/#/alert?id=alert-table%3AT1-{NOW}"


async def test_what_was_passed_over_is_remembered_across_a_restart(feed, mailbox):
    feed.create_topic(partitions=1)
    old = {"visit": NOW - 2 * DAY}
    await feed.publish(alert("gone", **old), alert("back", **old), alert("first"))
    async with feed.forwarding(chat_urls=mailbox.url("room")) as metric:
        await until(lambda: mailbox.mails)
        told_at = time.time()
        await until(lambda: metric("dicewatch_forward_progress_timestamp_seconds", "e-mail-1") > told_at)
    await feed.publish(
        alert("gone", "ended", 2, withdrawn="a-table", **old),
        alert("back", "updated", 2, end=alert().end, **old),
        alert("last"),
    )
    async with feed.forwarding(chat_urls=mailbox.url("room")):
        await until(lambda: "Dice alert: Gambler last" in mailbox.subjects("room"))
    assert mailbox.subjects("room") == [f"Dice alert: Gambler {name}" for name in ("first", "back", "last")]


async def test_in_slack_an_id_is_only_text_and_a_refusal_shows_no_token(feed, inbox, monkeypatch, caplog):
    monkeypatch.setattr(NotifySlack, "webhook_url", f"http://127.0.0.1:{inbox.server.port}")
    inbox.answer, inbox.text, inbox.refuses = 200, "ok", b"odd-one"
    await inbox.server.start_server()
    feed.create_topic(partitions=1)
    await feed.publish(alert("odd-one"), alert(LOUD_ID, table=LOUD_ID, id="a1"))
    url = "https://hooks.slack.com/services/T0000/B0000/hushhushhush"
    async with feed.forwarding(chat_urls=url, console_url=CONSOLE):
        await until(lambda: inbox.accepted)
    payload = json.loads(inbox.accepted[0][1])
    (attachment,) = payload["attachments"]
    *lines, link = attachment["text"].splitlines()
    assert link == f"{CONSOLE}/#/alert?id=a1"
    assert not set("<>@*_`[") & set(attachment["title"] + "".join(lines))
    assert not payload["mrkdwn"]
    refusal = next(record for record in caplog.records if hasattr(record, "reply"))
    assert (refusal.target, refusal.alert) == ("slack-1", alert("odd-one").id)
    assert "no such patron at /***/***/***" in refusal.reply


async def test_in_teams_an_id_is_only_text_and_the_link_works(feed, inbox, tmp_path, monkeypatch):
    tls, authority = private_server(tmp_path, conforming=True)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(authority))
    inbox.answer = 202
    await inbox.server.start_server(ssl=tls)
    feed.create_topic(partitions=1)
    await feed.publish(alert(LOUD_ID, table=LOUD_ID, id="a1"))
    async with feed.forwarding(
        chat_urls=f"workflows://127.0.0.1:{inbox.server.port}/a1/b2", console_url=CONSOLE
    ):
        await until(lambda: inbox.accepted)
    card = json.loads(inbox.accepted[0][1])["attachments"][0]["content"]
    assert "entities" not in card["msteams"]
    assert {block["type"] for block in card["body"]} == {"TextBlock"}
    marks = [mark for block in card["body"] for mark in markup(block["text"])]
    assert [(mark.type, mark.attrs) for mark in marks] == [
        ("link_open", {"href": f"{CONSOLE}/#/alert?id=a1"}),
        ("link_close", {}),
    ]


def markup(text):
    """Whatever a Markdown parser finds besides paragraphs of text."""
    tokens = [
        each
        for block in MarkdownIt().enable("strikethrough").parse(text)
        for each in block.children or [block]
    ]
    return [token for token in tokens if token.type not in ("paragraph_open", "paragraph_close", "text")]


@settings(derandomize=True, deadline=None)
@given(st.text("ab1 _*~`<>[]()&#@!:./\\-=+|\n", min_size=1, max_size=12))
@example(LOUD_ID)
def test_no_id_formats_anything_and_each_can_still_be_read(name):
    title, lines = chat_text(alert(name, table=name, throwers=[Thrower(name, 2)]), UTC)
    assert not markup("\n\n".join([title, *lines]))
    assert unicodedata.normalize("NFKC", title) == "Dice alert: Gambler " + name.replace("\n", "\\n").replace(
        "\r", "\\r"
    )


@pytest.mark.parametrize("name", ["40417", "G-17", "p_1044", "José Núñez", "陳大文", "12.5", "a/7"])
def test_ordinary_ids_stay_as_they_are(name):
    assert chat_text(alert(name), UTC).title == f"Dice alert: Gambler {name}"
