"""Polls a cluster, and stores what changed."""
