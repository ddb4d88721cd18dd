"""Each file of deploy/ before its own checker, and against the program that it deploys."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from dicewatch.cli.main import build_parser
from dicewatch.settings import Settings
from tests.support.daemon import wait_for
from tests.support.programs import program, unavailable

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def output(*command, **variables):
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | variables, cwd=DEPLOY)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def test_the_prometheus_rules_pass_their_cases():
    output(program("promtool"), "check", "config", "prometheus/prometheus.yml")
    output(program("promtool"), "test", "rules", "prometheus/rules_test.yml")
    output(program("amtool"), "check-config", "prometheus/alertmanager.yml")


def test_each_rule_has_a_case_that_fires_and_a_runbook_entry():
    [group] = yaml.safe_load((DEPLOY / "prometheus/rules.yml").read_text())["groups"]
    cases = yaml.safe_load((DEPLOY / "prometheus/rules_test.yml").read_text())["tests"]
    fired = {
        check["alertname"] for case in cases for check in case["alert_rule_test"] if "exp_alerts" in check
    }
    entries = re.findall(r"^## (\w+)$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    assert {rule["alert"] for rule in group["rules"]} == fired == set(entries)
    for rule in group["rules"]:
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{rule['alert'].lower()}"


def test_the_compose_file():
    if output(program("docker-compose"), "version", "--short").startswith("1."):
        unavailable("docker-compose is older than version 2")
    config = output(program("docker-compose"), "config", "--format", "json", DICEWATCH_HTTP_TOKEN="token")
    for service in json.loads(config)["services"].values():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        assert all(
            Path(each["source"]).exists() for each in service.get("volumes", []) if each["type"] == "bind"
        )
        if "build" in service:
            assert Path(service["build"]["context"], service["build"]["dockerfile"]).exists()
            words = service["command"] or ["run"]
            build_parser(words[0]).parse_args(words)


@pytest.mark.parametrize(
    "name", yaml.safe_load((DEPLOY / "kubernetes/kustomization.yaml").read_text())["resources"]
)
def test_the_kubernetes_manifests(name):
    for resource in yaml.safe_load_all((DEPLOY / "kubernetes" / name).read_text()):
        kubernetes_validate.validate(resource, "1.35", strict=True)
        if resource["kind"] == "Deployment":
            words = resource["spec"]["template"]["spec"]["containers"][0]["args"]
            build_parser(words[0]).parse_args(words)


def test_the_systemd_unit(tmp_path):
    unit = tmp_path / "dicewatch@run.service"
    text = (DEPLOY / "systemd/dicewatch@.service").read_text()
    unit.write_text(text.replace("/opt/dicewatch/bin", str(Path(sys.executable).parent)))
    assert unit.name not in output(program("systemd-analyze"), "verify", unit)


def test_every_setting_named_exists():
    text = "".join(path.read_text() for path in DEPLOY.rglob("*") if path.is_file())
    named = {name.lower() for name in re.findall(r"DICEWATCH_(\w+)", text)}
    assert named - {"secrets_dir"} <= set(Settings.model_fields)


def test_the_entrypoint_starts_on_kernels_compiled_beforehand(tmp_path):
    """The image's steps, on the smallest command that has a kernel."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = {"PATH": path, "NUMBA_CPU_NAME": "generic", "NUMBA_DEBUG_CACHE": "1"}
    command = "simulate", "--out", tmp_path / "rolls.jsonl", "--rolls", "10"
    built = output("dicewatch", *command, NUMBA_CACHE_DIR=str(tmp_path / "kernels"), **variables)
    entrypoint = shutil.copy(DEPLOY / "entrypoint.sh", tmp_path)
    started = output("sh", entrypoint, *command, NUMBA_CACHE_DIR=str(tmp_path / "writable"), **variables)
    assert "data saved" in built
    assert "data loaded" in started
    assert "data saved" not in started
    assert "not writable" in output(
        "sh", entrypoint, "--version", NUMBA_CACHE_DIR=f"{entrypoint}/x", PATH=path
    )


def test_the_probes_pass_while_the_daemon_waits_for_an_operator(deployment):
    resources = yaml.safe_load_all((DEPLOY / "kubernetes/daemon.yaml").read_text())
    container = next(resources)["spec"]["template"]["spec"]["containers"][0]
    paths = [container[f"{kind}Probe"]["httpGet"]["path"] for kind in ("startup", "readiness", "liveness")]
    daemon = deployment.start(stall_timeout=2, shards=1)  # nobody has made the rolls topic
    wait_for(lambda: "does not exist" in daemon.get("/healthz")[1], "ill health")
    assert daemon.get("/readyz")[0] == 503
    assert [daemon.get(path)[0] for path in paths] == [200] * 3
