"""Plays jobs through the model of Kueue's scheduler, on a clock of its own. It reads nothing and stores nothing."""
