"""A stream model as named parts of bytes: its tree, its latest rows, and each input's observers."""

from collections.abc import Mapping
from functools import lru_cache

import msgspec
import numpy as np
from msgspec.msgpack import decode, encode
from numpy.lib.format import descr_to_dtype, dtype_to_descr

from stream_app.errors import InputError, NewerFormatError
from stream_app.jit.component import Array
from stream_app.learner.checkpoints import format_1
from stream_app.learner.checkpoints.fields import Fields, from_fields, to_fields
from stream_app.learner.checkpoints.validation import validate
from stream_app.learner.components import Learner
from stream_app.learner.reshaping import output_id
from stream_app.learner.settings import LearnerSettings
from stream_app.models.feature_profile import FeatureProfile
from stream_app.models.hashing import boolean_key
from stream_app.models.names import Names
from stream_app.records.spec import FeatureSpec
from stream_app.records.values import BOOLEANS
from stream_app.snapshots.format import Drift, Task
from stream_app.snapshots.health import ModelEvent

FORMAT = 2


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


class _Array(msgspec.Struct, array_like=True):
    dtype: str
    """NumPy's own description, as JSON. For records it names each field and its type."""
    shape: list[int]
    data: memoryview


class _Versioned(msgspec.Struct):
    format: int


class _TreePart(_Versioned):
    header: Header
    sizes: dict[str, int]
    arrays: dict[str, _Array | memoryview]
    """Format 1 has bare bytes."""
    numbers: dict[str, bool | int | float] = {}


class _ObserversPart(msgspec.Struct):
    """One input's observers, leaf after leaf. A node is `width` little-endian doubles."""

    width: int
    leaves: memoryview
    sizes: memoryview
    nodes: memoryview


def _bytes(array: Array) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


@lru_cache
def _described(dtype: np.dtype) -> str:
    return msgspec.json.encode(dtype_to_descr(dtype)).decode()


def _unpacked(packed: _Array) -> Array:
    dtype = descr_to_dtype(msgspec.json.decode(packed.dtype))
    return np.frombuffer(packed.data, dtype).reshape(packed.shape)


def _observers_name(input: int, names: Names) -> str:
    return f"observers/{input}/{names.inputs[input].name}"


def save(header: Header, learner: Learner) -> dict[str, bytes]:
    fields, observers = to_fields(learner), learner.tree.observers
    tree = _TreePart(FORMAT, header, fields.pop("sizes"), {})
    rows: dict[str, _Array | memoryview] = {}
    for name, value in fields.items():
        if isinstance(value, np.ndarray):
            part = rows if name.startswith(("window.", "booster.rows.")) else tree.arrays
            part[name] = _Array(_described(value.dtype), value.shape, _bytes(value))
        else:
            tree.numbers[name] = value
    parts = {"tree": encode(tree), "rows": encode(rows)}
    leaves = learner.tree.live_leaves().astype(np.int32)
    spans = observers.spans[leaves, : len(header.names.inputs)].T
    sizes, nodes, start = np.ascontiguousarray(spans["size"]), observers.nodes_of(spans), 0
    for input, count in enumerate(sizes.sum(axis=1).tolist()):
        if count:
            columns = map(_bytes, (leaves, sizes[input], nodes[start : start + count]))
            parts[_observers_name(input, header.names)] = encode(
                _ObserversPart(nodes.shape[1], *columns)
            )
            start += count
    return parts


def load(parts: Mapping[str, bytes]) -> tuple[Header, Learner]:
    try:
        NewerFormatError.check(
            "A stored model", decode(parts["tree"], type=_Versioned).format, FORMAT
        )
        stored = decode(parts["tree"], type=_TreePart)
        header, names = stored.header, stored.header.names
        fields = _fields(stored, parts["rows"])
        learner = from_fields(fields, header.settings.memory_budget)
        _load_observers(learner, parts, names)
        counts = [learner.columns.input_count, learner.vocabulary.category_count]
        counts += [len(learner.metrics.block), len(learner.columns.outputs)]
        if counts != [
            len(names.inputs),
            len(names.categories),
            len(names.targets),
            len(names.classes),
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
    except (msgspec.DecodeError, ValueError, TypeError, IndexError, OverflowError) as error:
        raise InputError(f"The stored model cannot be opened: {error}.") from None
    learner.vocabulary.rehash()
    return header, learner


def _fields(stored: _TreePart, rows: bytes) -> Fields:
    """In today's format. A later format adds a step here that rewrites the fields."""
    arrays: dict = stored.arrays | decode(rows, type=dict[str, _Array | memoryview])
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


def _load_observers(learner: Learner, parts: Mapping[str, bytes], names: Names) -> None:
    observers, live = learner.tree.observers, learner.tree.live_leaves()
    pools, end = [observers.pool[:0]], 0
    for input in range(len(names.inputs)):
        if (part := parts.get(_observers_name(input, names))) is not None:
            stored = decode(part, type=_ObserversPart)
            leaves, sizes = (
                np.frombuffer(each, np.int32) for each in (stored.leaves, stored.sizes)
            )
            nodes = np.frombuffer(stored.nodes).reshape(-1, stored.width)
            if not np.array_equal(leaves, live) or sizes.min() < 0 or sizes.sum() != len(nodes):
                raise ValueError("its observers do not fit its leaves")
            spans = observers.spans[:, input]
            spans["start"][leaves] = end + np.cumsum(sizes) - sizes
            spans["size"][leaves] = spans["capacity"][leaves] = sizes
            pools.append(nodes)
            end += len(nodes)
    if end != observers.size:
        raise ValueError("it lacks some of its observers")
    observers.pool, observers.merits, observers.pool_end = np.concatenate(pools), np.empty(end), end
