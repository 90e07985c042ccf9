"""Findings and holds over time: when each was first seen, and which are acknowledged."""
