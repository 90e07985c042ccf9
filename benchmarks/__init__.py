"""Measurements. docs/performance.md has the figures, and how to take them."""
