"""A learner as named fields, the migrations from older formats, and the checks on loading."""
