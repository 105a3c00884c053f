"""The fast path: a decoder made for the fields that a topic's records have been seen to hold.

It takes only messages that fit exactly, and leaves every other to the general path.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, starmap
from operator import attrgetter
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import astuple
from numpy.typing import NDArray

from stream_app.records import limits
from stream_app.records.decoding import is_packed
from stream_app.records.envelopes import SLOTS, flat_record, is_envelope, role_of
from stream_app.records.raw_table import RawTable, Values, factorize
from stream_app.records.spec import RecordSpec
from stream_app.records.unchecked import Column, UncheckedBatch

Outline = dict[str, Any]
"""For each field the set of types seen in it or, for an object, its own outline."""

_Scalar = int | float | str | bool | None
_NUMBERS = float | None
_TEXT = str | None
_ANYTHING = _Scalar | list

# An absent field takes memory too, so a message of empty records must not be multiplied freely.
_WIDEST_IN_ARRAYS = 64
_LONGEST_MESSAGE = 1_100_000
_BYTES_AT_ONCE = 6_000
"""For each field. So few records are alive at a time that their objects stay in the cache."""

_Pieces = dict[Any, list[Any]]
"""What each part of a shape has gathered from the records so far."""


class Decoded(NamedTuple):
    unchecked: UncheckedBatch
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


class TypedDecoder:
    """Raises ValueError for an outline that only the general path can read rightly."""

    def __init__(self, outline: Outline, spec: RecordSpec, labels: bool) -> None:
        # The general path names the columns: it reads a record whose values are the leaves.
        leaves: list[_Leaf] = []
        probe = _probe(outline, leaves)
        enveloped = bool(spec.targets) and {"features", "target"} <= outline.keys()
        if {"schema", "payload"} <= outline.keys():
            raise ValueError("the schema says what the payload means")
        if enveloped and not is_envelope(probe, spec):
            raise ValueError("some of these records may be envelopes")
        flat = flat_record(probe, spec, labels)
        if len(flat) != len(leaves) or not all(isinstance(v, _Leaf) for v in flat.values()):
            raise ValueError("two fields have one name")
        for key, leaf in flat.items():
            leaf.place(key, spec)
        self.width = len(leaves)
        self._root = _Object(probe, required=("features", "target") if enveloped else ())
        self._spec = spec
        self._decoder = _Decoder(self._root.type, arrays=self.width <= _WIDEST_IN_ARRAYS)

    def decode(self, values: Sequence[bytes]) -> Decoded | None:
        """None if these messages are for the general path alone."""
        if not (size := _size_if_fit(values, self.width)):
            return None
        pieces: _Pieces = defaultdict(list)
        counts, missed = [], []
        step = len(values) * _BYTES_AT_ONCE * max(self.width, 16) // size + 1
        for start in range(0, len(values), step):
            records, held, left = self._decoder.decode(values[start : start + step])
            self._root.gather(records, pieces)
            counts.append(held)
            missed += [start + place for place in left]
        held = np.concatenate(counts)
        unchecked = UncheckedBatch.from_columns(
            dict(self._root.columns(pieces)), held.sum(), self._spec
        )
        return Decoded(unchecked, held, missed)


class _SparseEnvelope(msgspec.Struct, forbid_unknown_fields=True):
    features: dict[str, _Scalar] = {}
    target: _Scalar = None
    model: _Scalar = None
    id: _Scalar = None
    weight: _Scalar = None


class SparseDecoder:
    """For records that each hold a few of very many fields, none of them nested."""

    def __init__(self, spec: RecordSpec) -> None:
        self._spec = spec
        self._decoder = _Decoder(dict[str, _Scalar] if spec.targets else _SparseEnvelope)

    def decode(self, values: Sequence[bytes]) -> Decoded | None:
        if not _size_if_fit(values, 0):
            return None
        (records, counts, missed), spec = self._decoder.decode(values), self._spec
        if spec.targets:
            raw = RawTable.from_dicts(records)
            wrapped = "schema" in raw.names and "payload" in raw.names
            return None if wrapped else Decoded(UncheckedBatch.from_raw(raw, spec), counts, missed)
        raw = RawTable.from_dicts([record.features for record in records])
        inner = UncheckedBatch.from_raw(raw, spec)
        columns = {slot: list(map(attrgetter(key), records)) for key, slot in SLOTS.items()}
        given = {slot: each for slot, each in columns.items() if each.count(None) < len(each)}
        unchecked = replace(
            UncheckedBatch.from_columns(given, len(records), spec), features=inner.features
        )
        return None if inner.marks else Decoded(unchecked, counts, missed)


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
        decoder = self._msgpack if is_packed(values[len(values) // 2]) else self._json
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
    def __init__(self, seen: set[type]) -> None:
        self.seen = seen
        self.key: Any = None
        self.type: Any = _ANYTHING
        self.default: Any = None

    def place(self, key: Any, spec: RecordSpec) -> None:
        self.key = key
        if role_of(key, spec)[0] in ("feature", "target"):
            if self.seen <= {int, float}:
                self.type, self.default = _NUMBERS, np.nan
            elif self.seen == {str}:
                self.type = _TEXT

    def gather(self, items: list[Any], pieces: _Pieces) -> None:
        if self.type is _NUMBERS:
            try:
                pieces[self].append(struct.pack(f"{len(items)}d", *items))
            except struct.error:  # a null
                pieces[self].append(np.array(items, np.float64).tobytes())
        else:
            pieces[self] += items

    def columns(self, pieces: _Pieces) -> Iterator[tuple[Any, Column]]:
        if self.type is _NUMBERS:
            yield self.key, Values(np.frombuffer(b"".join(pieces[self])))
        elif self.type is _TEXT:
            yield self.key, Values.from_codes(*factorize(pieces[self], len(pieces[self])))
        else:
            yield self.key, pieces[self]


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
        all_numbers = self.parts and all(part.type is _NUMBERS for part in self.parts)
        self._pack = struct.Struct(f"{len(self.parts)}d").pack if all_numbers else None

    def gather(self, items: list[Any], pieces: _Pieces) -> None:
        if not all(items):
            blank = self.type()
            items = [item or blank for item in items]
        if self._pack:
            try:
                pieces[self].append(b"".join(starmap(self._pack, map(astuple, items))))
            except struct.error:  # a null
                pieces[self].append(np.array(list(map(astuple, items)), np.float64).tobytes())
        else:
            cells = list(chain.from_iterable(map(astuple, items)))
            for place, part in enumerate(self.parts):
                part.gather(cells[place :: len(self.parts)], pieces)

    def columns(self, pieces: _Pieces) -> Iterator[tuple[Any, Column]]:
        if self._pack:
            matrix = np.frombuffer(b"".join(pieces[self])).reshape(-1, len(self.parts))
            yield from ((part.key, Values(matrix[:, n])) for n, part in enumerate(self.parts))
        else:
            for part in self.parts:
                yield from part.columns(pieces)


def _probe(outline: Outline, leaves: list[_Leaf]) -> dict[str, Any]:
    probe: dict[str, Any] = {}
    for name, seen in outline.items():
        if isinstance(seen, dict):
            probe[name] = _probe(seen, leaves)
        else:
            probe[name] = _Leaf(seen)
            leaves.append(probe[name])
    return probe
