"""The parts of a snapshot that say how its model is doing. None of them affects a prediction."""

from datetime import UTC, datetime, timedelta
from typing import Literal

from msgspec import Struct

MOST_EVENTS = 30
WORSE = 1.05
"""In losses of the baseline. A model with nothing to learn stays within this."""
RECORDS_TO_JUDGE = 1000
"""A younger model may well be worse than its baseline."""
SILENT_SECONDS = 3600
"""A model that has learned nothing for so long is silent."""
VANISHED = 0.5
"""A feature has vanished when its share of missing values has risen by this much."""
SHIFTED = 3.0
"""A feature has shifted when its `shift` is this large, in either direction."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LAST_MILLISECOND = 253_402_300_799_999  # of the year 9999


def spell_time(milliseconds: int) -> str:
    """A time since the epoch, as in 2027-01-04T16:21:20.000Z. Such texts sort as times do."""
    moment = _EPOCH + timedelta(milliseconds=min(max(milliseconds, 0), _LAST_MILLISECOND))
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class ModelEvent(Struct, omit_defaults=True):
    """Something that happened to a model."""

    kind: str
    """Such as drift, burst, restart, rollback, load, pause or resume."""
    records: int
    """How many the model had learned by then."""
    text: str
    time: str | None = None


class CalibrationBin(Struct, gc=False):
    """Recent records with similar predictions."""

    records: int
    predicted: float
    observed: float


class FeatureHealth(Struct, omit_defaults=True, gc=False):
    """A feature in the recent records, compared with earlier ones."""

    name: str
    missing: float
    usual_missing: float
    shift: float | None = None
    """How far its numbers have moved, in standard deviations."""

    @property
    def has_vanished(self) -> bool:
        return self.missing - self.usual_missing >= VANISHED

    @property
    def has_shifted(self) -> bool:
        return abs(self.shift or 0.0) >= SHIFTED


class Health(Struct, omit_defaults=True):
    """How a model does on its recent records. What is not known yet is left out."""

    measure: Literal["rmse", "pinball", "log_loss"]
    target: str
    """The one that the figures are about: of several, the one that does worst."""
    loss: float | None = None
    baseline: float | None = None
    """The loss of a model that reads no feature."""
    usual_loss: float | None = None
    """The median over the stretches of the model's history."""
    loss_limit: float | None = None
    """A loss above this is suddenly worse."""
    bias: float | None = None
    coverage: float | None = None
    expired_share: float | None = None
    """The share of records whose label never came."""
    stuck: bool = False
    """Whether a target that used to vary has had one value in all recent records."""
    label: str | None = None
    """The class whose probability `calibration` is about. Without it, all classes are pooled."""
    calibration: list[CalibrationBin] = []
    features: list[FeatureHealth] = []
    """At most a few dozen, those that changed most first."""

    @property
    def against_baseline(self) -> float | None:
        """Above 1, the model is worse than one that reads no feature."""
        return _ratio(self.loss, self.baseline)

    @property
    def against_usual(self) -> float | None:
        """Above 1, the model is getting worse."""
        return _ratio(self.loss, self.usual_loss)

    @property
    def against_limit(self) -> float | None:
        """Above 1, the model is suddenly worse."""
        return _ratio(self.loss, self.loss_limit)

    @property
    def is_suddenly_worse(self) -> bool:
        return (self.against_limit or 0) > 1

    @property
    def severity(self) -> float:
        """Above 1, the model is worse than its baseline or suddenly worse."""
        return max((self.against_baseline or 0) / WORSE, self.against_limit or 0)


def _ratio(loss: float | None, other: float | None) -> float | None:
    return loss / other if loss is not None and other else None
