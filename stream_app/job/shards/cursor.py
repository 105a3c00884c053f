"""How far a shard has read its blocks, and all that depends on that and on no model."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from stream_app.job.shards.admission import Admission
from stream_app.job.shards.marks import Marks
from stream_app.records.blocks import NO_TIME, Block


class Cursor:
    def __init__(self, offset: int, parts: Mapping[str, bytes], max_models: int) -> None:
        """From its checkpoint."""
        self._max_models = max_models
        self.note_saved(offset, parts)
        self.rewind()

    def rewind(self) -> None:
        """Goes back to its checkpoint."""
        self.position, self.marks = self.saved_position, Marks(self._saved.get("marks"))
        self.admission = Admission(self._max_models, self._saved["admission"])
        self.now = int(self._saved.get("watermark", NO_TIME))
        """The highest watermark in the blocks so far."""

    def keep_time(self, block: Block) -> Block:
        """Event time never goes back, even if ingest merged its input anew after a crash."""
        if block.watermarks is None and self.now == NO_TIME:
            return block
        given = np.full(len(block), NO_TIME) if block.watermarks is None else block.watermarks
        watermarks = np.maximum(given, self.now)
        self.now = int(watermarks.max())
        return replace(block, watermarks=watermarks)

    def save(self) -> dict[str, bytes]:
        return {
            "marks": self.marks.save(),
            "admission": self.admission.save(),
            "watermark": b"%d" % self.now,
        }

    def note_saved(self, offset: int, parts: Mapping[str, bytes]) -> None:
        self.saved_position, self._saved = offset, parts
