"""The dashboard and the alerts, against a real Prometheus. Grafana itself is not run."""

import asyncio
import json
import math
import re
import runpy
import shutil
import subprocess
import time
from pathlib import Path
from string import Template

import pytest
import yaml

from streamward.demo.client import Seen
from streamward.demo.scenes import SCENES
from streamward.demo.script import stream
from streamward.demo.stage import request_for, staged
from streamward.demo.traffic import keep_busy
from streamward.observe import catalogue
from support.processes import PATIENCE, Running, environment
from support.simulation import chat, simulate

ROOT = Path(__file__).parents[2]
GRAFANA = ROOT / "grafana"
DASHBOARD = json.loads((GRAFANA / "dashboards/streamward.json").read_text())
ALERTS = yaml.safe_load((GRAFANA / "alerts.yaml").read_text())["groups"][0]["rules"]
EVERYTHING = {"instance": ".*", "upstream": ".*", "model": ".*", "__rate_interval": "1m", "__range": "5m"}
TOKEN = "a-token-for-prometheus"

needs_prometheus = pytest.mark.skipif(
    not (shutil.which("prometheus") and shutil.which("promtool")), reason="needs Prometheus, which .ci/tools installs"
)


def queries():
    return {
        (panel["title"], target["refId"]): Template(target["expr"]).substitute(EVERYTHING)
        for panel in DASHBOARD["panels"]
        for target in panel.get("targets", [])
    }


def promtool(*arguments, given=None):
    done = subprocess.run(["promtool", *arguments], input=given, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_dashboard_is_what_grafanas_sdk_builds():
    assert json.loads(runpy.run_path(str(GRAFANA / "build_dashboard.py"))["build"]()) == DASHBOARD


def test_each_alert_has_a_runbook_entry_and_a_unit_test():
    entries = re.findall(r"^## (Streamward\w+)$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    cases = yaml.safe_load((GRAFANA / "alerts_test.yaml").read_text())["tests"]
    fired = {check["alertname"] for case in cases for check in case["alert_rule_test"] if check["exp_alerts"]}
    assert set(entries) == fired == {alert["alert"] for alert in ALERTS}
    assert all(alert["annotations"]["runbook"] == f"docs/runbook.md#{alert['alert'].lower()}" for alert in ALERTS)


def test_the_manual_names_every_counter_and_histogram():
    manual = (ROOT / "docs/observability.md").read_text()
    assert [one.name for one in (*catalogue.COUNTERS, *catalogue.HISTOGRAMS) if one.name not in manual] == []


@needs_prometheus
def test_the_alerts_pass_their_unit_tests():
    promtool("test", "rules", GRAFANA / "alerts_test.yaml")


@needs_prometheus
def test_shares_are_weighted_over_sidecars_and_survive_a_restart(tmp_path):
    turns = {("busy", "clean"): "0+9x20", ("quiet", "failed"): "0+1x17 1+1x2"}
    series = [
        {"series": f'streamward_turns_total{{instance="{instance}", outcome="{outcome}"}}', "values": values}
        for (instance, outcome), values in turns.items()
    ]
    check = {
        "expr": f"round(100 * {queries()['Whole answers', 'A']})",
        "eval_time": "20m",
        "exp_samples": [{"value": 90}],
    }
    case = {"interval": "1m", "input_series": series, "promql_expr_test": [check]}
    (file := tmp_path / "case.yaml").write_text(yaml.safe_dump({"tests": [case]}))
    promtool("test", "rules", file)


@pytest.fixture
def start_prometheus(stack, tmp_path, http, unused_tcp_port):
    """With the shipped config, pointed at `port`. Gives a function that calls its API."""

    async def start(port):
        config = yaml.safe_load((GRAFANA / "prometheus.yaml").read_text())
        config["global"]["scrape_interval"], config["rule_files"] = "250ms", [str(GRAFANA / "alerts.yaml")]
        [job] = config["scrape_configs"]
        job["static_configs"], job["authorization"] = [{"targets": [f"127.0.0.1:{port}"]}], {"credentials": TOKEN}
        (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
        address = f"127.0.0.1:{unused_tcp_port}"
        options = ("--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}")
        process = await asyncio.create_subprocess_exec(
            "prometheus", *options, cwd=tmp_path, env=environment(tmp_path), stderr=subprocess.PIPE
        )
        stack.push_async_callback(process.communicate)
        stack.callback(process.kill)
        await Running(process).says("ready to receive web requests", on="stderr")

        async def call(path, **parameters):
            async with http.get(f"http://{address}/api/v1/{path}", params=parameters) as response:
                assert response.status == 200, await response.text()
                return (await response.json())["data"]

        return call

    return start


async def alerts_raised(prometheus, once):
    """Waits until the query `once` has a result. An alert that would only be pending counts too."""
    async with asyncio.timeout(PATIENCE):
        while not (await prometheus("query", query=once))["result"]:
            await asyncio.sleep(0.1)
    return [one["alert"] for one in ALERTS if (await prometheus("query", query=one["expr"]))["result"]]


@needs_prometheus
async def test_a_healthy_process_raises_no_alert_and_faults_fill_every_panel(stack, start_prometheus):
    stage = await stack.enter_async_context(staged(environ={"STREAMWARD_TOKEN": TOKEN}))
    prometheus = await start_prometheus(stage.server.port)  # one for both, as its first scrape takes five seconds
    assert await alerts_raised(prometheus, once="count_over_time(streamward_build_info[1m]) > 1") == []
    stage.server.observer.closed(simulate(chat.answer("Hi")).turn)
    assert await alerts_raised(prometheus, once="count_over_time(streamward_turns_total[1m]) > 1") == []
    stack.callback(asyncio.create_task(keep_busy(stage)).cancel)

    async def has_data(query):
        now = time.time()
        found = await prometheus("query_range", query=query, start=now - 1, end=now, step=0.5)
        return any(math.isfinite(float(value)) for series in found["result"] for _, value in series["values"])

    empty, deadline = queries(), time.monotonic() + PATIENCE
    while empty and time.monotonic() < deadline:  # the traffic's own round of the scenes would take twenty seconds
        url = stage.server.base_url
        asked = [(one.provider, request_for(one.model) | one.fields) for one in SCENES]
        await asyncio.gather(*(stage.play(url, *each, Seen(), 0, 30) for each in asked))
        # The demo has no route that only observes, and no traffic in another API.
        stage.server.observer.closed(simulate(stream(chat.opening(), chat.text("Cut sh")), mode="observe").turn)
        stage.server.observer.unguarded("completions", "Use Chat Completions.")
        empty = {name: query for name, query in empty.items() if not await has_data(query)}
    assert not empty

    choices = {}
    for variable in DASHBOARD["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        choices[label] = await prometheus(
            f"label/{label}/values", **{"match[]": Template(series).substitute(EVERYTHING)}
        )
    assert choices["instance"] == [f"127.0.0.1:{stage.server.port}"]
    assert choices["upstream"] == ["main", "spare"]
    assert "atlas-large" in choices["model"]
    alerted_on = {name for alert in ALERTS for name in re.findall(r"streamward_\w+", alert["expr"])}
    assert alerted_on <= set(await prometheus("label/__name__/values"))
    async with stage.session.get(f"{stage.server.url}/metrics") as response:
        promtool("check", "metrics", given=await response.text())
