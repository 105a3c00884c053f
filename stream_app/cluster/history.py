"""A model's history as Kafka holds it, and reading it from there.

    history           point/<model>/<id>       a RestorePoint
                      outcome/<model>/<offset> the Outcome of the command at that offset of blocks
    restore-points    <model>/<id>/<number>    a piece of a model file

Both topics are compacted, and use the number of the model's partition of the blocks topic.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec
from kafka import KafkaConsumer, TopicPartition
from kafka.consumer.fetcher import ConsumerRecord

from stream_app.errors import InputError, NewerFormatError, TreewireError
from stream_app.records.commands import Action

FORMAT = 1
POLL_MS = 250


class RestorePoint(msgspec.Struct, frozen=True, kw_only=True, tag="point"):
    format: int = FORMAT
    model: str
    id: str
    time: int
    version: int
    records: int
    loss: float | None
    measure: str | None
    """What kind of loss it is."""
    occasion: str | None = None
    """If a command needed it, as in "before load"."""
    needed_at: int = 0
    size: int
    pieces: int
    offsets: tuple[int, int] | None = None
    """The range that holds its pieces. None until all of them are written."""

    @property
    def key(self) -> bytes:
        return f"point/{self.model}/{self.id}".encode()

    @property
    def piece_keys(self) -> list[bytes]:
        return [f"{self.model}/{self.id}/{number}".encode() for number in range(self.pieces)]


class Outcome(msgspec.Struct, frozen=True, kw_only=True, tag="outcome"):
    """What a worker made of a command."""

    format: int = FORMAT
    model: str
    offset: int
    action: Action
    by: str
    time: int
    done: bool
    """False if it was refused."""
    text: str
    version: int
    """The model's, afterwards."""
    kept: int | None = None
    """The version of the restore point that holds the model as the command found it."""

    @property
    def key(self) -> bytes:
        return f"outcome/{self.model}/{self.offset}".encode()

    @property
    def replaces(self) -> bool:
        """Whether the model after it is another than the one before."""
        return self.done and self.action in ("rollback", "load", "delete")

    @property
    def account(self) -> str:
        undoes = self.replaces and self.kept is not None
        return self.text + (f" To undo this, roll back to {self.kept}." if undoes else "")


class _Versioned(msgspec.Struct):
    format: int


Entry = RestorePoint | Outcome
_DECODER = msgspec.json.Decoder(Entry)


def model_of(key: bytes | None) -> str:
    return (key or b"").decode(errors="replace").partition("/")[2].rpartition("/")[0]


@dataclass
class ModelHistory:
    entries: dict[bytes, Entry] = field(default_factory=dict)

    def apply(self, key: bytes, value: bytes | None) -> None:
        """Takes in a message of the history topic."""
        if value is None:
            self.entries.pop(key, None)
            return
        try:
            stored = msgspec.json.decode(value, type=_Versioned).format
            NewerFormatError.check("A model's history", stored, FORMAT)
            self.entries[key] = _DECODER.decode(value)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InputError(f"An entry of a model's history is damaged: {error}.") from None

    @property
    def points(self) -> list[RestorePoint]:
        """Those that are whole, oldest first."""
        points = (e for e in self.entries.values() if isinstance(e, RestorePoint) and e.offsets)
        return sorted(points, key=lambda point: point.version)

    def point_of(self, version: int | None) -> RestorePoint | None:
        return next((point for point in self.points if point.version == version), None)

    @property
    def outcomes(self) -> list[Outcome]:
        outcomes = (each for each in self.entries.values() if isinstance(each, Outcome))
        return sorted(outcomes, key=lambda outcome: outcome.offset)


def messages_up_to(
    consumer: KafkaConsumer, partition: TopicPartition, stop: int | None = None
) -> Iterator[ConsumerRecord]:
    """From the consumer's position to `stop`, or to the partition's end."""
    while True:
        end = consumer.end_offsets([partition], timeout_ms=15_000)[
            partition
        ]  # raises if it is gone
        stop = end if stop is None else min(stop, end)
        while (consumer.position(partition, POLL_MS) or 0) < stop:
            if not (messages := consumer.poll(POLL_MS).get(partition)):
                break
            yield from messages
        else:
            return


def read_point(consumer: KafkaConsumer, partition: TopicPartition, point: RestorePoint) -> bytes:
    """Its model file."""
    first, stop = point.offsets or (0, 0)
    consumer.assign([partition])
    consumer.seek(partition, first)
    pieces: dict[bytes, bytes | None] = dict.fromkeys(point.piece_keys)
    for message in messages_up_to(consumer, partition, stop):
        if message.key in pieces:
            pieces[message.key] = message.value
    if None in pieces.values():
        raise TreewireError(
            f"The restore point of version {point.version} is no longer in {partition.topic}. "
            "Choose another from `treewire models history`."
        )
    return b"".join(filter(None, pieces.values()))
