"""Named models: batches in, snapshots out. Files, Python classes and the job all run these."""
