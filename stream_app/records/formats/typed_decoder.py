"""The fast path for JSON and MessagePack: a decoder made for the fields that a topic has shown.

It takes only messages that fit exactly, and leaves every other to the general path.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, starmap
from operator import attrgetter
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec.structs import astuple
from numpy.typing import NDArray

from stream_app.records import limits
from stream_app.records.envelopes import SLOTS, flat_template, is_envelope, role_of
from stream_app.records.formats.deserializer import Decoded
from stream_app.records.parsed import Parsed
from stream_app.records.raw_table import RawTable, Values, factorize
from stream_app.records.rows import places_in
from stream_app.records.spec import RecordSpec, covers
from stream_app.records.unchecked import Column, UncheckedBatch

MSGPACK_STARTS = frozenset(bytes([byte]) for byte in [*range(0x80, 0xA0), *range(0xDC, 0xE0)])
"""The first bytes of MessagePack's maps and arrays. No JSON text starts with one."""

_Scalar = int | float | str | bool | None
_NUMBERS = float | None
_TEXT = str | None

# An absent field takes memory too, so these bound what a message of empty records can cost.
_WIDEST_IN_ARRAYS = 64
_LONGEST_MESSAGE = 1_100_000
_BYTES_AT_ONCE = 6_000
"""Per field. Few decoded records are alive at a time, so they stay in the processor's cache."""

_Gathered = dict[Any, list[Any]]
"""The values that each `_Leaf` or `_Object` has taken from the records so far."""


def widen(template: dict[Any, Any], record: dict[Any, Any]) -> None:
    """Add a record's fields to a template: a record whose values are the types seen in them."""
    for name, value in record.items():
        seen = template.setdefault(name, _Leaf())
        if type(value) is dict:
            if isinstance(seen, _Leaf):
                seen = template[name] = {}
            widen(seen, value)
        elif isinstance(seen, _Leaf) and value is not None:
            seen.types.add(type(value))


class TypedDecoder:
    """Raises ValueError for a template that only the general path can read rightly."""

    def __init__(self, template: dict[Any, Any], spec: RecordSpec, labels: bool) -> None:
        enveloped = bool(spec.targets) and {"features", "target"} <= template.keys()
        if enveloped and not is_envelope(template, spec):
            raise ValueError("some of these records may be envelopes")
        leaves = flat_template(template, spec, labels)
        for key, leaf in leaves.items():
            leaf.bind(key, spec)
        self.width = len(leaves)
        self._root = _Object(template, required=("features", "target") if enveloped else ())
        self._decoder = _Decoder(self._root.type, arrays=self.width <= _WIDEST_IN_ARRAYS)

    def decode(self, values: Sequence[bytes], spec: RecordSpec) -> Decoded | None:
        """None if these messages are for the general path alone."""
        if not (size := _size_if_fit(values, self.width)):
            return None
        gathered: _Gathered = defaultdict(list)
        counts, missed = [], []
        step = len(values) * _BYTES_AT_ONCE * max(self.width, 16) // size + 1
        for start in range(0, len(values), step):
            records, held, left = self._decoder.decode(values[start : start + step])
            self._root.gather(records, gathered)
            counts.append(held)
            missed += [start + place for place in left]
        columns, places = dict(self._root.columns(gathered)), places_in(np.concatenate(counts))
        return [UncheckedBatch.from_columns(columns, spec, *places)], missed


class _SparseEnvelope(msgspec.Struct, forbid_unknown_fields=True):
    features: dict[str, _Scalar] = {}
    target: _Scalar = None
    model: _Scalar = None
    id: _Scalar = None
    weight: _Scalar = None


class SparseDecoder:
    """For records that each hold a few of very many fields, none of them nested."""

    def __init__(self, spec: RecordSpec) -> None:
        self._decoder = _Decoder(dict[str, _Scalar] if spec.targets else _SparseEnvelope)

    def decode(self, values: Sequence[bytes], spec: RecordSpec) -> Decoded | None:
        if not _size_if_fit(values, 0):
            return None
        records, counts, missed = self._decoder.decode(values)
        positions, elements = places_in(counts)
        raw = RawTable.from_dicts(records if spec.targets else [each.features for each in records])
        flat = UncheckedBatch.from_parsed(Parsed(raw, positions, [], elements), spec)
        if spec.targets:
            return None if "schema" in raw.names and "payload" in raw.names else ([flat], missed)
        columns = {slot: list(map(attrgetter(key), records)) for key, slot in SLOTS.items()}
        given = {slot: each for slot, each in columns.items() if each.count(None) < len(each)}
        batch = UncheckedBatch.from_columns(given, spec, positions, elements)
        batch.features = flat.features
        return None if flat.metadata else ([batch], missed)


