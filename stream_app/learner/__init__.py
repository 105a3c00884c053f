"""The learning algorithms, compiled with numba. Arrays only: no names, no bytes."""
