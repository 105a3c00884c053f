"""The long-running workers: Faust agents, their checkpoints, and the ID3 rebuild."""
