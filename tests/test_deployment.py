"""The deployment files and the docs name only commands, options and variables that exist."""

import re
import runpy
from pathlib import Path

import pytest
import yaml
from prometheus_client import generate_latest

from stream_app.cli.configuration import options_of
from stream_app.cli.main import treewire
from stream_app.cluster.rights import GROUPS, TOPIC_RIGHTS
from stream_app.cluster.topics import SETTINGS
from stream_app.job import metrics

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
        [str(options["data_dir"])] if "data_dir" in options else []
    )


def test_alerts_read_only_metrics_that_the_worker_has():
    exported = re.findall(r"# TYPE (\w+)", generate_latest().decode())
    labels = {
        name for metric in vars(metrics).values() for name in getattr(metric, "_labelnames", ())
    }
    rules = read(ROOT / "deploy/prometheus/alerts.yml")

    assert set(re.findall(r"treewire_\w+", rules)) <= set(exported)
    assert set(re.findall(r"\$labels\.(\w+)", rules)) <= labels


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
