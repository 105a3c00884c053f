"""Errors whose message is written for the user. Commands print it without a traceback."""


class TreewireError(Exception):
    """Names the cause and, where there is one, the way to go on."""


class InputError(TreewireError, ValueError):
    """A record, file, setting or stored value that cannot be used."""


class UnusedInputWarning(UserWarning):
    """A model was asked with a value or a table that it reads, in part, as missing."""


class NewerFormatError(TreewireError):
    """Stored data that a later release wrote. It is sound, so nothing may be skipped or dropped."""

    @classmethod
    def check(cls, what: str, found: int, newest: int) -> None:
        """Raises if `what`, such as "A block", has a format above the `newest` that is known."""
        if found > newest:
            raise cls(
                f"{what} has format {found}, and this release reads formats up to {newest}: "
                "upgrade Treewire. Nothing is lost."
            )
