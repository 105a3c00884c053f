"""Restore points, pauses, and the commands that use them."""
