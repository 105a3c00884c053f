"""How records are read: which fields are targets, features, or give the model, id and weight."""

import zoneinfo
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cache, cached_property, lru_cache
from typing import Any, Literal, NamedTuple

import msgspec

from stream_app.errors import InputError
from stream_app.records import limits
from stream_app.records.feature_names import is_named_like_time, split_list_feature
from stream_app.records.limits import check_name, shown

DEFAULT_MODEL = "default"
DEFAULT_TARGET = "target"
"""The name of a target that came without one."""
CHOOSING = ("--features", "--ignore", "--categorical", "--timestamp")
"""The options that can name an object, and with it every field inside."""
_TYPING = ("--categorical", "--timestamp")
"""These may name a field that another option names too."""
UTC = "UTC"
AS_WRITTEN = "as-written"
"""In place of a time zone: offsets are ignored, and no name makes a number an epoch time."""

Convention = Literal["point", "comma", "day-first", "month-first"]
Role = Literal["feature", "target", "model", "id", "weight", "ignored"]


class FieldRule(NamedTuple):
    """What a `FeatureSpec` says of one feature. All false for most."""

    is_categorical: bool
    is_timestamp: bool
    """Every number is an epoch time."""
    may_be_epoch: bool
    """A number is an epoch time if it falls in the likely years."""
    missing: tuple[str, ...]
    convention: Convention | None


class FeatureSpec(msgspec.Struct, frozen=True, omit_defaults=True, dict=True):
    """How the values of features are read. A model and its snapshots keep it.

    The defaults are those of a model that was stored without one. `of` gives a new model's.
    """

    categorical: tuple[str, ...] = ()
    exact_ids: bool = False
    """Whether a categorical integer keeps the digits that a float would round."""
    time_zone: str = AS_WRITTEN
    timestamps: tuple[str, ...] = ()
    epochs: tuple[str, ...] | None = ()
    """The features that may hold epoch times. None for all that are named like times."""
    lists: tuple[str, ...] = ()
    """Only in a snapshot: the fields that came as lists."""
    missing: tuple[str, ...] = ()
    conventions: dict[str, Convention] = {}
    """By column of a file, if it had numbers or dates in a local spelling."""

    def __post_init__(self) -> None:
        check_time_zone(self.time_zone)

    def __hash__(self) -> int:
        return hash(self.time_zone)

    @classmethod
    def of(
        cls, categorical: Iterable[str] = (), timestamps: Iterable[str] = (), time_zone: Any = None
    ) -> "FeatureSpec":
        """From the options of a new model. A `ZoneInfo` will do for its name."""
        categorical, timestamps = (
            (names,) if isinstance(names, str) else tuple(sorted(set(map(str, names))))
            for names in (categorical, timestamps)
        )
        for name in set(categorical).intersection(timestamps):
            raise InputError(f"{shown(name)} cannot be both categorical and a timestamp.")
        zone = str(time_zone or UTC)
        return cls(categorical, True, zone, timestamps, () if zone == AS_WRITTEN else None)

    @cached_property
    def rule(self) -> Callable[[str], FieldRule]:
        return lru_cache(maxsize=65_536)(self._rule)

    def _rule(self, name: str) -> FieldRule:
        if split_list_feature(name):  # what is said of a list is settled as it is expanded
            return FieldRule(name in self.categorical, False, False, (), None)
        return FieldRule(
            covers(self.categorical, name),
            covers(self.timestamps, name),
            is_named_like_time(name) if self.epochs is None else name in self.epochs,
            self.missing,
            self.conventions.get(name),
        )


def check_time_zone(zone: str) -> None:
    if zone not in (UTC, AS_WRITTEN) and zone not in _time_zones():
        raise InputError(
            f"There is no time zone called {shown(zone)}; the nearest is "
            f"{shown(nearest(zone, _time_zones()))}."
        )


@cache
def _time_zones() -> set[str]:
    return zoneinfo.available_timezones() - {"localtime", "Factory"}


DEFAULT_READING = FeatureSpec.of()


