"""Errors whose message is written for the user. Commands print it without a traceback."""


class TreewireError(Exception):
    """Names the cause and, where there is one, the way to go on."""


class InputError(TreewireError, ValueError):
    """A record, file, setting or stored value that cannot be used."""
