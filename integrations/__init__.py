"""Reads clusters and explains their schedulers. Nothing here imports Django."""
