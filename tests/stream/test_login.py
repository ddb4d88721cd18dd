"""Logins by token, and private authorities. Apache Kafka checks each token against the issuer's public key."""

import base64
import json
import os
import socket
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote_plus, urlsplit

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from dicewatch.errors import DicewatchError
from dicewatch.settings import load_settings
from dicewatch.stream.kafka.connection import check_connection, client_options, tls_context
from dicewatch.stream.kafka.login import TokenError
from tests.support.daemon import Deployment, wait_for
from tests.support.kafka import free_port
from tests.support.programs import private_server

CLIENT, SECRET = "dice:watch", "hush +/=%~"
TOKEN_SECONDS = 8
KEY = rsa.generate_private_key(65537, 2048)


class Issuer(ThreadingHTTPServer):
    """An OAuth server under a private authority."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", free_port()), Granting)
        tls, self.authority = private_server(folder)
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.tokens, self.failures_due = [], 0
        self.url = f"https://127.0.0.1:{self.server_port}/token"


class Granting(BaseHTTPRequestHandler):
    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["content-length"])).decode()))
        login = base64.b64decode(self.headers["authorization"].removeprefix("Basic ")).decode().split(":")
        status, answer = 401, {"error": "invalid_client", "error_description": f"not {login}"}
        if self.server.failures_due:
            status, answer, self.server.failures_due = 503, "away", self.server.failures_due - 1
        elif [*map(unquote_plus, login), form["grant_type"]] == [CLIENT, SECRET, "client_credentials"]:
            now = round(time.time())
            claims = {"sub": "watcher", "aud": form["audience"], "iat": now - 1, "exp": now + TOKEN_SECONDS}
            self.server.tokens.append(
                jwt.encode(claims, jwt.Key.load(KEY, "RS256"), "RS256", headers={"kid": "1"})
            )
            status, answer = 200, {"access_token": self.server.tokens[-1], "expires_in": str(TOKEN_SECONDS)}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def issuer(tmp_path):
    with Issuer(tmp_path) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def cluster(start_cluster, tmp_path_factory):
    key_set = tmp_path_factory.mktemp("oauth") / "keys.json"
    public = jwt.algorithms.RSAAlgorithm.to_jwk(KEY.public_key(), as_dict=True)
    key_set.write_text(json.dumps({"keys": [public | {"kid": "1"}]}))
    package = "org.apache.kafka.common.security.oauthbearer"
    own = {
        "sasl.jaas.config": f'{package}.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="unused";',
        "sasl.server.callback.handler.class": f"{package}.OAuthBearerValidatorCallbackHandler",
        "connections.max.reauth.ms": 3_600_000,  # so that a connection ends with its token
    }
    properties = {f"listener.name.oauth.oauthbearer.{name}": value for name, value in own.items()} | {
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        "sasl.oauthbearer.jwks.endpoint.url": key_set.as_uri(),
        "sasl.oauthbearer.expected.audience": "kafka",
        "sasl.oauthbearer.clock.skew.seconds": 0,
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(
            "JDK_JAVA_OPTIONS", f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={key_set.as_uri()}"
        )
        return start_cluster(listeners={"OAUTH": "SASL_PLAINTEXT"}, properties=properties)


@pytest.fixture
def login(cluster, issuer):
    return {
        "bootstrap_servers": cluster.address(0, "OAUTH"),
        "security_protocol": "SASL_PLAINTEXT",
        "sasl_mechanism": "oauthbearer",
        "oauth_token_url": issuer.url,
        "oauth_cafile": issuer.authority,
        "oauth_client_id": CLIENT,
        "oauth_client_secret": SECRET,
        "oauth_audience": "kafka",
        "oauth_extensions": '{"logicalCluster": "lkc-1"}',
    }


def test_the_daemon_outlives_its_tokens_and_a_failed_renewal(cluster, issuer, login, tmp_path):
    with Deployment(cluster.bootstrap, tmp_path, shards=1, log_level="debug", **login) as deployment:
        deployment.create(partitions=1)
        daemon = deployment.start().ready()
        issuer.failures_due, gamblers = 1, []
        first_is_long_dead = time.monotonic() + 1.5 * TOKEN_SECONDS
        while time.monotonic() < first_is_long_dead:
            gamblers.append(name := f"g-{len(gamblers):03}")
            deployment.send(
                {"table_id": name, "gambler_id": name, "face": face} for face in [6] * 30 + [1, 2, 3] * 8
            )
            time.sleep(1)

        def closed():
            return sorted(
                each["gambler_id"] for each in deployment.messages("segments") if each["status"] == "closed"
            )

        wait_for(lambda: len(closed()) >= len(gamblers), "every segment")
        assert closed() == gamblers
        assert "cannot renew the token" in daemon.log()
        assert not [secret for secret in (SECRET, *issuer.tokens) if secret in daemon.log()]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"oauth_client_secret": "hush-wrong"}, "HTTP 401, invalid_client$"),
        ({"oauth_audience": "another"}, "refused the token"),
        ({"oauth_cafile": None}, "DICEWATCH_OAUTH_TOKEN_URL.*certificate verify failed"),
        ({"oauth_token_url": f"http://127.0.0.1:{free_port()}/hush"}, "cannot reach 127.0.0.1"),
        ({"oauth_token_url": "idp.example/hush"}, "DICEWATCH_OAUTH_TOKEN_URL: should be a URL"),
        ({"oauth_client_id": None}, "needs .*DICEWATCH_OAUTH_CLIENT_ID"),
        ({"oauth_extensions": '{"a": "x\\u0001auth=hush"}'}, "DICEWATCH_OAUTH_EXTENSIONS"),
        ({"sasl_mechanism": "PLAIN"}, "needs DICEWATCH_SASL_MECHANISM=OAUTHBEARER"),
        ({"security_protocol": "PLAINTEXT"}, "needs DICEWATCH_SECURITY_PROTOCOL"),
    ],
)
async def test_a_login_that_cannot_work_says_why(login, change, cause):
    with pytest.raises(DicewatchError, match=cause) as raised:
        await check_connection(load_settings(**login | change))
    assert "hush" not in str(raised.value)


@pytest.fixture
def msk(monkeypatch, tmp_path):
    """The signer finds made-up credentials or none, and asks nobody. No broker is contacted."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUP")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
    return {"security_protocol": "SASL_SSL", "sasl_mechanism": "AWS_MSK_IAM"}


