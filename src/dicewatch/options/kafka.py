"""Settings for reaching the cluster."""

import re
from pathlib import Path
from typing import Annotated, Literal

from dicewatch.options.declaring import After, Before, Secret, TopicName

_SERVER = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(:(?P<port>[0-9]{1,5}))?")


def _servers(value: str) -> str:
    servers = [server.strip() for server in value.split(",")]
    for server in servers:
        match = _SERVER.fullmatch(server)
        if not match or int(match["port"] or 0) > 65535:
            raise ValueError("should be host:port, or several separated by commas")
    return ",".join(servers)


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
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"],
        Before(str.upper),
        "PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512",
    ] = "PLAIN"
    sasl_username: Annotated[str | None, "the SASL login"] = None
    sasl_password: Annotated[Secret | None, "the SASL password"] = None
    secrets_dir: Annotated[
        Path | None, "a folder of files named after settings (default: /run/secrets, if it exists)"
    ] = None

    def topic(self, name: str) -> str:
        """The full name of one of this deployment's topics, groups or transactional ids."""
        return f"{self.app_id}.{name}"

    def check_security(self) -> None:
        """Raises ValueError if the settings do not fit together."""
        uses_sasl = self.security_protocol.startswith("SASL")
        if uses_sasl and not (self.sasl_username and self.sasl_password):
            raise ValueError(
                f"{self.security_protocol} needs DICEWATCH_SASL_USERNAME and DICEWATCH_SASL_PASSWORD"
            )
        # Whoever set these believes that the connection is protected.
        if not uses_sasl and (self.sasl_username or self.sasl_password):
            raise ValueError("a SASL login needs DICEWATCH_SECURITY_PROTOCOL=SASL_SSL or SASL_PLAINTEXT")
        if not self.security_protocol.endswith("SSL") and (self.ssl_cafile or self.ssl_certfile):
            raise ValueError("certificates need DICEWATCH_SECURITY_PROTOCOL=SSL or SASL_SSL")
