"""`learn --save` and `--resume`: two runs learn what one run over both files would.

Beside each model's own parts, the model file gets:

    learn/options       how the rows were read, and the label delay
    learn/labels        with a delay, the labels that were not yet due when the file ended
    learn/before/...    and the model and its waiting questions as they were at that point

The model's own parts have learned those last labels too, so other readers miss no row.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from stream_app.cli.replay import NO_LIMIT, Outcome, Replay
from stream_app.errors import InputError
from stream_app.job.identity import describe_changes
from stream_app.job.labels.storage import load_pairing, save_pairing
from stream_app.job.shards.checkpoints import Count, content
from stream_app.learner.settings import LearnerSettings
from stream_app.models.model_file import Models, choose_model, read_models, write_models
from stream_app.models.stream import StreamModel
from stream_app.models.warnings import listed
from stream_app.records.block_encoding import PackedBlock, pack_block, unpack_block
from stream_app.records.blocks import Block
from stream_app.records.limits import shown
from stream_app.records.rows import Rows
from stream_app.records.spec import DEFAULT_MODEL, RecordSpec

OPTIONS, LABELS, BEFORE = "learn/options", "learn/labels", "learn/before/"
FREE_TO_CHANGE = ("features", "ignore", "id_field", "task", "timestamps", "time_zone")
"""Another file may have other columns. These are checked against the models themselves."""

T = TypeVar("T")


@dataclass(frozen=True)
class Options:
    spec: RecordSpec
    label_delay: Count


def model_field_of(parts: Mapping[str, bytes]) -> str | None:
    """The column that named each row's model, if `learn` saved this one."""
    with suppress(KeyError, msgspec.DecodeError):  # whoever needs the column then asks for it
        return msgspec.msgpack.decode(parts[OPTIONS], type=Options).spec.model_field
    return None


class Saving:
    def __init__(self, path: Path, replay: Replay, options: Options) -> None:
        self._path, self._replay, self._options = path, replay, options
        self._delayed: Models = {}

    def keep_delayed(self, labels: Block) -> None:
        """To be called before these last labels are learned."""
        labels = labels.take(np.argsort(labels.rows.model_codes, kind="stable"))
        for name, start, stop in labels.rows.spans():
            before = self._replay.models[name].save() | save_pairing(self._replay.pairings[name])
            own = pack_block(labels.take(np.arange(start, stop)))
            self._delayed[name] = {BEFORE + part: content(each) for part, each in before.items()}
            self._delayed[name][LABELS] = msgspec.msgpack.encode(own)

    def write(self) -> None:
        options = {OPTIONS: msgspec.msgpack.encode(self._options)}
        models = {
            name: model.save() | options | self._delayed.get(name, {})
            for name, model in self._replay.models.items()
        }
        write_models(self._path, models)


