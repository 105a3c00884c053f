"""Attribute observers: the statistics by which a leaf finds its best split on each input."""
