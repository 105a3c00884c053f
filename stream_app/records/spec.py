"""How records are read: which fields are targets, features, or give the model, id and weight."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Literal

from stream_app.errors import InputError
from stream_app.records import limits
from stream_app.records.limits import check_name, shown

DEFAULT_MODEL = "default"
DEFAULT_TARGET = "target"
"""The name of a target that came without one."""
CHOOSING = ("--features", "--ignore", "--categorical")
"""The options that can name an object, and with it every field inside."""

Role = Literal["feature", "target", "model", "id", "weight", "ignored"]


@dataclass(frozen=True)
class RecordSpec:
    """Names are dotted. In `features`, `ignore` and `categorical`, one may name an object."""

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

    def __post_init__(self) -> None:
        if len(self.targets) > limits.TARGETS:
            raise InputError(f"A model can have at most {limits.TARGETS} targets.")
        if self.model_field and self.model_from_key:
            raise InputError("Give either --model-field or --model-from-key, not both.")
        claimed: dict[str, str] = {}
        for option, name in self.named_fields():
            check_name(name, "name")
            if option != "--categorical" and claimed.setdefault(name, option) != option:
                raise InputError(f"Both {claimed[name]} and {option} name {shown(name)}.")

    def named_fields(self) -> list[tuple[str, str]]:
        """Every field that an option names, with that option."""
        options: dict[str, tuple[str | None, ...]] = {
            "--target": self.targets,
            "--features": self.features,
            "--ignore": self.ignore,
            "--categorical": self.categorical,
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


def covers(names: Collection[str], field: str) -> bool:
    """Whether the field is one of the names, or lies inside an object that is."""
    if "." not in field:
        return field in names
    return any(field == name or field.startswith(f"{name}.") for name in names)


def nearest(name: str, candidates: Iterable[str]) -> str | None:
    """The candidate most like the name, to show a typo."""
    return next(iter(ranked_by_likeness(name, candidates)), None)


def ranked_by_likeness(name: str, candidates: Iterable[str]) -> list[str]:
    return sorted(candidates, key=lambda other: (-_likeness(name[:60], other[:60]), other))


@lru_cache(maxsize=8192)
def _likeness(name: str, other: str) -> float:
    return SequenceMatcher(None, name.lower(), other.lower()).ratio()
