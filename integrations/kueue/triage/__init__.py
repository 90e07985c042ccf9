"""The action plan: changes that are proposed for each root cause, and proved one on top of another."""
