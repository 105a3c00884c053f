"""ID3: a tree grown from a whole table, one level at a time."""
