"""A file's rows as records for a topic, in any form that msgspec writes as an object."""

from collections import defaultdict
from contextlib import suppress
from itertools import compress, islice, repeat
from typing import Any

import msgspec
import numpy as np

from stream_app.records.envelopes import Slot
from stream_app.records.files.reader import Chunk
from stream_app.records.raw_table import RawTable
from stream_app.records.spec import RecordSpec
from stream_app.records.unchecked import UncheckedBatch


class _Envelope(msgspec.Struct, omit_defaults=True, gc=False):
    features: Any
    target: Any
    model: Any = None
    id: Any = None
    weight: Any = None


def records_by_model(
    chunk: Chunk, spec: RecordSpec, model: str | None = None
) -> dict[str, list[Any]]:
    """Envelopes if the targets are known, and flat records otherwise. `model` overrides theirs."""
    raw, rows = chunk.raw, chunk.rows
    if spec.targets or any(isinstance(name, Slot) for name in raw.names):
        records = _envelopes(chunk.unchecked, model)
    else:
        records = _objects(raw)
    if chunk.faults:
        kept = np.ones(len(records), bool)
        kept[list(chunk.faults)] = False
        records = list(compress(records, kept.tolist()))
    if model or len(rows.models) == 1:
        return {model or rows.models[0]: records}
    grouped = defaultdict(list)
    for code, record in zip(rows.model_codes.tolist(), records, strict=True):
        grouped[rows.models[code]].append(record)
    return grouped


def _envelopes(unchecked: UncheckedBatch, model: str | None) -> list[Any]:
    given, absent = unchecked.metadata, repeat(None)
    models = repeat(model) if model else given.get("model", absent)
    ids, weights = given.get("id", absent), given.get("weight", absent)
    parts = _objects(unchecked.features), _objects(unchecked.targets), models, ids, weights
    return list(map(_Envelope, *parts))


def _objects(raw: RawTable) -> list[Any]:
    values = iter(raw.values.tolist())
    if raw.is_dense():
        # Structs are several times quicker to make than dicts, but not every name can be in one.
        with suppress(ValueError):
            names = {f"f{place}": name for place, name in enumerate(raw.names)}
            record = msgspec.defstruct("Record", list(names), rename=names, gc=False)
            return list(map(record, *[values] * len(names)))
    pairs = zip(np.array(raw.names, object)[raw.columns].tolist(), values, strict=True)
    return list(map(dict, map(islice, repeat(pairs), np.diff(raw.starts).tolist())))