def _size_if_fit(values: Sequence[bytes], width: int) -> int:
    """Their bytes, or 0 if one is too long or they are too short to hold so many fields."""
    sizes = list(map(len, values))
    size = sum(sizes)
    return size if max(sizes) <= _LONGEST_MESSAGE and len(values) * width <= size else 0


class _Decoder:
    def __init__(self, record: Any, arrays: bool = True) -> None:
        if arrays:
            record |= Annotated[list[record], msgspec.Meta(max_length=limits.MESSAGE_RECORDS)]
        self._json, self._msgpack = msgspec.json.Decoder(record), msgspec.msgpack.Decoder(record)

    def decode(self, values: Sequence[bytes]) -> tuple[list[Any], NDArray[np.int64], list[int]]:
        """The records, how many each message held, and the messages that did not fit."""
        decoder = self._msgpack if values[len(values) // 2][:1] in MSGPACK_STARTS else self._json
        attempts = map(decoder.decode, values)
        decoded: list[Any] = []
        missed = []
        while len(decoded) < len(values):
            try:
                decoded.extend(attempts)  # keeps what came before a failure, and resumes after it
            except (msgspec.MsgspecError, ValueError, RecursionError):
                missed.append(len(decoded))
                decoded.append([])
        if list not in set(map(type, decoded)):
            return decoded, np.ones(len(values), np.int64), missed
        groups = [item if type(item) is list else (item,) for item in decoded]
        counts = np.fromiter(map(len, groups), np.int64, len(groups))
        return list(chain.from_iterable(groups)), counts, missed


class _Leaf:
    """A field that is not an object, and so becomes one column."""

    def __init__(self) -> None:
        self.types: set[type] = set()

    def bind(self, key: Any, spec: RecordSpec) -> None:
        """Choose the type to decode. Ids stay as they are, since a float could round them."""
        self.key = key
        self.type: Any = _Scalar | list
        role, name = role_of(key, spec)
        is_category = role == "feature" and covers(spec.categorical, name)
        if role in ("feature", "target"):
            if self.types <= {int, float} and not is_category:
                self.type = _NUMBERS
            elif self.types == {str}:
                self.type = _TEXT

    def gather(self, items: list[Any], gathered: _Gathered) -> None:
        gathered[self] += [np.array(items, np.float64)] if self.type is _NUMBERS else items

    def columns(self, gathered: _Gathered) -> Iterator[tuple[Any, Column]]:
        if self.type is _NUMBERS:
            yield self.key, Values(np.concatenate(gathered[self]))
        elif self.type is _TEXT:
            yield self.key, Values.from_codes(*factorize(gathered[self], len(gathered[self])))
        else:
            yield self.key, gathered[self]


class _Object:
    """A record or an object in one. If it holds only numbers, they are packed a row at a time."""

    def __init__(self, template: dict[Any, Any], required: tuple[str, ...] = ()) -> None:
        if not all(type(name) is str for name in template):
            raise ValueError("a key is not text")
        self.parts: list[Any] = [
            _Object(part) if type(part) is dict else part for part in template.values()
        ]
        names = {f"f{place}": name for place, name in enumerate(template)}
        fields = [
            (field, part.type)
            if name in required
            else (field, part.type | None, np.nan if part.type is _NUMBERS else None)
            for (field, name), part in zip(names.items(), self.parts, strict=True)
        ]
        self.type: Any = msgspec.defstruct(
            "Record", fields, rename=names, forbid_unknown_fields=True, kw_only=True, gc=False
        )
        all_numbers = self.parts and all(part.type is _NUMBERS for part in self.parts)
        self._pack = struct.Struct(f"{len(self.parts)}d").pack if all_numbers else None

    def gather(self, items: list[Any], gathered: _Gathered) -> None:
        if not all(items):
            blank = self.type()
            items = [item or blank for item in items]
        if self._pack:
            try:
                gathered[self].append(b"".join(starmap(self._pack, map(astuple, items))))
            except struct.error:  # a null
                gathered[self].append(np.array(list(map(astuple, items)), np.float64).tobytes())
        else:
            values = list(chain.from_iterable(map(astuple, items)))
            for place, part in enumerate(self.parts):
                part.gather(values[place :: len(self.parts)], gathered)

    def columns(self, gathered: _Gathered) -> Iterator[tuple[Any, Column]]:
        if self._pack:
            matrix = np.frombuffer(b"".join(gathered[self])).reshape(-1, len(self.parts))
            yield from ((part.key, Values(matrix[:, n])) for n, part in enumerate(self.parts))
        else:
            for part in self.parts:
                yield from part.columns(gathered)
