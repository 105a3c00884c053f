"""The second stage: blocks in, checkpoints and snapshots out, for any kind of model."""
