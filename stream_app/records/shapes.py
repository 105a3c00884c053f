"""The fast path: a decoder made for the fields that a topic's records have been seen to hold.

It takes only messages that fit exactly, and leaves every other to the general path.
"""

import struct
from collections.abc import Iterator, Sequence
from itertools import chain, starmap
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import astuple
from numpy.typing import NDArray

from stream_app.records import limits
from stream_app.records.connect import is_wrapped
from stream_app.records.drafts import Column
from stream_app.records.envelopes import flat_record, is_envelope, role_of
from stream_app.records.grid import Values, factorize
from stream_app.records.reading import Reading

Outline = dict[str, Any]
"""For each field the set of types seen in it or, for an object, its own outline."""

_NUMBERS = float | None
_TEXT = str | None
_ANYTHING = int | float | str | bool | list | None

# An absent field takes memory too, so a message of empty records must not be multiplied freely.
_WIDEST_IN_ARRAYS = 64
_LONGEST_MESSAGE = 1_100_000


class Decoded(NamedTuple):
    columns: dict[Any, Column]
    counts: NDArray[np.int64]
    """The records taken from each message."""
    missed: list[int]
    """The messages that did not fit."""


def widen(outline: Outline, record: dict[Any, Any]) -> None:
    for name, value in record.items():
        seen = outline.setdefault(name, set())
        if type(value) is dict:
            if not isinstance(seen, dict):
                seen = outline[name] = {}
            widen(seen, value)
        elif isinstance(seen, set) and value is not None:
            seen.add(type(value))


class Shape:
    """Raises ValueError for an outline that only the general path can read rightly."""

    def __init__(self, outline: Outline, reading: Reading, labels: bool) -> None:
        # The general path names the columns: it reads a record whose values are the leaves.
        leaves: list[_Leaf] = []
        probe = _probe(outline, leaves)
        enveloped = bool(reading.targets) and {"features", "target"} <= outline.keys()
        if is_wrapped(probe) or {"schema", "payload"} <= outline.keys():
            raise ValueError("the schema says what the payload means")
        if enveloped and not is_envelope(probe, reading):
            raise ValueError("some of these records may be envelopes")
        flat = flat_record(probe, reading, labels)
        if len(flat) != len(leaves) or not all(isinstance(v, _Leaf) for v in flat.values()):
            raise ValueError("two fields have one name")
        for key, leaf in flat.items():
            leaf.place(key, reading)
        self.width = len(leaves)
        self._root = _Object(probe, required=("features", "target") if enveloped else ())
        shape: Any = self._root.type
        if self.width <= _WIDEST_IN_ARRAYS:
            shape |= Annotated[list[shape], msgspec.Meta(max_length=limits.MESSAGE_RECORDS)]
        self._json = msgspec.json.Decoder(shape)
        self._msgpack = msgspec.msgpack.Decoder(shape)

    def decode(self, values: Sequence[bytes], packed: bool) -> Decoded | None:
        """None if these messages are too small or too large for it to pay."""
        sizes = list(map(len, values))
        if max(sizes) > _LONGEST_MESSAGE or len(values) * self.width > sum(sizes):
            return None
        decoded: list[Any] = []
        missed = []
        attempts = map((self._msgpack if packed else self._json).decode, values)
        while len(decoded) < len(values):
            try:
                decoded.extend(attempts)  # keeps what came before a failure, and resumes after it
            except (msgspec.MsgspecError, ValueError, RecursionError):
                missed.append(len(decoded))
                decoded.append([])
        counts = np.ones(len(values), np.int64)
        if list in set(map(type, decoded)):
            groups = [item if type(item) is list else (item,) for item in decoded]
            counts = np.fromiter(map(len, groups), np.int64, len(groups))
            decoded = list(chain.from_iterable(groups))
        return Decoded(dict(self._root.columns(decoded)), counts, missed)


class _Leaf:
    def __init__(self, seen: set[type]) -> None:
        self.seen = seen
        self.key: Any = None
        self.type: Any = _ANYTHING
        self.default: Any = None

    def place(self, key: Any, reading: Reading) -> None:
        self.key = key
        if role_of(key, reading)[0] in ("feature", "target"):
            if self.seen <= {int, float}:
                self.type, self.default = _NUMBERS, np.nan
            elif self.seen == {str}:
                self.type = _TEXT

    def columns(self, items: list[Any]) -> Iterator[tuple[Any, Column]]:
        if self.type is _NUMBERS:
            try:
                yield self.key, Values(np.frombuffer(struct.pack(f"{len(items)}d", *items)))
            except struct.error:  # a null
                yield self.key, Values(np.fromiter(items, np.float64, len(items)))
        elif self.type is _TEXT:
            yield self.key, Values.from_codes(*factorize(items, len(items)))
        else:
            yield self.key, items


class _Object:
    def __init__(self, probe: dict[str, Any], required: tuple[str, ...] = ()) -> None:
        if not all(type(name) is str for name in probe):
            raise ValueError("a key is not text")
        self.parts: list[Any] = [
            _Object(part) if type(part) is dict else part for part in probe.values()
        ]
        fields = [
            (f"f{place}", part.type)
            if name in required
            else (f"f{place}", part.type | None, part.default)
            for place, (name, part) in enumerate(zip(probe, self.parts, strict=True))
        ]
        self.type: Any = msgspec.defstruct(
            "Record",
            fields,
            rename={f"f{place}": name for place, name in enumerate(probe)},
            forbid_unknown_fields=True,
            kw_only=True,
            gc=False,
        )
        self.default = None

    def columns(self, items: list[Any]) -> Iterator[tuple[Any, Column]]:
        width = len(self.parts)
        if not all(items):
            blank = self.type()
            items = [item or blank for item in items]
        if width and all(part.type is _NUMBERS for part in self.parts):
            try:
                packed = b"".join(starmap(struct.Struct(f"{width}d").pack, map(astuple, items)))
            except struct.error:  # a null
                pass
            else:
                matrix = np.frombuffer(packed).reshape(-1, width)
                yield from ((part.key, Values(matrix[:, n])) for n, part in enumerate(self.parts))
                return
        cells = list(chain.from_iterable(map(astuple, items)))
        for place, part in enumerate(self.parts):
            yield from part.columns(cells[place::width])


def _probe(outline: Outline, leaves: list[_Leaf]) -> dict[str, Any]:
    probe: dict[str, Any] = {}
    for name, seen in outline.items():
        if isinstance(seen, dict):
            probe[name] = _probe(seen, leaves)
        else:
            probe[name] = _Leaf(seen)
            leaves.append(probe[name])
    return probe