class Resuming:
    """Options that were not `given` are taken from the file, and the others must agree with it."""

    def __init__(
        self,
        path: Path,
        given: Collection[str],
        settings: LearnerSettings,
        options: Options,
        model: str | None,
    ) -> None:
        self._path, self._given, self._saved = path, given, read_models(path)
        if not self._saved:
            raise InputError(f"{path} holds no model.")
        first = next(iter(self._saved.values()))
        self._earlier = self._decode(first[OPTIONS], Options) if OPTIONS in first else None
        self.options = self._merged_options(options)
        self.only_model = self._choose(model)
        self._models = {name: self._load(name) for name in self._saved}
        self._chosen = [self._models[self.only_model]] if self.only_model else self._models.values()
        self.settings = self._merged(next(iter(self._chosen)).settings, settings)
        self.reading = next(iter(self._chosen)).reading
        for each in self._chosen:
            self._check(each, settings)

    def restore(self, replay: Replay) -> Rows:
        """Returns the labels that are still to come, with their row numbers as positions."""
        replay.models.update(self._models)
        labels = []
        for name in filter(self._goes_on_waiting, self._saved):
            parts = self._saved[name]
            replay.pairings[name] = load_pairing(name, NO_LIMIT, _before(parts))
            rows = unpack_block(self._decode(parts[LABELS], PackedBlock)).rows
            labels.append(replace(rows, models=[name], model_codes=0 * rows.model_codes))
        joined = Rows.concatenate(labels)
        return joined.take(np.argsort(joined.positions))

    def checked(self, outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
        """Refuses, at its end and so before anything is saved, a file of quite other columns."""
        known = {name for model in self._chosen for name in model.features}
        names: set[str] = set()
        for outcome in outcomes:
            names.update(field.name for field in outcome.rows.batch.features.fields)
            yield outcome
        if known and names and known.isdisjoint(names):
            raise self._refusal(
                f"it learned from {listed(sorted(known))}, and these rows have "
                f"{listed(sorted(names))}"
            )

    def _merged(self, earlier: T, now: T) -> T:
        values: Any = earlier
        return replace(values, **{n: getattr(now, n) for n in vars(now) if n in self._given})

    def _merged_options(self, options: Options) -> Options:
        if not self._earlier:
            return options
        spec = self._merged(self._earlier.spec, options.spec)
        self._require_same(self._earlier.spec, spec, FREE_TO_CHANGE)
        is_new = "label_delay" in self._given or "label_time" in self._given
        return Options(spec, (options if is_new else self._earlier).label_delay)

    def _choose(self, name: str | None) -> str | None:
        """The model that takes every row, unless the rows name their own."""
        spec, names = self.options.spec, {each: each for each in self._saved}
        if not name and (spec.model_field or not spec.targets):
            if spec.model_field and not self._earlier and list(names) == [DEFAULT_MODEL]:
                raise self._refusal("it holds one model for all rows, so it takes no --model-field")
            return None
        try:
            found = choose_model(names, name, str(self._path))
        except InputError as error:
            raise InputError(f"{error} Give --model NAME or --model-field.") from None
        self._saved[name or found] = self._saved.pop(found)
        return name or found

    def _goes_on_waiting(self, name: str) -> bool:
        delay = self._earlier.label_delay if self._earlier else None
        return delay == self.options.label_delay and LABELS in self._saved[name]

    def _load(self, name: str) -> StreamModel:
        parts = self._saved[name]
        return StreamModel.load(_before(parts) if self._goes_on_waiting(name) else parts, name)

    def _check(self, model: StreamModel, settings: LearnerSettings) -> None:
        spec, subject = self.options.spec, f"the model {shown(model.name)}"
        self._require_same(model.settings, self._merged(model.settings, settings))
        if spec.task and model.task and spec.task != model.task:
            raise self._refusal(f"{subject} is a {model.task}, and --task says {spec.task}")
        if spec.targets and (others := [t for t in model.targets if t not in spec.targets]):
            raise self._refusal(f"{subject} predicts {listed(others)}, which is no --target")
        if lost := [name for name in model.features if spec.role(name) != "feature"]:
            raise self._refusal(f"{subject} reads {listed(lost)}, which the options leave out")

    def _require_same(self, earlier: Any, now: Any, but: Collection[str] = ()) -> None:
        before, after = (
            {n: sorted(v) if isinstance(v, tuple) else v for n, v in asdict(each).items()}
            for each in (earlier, now)
        )
        if changes := describe_changes(before, {n: v for n, v in after.items() if n not in but}):
            raise self._refusal(f"{changes}. An option that is left out is taken from the file")

    def _decode(self, part: bytes, kind: type[T]) -> T:
        try:
            return msgspec.msgpack.decode(part, type=kind)
        except msgspec.DecodeError as error:
            raise self._refusal(f"it is damaged ({error})") from None

    def _refusal(self, why: str) -> InputError:
        return InputError(f"Cannot resume {self._path}: {why}.")


def _before(parts: Mapping[str, bytes]) -> dict[str, Any]:
    return {n.removeprefix(BEFORE): part for n, part in parts.items() if n.startswith(BEFORE)}
