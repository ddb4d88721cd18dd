"""A real Prometheus scrapes the demo."""

import json
import re
from pathlib import Path

import yaml

from dicewatch.feeds.receiver import ForwardMetrics
from tests.support.daemon import DICEWATCH, PATIENCE, environment
from tests.support.kafka import TiedProcess, free_port
from tests.support.programs import get_json, program, until

DEPLOY = Path(__file__).parents[2] / "deploy"
VARIABLES = {"$job": "dicewatch", "$__rate_interval": "1m", "$__range": "1h"}


def panel_queries():
    for panel in json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]:
        for target in panel["targets"]:
            yield re.sub(r"\$\w+", lambda name: VARIABLES[name[0]], target["expr"])


def metrics_in_rules():
    [group] = yaml.safe_load((DEPLOY / "prometheus/rules.yml").read_text())["groups"]
    names = {name for rule in group["rules"] for name in re.findall(r"dicewatch_\w+", rule["expr"])}
    return names - {family.name for family in ForwardMetrics().registry.collect()}


async def test_every_panel_and_rule_has_data(tmp_path):
    demo_port, address = free_port(), f"127.0.0.1:{free_port()}"
    job = {"job_name": "dicewatch", "static_configs": [{"targets": [f"127.0.0.1:{demo_port}"]}]}
    (tmp_path / "prometheus.yml").write_text(yaml.dump({"scrape_configs": [job | {"scrape_interval": "1s"}]}))
    command = [
        program("prometheus"),
        f"--config.file={tmp_path / 'prometheus.yml'}",
        f"--storage.tsdb.path={tmp_path / 'data'}",
        f"--web.listen-address={address}",
    ]
    prometheus = TiedProcess(command, tmp_path / "prometheus.log")
    demo = TiedProcess(
        [*DICEWATCH, "demo"], tmp_path / "demo.log", env=environment({"http_port": demo_port}), cwd=tmp_path
    )
    empty = {*panel_queries(), *metrics_in_rules()}

    async def all_have_data():
        for query in list(empty):
            series = (await get_json(f"http://{address}/api/v1/query", query=query))["data"]["result"]
            if series and all(each["value"][1] != "NaN" for each in series):
                empty.remove(query)
        return not empty

    try:
        await until(all_have_data, PATIENCE)
    finally:
        print("without data:", *empty, (tmp_path / "demo.log").read_text()[-2000:], sep="\n")
        demo.end()
        prometheus.end()
