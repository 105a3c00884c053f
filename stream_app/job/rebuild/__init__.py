"""`treewire rebuild`: ID3 trees from the blocks topic, in a process of their own."""
