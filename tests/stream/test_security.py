"""TLS, logins and ACLs, against one Apache Kafka with a listener for each and the standard authorizer."""

import asyncio
import json
import subprocess
import time

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from aiokafka import AIOKafkaClient
from aiokafka.conn import create_conn
from aiokafka.errors import KafkaConnectionError
from aiokafka.protocol.metadata import MetadataRequest
from confluent_kafka import Producer
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    NewTopic,
    ResourcePatternType,
    ResourceType,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from dicewatch.events.messages import encode
from dicewatch.feeds.forwarder import forward
from dicewatch.feeds.receiver import ForwardMetrics
from dicewatch.settings import load_settings
from dicewatch.stream.kafka.connection import client_options
from tests.feeds.tonight import alert
from tests.support.daemon import Deployment, wait_for
from tests.support.programs import program, until

USER = "watcher"
PASSWORD = "correct horse,=9f27"
WRONG_PASSWORD = "wrong-horse-41c8"
KEY_PASSWORD = "key-phrase-77d0"
SESSION_SECONDS = 2

LISTENERS = {
    "TLS": "SSL",
    "MUTUAL": "SSL",
    "MISNAMED": "SSL",
    "LOGIN": "SASL_PLAINTEXT",
    "TLSLOGIN": "SASL_SSL",
    "EXPIRING": "SASL_PLAINTEXT",
}
RESOURCES = {
    "topic": ResourceType.TOPIC,
    "group": ResourceType.GROUP,
    "transactional-id": ResourceType.TRANSACTIONAL_ID,
}
OPERATIONS = {operation.name.replace("_", ""): operation for operation in AclOperation}


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """A folder in which each NAME has NAME.key, NAME.crt, and both in NAME.pem."""
    folder, openssl = tmp_path_factory.mktemp("keys"), program("openssl")
    (folder / "openssl.cnf").write_text("[req]\ndistinguished_name=name\n[name]\n")

    def issue(name, *extensions, issuer=None, password=None):
        words = ["req", "-x509", "-config", "openssl.cnf", "-days", "2", "-subj", f"/CN={name}"]
        words += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        words += ["-keyout", f"{name}.key", "-out", f"{name}.crt"]
        words += ["-passout", f"pass:{password}"] if password else ["-nodes"]
        words += ["-CA", f"{issuer}.crt", "-CAkey", f"{issuer}.key"] if issuer else []
        for extension in ("subjectKeyIdentifier=hash", "authorityKeyIdentifier=keyid", *extensions):
            words += ["-addext", extension]
        subprocess.run([openssl, *words], cwd=folder, check=True, capture_output=True)
        parts = (folder / f"{name}.{kind}" for kind in ("key", "crt"))
        (folder / f"{name}.pem").write_text("".join(part.read_text() for part in parts))

    for authority in ("ca", "other-ca"):
        issue(authority, "basicConstraints=critical,CA:true", "keyUsage=critical,keyCertSign")
    issue("broker", "subjectAltName=IP:127.0.0.1", issuer="ca")
    issue("misnamed", "subjectAltName=DNS:elsewhere.invalid", issuer="ca")
    issue(USER, issuer="ca", password=KEY_PASSWORD)
    issue("stranger", issuer="other-ca")
    return folder


@pytest.fixture(scope="module")
def cluster(start_cluster, keys):
    properties = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",  # the test's own clients, and the broker itself
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keys / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": keys / "ca.crt",
        "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.misnamed.ssl.keystore.location": keys / "misnamed.pem",
        "listener.name.expiring.sasl.enabled.mechanisms": "PLAIN",
        "listener.name.expiring.plain.connections.max.reauth.ms": 1000 * SESSION_SECONDS,
    }
    plain = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{USER}="{PASSWORD}";'
    scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    for listener in ("login", "tlslogin", "expiring"):
        for mechanism, module in (("plain", plain), ("scram-sha-256", scram), ("scram-sha-512", scram)):
            properties[f"listener.name.{listener}.{mechanism}.sasl.jaas.config"] = module
    cluster = start_cluster(listeners=LISTENERS, properties=properties)
    admin = AdminClient({"bootstrap.servers": cluster.bootstrap})
    for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
        credential = UserScramCredentialUpsertion(
            USER, ScramCredentialInfo(mechanism, 4096), PASSWORD.encode()
        )
        admin.alter_user_scram_credentials([credential])[USER].result(60)
    return cluster


