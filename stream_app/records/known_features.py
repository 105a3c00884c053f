"""What a model's features held when it learned, to say why it cannot use what they hold now."""

import warnings
from collections.abc import Collection, Iterable
from typing import Any, Literal

import numpy as np

from stream_app.errors import InputError, UnusedInputWarning
from stream_app.records.batch import Field, SparseTable
from stream_app.records.feature_names import split_list_feature
from stream_app.records.limits import shown
from stream_app.records.spec import nearest
from stream_app.records.values import MISSING_MARKERS

Form = Literal["numbers", "categories", "times", "lists of categories", "lists of numbers"]

_ADVICE: dict[tuple[Form, Form], str] = {
    ("numbers", "times"): " If they are a spreadsheet's serial numbers, format them as dates.",
    ("categories", "times"): " Write them as 2024-02-13 or 2024-02-13T08:30:00Z.",
    ("categories", "numbers"): " Write them as 1500.5, with no spaces, units or leading zeros.",
}


def source_of(field: Field) -> tuple[str, Form]:
    """The record's own field that this one comes from, and what that holds."""
    if listed := split_list_feature(field.name):
        return listed[0], "lists of numbers" if type(listed[1]) is int else "lists of categories"
    forms: dict[str, Form] = {"number": "numbers", "category": "categories"}
    return field.name, forms.get(field.kind, "times")


class KnownFeatures:
    def __init__(self, fields: Iterable[Field]) -> None:
        self.forms: dict[str, list[Form]] = {}
        """By the name that each has in a record."""
        for name, form in dict.fromkeys(map(source_of, fields)):
            self.forms.setdefault(name, []).append(form)

    def mismatch(self, field: Field) -> str | None:
        """Why a known feature's value in this field is read as missing, if it is."""
        name, form = source_of(field)
        if form in (known := self.forms.get(name, [form])):
            return None
        return (
            f"{shown(name)} holds {form}, where the model learned {' and '.join(known)}, so they "
            f"are read as missing.{_ADVICE.get((form, known[0]), '')}"
        )

    def mismatches(self, table: SparseTable) -> list[str]:
        """A sentence for each way in which these rows hold what the model cannot use."""
        found: dict[str, None] = {}
        for place, field in enumerate(table.fields):
            if (sentence := self.mismatch(field)) and sentence not in found:
                values: Any = table.values[(table.columns == place) & ~np.isnan(table.values)]
                if field.kind == "category":
                    texts = (table.categories[int(code)] for code in np.unique(values))
                    values = [text for text in texts if text not in MISSING_MARKERS]
                if len(values):
                    found[sentence] = None
        return list(found)

    def none_among(self, names: Collection[str]) -> str | None:
        """A sentence if there are names, and the model has features, but none of these."""
        given = {source_of(Field(name, "number"))[0] for name in names}
        if not (given and self.forms and given.isdisjoint(self.forms)):
            return None
        return f"No field is one of the model's features, such as {shown(next(iter(self.forms)))}."

    def check_columns(self, names: Collection[str]) -> None:
        """Raises for a table that has none of the features, and warns of those that it lacks."""
        given = {source_of(Field(name, "number"))[0] for name in names}
        if not given or not (absent := [name for name in self.forms if name not in given]):
            return
        listed = ", ".join(map(shown, absent[:5])) + (" and others" if len(absent) > 5 else "")
        near = nearest(absent[0], sorted(given - self.forms.keys())[:1000])
        hint = f" The nearest column is {shown(near)}." if near else ""
        if len(absent) == len(self.forms):
            raise InputError(f"The table has none of the model's features ({listed}).{hint}")
        warn_unused(f"The table lacks {listed}, which the model reads as missing.{hint}")


def warn_unused(sentence: str) -> None:
    warnings.warn(sentence, UnusedInputWarning, stacklevel=4)
