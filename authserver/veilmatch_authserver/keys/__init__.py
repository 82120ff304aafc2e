"""Secret keys: how they are made, used, stored and moved."""