class Site(Deployment):
    """A deployment whose daemon comes in by one listener, with its secrets in files."""

    def __init__(self, cluster, keys, folder):
        (folder / "secrets").mkdir()
        super().__init__(
            cluster.bootstrap, folder, secrets_dir=folder / "secrets", log_level="debug", shards=2
        )
        self.cluster, self.keys = cluster, keys
        self._swappers = 0

    def use(self, listener, **settings):
        protocol = LISTENERS[listener]
        self.settings |= {
            "bootstrap_servers": self.cluster.address(0, listener),
            "security_protocol": protocol,
        }
        if protocol.endswith("SSL"):
            self.settings["ssl_cafile"] = self.keys / "ca.crt"
        if protocol.startswith("SASL"):
            self.settings["sasl_username"] = USER
            self.keep_secret("sasl_password", PASSWORD)
        if listener == "MUTUAL":
            self.settings |= {
                "ssl_certfile": self.keys / f"{USER}.crt",
                "ssl_keyfile": self.keys / f"{USER}.key",
            }
            self.keep_secret("ssl_key_password", KEY_PASSWORD)
        self.settings |= settings

    def keep_secret(self, name, value):
        (self.folder / "secrets" / f"DICEWATCH_{name.upper()}").write_text(value + "\n")

    def provision(self, topics=True, acls=True):
        """Do what `dicewatch topics` asks of a cluster's owner, and no more."""
        listing = json.loads(self.command("topics", "--json").stdout)
        self.create()
        changes = {}
        if topics:
            new = [NewTopic(t["name"], t["partitions"], config=t["config"]) for t in listing["topics"]]
            changes |= self.admin.create_topics(new)
        if acls:
            changes |= self.admin.create_acls([b for acl in listing["acls"] for b in bindings(**acl)])
        for change in changes.values():
            change.result(60)
        return listing

    def add_swapper(self):
        """Wait for the segment and the alert of one more gambler."""
        self._swappers += 1
        gambler = f"swapper-{self._swappers}"
        self.send(
            {"table_id": gambler, "gambler_id": gambler, "face": face} for face in [6] * 30 + [1, 2, 3] * 8
        )

        def is_reported():
            assert self.daemons[-1].process.poll() is None
            found = self.messages("segments", "alerts")
            return {"closed", "raised"} <= {m["status"] for m in found if m["gambler_id"] == gambler}

        wait_for(is_reported, f"the messages about {gambler}", patience=60)

    def assert_each_swapper_reported_once(self):
        found = self.messages("segments", "alerts")
        for status in ("open", "closed", "raised"):
            gamblers = sorted(message["gambler_id"] for message in found if message["status"] == status)
            assert gamblers == sorted(f"swapper-{number + 1}" for number in range(self._swappers))

    def denials(self):
        lines = self.cluster.log().read_text().splitlines()
        return [line for line in lines if "is Denied" in line and self.app_id in line]

    def refusal(self):
        """The one line with which the daemon gives up."""
        daemon = self.start(log_level="info")
        assert daemon.process.wait(120) == 1
        assert_no_secret(daemon.log())
        (line,) = (line for line in daemon.log().splitlines() if not line.startswith("{"))
        return line


def bindings(resource, name, pattern, operations):
    target = RESOURCES[resource], name, ResourcePatternType[pattern.upper()]
    return [
        AclBinding(*target, f"User:{USER}", "*", OPERATIONS[operation.upper()], AclPermissionType.ALLOW)
        for operation in operations
    ]


def assert_no_secret(text):
    for secret in (PASSWORD, WRONG_PASSWORD, KEY_PASSWORD, "PRIVATE KEY"):
        assert secret not in text


@pytest.fixture
def site(cluster, keys, tmp_path):
    with Site(cluster, keys, tmp_path) as site:
        yield site


@pytest.mark.parametrize(
    ("listener", "settings"),
    [
        ("TLS", {}),
        ("MUTUAL", {}),
        ("TLSLOGIN", {"sasl_mechanism": "PLAIN"}),
        ("TLSLOGIN", {"sasl_mechanism": "SCRAM-SHA-512"}),
        ("LOGIN", {"sasl_mechanism": "SCRAM-SHA-256"}),
    ],
    ids=["tls", "mutual tls", "plain over tls", "scram-sha-512 over tls", "scram-sha-256"],
)
def test_rolls_become_alerts_and_no_secret_shows_even_in_debug_logs(site, listener, settings):
    site.use(listener, **settings)
    site.provision()
    daemon = site.start().ready()
    site.add_swapper()
    pages = [daemon.get(path)[1] for path in ("/metrics", "/healthz", "/readyz")]
    daemon.stop()
    site.assert_each_swapper_reported_once()
    assert_no_secret("".join([daemon.log(), *pages]))


def test_the_printed_acls_suffice_and_include_no_right_to_create(site):
    site.use("LOGIN", refit_interval=0.5)
    listing = site.provision()
    assert not {"Create", "All", "Alter"} & {right for acl in listing["acls"] for right in acl["operations"]}
    site.send([("T1", "not JSON")])
    for end in ("stop", "kill", "stop"):
        daemon = site.start().ready()
        site.add_swapper()
        assert daemon.metric("dicewatch_restarts_total") == 0
        getattr(daemon, end)()
    for words in (["model", "show"], ["model", "history"], ["gaps"]):
        result = site.command(*words)
        assert result.returncode == 0, result.stderr
    site.assert_each_swapper_reported_once()
    assert len(site.messages("rejected")) == 1
    # A refusal that the daemon got over, of trimming a log say, shows only here.
    assert site.denials() == []


