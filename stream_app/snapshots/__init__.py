"""The immutable tree: its format, and predicting, explaining and exporting from it."""
