"""Kueue: what it manages, why its jobs wait, and what it would do next."""
