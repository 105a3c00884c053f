"""The deployment files and the docs name only commands, options and variables that exist."""

import json
import re
import runpy
import subprocess
from pathlib import Path

import pytest
import yaml
from prometheus_client import REGISTRY

from stream_app.cli.configuration import options_of
from stream_app.cli.main import treewire
from stream_app.cluster.rights import GROUPS, TOPIC_RIGHTS
from stream_app.cluster.topics import SETTINGS
from stream_app.job import metrics
from stream_app.snapshots.health import RECORDS_TO_JUDGE, VANISHED, WORSE, FeatureHealth, Health
from stream_app.snapshots.summary import Summary
from stream_app.web.metrics import MOST_EXPIRED, SILENT_SECONDS, ModelMetrics
from stream_app.web.snapshot_store import SnapshotStore
from tests.snapshots.made_up import trips

ROOT = Path(__file__).parent.parent
DEPLOYMENT = [
    ROOT / "docker-compose.yml",
    ROOT / ".github/workflows/ci.yml",
    ROOT / "deploy/Dockerfile",
    *sorted(ROOT.glob("deploy/*/*.y*ml")),
]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
COMMANDS = {name: treewire.get_command(None, name) for name in treewire.list_commands(None)}


def read(path):
    return path.read_text(encoding="utf-8")


def load(path):
    return list(yaml.safe_load_all(read(ROOT / path)))


def image_variables():
    return dict(re.findall(r"(TREEWIRE_\w+)=(\S+)", read(ROOT / "deploy/Dockerfile")))


def parse(arguments, variables, monkeypatch):
    """The options that a container's command would get. Raises if it would not start."""
    for name, value in (image_variables() | variables).items():
        monkeypatch.setenv(name, re.sub(r"\$\{\w+:-(.*)\}", r"\1", value))
    return COMMANDS[arguments[0]].make_context(arguments[0], arguments[1:]).params


@pytest.mark.parametrize("path", DEPLOYMENT + PAGES, ids=lambda path: path.name)
def test_variables_and_options_exist(path):
    options = {name: list(options_of(command)) for name, command in COMMANDS.items()}
    variables = {name for own in options.values() for option in own for name in option.envvar}
    text = read(path).replace("\\\n", " ")

    assert set(re.findall(r"TREEWIRE_[A-Z_]+", text)) <= variables
    for name, rest in re.findall(rf"treewire ({'|'.join(COMMANDS)})\b([^`|;&#\n]*)", text):
        flags = {flag for option in options[name] for flag in option.opts + option.secondary_opts}
        assert set(re.findall(r"--[a-z-]+", rest)) <= flags | {"--help"}, f"{name}{rest}"


@pytest.mark.parametrize("name", ["worker", "rebuild", "serve"])
def test_a_compose_service_starts_and_finds_kafka(name, monkeypatch):
    services = load("docker-compose.yml")[0]["services"]
    service = services[name]

    options = parse(service["command"], service["environment"], monkeypatch)

    listeners = services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"].split(",")
    assert f"NETWORK://{options['bootstrap_servers']}" in listeners
    for port in service.get("ports", []):
        assert port.endswith(f":{options['http_port']}")
        assert f":{options['http_port']}/readyz" in service["healthcheck"]["test"][-1]


def test_compose_publishes_ports_on_loopback_only():
    services = load("docker-compose.yml")[0]["services"].values()
    hosts = {port.split(":")[0] for service in services for port in service.get("ports", [])}
    assert hosts == {"127.0.0.1"}


@pytest.mark.parametrize("name", ["worker", "rebuild", "serve"])
def test_a_pod_starts_with_its_ports_and_volumes_in_place(name, monkeypatch):
    (settings,) = load("deploy/kubernetes/kustomization.yaml")[0]["configMapGenerator"]
    workload = load(f"deploy/kubernetes/{name}.yaml")[0]
    (container,) = workload["spec"]["template"]["spec"]["containers"]

    variables = dict(literal.split("=", 1) for literal in settings["literals"])
    options = parse(container["args"], variables, monkeypatch)

    assert [port["containerPort"] for port in container.get("ports", [])] == (
        [options["http_port"]] if "http_port" in options else []
    )
    assert [mount["mountPath"] for mount in container.get("volumeMounts", [])] == (
        [str(options["data_dir"]), "/tmp"] if "data_dir" in options else ["/tmp"]
    )