@dataclass(frozen=True)
class RecordSpec:
    """Names are dotted. In the options of `CHOOSING`, one may name an object."""

    targets: tuple[str, ...] = ()
    """With any, records are flat. With none, they are envelopes."""
    features: tuple[str, ...] = ()
    """If given, no other field is a feature."""
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    model_field: str | None = None
    id_field: str | None = None
    weight_field: str | None = None
    model_from_key: bool = False
    task: Literal["regression", "classification"] | None = None
    label_topics: tuple[str, ...] = ()
    timestamps: tuple[str, ...] = ()
    time_zone: str | None = None
    """None if it is not given."""
    learned: FeatureSpec | None = None
    """How an existing model read its features. It counts in place of the options for that."""

    def __post_init__(self) -> None:
        if len(self.targets) > limits.TARGETS:
            raise InputError(f"A model can have at most {limits.TARGETS} targets.")
        if self.model_field and self.model_from_key:
            raise InputError("Give either --model-field or --model-from-key, not both.")
        claimed: dict[str, str] = {}
        for option, name in self.named_fields():
            check_name(name, "name")
            if option not in _TYPING and claimed.setdefault(name, option) != option:
                raise InputError(f"Both {claimed[name]} and {option} name {shown(name)}.")
        FeatureSpec.of(self.categorical, self.timestamps, self.time_zone)

    @property
    def reading(self) -> FeatureSpec:
        """Without a file's gaps and spellings, which its reader has dealt with before typing."""
        return _reading(self)

    def continuing(self, learned: FeatureSpec) -> "RecordSpec":
        """These options for a model that exists. Raises if they would read it another way."""
        for option, given, own in [
            ("--categorical", sorted(self.categorical), sorted(learned.categorical)),
            ("--timestamp", sorted(self.timestamps), sorted(learned.timestamps)),
            ("--time-zone", [self.time_zone] if self.time_zone else [], [learned.time_zone]),
        ]:
            if given and given != own:
                was = f"with {option} {','.join(own)}" if own else f"without {option}"
                raise InputError(f"The model learned {was}, and goes on so: leave the option out.")
        return replace(self, learned=learned)

    def named_fields(self) -> list[tuple[str, str]]:
        """Every field that an option names, with that option."""
        options: dict[str, tuple[str | None, ...]] = {
            "--target": self.targets,
            "--features": self.features,
            "--ignore": self.ignore,
            "--categorical": self.categorical,
            "--timestamp": self.timestamps,
            "--model-field": (self.model_field,),
            "--id-field": (self.id_field,),
            "--weight-field": (self.weight_field,),
        }
        return [(option, name) for option, names in options.items() for name in names if name]

    def unmatched(self, names: Collection[str]) -> list[tuple[str, str]]:
        """Those of `named_fields` that are not among these names."""
        return [
            (option, name)
            for option, name in self.named_fields()
            if name not in names
            and not (option in CHOOSING and any(covers([name], each) for each in names))
        ]

    def role(self, name: str) -> Role:
        """What the field of this name is in a flat record."""
        if name == self.model_field:
            return "model"
        if name == self.id_field:
            return "id"
        if name == self.weight_field:
            return "weight"
        if name in self.targets:
            return "target"
        if covers(self.ignore, name):
            return "ignored"
        return "feature" if not self.features or covers(self.features, name) else "ignored"


@lru_cache(maxsize=16)  # so that the rules which it has worked out are kept
def _reading(spec: RecordSpec) -> FeatureSpec:
    if spec.learned:
        return msgspec.structs.replace(spec.learned, missing=(), conventions={})
    return FeatureSpec.of(spec.categorical, spec.timestamps, spec.time_zone)


def covers(names: Collection[str], field: str) -> bool:
    """Whether the field is one of the names, or lies inside an object or a list that is."""
    if "." not in field and "[" not in field:
        return field in names
    return any(
        field == name or field.startswith((f"{name}.", f'{name}["', f"{name}[#")) for name in names
    )


def nearest(name: str, candidates: Iterable[str]) -> str | None:
    """The candidate most like the name, to show a typo."""
    return next(iter(ranked_by_likeness(name, candidates)), None)


def ranked_by_likeness(name: str, candidates: Iterable[str]) -> list[str]:
    return sorted(candidates, key=lambda other: (-_likeness(name[:60], other[:60]), other))


@lru_cache(maxsize=8192)
def _likeness(name: str, other: str) -> float:
    return SequenceMatcher(None, name.lower(), other.lower()).ratio()