@pytest.mark.parametrize(
    "where",
    [
        {"bootstrap_servers": "b-1.floor.ab12cd.c2.kafka.ap-east-1.amazonaws.com:9098"},
        {"bootstrap_servers": "boot-ab12.c1.kafka-serverless.ap-east-1.amazonaws.com:9098"},
        {"aws_region": "ap-east-1"},
    ],
)
async def test_msk_gets_a_token_signed_for_its_region(msk, where):
    options = client_options(load_settings(**msk | where))
    signed = urlsplit(
        base64.urlsafe_b64decode(await options["sasl_oauth_token_provider"].token() + "==").decode()
    )
    query = dict(parse_qsl(signed.query))
    assert (options["sasl_mechanism"], query["Action"]) == ("OAUTHBEARER", "kafka-cluster:Connect")
    key, _, region, service, _ = query["X-Amz-Credential"].split("/")
    assert (key, region, service) == ("MADEUP", "ap-east-1", "kafka-cluster")


async def test_msk_names_what_is_missing(msk, monkeypatch):
    with pytest.raises(DicewatchError, match="DICEWATCH_AWS_REGION"):
        load_settings(**msk)
    monkeypatch.setattr("botocore.session.Session.get_credentials", lambda _: None)
    provider = client_options(load_settings(**msk, aws_region="ap-east-1"))["sasl_oauth_token_provider"]
    with pytest.raises(TokenError, match="no AWS credentials"):
        await provider.token()


def test_a_plain_private_authority_passes_though_python_would_refuse_it(issuer):
    def shake_hands(context, name="127.0.0.1"):
        with context.wrap_socket(socket.socket(), server_hostname=name) as connection:
            connection.connect(issuer.server_address)

    shake_hands(tls_context("", issuer.authority))
    for refused in (
        [ssl.create_default_context(cafile=issuer.authority)],
        [tls_context("")],
        [tls_context("", issuer.authority), "other"],
    ):
        with pytest.raises(ssl.SSLCertVerificationError):
            shake_hands(*refused)
