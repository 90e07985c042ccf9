"""A made-up cluster, as the API replies that a real one would give."""
