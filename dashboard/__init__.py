"""Stores what the integrations find, and shows it."""