async def test_the_forwarder_needs_only_to_read_the_alerts_and_its_own_groups(site):
    site.use("LOGIN")
    site.create("alerts", 1)
    rights = bindings("topic", site.topic("alerts"), "literal", ["Read", "Describe"])
    rights += bindings("group", site.topic("forward-"), "prefixed", ["Read", "Describe"])
    for granting in site.admin.create_acls(rights).values():
        granting.result(60)
    producer = Producer(site.client)
    producer.produce(site.topic("alerts"), encode(alert()))
    assert producer.flush(60) == 0
    told = set()

    async def take(request):
        if alert().id in await request.text():
            told.add(request.match_info["receiver"])
        return web.Response()

    app = web.Application()
    app.router.add_post("/{receiver}{rest:(/.*)?}", take)
    async with TestServer(app) as server:
        urls = {f"{name}_url": str(server.make_url(f"/{name}")) for name in ("webhook", "alertmanager")}
        settings = load_settings(**site.settings | urls, webhook_secret="key")
        forwarding = asyncio.create_task(forward(settings, ForwardMetrics()))
        await until(lambda: told == {"webhook", "alertmanager"})
        forwarding.cancel()
        await asyncio.wait([forwarding])


@pytest.mark.parametrize("lacking", ["topics", "acls"])
def test_a_missing_topic_or_right_points_to_the_topics_command(site, lacking):
    site.use("LOGIN")
    site.provision(**{lacking: False})
    assert "`dicewatch topics`" in site.refusal()
    assert site.denials()


async def test_the_expiring_listener_does_drop_a_session(cluster):
    """Or the next tests would prove nothing."""
    host, port = cluster.address(0, "EXPIRING").split(":")
    login = {"sasl_mechanism": "PLAIN", "sasl_plain_username": USER, "sasl_plain_password": PASSWORD}
    connection = await create_conn(host, int(port), security_protocol="SASL_PLAINTEXT", **login)
    await asyncio.sleep(SESSION_SECONDS + 0.2)
    with pytest.raises(KafkaConnectionError):
        await connection.send(MetadataRequest([]))


async def test_a_connection_is_replaced_before_its_session_ends(cluster):
    login = {"security_protocol": "SASL_PLAINTEXT", "sasl_username": USER, "sasl_password": PASSWORD}
    client = AIOKafkaClient(
        **client_options(load_settings(bootstrap_servers=cluster.address(0, "EXPIRING"), **login))
    )
    await client.bootstrap()
    assert (await client.send(0, MetadataRequest([]))).brokers
    await asyncio.sleep(SESSION_SECONDS + 0.2)
    assert (await client.send(0, MetadataRequest([]))).brokers
    await client.close()


def test_work_goes_on_when_sasl_sessions_expire(site):
    site.use("EXPIRING")
    site.provision()
    daemon = site.start().ready()
    expired_several_times = time.monotonic() + 4 * SESSION_SECONDS
    while time.monotonic() < expired_several_times:
        site.add_swapper()
        time.sleep(SESSION_SECONDS / 4)
    site.add_swapper()
    wait_for(lambda: daemon.get("/healthz")[0] == 200, "health", patience=60)
    daemon.stop()
    site.assert_each_swapper_reported_once()
    assert_no_secret(daemon.log())


@pytest.mark.parametrize("authority", ["other-ca.crt", None], ids=["another authority", "the system's"])
def test_an_untrusted_certificate_is_refused(site, keys, authority):
    site.use("TLS", ssl_cafile=keys / authority if authority else "")
    assert "is not trusted" in site.refusal()


def test_a_certificate_for_another_host_is_refused(site):
    site.use("MISNAMED")
    assert "not valid for '127.0.0.1'" in site.refusal()


@pytest.mark.parametrize("certificate", ["stranger.pem", None], ids=["untrusted", "none"])
def test_a_refused_client_certificate_is_named_as_a_cause(site, keys, certificate):
    site.use("MUTUAL", ssl_certfile=keys / certificate if certificate else "", ssl_keyfile="")
    assert "client certificate" in site.refusal()


@pytest.mark.parametrize("password", [WRONG_PASSWORD, ""], ids=["wrong", "none"])
def test_a_key_that_cannot_be_opened_names_its_settings(site, password):
    site.use("MUTUAL")
    site.keep_secret("ssl_key_password", password)
    assert "DICEWATCH_SSL_KEY_PASSWORD" in site.refusal()


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_a_failed_login_says_that_it_is_one(site, mechanism):
    site.use("TLSLOGIN", sasl_mechanism=mechanism)
    site.keep_secret("sasl_password", WRONG_PASSWORD)
    line = site.refusal()
    assert "login" in line
    assert "authentication failed" in line


def test_a_mechanism_that_the_broker_lacks_is_named(site):
    site.use("EXPIRING", sasl_mechanism="SCRAM-SHA-512")
    assert "SCRAM-SHA-512: the broker lacks that mechanism" in site.refusal()


@pytest.mark.parametrize("listener", ["TLS", "LOGIN"])
def test_plaintext_to_a_protected_listener_names_the_protocol(site, listener):
    site.settings["bootstrap_servers"] = site.cluster.address(0, listener)
    assert "DICEWATCH_SECURITY_PROTOCOL" in site.refusal()
