"""What an operator asks of a model. It goes through the blocks topic, in order with the rows.

A model that a command puts in place travels there too, in pieces ahead of the command. So the
result depends on the blocks alone, and never on which restore points still exist.
"""

from typing import Annotated, Literal

import msgspec

from stream_app.records.blocks import FORMAT, NO_TIME

PIECE_BYTES = 900_000

Action = Literal["pause", "resume", "rollback", "load", "save", "delete"]


class Upload(msgspec.Struct, frozen=True):
    """Where the pieces of a model file are."""

    id: str
    offset: Annotated[int, msgspec.Meta(ge=0)]
    """Of the first piece."""
    origin: str
    """For people: a file's name, or a version."""


class Piece(msgspec.Struct, frozen=True, tag="piece"):
    upload: str
    number: int
    data: bytes
    format: int = FORMAT


class Command(msgspec.Struct, frozen=True, tag="command"):
    model: str
    action: Action
    by: str = ""
    time: int = NO_TIME
    """When it was given, by the sender's clock."""
    upload: Upload | None = None
    """For a rollback or a load."""
    leave_out: bool = False
    """A resume drops the records of the pause."""
    format: int = FORMAT


def pieces_of(data: bytes) -> list[bytes]:
    return [data[start : start + PIECE_BYTES] for start in range(0, len(data), PIECE_BYTES)]