def exported_labels():
    """By each metric of the worker and of serve."""
    store, health = SnapshotStore(), Health("rmse", "minutes", 1, 1, 1, 1, 0, 1, 0)
    health.features = [FeatureHealth("km", 0, 0, 0)]
    store.models["trips"] = {"stream": Summary.of(trips(health=health).to_json(), 0)}
    found = {each.name: set(each.samples[0].labels) for each in ModelMetrics(store).collect()}
    declared = {x._name: x._labelnames for x in vars(metrics).values() if hasattr(x, "_labelnames")}
    for family in REGISTRY.collect():
        name = family.name + "_total" * (family.type == "counter")
        found[name] = set(declared.get(family.name, ()))
    return found


def rules_of(name):
    return load(f"deploy/prometheus/{name}.yml")[0]["groups"][0]["rules"]


def grafana_queries():
    panels = json.loads(read(ROOT / "deploy/grafana/treewire.json"))["panels"]
    return [target for panel in panels for target in panel["targets"]]


def test_alerts_and_panels_read_only_metrics_and_labels_that_exist():
    exported, rules = exported_labels(), rules_of("alerts") + rules_of("model_alerts")
    queries = [(rule["expr"], rule["annotations"]["summary"]) for rule in rules]
    queries += [(query["expr"], query["legendFormat"]) for query in grafana_queries()]
    for query, text in queries:
        used = re.findall(r"treewire_\w+", query)
        labels = re.findall(r"{{ ?(?:\$labels\.)?(\w+)", text) + re.findall(r"(\w+)=~?\"", query)
        labels += re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query)))
        assert set(labels) <= {"job"}.union(*(exported[name] for name in used)), query
    named = re.findall(r"treewire_\w+", read(ROOT / "deploy/grafana/treewire.json"))
    assert set(named) <= set(exported)


def test_serve_counts_problems_by_the_thresholds_of_the_alerts():
    queries = " ".join(rule["expr"] for rule in rules_of("model_alerts"))
    thresholds = [float(number) for number in re.findall(r">=? (?!0\))([\d.]+)", queries)]
    assert thresholds == [WORSE, RECORDS_TO_JUDGE, SILENT_SECONDS, VANISHED, MOST_EXPIRED]


def promtool(*arguments):
    done = subprocess.run(["promtool", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.outside
@pytest.mark.parametrize("name", ["alerts", "model_alerts"])
def test_promtool_finds_that_alerts_fire_when_they_should(name):
    promtool("test", "rules", ROOT / f"deploy/prometheus/{name}_test.yml")


@pytest.mark.outside
def test_promtool_parses_each_panels_query(tmp_path):
    rules = [{"record": f"q{n}", "expr": each["expr"]} for n, each in enumerate(grafana_queries())]
    (tmp_path / "rules.yml").write_text(yaml.dump({"groups": [{"name": "all", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules.yml")


def test_the_image_compiles_its_kernels_with_a_script_that_runs():
    assert runpy.run_path(str(ROOT / "deploy/compile_kernels.py"))["flights"]


def test_the_security_page_lists_the_rights_and_topics_of_the_code():
    page = read(ROOT / "docs/security.md")

    for command, rights in TOPIC_RIGHTS.items():
        cells = [
            ", ".join(f"`{role}`" for role in rights if right in rights[role])
            for right in ("READ", "WRITE")
        ]
        group = f"`{GROUPS[command].format(app_id='<app-id>')}`" if command in GROUPS else ""
        assert f"| `{command}` | {cells[0]} | {cells[1]} | {group} |" in page
    for role, settings in SETTINGS.items():
        (row,) = [line for line in page.splitlines() if line.startswith(f"| `{role}` |")]
        assert all(f"`{key}={value}`" in row for key, value in settings.items())
