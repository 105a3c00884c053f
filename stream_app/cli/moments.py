"""A moment in a model's past, as a version or a time, and the restore point that stands for it."""

import re
import time
from datetime import date, datetime
from typing import NamedTuple

from stream_app.cluster.history import ModelHistory, RestorePoint
from stream_app.errors import InputError
from stream_app.job.labels.policy import LabelPolicy
from stream_app.records.limits import shown

CLOCK_SKEW_MS = 60_000


class Moment(NamedTuple):
    unit: str
    """The field of a history's entries that it is compared with: version or time."""
    value: int

    @classmethod
    def parse(cls, text: str) -> "Moment":
        text, now = text.strip().removesuffix(" ago"), time.time_ns() // 1_000_000
        if re.fullmatch(r"[0-9][0-9,_]{0,24}", text):
            return cls("version", int(re.sub("[,_]", "", text)))
        if clock := re.fullmatch(r"(\d\d?):(\d\d.*)", text):
            text = f"{date.today()}T{clock[1]:0>2}:{clock[2]}"
        try:
            moment = round(1000 * datetime.fromisoformat(text).timestamp())
        except (ValueError, OverflowError):
            try:
                moment = now - (LabelPolicy(text).duration or 0)
            except InputError:
                raise InputError(
                    f"{shown(text)} is not a version, a time such as 2027-01-31T09:30, or a while "
                    "ago such as 90m, 3h or 2d."
                ) from None
        if moment > now + CLOCK_SKEW_MS:
            raise InputError(f"{local_time(moment)} is in the future. Check its date and its zone.")
        return cls("time", moment)

    def __str__(self) -> str:
        return f"version {self.value}" if self.unit == "version" else local_time(self.value)

    def point_in(self, model: str, history: ModelHistory) -> RestorePoint:
        """The last one up to this moment, unless the model was replaced in between."""
        points, name = history.points, shown(model)
        if not points:
            raise InputError(f"{name} has no restore point yet.")
        if not (earlier := [each for each in points if getattr(each, self.unit) <= self.value]):
            raise InputError(
                f"{name} has no restore point as old as {self}. Its oldest is version "
                f"{points[0].version}, of {local_time(points[0].time)}."
            )
        point = earlier[-1]
        for outcome in history.outcomes:
            if (
                outcome.replaces
                and point.version < outcome.version
                and getattr(outcome, self.unit) <= self.value
            ):
                raise InputError(
                    f"{name} has no restore point between its {outcome.action} of "
                    f"{local_time(outcome.time)} and {self}. Choose a version from "
                    "`treewire models history`."
                )
        return point


def local_time(milliseconds: int) -> str:
    """Rounded up, so that a restore point's time, typed back, chooses that point."""
    return datetime.fromtimestamp(-(-milliseconds // 1000)).astimezone().isoformat()
