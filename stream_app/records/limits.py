"""How large a record may be, and the error that refuses one."""

import msgspec

from stream_app.errors import InputError

MESSAGE_BYTES = 8_000_000
"""One message, which may hold an array of records."""
MESSAGE_RECORDS = 100_000
RECORD_BYTES = 300_000
"""The names and text of one record's features, so that it always fits a block."""
NESTING = 16
FEATURES = 2_000
"""Per record, not counting missing ones. A timestamp counts once."""
TARGETS = 100
OUTPUTS = 256
"""Per model: one for each numeric target, or for each class of each target."""
OUTPUT_BYTES = 100_000
"""The JSON that names a model's outputs."""
NAME_LENGTH = 250
"""Characters in the name of a feature, target or model, and in an id."""
CATEGORY_LENGTH = 10_000
"""Characters in a category or class."""
FILE_CHUNK = 4 << 20
"""Characters of a file that are parsed at a time."""
LARGEST_NUMBER = 1e100
"""Beyond this size a number counts as missing: sums of its square would overflow."""


class RecordError(InputError):
    """A record that cannot be used. `cause` is one of a few slugs, for counting."""

    def __init__(self, message: str, cause: str = "bad_value") -> None:
        super().__init__(message)
        self.cause = cause


def shown(value: object) -> str:
    """A user's value as it appears in a message: quoted, escaped and short."""
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "an array"
    text = repr(value[:61] if isinstance(value, str | bytes) else value)
    return text if len(text) <= 62 else f"{text[:59]}..."


def json_size(value: object) -> int:
    """With the comma that follows it."""
    return len(msgspec.json.encode(value)) + 1


def check_name(name: str, what: str) -> str:
    if len(name) > NAME_LENGTH:
        message = f"The {what} {shown(name)} is longer than {NAME_LENGTH} characters."
        raise RecordError(message, "too_long")
    return name
