"""Curves that turn scores into true means, quantiles, intervals and probabilities."""
