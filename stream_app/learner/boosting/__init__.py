"""The boosted model: rings of gradient-boosted trees, mixed with the stream tree."""
