"""Settings for reaching the cluster."""

import re
from pathlib import Path
from typing import Annotated, Literal

from dicewatch.options.declaring import After, Before, Secret, TopicName, from_json

_SERVER = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(:(?P<port>[0-9]{1,5}))?")
_MSK_REGION = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.amazonaws\.com")


def _servers(value: str) -> str:
    servers = [server.strip() for server in value.split(",")]
    for server in servers:
        match = _SERVER.fullmatch(server)
        if not match or int(match["port"] or 0) > 65535:
            raise ValueError("should be host:port, or several separated by commas")
    return ",".join(servers)


def _token_url(url: str) -> str:
    if not re.fullmatch(
        r"https?://(\[[0-9A-Fa-f:.]+\]|[\w-]+(\.[\w-]+)*)(:[0-9]{1,5})?(/[!-~]*)?", url, re.ASCII
    ):
        raise ValueError("should be a URL that begins with https:// or http://, with no login in it")
    return url


def _extensions(pairs: dict[str, str]) -> dict[str, str]:
    """As RFC 7628 allows."""
    for name, value in pairs.items():
        if name == "auth" or not (re.fullmatch("[A-Za-z]+", name) and re.fullmatch("[ -~]+", value)):
            raise ValueError("names should be letters, other than auth, and values plain ASCII")
    return pairs


class KafkaOptions:
    bootstrap_servers: Annotated[str, After(_servers), "host:port, separated by commas"] = "localhost:9092"
    rolls_topic: Annotated[TopicName, "the topic of roll events"] = "rolls"
    app_id: Annotated[TopicName, "starts the name of every topic, group and transactional id"] = "dicewatch"
    security_protocol: Annotated[
        Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"],
        Before(str.upper),
        "PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL",
    ] = "PLAINTEXT"
    ssl_cafile: Annotated[Path | None, "the authorities to trust (default: the system's)"] = None
    ssl_certfile: Annotated[Path | None, "the client's certificate, for mutual TLS"] = None
    ssl_keyfile: Annotated[Path | None, "the client's key, if the certificate's file lacks it"] = None
    ssl_key_password: Annotated[Secret | None, "the password of the client's key"] = None
    sasl_mechanism: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"],
        Before(str.upper),
        "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER or AWS_MSK_IAM",
    ] = "PLAIN"
    sasl_username: Annotated[str | None, "the SASL login"] = None
    sasl_password: Annotated[Secret | None, "the SASL password"] = None
    oauth_token_url: Annotated[
        Annotated[str, After(_token_url)] | None, "for OAUTHBEARER: the OAuth server's token endpoint"
    ] = None
    oauth_client_id: Annotated[str | None, "the OAuth client"] = None
    oauth_client_secret: Annotated[Secret | None, "the OAuth client's secret"] = None
    oauth_scope: Annotated[str | None, "the scopes to ask for, separated by spaces"] = None
    oauth_audience: Annotated[str | None, "the audience to ask for, if the OAuth server wants one"] = None
    oauth_extensions: Annotated[
        dict[str, str], Before(from_json), After(_extensions), "SASL extensions for the broker, as JSON"
    ] = {}
    oauth_cafile: Annotated[
        Path | None, "the authorities to trust for the OAuth server (default: the system's)"
    ] = None
    aws_region: Annotated[str | None, "for AWS_MSK_IAM (default: from the brokers' names)"] = None
    secrets_dir: Annotated[
        Path | None, "a folder of files named after settings (default: /run/secrets, if it exists)"
    ] = None

    def topic(self, name: str) -> str:
        """The full name of one of this deployment's topics, groups or transactional ids."""
        return f"{self.app_id}.{name}"

    def uses_tokens(self) -> bool:
        return self.sasl_mechanism in ("OAUTHBEARER", "AWS_MSK_IAM")

    def msk_region(self) -> str | None:
        in_name = _MSK_REGION.search(self.bootstrap_servers)
        return self.aws_region or (in_name[1] if in_name else None)

    def check_security(self) -> None:
        """Raises ValueError if the settings do not fit together."""
        uses_sasl, mechanism = self.security_protocol.startswith("SASL"), self.sasl_mechanism
        password = self.sasl_username, self.sasl_password
        client = self.oauth_token_url, self.oauth_client_id, self.oauth_client_secret
        # Whoever set these believes that the connection is protected.
        if not uses_sasl and (any(password) or any(client) or self.uses_tokens()):
            raise ValueError("a SASL login needs DICEWATCH_SECURITY_PROTOCOL=SASL_SSL or SASL_PLAINTEXT")
        if any(client) and mechanism != "OAUTHBEARER":
            raise ValueError("an OAuth client needs DICEWATCH_SASL_MECHANISM=OAUTHBEARER")
        if mechanism == "OAUTHBEARER" and not all(client):
            raise ValueError(
                "OAUTHBEARER needs DICEWATCH_OAUTH_TOKEN_URL, DICEWATCH_OAUTH_CLIENT_ID and"
                " DICEWATCH_OAUTH_CLIENT_SECRET"
            )
        if mechanism == "AWS_MSK_IAM" and not self.msk_region():
            raise ValueError("AWS_MSK_IAM needs DICEWATCH_AWS_REGION, which the brokers' names do not give")
        if self.uses_tokens() and any(password):
            raise ValueError(f"{mechanism} takes no DICEWATCH_SASL_USERNAME or DICEWATCH_SASL_PASSWORD")
        if uses_sasl and not self.uses_tokens() and not all(password):
            raise ValueError(
                f"{self.security_protocol} needs DICEWATCH_SASL_USERNAME and DICEWATCH_SASL_PASSWORD"
            )
        if not self.security_protocol.endswith("SSL") and (self.ssl_cafile or self.ssl_certfile):
            raise ValueError("certificates need DICEWATCH_SECURITY_PROTOCOL=SSL or SASL_SSL")
