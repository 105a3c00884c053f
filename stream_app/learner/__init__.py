"""The online model, on arrays alone. `loop.py` follows one record through its components."""
