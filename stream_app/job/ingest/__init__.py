"""The first stage: input topics in, blocks and dead letters out."""
