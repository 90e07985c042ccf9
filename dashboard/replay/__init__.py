"""Replays a trace, or a period of stored history, and sums it up. Only `loading` uses the database."""
