"""`treewire demo`: every part of Treewire on one machine, fed with real flights."""
