"""A stream model as bytes. Formats 1 and 2 had further parts: its rows, and observers by input."""

from collections.abc import Mapping
from functools import lru_cache

import lz4.frame
import msgspec
import numpy as np
from msgspec.msgpack import decode, encode
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from stream_app.errors import InputError, NewerFormatError
from stream_app.jit.component import Array
from stream_app.learner.checkpoints import format_1
from stream_app.learner.checkpoints.fields import (
    OBSERVER_NODES,
    OBSERVER_SIZES,
    Fields,
    from_fields,
    restore_observers,
    to_fields,
)
from stream_app.learner.checkpoints.validation import validate
from stream_app.learner.components import Learner
from stream_app.learner.reshaping import output_id
from stream_app.learner.settings import LearnerSettings
from stream_app.models.feature_profile import FeatureProfile
from stream_app.models.hashing import boolean_key
from stream_app.models.names import Names
from stream_app.records.flags import Flag
from stream_app.records.spec import FeatureSpec
from stream_app.records.values import BOOLEANS
from stream_app.snapshots.format import Drift, Task
from stream_app.snapshots.health import ModelEvent

FORMAT = 3


class Header(msgspec.Struct):
    """All of a model that is not in its learner."""

    name: str
    settings: LearnerSettings
    task: Task | None
    first_version: int
    names: Names
    drifts: list[Drift]
    has_fixed_task: bool = False
    refused_classes: int = 0
    """Records that a regression refused for their target."""
    events: dict[str, str] = {}
    """What it did to heal: the latest of each kind."""
    incidents: list[ModelEvent] = []
    """The latest bursts and restarts."""
    profile: FeatureProfile = msgspec.field(default_factory=FeatureProfile)
    reading: FeatureSpec = msgspec.field(default_factory=FeatureSpec)
    """How its rows were read. A model that was stored without it read times as written."""
    flags: dict[str, Flag] = {}
    """As of its last check, so that they do not depend on how rows are batched."""


class _Array(msgspec.Struct, array_like=True):
    dtype: str
    """NumPy's own description, as JSON. For records it names each field and its type."""
    shape: list[int]
    data: memoryview


_Arrays = dict[str, _Array | memoryview]
"""Format 1 has bare bytes."""


class _Versioned(msgspec.Struct):
    format: int


class _TreePart(_Versioned):
    header: Header
    sizes: dict[str, int]
    arrays: _Arrays | memoryview
    """From format 3 on, they are an LZ4 frame."""
    numbers: dict[str, bool | int | float] = {}


class _ObserversPart(msgspec.Struct):
    """Before format 3: one input's observers, leaf after leaf. A node is `width` doubles."""

    width: int
    leaves: memoryview
    sizes: memoryview
    nodes: memoryview


def _bytes(array: Array) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


@lru_cache
def _described(dtype: np.dtype) -> str:
    return msgspec.json.encode(dtype_to_descr(dtype)).decode()


def _packed(array: Array) -> _Array:
    return _Array(_described(array.dtype), list(array.shape), _bytes(array))


def _unpacked(packed: _Array) -> Array:
    dtype = descr_to_dtype(msgspec.json.decode(packed.dtype))
    return np.frombuffer(packed.data, dtype).reshape(packed.shape)


def save(header: Header, learner: Learner) -> dict[str, bytes]:
    """In one part, since each costs a write."""
    fields = to_fields(learner)
    sizes = fields.pop("sizes")
    arrays = {name: _packed(x) for name, x in fields.items() if isinstance(x, np.ndarray)}
    numbers = {name: x for name, x in fields.items() if name not in arrays}
    frame = memoryview(lz4.frame.compress(encode(arrays)))
    return {"tree": encode(_TreePart(FORMAT, header, sizes, frame, numbers))}


def load(parts: Mapping[str, bytes]) -> tuple[Header, Learner]:
    try:
        NewerFormatError.check(
            "A stored model", decode(parts["tree"], type=_Versioned).format, FORMAT
        )
        stored = decode(parts["tree"], type=_TreePart)
        header, names = stored.header, stored.header.names
        fields = _fields(stored, parts)
        learner = from_fields(fields, header.settings.memory_budget)
        if stored.format < 3:
            fields |= _observers_of_parts(learner, parts, names)
        restore_observers(learner, fields)
        counts = [learner.columns.input_count, learner.vocabulary.category_count]
        counts += [len(learner.metrics.block), len(learner.columns.outputs), learner.sparse.count]
        if counts != [
            len(names.inputs),
            len(names.categories),
            len(names.targets),
            len(names.classes),
            len(names.sparse),
        ]:
            raise ValueError("its names do not fit its tree")
        if stored.format == 1:
            format_1.complete(learner, fields)
            _respell_booleans(learner, names)
        if learner.boosts != header.settings.boost:
            raise ValueError("its settings do not fit its trees")
        validate(learner)
    except KeyError as error:
        raise InputError(f"The stored model cannot be opened: it lacks {error}.") from None
    except (
        msgspec.DecodeError,
        ValueError,
        TypeError,
        IndexError,
        OverflowError,
        RuntimeError,
    ) as error:
        raise InputError(f"The stored model cannot be opened: {error}.") from None
    learner.vocabulary.rehash()
    learner.sparse.rehash()
    return header, learner


def _fields(stored: _TreePart, parts: Mapping[str, bytes]) -> Fields:
    """In today's format. A later format adds a step here that rewrites the fields."""
    if isinstance(stored.arrays, memoryview):
        arrays: dict = decode(lz4.frame.decompress(stored.arrays), type=_Arrays)
    else:
        arrays = stored.arrays | decode(parts["rows"], type=_Arrays)
    if stored.format == 1:
        return format_1.migrate(arrays, stored.sizes)
    return {"sizes": stored.sizes} | stored.numbers | {n: _unpacked(a) for n, a in arrays.items()}


def _respell_booleans(learner: Learner, names: Names) -> None:
    """In format 1 the texts "true" and "false" could be classes. They are now read as booleans."""
    outputs = learner.columns.outputs
    for index, label in enumerate(names.classes):
        if isinstance(label, str) and label in BOOLEANS:
            key = boolean_key(names.targets[outputs["target"][index]], BOOLEANS[label])
            if key not in learner.vocabulary.output_keys:
                learner.vocabulary.output_keys[index], names.classes[index] = key, BOOLEANS[label]
                outputs["id"][index] = output_id(key)


def _observers_of_parts(learner: Learner, parts: Mapping[str, bytes], names: Names) -> Fields:
    live = learner.tree.live_leaves()
    sizes = np.zeros((len(names.inputs), len(live)), np.int32)
    nodes = [learner.tree.observers.pool[:0]]
    for input, field in enumerate(names.inputs):
        if (part := parts.get(f"observers/{input}/{field.name}")) is not None:
            stored = decode(part, type=_ObserversPart)
            if not np.array_equal(np.frombuffer(stored.leaves, np.int32), live):
                raise ValueError("its observers do not fit its leaves")
            sizes[input] = np.frombuffer(stored.sizes, np.int32)
            nodes.append(np.frombuffer(stored.nodes).reshape(-1, stored.width))
    return {OBSERVER_SIZES: sizes, OBSERVER_NODES: np.concatenate(nodes)}
