"""A plan's changes to the set-up: as data, made to a state, and written out as what to apply."""
