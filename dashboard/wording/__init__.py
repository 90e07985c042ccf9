"""Turns the report's codes and numbers into sentences, for pages, exports and the terminal alike."""
