"""The Hoeffding model tree. `update.py` is what a leaf does with its rows."""
