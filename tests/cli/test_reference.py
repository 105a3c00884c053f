"""docs/commands.md lists the real options. Run this module to rewrite its reference."""

import inspect
from pathlib import Path

import click

from stream_app.cli.configuration import key_of
from stream_app.cli.kafka_options import kafka_options
from stream_app.cli.main import treewire
from stream_app.cli.options import learner_options
from stream_app.cli.record_options import file_options, record_options

PAGE = Path(__file__).parents[2] / "docs" / "commands.md"
MARK = "<!-- From here on, written by: python -m tests.cli.test_reference -->\n"
SHARED = {
    "Kafka": kafka_options,
    "Learner": learner_options,
    "Record": record_options,
    "File": file_options,
}


def commands():
    for name in treewire.list_commands(None):
        command = treewire.get_command(None, name)
        if isinstance(command, click.Group):
            yield from ((f"{name} {leaf}", command.commands[leaf]) for leaf in command.commands)
        else:
            yield name, command


def rows(command):
    """A table row for each option, by its key."""
    context, table = click.Context(command, show_default=True), {}
    for option in command.params:
        if isinstance(option, click.Option) and key_of(option) != "config":
            usage = option.get_help_record(context)[0].replace("|", "\\|").removesuffix(" RANGE")
            default = option.get_help_extra(context).get("default")
            shown = "required" if option.required else f"`{default}`" if default else ""
            meaning = (option.help or "").replace("<", "\\<").replace("|", "\\|")
            table[key_of(option)] = f"| `{usage}` | {shown} | {meaning} |"
    return table


def table(lines):
    return "\n".join(["| Option | Default | Meaning |", "|---|---|---|", *lines])


def reference():
    groups = {
        title: list(rows(click.command()(options(lambda: None))).values())
        for title, options in SHARED.items()
    }
    parts = ["## Commands"]
    for name, command in commands():
        own = list(rows(command).values())
        shared = [title for title, lines in groups.items() if set(lines) <= set(own)]
        own = [line for line in own if not any(line in groups[title] for title in shared)]
        arguments = command.collect_usage_pieces(click.Context(command))[1:]
        parts.append(f"### `{' '.join(['treewire', name, *arguments])}`")
        parts.append(inspect.cleandoc(command.help).replace("\b\n", ""))
        if own:
            parts.append(table(own))
        if shared:
            links = ", ".join(f"[{title}](#{title.lower()}-options)" for title in shared)
            parts.append(f"Shared options: {links}.")
    for title, lines in groups.items():
        parts += [f"## {title} options", table(lines)]
    return "\n" + "\n\n".join(parts) + "\n"


def test_the_reference_lists_the_real_options():
    written = PAGE.read_text(encoding="utf-8").partition(MARK)[2]
    assert written == reference(), "run: python -m tests.cli.test_reference"


def test_every_option_says_what_it_does():
    options = [(name, option) for name, command in commands() for option in command.params]
    assert [(name, option.name) for name, option in options if not getattr(option, "help", 1)] == []


if __name__ == "__main__":
    introduction = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    PAGE.write_text(introduction + MARK + reference(), encoding="utf-8")
