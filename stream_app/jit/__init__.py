"""What Treewire adds to numba. Only this package uses its internals."""
