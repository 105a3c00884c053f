"""Lets every option come from a TREEWIRE_* variable or a TOML file.

The command line wins over variables, and variables over the file. In both, a setting that names
its command (`TREEWIRE_SERVE_HTTP_PORT`, or a key under `[serve]`) wins over a general one.
"""

import copy
import difflib
import tomllib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import click

from stream_app.errors import InputError


def options_of(command: click.Command) -> Iterator[click.Option]:
    """Its options, and those of its subcommands."""
    yield from (option for option in command.params if isinstance(option, click.Option))
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            yield from options_of(subcommand)


def key_of(option: click.Option) -> str:
    return max(option.opts, key=len).lstrip("-")


def add_sources(command: click.Command, name: str) -> None:
    for leaf in command.commands.values() if isinstance(command, click.Group) else [command]:
        leaf.params.append(
            click.Option(
                ["--config"],
                type=click.Path(exists=True, dir_okay=False, path_type=Path),
                is_eager=True,
                expose_value=False,
                callback=lambda ctx, _, path: _apply_file(ctx, name, path),
                help="A TOML file of options.",
            )
        )
    for option in options_of(command):
        variable = key_of(option).replace("-", "_").upper()
        option.envvar = [f"TREEWIRE_{name.upper()}_{variable}", f"TREEWIRE_{variable}"]
        if option.multiple:  # click would split at spaces, which field names often hold
            option.type = copy.copy(option.type)
            option.type.envvar_list_splitter = ","  # type: ignore[misc]


def _apply_file(ctx: click.Context, name: str, path: Path | None) -> None:
    if path is None:
        return
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from error
    tables = {key: _dashed(value) for key, value in document.items() if isinstance(value, dict)}
    general = _dashed({key: value for key, value in document.items() if key not in tables})

    keys = _keys_by_command(ctx.find_root())
    _refuse_unknown(general, set().union(*keys.values()), f"{path} has the unknown key")
    _refuse_unknown(tables, keys, f"{path} has a table for the unknown command")
    for table, values in tables.items():
        _refuse_unknown(values, keys[table], f"[{table}] in {path} has the unknown key")

    values = general | tables.get(name, {})
    ctx.show_default = False  # --help would print the file's passwords as defaults
    ctx.default_map = {
        str(option.name): _as_typed(option, values[key_of(option)], path)
        for option in options_of(ctx.command)
        if key_of(option) in values
    }


def _dashed(table: dict[str, Any]) -> dict[str, Any]:
    return {key.replace("_", "-"): value for key, value in table.items()}


def _keys_by_command(root: click.Context) -> dict[str, set[str]]:
    group = root.command
    assert isinstance(group, click.Group)
    commands = {name: group.get_command(root, name) for name in group.list_commands(root)}
    return {
        name: {key_of(option) for option in options_of(command)} - {"config"}
        for name, command in commands.items()
        if command
    }


def _refuse_unknown(given: Collection[str], known: Collection[str], complaint: str) -> None:
    for key in given:
        if key not in known:
            nearest = difflib.get_close_matches(key, known, n=1)
            ending = f'; did you mean "{nearest[0]}"?' if nearest else "."
            raise InputError(f'{complaint} "{key}"{ending}')


def _as_typed(option: click.Option, value: Any, path: Path) -> str | list[str]:
    """The value as it would be typed, so that it passes the checks of the command line."""
    if option.multiple:
        return [str(item) for item in (value if isinstance(value, list) else [value])]
    if isinstance(value, list | dict):
        raise InputError(f'"{key_of(option)}" in {path} takes one value, not several.')
    return str(value)
