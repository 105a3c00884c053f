import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from stream_app.cli.configuration import add_sources
from stream_app.cli.kafka_options import kafka_options
from stream_app.cli.main import treewire
from stream_app.cli.options import learner_options
from stream_app.errors import TreewireError


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Runs a command with the shared options in place of `watch`; `.given` is what it got."""

    def invoke(*arguments, toml=None, error=None, name="watch", **variables):
        given = {}

        @click.command()
        @click.option("--target", "targets", multiple=True)
        @learner_options
        @kafka_options
        def command(**options):
            given.update(options)
            if error:
                raise error

        add_sources(command, name)
        monkeypatch.setitem(treewire.commands, name, command)
        if toml is not None:
            (tmp_path / "treewire.toml").write_text(toml, encoding="utf-8")
            variables["TREEWIRE_CONFIG"] = str(tmp_path / "treewire.toml")
        result = CliRunner().invoke(treewire, [name, *arguments], env=variables)
        result.given = given
        return result

    return invoke


def test_the_nearest_source_of_an_option_wins(run):
    def app_id(*arguments, **sources):
        return run(*arguments, **sources).given["connection"].app_id

    sources = {"toml": 'app-id = "file"\n[check]\napp-id = "other"'}
    assert (app_id(), app_id(**sources)) == ("treewire", "file")
    sources["toml"] += '\n[watch]\napp_id = "table"'
    assert app_id(**sources) == "table"
    sources["TREEWIRE_APP_ID"] = "variable"
    assert app_id(**sources) == "variable"
    sources["TREEWIRE_WATCH_APP_ID"] = "own"
    assert (app_id(**sources), app_id("--app-id", "typed", **sources)) == ("own", "typed")


def test_lists_keep_the_spaces_in_names(run):
    assert run(TREEWIRE_TARGET="trip minutes,fare").given["targets"] == ("trip minutes", "fare")
    assert run(toml='target = "a, b"').given["targets"] == ("a, b",)
    assert run(toml='\ufefftarget = ["a", "b"]').given["targets"] == ("a", "b")


@pytest.mark.parametrize("value", [True, False])
def test_flags_come_from_variables_and_files(run, value):
    text = str(value).lower()
    for result in (
        run(TREEWIRE_TEXTBOOK=text, TREEWIRE_TLS=text),
        run(toml=f"textbook = {text}\ntls = {text}"),
    ):
        assert result.given["settings"].textbook is value
        assert result.given["connection"].tls is value
    assert run().given["connection"].tls is None


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ("grace-perod = 5", 'unknown key "grace-perod"; did you mean "grace-period"?'),
        ("[wacth]", 'unknown command "wacth"; did you mean "watch"?'),
        ("[broker]\ndelta = 0.1", 'unknown key "delta"'),
        ("grace-period = 1.5", "not a valid integer"),
        ("grace-period = 0", "grace period must be from 1"),
        ('app-id = ["a"]', "takes one value"),
        ("app-id = trips", "not valid TOML"),
    ],
)
def test_a_mistake_in_the_file_is_named(run, toml, cause):
    result = run(toml=toml)
    assert result.exit_code != 0
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("text", "size"), [("32MB", 2**25), ("1.5 gib", 3 * 2**29), ("512k", 2**19), ("300000", 300000)]
)
def test_a_memory_budget_takes_a_unit(run, text, size):
    assert run("--memory-budget", text).given["settings"].memory_budget == size


def test_an_error_is_one_sentence(run):
    result = run(error=TreewireError("The oak fell."))
    assert (result.exit_code, result.stderr) == (1, "Error: The oak fell.\n")


def test_only_an_endless_command_succeeds_when_interrupted(run):
    assert run(error=KeyboardInterrupt(), name="watch").exit_code == 0
    assert run(error=KeyboardInterrupt(), name="check").exit_code == 130


def test_help_never_shows_a_password(run, tmp_path):
    sources = {"toml": 'sasl-password = "sesame"', "TREEWIRE_TLS_KEY_PASSWORD": "sesame"}
    result = run("--config", str(tmp_path / "treewire.toml"), "--help", **sources)
    assert "--sasl-password" in result.stdout
    assert "sesame" not in result.stdout


def test_no_help_page_waits_for_a_heavy_library():
    script = """
import sys
from stream_app.cli.main import SECTIONS, treewire
for name in treewire.list_commands(None):
    treewire([name, "--help"], standalone_mode=False)
print({"numpy", "numba", "kafka", "faust", "pyarrow", "aiohttp"} & set(sys.modules))
"""
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.splitlines()[-1] == "set()"
