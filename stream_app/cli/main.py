"""The `treewire` group: finds a subcommand, and gives all of them the same ways to end."""

import signal
import sys
from importlib import import_module
from typing import Any

import click

from stream_app.cli.configuration import add_sources
from stream_app.errors import TreewireError

# Summaries live here, so that `treewire --help` imports no subcommand.
SECTIONS = {
    "Try it": {
        "demo": "Watch a tree grow from real flights, on a broker of its own.",
        "broker": "Run a local Apache Kafka.",
    },
    "Run it": {
        "worker": "Learn from input topics and publish snapshots.",
        "rebuild": "Rebuild each model's ID3 tree periodically.",
        "serve": "Serve the dashboard and the prediction API.",
    },
    "Work with Kafka": {
        "send": "Produce a file's rows as records.",
        "watch": "Follow snapshots as they are published.",
        "show": "Print one tree.",
        "models": "List or delete models.",
        "check": "Test the connection, rights and topic settings.",
    },
    "Work with files": {
        "learn": "Grow the stream tree on a file.",
        "id3": "Build an ID3 tree on a file.",
        "predict": "Predict a file's rows with a snapshot.",
        "export": "Write a snapshot as SQL, rules, DOT or SVG.",
    },
}
RUN_UNTIL_STOPPED = {"demo", "broker", "worker", "rebuild", "serve", "watch"}
INTERRUPTED = 130


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for section in SECTIONS.values() for name in section]

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in self.commands and name in self.list_commands(ctx):
            command = import_module(f"stream_app.cli.{name}").command
            command.name = name
            add_sources(command, name)
            self.add_command(command)
        return self.commands.get(name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, summaries in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:8}", text) for name, text in summaries.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except TreewireError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise  # click ends quietly when the reader has gone, as after `| head`
        except OSError as error:
            message = f"{error.filename}: {error.strerror}." if error.filename else str(error)
            raise click.ClickException(message) from error
        except KeyboardInterrupt:
            if ctx.invoked_subcommand not in RUN_UNTIL_STOPPED:
                click.echo("Stopped before the end.", err=True)
                sys.exit(INTERRUPTED)


@click.group(
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
    epilog="Every option can also come from a TREEWIRE_* variable or from --config FILE.",
)
@click.version_option(package_name="treewire")
def treewire() -> None:
    """Always-current, readable decision trees, learned from Kafka topics."""


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    treewire(prog_name="treewire")
