"""Bytes, files and frames in; checked batches of rows out."""
