"""The stream tree as a shard runs it."""
