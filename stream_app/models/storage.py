"""A stream model as named parts of bytes: its tree, its latest rows, and each input's observers."""

from collections.abc import Mapping

import msgspec
import numpy as np

from stream_app.errors import InputError, NewerFormatError
from stream_app.learner import room
from stream_app.learner.grower import Grower
from stream_app.learner.layout import Array, Tree
from stream_app.learner.pool import nodes_of
from stream_app.learner.settings import LearnerSettings
from stream_app.learner.soundness import check_sizes, check_tree
from stream_app.learner.walks import live_leaves
from stream_app.models.vocabulary import Names
from stream_app.snapshots.format import Drift, Task

FORMAT = 1
_WHOLE = ("state", "inputs", "outputs", "nodes", "sightings", "momentum", "tallies", "history")


class Header(msgspec.Struct):
    """All of a model that is not an array."""

    name: str
    settings: LearnerSettings
    task: Task | None
    first_version: int
    names: Names
    drifts: list[Drift]


class _Versioned(msgspec.Struct):
    format: int


class _TreePart(_Versioned):
    header: Header
    sizes: dict[str, int]
    arrays: dict[str, memoryview]


class _RowsPart(msgspec.Struct):
    rows: memoryview
    offsets: memoryview
    window: memoryview


class _ObserversPart(msgspec.Struct):
    """One input's observers, leaf after leaf. A node is `width` little-endian doubles."""

    width: int
    leaves: memoryview
    sizes: memoryview
    nodes: memoryview

    def arrays(self) -> tuple[Array, Array, Array]:
        leaves, sizes = (np.frombuffer(column, np.int32) for column in (self.leaves, self.sizes))
        return leaves, sizes, np.frombuffer(self.nodes).reshape(-1, self.width)


def _bytes(array: Array) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def _observers_name(input: int, names: Names) -> str:
    return f"observers/{input}/{names.inputs[input].name}"


def _places(tree: Tree) -> dict[str, Array | slice]:
    """Which entries of each array in the tree's part are in use. `nodes` comes before leaves'."""
    places: dict[str, Array | slice] = dict.fromkeys(_WHOLE, slice(None))
    places |= dict.fromkeys(("categories", "effects"), slice(tree.state["categories"][0]))
    places["history"] = slice(tree.state["records"][0] // max(tree.state["history_stride"][0], 1))
    return places | dict.fromkeys(room.leaf_arrays(tree), live_leaves(tree))


def save(header: Header, grower: Grower) -> dict[str, bytes]:
    tree, encode = grower.tree, msgspec.msgpack.encode
    places = _places(tree)
    arrays = {name: _bytes(getattr(tree, name)[place]) for name, place in places.items()}
    rows = slice(grower.state["serial"])
    parts = {
        "tree": encode(_TreePart(FORMAT, header, room.sizes_of(tree) | {"pool": 0}, arrays)),
        "rows": encode(
            _RowsPart(
                _bytes(tree.rows[rows]), _bytes(tree.offsets[rows]), _bytes(tree.window[rows])
            )
        ),
    }
    leaves = live_leaves(tree).astype(np.int32)
    runs = tree.runs[leaves, : len(header.names.inputs)].T
    sizes = np.ascontiguousarray(runs["size"])
    nodes = nodes_of(tree.pool, runs)
    start = 0
    for input, count in enumerate(sizes.sum(axis=1).tolist()):
        if count:
            columns = map(_bytes, (leaves, sizes[input], nodes[start : start + count]))
            part = _ObserversPart(tree.pool.shape[1], *columns)
            parts[_observers_name(input, header.names)] = encode(part)
            start += count
    return parts


def load(parts: Mapping[str, bytes]) -> tuple[Header, Grower]:
    try:
        version = msgspec.msgpack.decode(parts["tree"], type=_Versioned).format
        NewerFormatError.check("A stored model", version, FORMAT)
        return _load(parts)
    except KeyError as error:
        raise InputError(f"The stored model cannot be opened: it lacks {error}.") from None
    except (msgspec.DecodeError, ValueError, IndexError, OverflowError) as error:
        raise InputError(f"The stored model cannot be opened: {error}.") from None


def _fill(array: Array, place: Array | slice, content: memoryview) -> None:
    array[place] = np.frombuffer(content, array.dtype).reshape(array[place].shape)


def _load(parts: Mapping[str, bytes]) -> tuple[Header, Grower]:
    stored = msgspec.msgpack.decode(parts["tree"], type=_TreePart)
    header, names = stored.header, stored.header.names
    check_sizes(stored.sizes, header.settings.memory_budget)
    tree = room.allocate(stored.sizes)
    for name in ("state", "nodes"):
        _fill(getattr(tree, name), slice(None), stored.arrays[name])
    for name, place in _places(tree).items():
        _fill(getattr(tree, name), place, stored.arrays[name])
    rows = msgspec.msgpack.decode(parts["rows"], type=_RowsPart)
    _fill(tree.rows, slice(tree.state["serial"][0]), rows.rows)
    _fill(tree.offsets, slice(tree.state["serial"][0]), rows.offsets)
    _fill(tree.window, slice(tree.state["serial"][0]), rows.window)
    tree = _with_observers(tree, parts, names)
    inputs, categories = tree.state[["inputs", "categories"]][0].item()
    counts = inputs, categories, tree.tallies.shape[1], len(tree.outputs)
    if counts != (len(names.inputs), len(names.categories), len(names.targets), len(names.classes)):
        raise ValueError("its names do not fit its tree")
    check_tree(tree)
    room.measure_gaps(tree)
    tree = room.indexed(tree)
    return header, Grower(tree, header.settings.memory_budget)


def _with_observers(tree: Tree, parts: Mapping[str, bytes], names: Names) -> Tree:
    pools, end, live = [tree.pool], 0, live_leaves(tree)
    for input in range(len(names.inputs)):
        if (part := parts.get(_observers_name(input, names))) is not None:
            leaves, sizes, nodes = msgspec.msgpack.decode(part, type=_ObserversPart).arrays()
            if not np.array_equal(leaves, live) or sizes.min() < 0 or sizes.sum() != len(nodes):
                raise ValueError("its observers do not fit its leaves")
            runs = tree.runs[:, input]
            runs["start"][leaves] = end + np.cumsum(sizes) - sizes
            runs["size"][leaves] = runs["room"][leaves] = sizes
            pools.append(nodes)
            end += len(nodes)
    if end != tree.state["observed"][0]:
        raise ValueError("it lacks some of its observers")
    tree.state["pool_end"] = end
    return tree._replace(pool=np.concatenate(pools), merits=np.empty(end))
