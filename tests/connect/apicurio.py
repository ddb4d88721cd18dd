"""The guide's schemas through a real registry. It is a 100 MB download, so it runs only when named:

pytest tests/connect/apicurio.py
"""

import subprocess
import tarfile
import urllib.request
from contextlib import suppress

import pytest
from confluent_kafka.schema_registry import Schema

from tests.connect.forms import Serializers, block, floor, read, rows
from tests.support.daemon import wait_for
from tests.support.kafka import CACHE, HOST, TiedProcess, free_port

_NAME, _VERSION = "apicurio-registry-app", "2.3.1.Final"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = CACHE / "apicurio"
    if not (jar := folder / f"{_NAME}-{_VERSION}-runner.jar").exists():
        folder.mkdir(parents=True, exist_ok=True)
        copy = [
            "mvn",
            "-B",
            "-q",
            "org.apache.maven.plugins:maven-dependency-plugin:2.8:copy",
            "-DoutputDirectory=.",
        ]
        subprocess.run(
            [*copy, f"-Dartifact=io.apicurio:{_NAME}:{_VERSION}:tar.gz:all"], cwd=folder, check=True
        )
        with tarfile.open(folder / f"{_NAME}-{_VERSION}-all.tar.gz") as archive:
            archive.extractall(folder, filter="data")
    port, log = free_port(), tmp_path_factory.mktemp("apicurio") / "log"
    options = ["-XX:TieredStopAtLevel=1", f"-Dquarkus.http.host={HOST}", f"-Dquarkus.http.port={port}"]
    process, url = TiedProcess(["java", *options, "-jar", jar], log), f"http://{HOST}:{port}/apis/ccompat/v6"

    def answers():
        assert process.poll() is None, log.read_text()
        with suppress(OSError):
            return urllib.request.urlopen(f"{url}/subjects", timeout=20).read()

    try:
        wait_for(answers, "the registry", pause=0.5)
        yield url
    finally:
        process.end()


@pytest.mark.parametrize("name", ["avro", "protobuf", "json schema"])
def test_each_encoding(url, name):
    events, serializers = floor(30), Serializers(url)
    rewrite, settings = serializers.forms()[name]
    values = [value for event in events for value in rewrite(event)]
    reading = read(values, schema_registry_url=url, **settings)
    assert (rows(reading), reading.faults) == (rows(read(events)), [])


def test_protobuf_registered_as_source_as_java_clients_do(url):
    serializers, (event,) = Serializers(url), floor(1)
    schema_id = serializers.client.register_schema("source", Schema(block("Protobuf", "proto"), "PROTOBUF"))
    value = (
        b"\0"
        + schema_id.to_bytes(4, "big")
        + b"\0"
        + serializers.protobuf_messages(event)[0].SerializeToString()
    )
    assert rows(read([value], schema_registry_url=url, **serializers.forms()["protobuf"][1])) == rows(
        read([event])
    )


def test_an_id_that_it_lacks_is_a_rejection(url):
    assert [fault.code for fault in read([b"\0\0\7\7\7"], schema_registry_url=url).faults] == [
        "unknown_schema"
    ]
