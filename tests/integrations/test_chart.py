"""The Helm chart and its examples, and the proxy as they would start it."""

import asyncio
import json
import shutil
import socket
import subprocess
from pathlib import Path

import aiohttp
import pytest
import yaml
from tests.cli.test_commands import start
from tests.support.programs import require_program
from tests.support.proxy import Proxy

CHARTS = Path(__file__).parents[2] / "charts"
CHART = CHARTS / "dubito"
OPTIONAL = ("judge", "serviceMonitor", "prometheusRule", "dashboard", "gateway.autoscaling")


def helm(*arguments):
    done = subprocess.run([require_program("helm"), *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        raise ValueError(done.stdout + done.stderr)
    return done.stdout


def rendered(chart, *flags):
    found = filter(None, yaml.safe_load_all(helm("template", "team", chart, *flags)))
    return {(each["kind"], each["metadata"]["name"]): each for each in found}


def pod_of(objects, name):
    return objects["Deployment", name]["spec"]["template"]["spec"]


def example(name, folder):
    shutil.copytree(CHARTS, folder / "charts")
    helm("dependency", "update", "--skip-refresh", folder / "charts/examples" / name)
    return rendered(folder / "charts/examples" / name)


def test_it_lints_with_its_defaults_and_with_everything_on():
    everything = "--set", ",".join(f"{name}.enabled=true" for name in OPTIONAL)
    assert all("0 chart(s) failed" in helm("lint", "--strict", CHART, *flags) for flags in ((), everything))
    kinds = {kind for kind, _ in rendered(CHART, *everything)}
    assert kinds >= {"HorizontalPodAutoscaler", "PodDisruptionBudget", "ServiceMonitor", "NetworkPolicy"}


@pytest.mark.parametrize("value", ["replicas=2", "gateway.replica=2", "sidecar.port=0"])
def test_a_misspelt_or_bad_value_is_refused(value):
    with pytest.raises(ValueError, match="schema"):
        rendered(CHART, "--set", value)


@pytest.mark.parametrize(("name", "host"), [("beside-an-app", "127.0.0.1"), ("beside-vllm", "0.0.0.0")])
def test_the_sidecar_is_native_and_finds_its_volumes(name, host, tmp_path):
    objects = example(name, tmp_path)
    pod = pod_of(objects, "team")
    (sidecar,) = pod["initContainers"]
    assert (sidecar["restartPolicy"], host in sidecar["args"]) == ("Always", True)
    assert [mount["name"] for mount in sidecar["volumeMounts"]] == [
        volume["name"] for volume in pod["volumes"]
    ]
    assert ("ConfigMap", pod["volumes"][0]["configMap"]["name"]) in objects


@pytest.mark.parametrize("shape", ["gateway", "sidecar"])
async def test_the_proxy_starts_from_the_rendered_config_and_arguments(shape, upstream, tmp_path):
    if shape == "gateway":
        objects = await asyncio.to_thread(rendered, CHART, "--set", "judge.enabled=true")
        (container,) = pod_of(objects, "team-dubito")["containers"]
    else:
        objects = await asyncio.to_thread(example, "beside-an-app", tmp_path)
        (container,) = pod_of(objects, "team")["initContainers"]
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        port, probe_port = one.getsockname()[1], other.getsockname()[1]

    def here(text):
        """Only addresses change, all to loopback. There is no judge there, and no Redis."""
        moved = {"8080": port, "8081": probe_port, "0.0.0.0": "127.0.0.1", "/etc/dubito": tmp_path}
        moved |= {"https://api.openai.com/v1": upstream.url, "http://team-dubito-judge:8090": upstream.origin}
        for old, new in moved.items():
            if text == old or (old in text and not old.isdigit()):
                return text.replace(old, str(new))
        return text

    (tmp_path / "dubito.yaml").write_text(here(objects["ConfigMap", "team-dubito"]["data"]["dubito.yaml"]))
    env = {each["name"]: here(each["value"]) for each in container["env"]}
    # A Service named dubito gives every pod of its namespace DUBITO_PORT.
    env |= {
        "OPENAI_API_KEY": "sk-1",
        "DUBITO_PORT": "tcp://10.0.0.1:8080",
        "DUBITO_STORE": f"unix://{tmp_path}/none",
    }
    process = await start(*map(here, container["args"]), env=env)
    try:
        while "is ready" not in json.loads(await process.stderr.readline())["message"]:
            pass
        async with aiohttp.ClientSession() as session:
            for probe in (
                container[f"{kind}Probe"]["httpGet"] for kind in ("startup", "readiness", "liveness")
            ):
                async with session.get(
                    f"http://127.0.0.1:{here(str(probe['port']))}{probe['path']}"
                ) as reply:
                    assert reply.status == 200
            assert (await Proxy(None, f"http://127.0.0.1:{port}", session).chat()).report["verdict"] == "pass"
    finally:
        process.terminate()
        await process.communicate()


ANSWERS = 'dubito_answers_total{namespace="default",policy="p",verdict="%s"}'
CALM = {
    ANSWERS % "pass": "0+100x60",
    ANSWERS % "flag": "0+10x60",
    'dubito_unscored_total{namespace="default",policy="p",reason="asserts_nothing"}': "0+50x60",
    'dubito_calibration_drift{namespace="default",policy="p"}': "0.05x60",
    'dubito_calibration_drift_scores{namespace="default",policy="p"}': "1000x60",
    'dubito_config_current{namespace="default"}': "1x60",
    'dubito_store_up{namespace="default"}': "1x60",
}
TROUBLES = {
    "DubitoUnscored": {'dubito_unscored_total{namespace="default",policy="p",reason="deadline"}': "0+20x60"},
    "DubitoFlagging": {ANSWERS % "flag": "0+90x60"},
    "DubitoDrift": {'dubito_calibration_drift{namespace="default",policy="p"}': "0.3x60"},
    "DubitoShedding": {
        'dubito_shortfalls_total{namespace="default",policy="p",reason="overloaded"}': "0+1x60"
    },
    "DubitoConfigRefused": {'dubito_config_current{namespace="default"}': "0x60"},
    "DubitoStoreDown": {'dubito_store_up{namespace="default"}': "0x60"},
}


def test_each_alert_fires_on_its_trouble_and_on_nothing_else(tmp_path):
    objects = rendered(CHART, "--namespace", "default", "--set", "prometheusRule.enabled=true")
    (rules,) = (each["spec"] for (kind, _), each in objects.items() if kind == "PrometheusRule")
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules))
    firing = 'count by (alertname) (ALERTS{alertstate="firing"})'
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": name, "values": values} for name, values in (CALM | trouble).items()],
            "promql_expr_test": [
                {
                    "expr": firing,
                    "eval_time": "55m",
                    "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] * bool(alert),
                }
            ],
        }
        for alert, trouble in {"": {}, **TROUBLES}.items()
    ]
    (tmp_path / "tests.yaml").write_text(yaml.safe_dump({"rule_files": ["rules.yaml"], "tests": tests}))
    for words in (["check", "rules", "rules.yaml"], ["test", "rules", "tests.yaml"]):
        done = subprocess.run(
            [require_program("promtool"), *words], capture_output=True, text=True, cwd=tmp_path
        )
        assert done.returncode == 0, done.stdout + done.stderr
